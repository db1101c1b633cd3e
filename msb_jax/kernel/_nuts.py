"""NUTS for the continuous latents and the lengths of walks' visits, given everything discrete.

NumPyro tunes the step size. Its mass matrix would not do: it measures marginal spreads, and a
slot's spread given the labels is far smaller, and shrinks as the table grows. So a coordinate's
scale here is a factor that follows the discrete state, times a constant learned in warm-up.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro.infer.hmc import HMCState, hmc

from msb_jax.inference.moves.stretch import Stretch
from msb_jax.kernel._label_site import LabelSite
from msb_jax.kernel._measure_site import MeasureSite
from msb_jax.kernel._target import Point, Target, Terms


class Options(NamedTuple):
    num_warmup: int
    target_accept_prob: float
    max_tree_depth: int


class Metric(NamedTuple):
    """By site. Slots share their entries. The sums cover one window of the warm-up."""

    scale: Terms
    squared_moves: Terms
    squared_gradients: Terms


def init(key: Array, target: Target, point: Point, options: Options) -> tuple[HMCState, Metric]:
    start = _start(target, point)
    shapes = {name: list(value.shape) for name, value in start.items()}
    for site in _of_kind(target, LabelSite):
        for name, axis in site.slotted:
            shapes[name][axis] = 1
    zeros = {name: jnp.zeros(shape) for name, shape in shapes.items()}
    metric = Metric(jax.tree.map(jnp.ones_like, zeros), zeros, zeros)
    return _begin(key, lambda _: jnp.zeros(()), start, options)[0], metric


def step(
    key: Array, target: Target, point: Point, last: HMCState, metric: Metric, options: Options
) -> tuple[Point, HMCState, Metric]:
    start, measures = _start(target, point), _of_kind(target, MeasureSite)
    if not start:
        return point, last._replace(i=last.i + 1), metric
    families = {site.name: site.family(point.discrete[site.name]) for site in measures}

    def potential(position: Terms) -> Array:
        suppliers = {
            site.name: partial(site.stretch, families[site.name], position[site.name])
            for site in measures
        }
        free = {name: position[name] for name in point.free}
        return -target.run(point._replace(free=free), dict(suppliers)).log_density

    factors = _factors(target, point, families)
    scales = ravel_pytree(jax.tree.map(jnp.multiply, factors, metric.scale))[0]
    # A scale of zero holds a coordinate still: it gets no momentum, and adds nothing to the energy.
    adapt_state = last.adapt_state._replace(
        inverse_mass_matrix=scales**2, mass_matrix_sqrt=jnp.where(scales > 0, 1 / scales, 0)
    )
    state, sample = _begin(key, potential, start, options)
    state = sample(
        state._replace(
            rng_key=key, i=last.i, mean_accept_prob=last.mean_accept_prob, adapt_state=adapt_state
        )
    )._replace(rng_key=None)
    walks = {name: jax.vmap(Stretch.at)(families[name], state.z[name]) for name in families}
    point = Point({name: state.z[name] for name in point.free}, point.discrete | walks, point.flags)
    closes = state.adapt_state.window_idx > adapt_state.window_idx
    closes &= state.i < options.num_warmup  # the step size needs time to follow
    return point, state, _learn(metric, factors, start, state, closes)


def _begin(key: Array, potential: Any, start: Terms, options: Options) -> tuple[HMCState, Any]:
    begin, sample = hmc(potential)
    settings = options._asdict() | {"adapt_mass_matrix": False, "trajectory_length": None}
    state = begin(start or {"": jnp.zeros(1)}, rng_key=key, **settings)
    # What it drew is not needed, and so need not be compiled.
    adapt_state = state.adapt_state._replace(rng_key=None)
    state = state._replace(rng_key=None, energy=state.potential_energy, adapt_state=adapt_state)
    return state, sample


def _start(target: Target, point: Point) -> Terms:
    measures = _of_kind(target, MeasureSite)
    return point.free | {site.name: jnp.zeros((site.count, site.shape[-1])) for site in measures}


def _factors(target: Target, point: Point, families: dict[str, Stretch]) -> Terms:
    factors = {name: jnp.ones_like(value) for name, value in point.free.items()}
    for site in _of_kind(target, LabelSite):
        sizes = site.sizes(point.discrete[site.name]).sum(0)
        per_slot = jnp.where(sizes > 0, (sizes + 1) ** -0.5, 0)  # free slots are redrawn instead
        for each in site.slotted:
            factors[each.name] *= each.spread(per_slot, factors[each.name])
    return factors | {name: jnp.where(each.unvisited, 0.0, 1) for name, each in families.items()}


def _learn(metric: Metric, factors: Terms, start: Terms, end: HMCState, closes: Array) -> Metric:
    """For a normal law, half a move's square over a gradient's is the variance squared."""
    learned = Metric({}, {}, {})
    for name, factor in factors.items():
        scale = metric.scale[name]
        shared = [axis for axis, length in enumerate(scale.shape) if length == 1]
        moves, gradients = (
            sums[name] + jnp.where(factor > 0, value**2, 0).sum(shared, keepdims=True)
            for sums, value in (
                (metric.squared_moves, (end.z[name] - start[name]) / factor),
                (metric.squared_gradients, end.z_grad[name] * factor),
            )
        )
        found = (moves / 2) ** 0.25 / gradients**0.25
        learned.scale[name] = jnp.where(closes & (found > 0) & (found < jnp.inf), found, scale)
        learned.squared_moves[name] = jnp.where(closes, 0, moves)
        learned.squared_gradients[name] = jnp.where(closes, 0, gradients)
    return learned


def _of_kind(target: Target, kind: type) -> list[Any]:
    return [site for site in target.sites if isinstance(site, kind)]
