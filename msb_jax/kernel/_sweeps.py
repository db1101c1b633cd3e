"""One chain of the kernel: its state, its start, and a step to the next draw."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from numpyro.infer.hmc import HMCState
from numpyro.util import is_prng_key

from msb_jax._core.keys import unrolled
from msb_jax.kernel import _nuts
from msb_jax.kernel._discovery import draw_point
from msb_jax.kernel._site import Site
from msb_jax.kernel._target import Point, Run, Target, Terms, fixed

STARTS = 100
_DRAWS_TO_AVERAGE = 100


@jax.tree_util.register_static
@dataclass(frozen=True)
class Plan:
    """What the compiled step depends on. As part of the state, it is never out of date."""

    sites: tuple[Site, ...]
    sweeps: int  # for each draw
    options: _nuts.Options  # NUTS counts sweeps


class GibbsNUTSState(NamedTuple):
    z: Terms  # the value of each latent site
    diagnostics: dict[str, Terms]
    hmc_state: HMCState
    metric: _nuts.Metric
    point: Point
    strain: Terms  # for each warning, summed over the kept draws; -inf once it has been given
    plan: Plan
    rng_key: Array

    def __getattr__(self, name: str) -> Any:
        """NUTS's fields, such as ``diverging`` and ``num_steps``, go by their usual names."""
        if name in HMCState._fields:
            return getattr(self.hmc_state, name)
        raise AttributeError(name)


def start(
    target: Target, strategy: Any, key: Array, given: Terms, plan: Plan
) -> tuple[GibbsNUTSState, Terms]:
    """A first state, and whether each site's log density is finite there."""
    if not is_prng_key(key):
        return lax.map(lambda each: start(target, strategy, each[0], each[1], plan), (key, given))
    keys = jax.random.split(key, STARTS + 1)

    @jax.jit
    def attempt(number: Array) -> tuple[Array, Terms, Point, Terms]:
        point, trace = draw_point(keys[number], target, strategy)
        for name, value in given.items():
            if name not in point.free or jnp.shape(value) != point.free[name].shape:
                shapes = {name: value.shape for name, value in point.free.items()}
                raise ValueError(
                    f"init_params has {name!r} of shape {jnp.shape(value)}, but the continuous "
                    f"latents of a chain are {shapes}. Labels and paths go in init_to_value."
                )
            point.free[name] = jnp.asarray(value, float)
        run = target.run(point, {name: fixed(trace[name]["value"]) for name in point.discrete})
        valid = {name: jnp.isfinite(term).all() for name, term in run.terms.items()}
        return number + 1, valid, point, _values(point, run)

    def unfinished(carry: tuple[Array, Terms, Point, Terms]) -> Array:
        return (carry[0] < STARTS) & ~ravel_pytree(carry[1])[0].all()

    def zeros(function: Callable[..., Any], *arguments: Any) -> Any:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arguments))

    nothing = zeros(attempt, jnp.int32(0))
    _, valid, point, z = lax.while_loop(unfinished, lambda carry: attempt(carry[0]), nothing)
    hmc_state, metric = _nuts.init(key, target, point, plan.options)
    _, diagnostics, strain = zeros(partial(_describe, target), point)
    return GibbsNUTSState(z, diagnostics, hmc_state, metric, point, strain, plan, keys[-1]), valid


def step(target: Target, state: GibbsNUTSState) -> GibbsNUTSState:
    def sweep(carry: tuple[Point, HMCState, _nuts.Metric], keys: Array) -> tuple[Any, Array]:
        (point, nuts, metric), (nuts_key, *site_keys) = carry, map(unrolled, keys)
        for site, key in zip(target.sites, site_keys, strict=True):
            point = site.update(key, target, point)
        point, nuts, metric = _nuts.step(nuts_key, target, point, nuts, metric, plan.options)
        return (point, nuts, metric), nuts.diverging

    plan = state.plan
    keys = jax.random.split(state.rng_key, (plan.sweeps + 1, len(target.sites) + 1))
    carry, diverging = lax.scan(sweep, (state.point, state.hmc_state, state.metric), keys[1:])
    point, hmc_state, metric = carry[0], carry[1]._replace(diverging=diverging.any()), carry[2]
    z, diagnostics, strain = _describe(target, point)
    kept = hmc_state.i > plan.options.num_warmup
    strain = jax.tree.map(lambda old, new: old + jnp.where(kept, new, 0), state.strain, strain)
    return GibbsNUTSState(z, diagnostics, hmc_state, metric, point, strain, plan, keys[0, 0])


def _describe(target: Target, point: Point) -> tuple[Terms, dict[str, Terms], Terms]:
    run = target.run(point)
    diagnostics = {site.name: site.diagnose(target, point, run) for site in target.sites}
    strain = {
        warning: jnp.asarray(amount, float)
        for site in target.sites
        for warning, amount in site.strains(point, diagnostics[site.name]).items()
    }
    return _values(point, run), diagnostics, strain


def _values(point: Point, run: Run) -> Terms:
    return {name: run.trace[name]["value"] for name in (*point.free, *point.discrete)}


def report(state: GibbsNUTSState) -> GibbsNUTSState:
    """Give each warning that is due, once. The host is called only then."""
    kept = (state.hmc_state.i - state.plan.options.num_warmup) // state.plan.sweeps
    kept = jnp.maximum(kept, _DRAWS_TO_AVERAGE)
    strain = {}
    for warning, total in state.strain.items():
        due = jnp.any(total > kept)
        lax.cond(due, partial(jax.debug.callback, partial(_warn, warning), due), lambda: None)
        strain[warning] = jnp.where(due, -jnp.inf, total)
    return state._replace(strain=strain)


def _warn(warning: str, due: Any) -> None:
    if due:  # under vmap both branches of a conditional run
        warnings.warn(warning, RuntimeWarning, stacklevel=1)
