"""The NumPyro kernel."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer import init_to_uniform
from numpyro.infer.hmc import HMCState
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from msb_jax._core import checks
from msb_jax._core.keys import unrolled
from msb_jax.kernel import _nuts
from msb_jax.kernel._discovery import draw_point
from msb_jax.kernel._site import Site
from msb_jax.kernel._survey import survey
from msb_jax.kernel._target import Point, Run, Target, Terms, fixed

_STARTS = 100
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


class GibbsNUTS(MCMCKernel):
    """MCMC with latent `MarkovStickBreaking`, `ChineseRestaurant` or `MarkovChain` sites.

    Those get moves of their own, for any likelihood, and NUTS does the rest. It warns if a site
    runs out of slots or sticks. `diagnose` shows whether the chains agree.

    Args:
        num_sticks: the most visits that a measure's walk can hold. By default there is room for
            nearly any rate that the prior allows, up to 16,384. Time goes in proportion.
        target_accept_prob, max_tree_depth, init_strategy: as for NumPyro's NUTS.
    """

    sample_field = "z"
    default_fields = ("z", "diverging", "diagnostics")

    def __init__(
        self,
        model: Callable[..., Any],
        *,
        num_sticks: int | None = None,
        target_accept_prob: float = 0.8,
        max_tree_depth: int = 10,
        init_strategy: Callable[..., Any] = init_to_uniform,
    ) -> None:
        if not callable(model):
            raise TypeError(f"GibbsNUTS takes the model itself, not a {type(model).__name__}.")
        self.model, self._strategy = model, init_strategy
        self._num_sticks = None if num_sticks is None else checks.size("num_sticks", num_sticks, 8)
        self._options = _nuts.Options(0, target_accept_prob, max_tree_depth)
        self._prepared: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_prepared": None}

    def init(
        self,
        rng_key: Array,
        num_warmup: int,
        init_params: Terms | None = None,
        model_args: tuple[Any, ...] = (),
        model_kwargs: dict[str, Any] | None = None,
    ) -> GibbsNUTSState:
        """``init_params`` holds unconstrained values for any of the continuous latents."""
        target, start = self._prepare(model_args, model_kwargs or {})
        sweeps = max((site.sweeps for site in target.sites), default=1)
        plan = Plan(target.sites, sweeps, self._options._replace(num_warmup=num_warmup * sweeps))
        state, valid = start(rng_key, init_params or {}, plan)
        failed = [name for name, ok in valid.items() if not checks.is_traced(ok) and not np.all(ok)]
        if failed:
            draw_point(jax.random.key(0), target, self._strategy)  # its checks may name the cause
            raise RuntimeError(
                f"In {_STARTS} tries GibbsNUTS found no start with a finite log density at "
                f"{', '.join(map(repr, failed))}. Check the data and the parameters there."
            )
        return state

    def sample(
        self,
        state: GibbsNUTSState,
        model_args: tuple[Any, ...],
        model_kwargs: dict[str, Any] | None,
    ) -> GibbsNUTSState:
        step = partial(_step, Target(self.model, model_args, model_kwargs or {}, state.plan.sites))
        return _report((step if is_prng_key(state.rng_key) else jax.vmap(step))(state))

    def postprocess_fn(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Terms]:
        def with_deterministic(values: Terms) -> Terms:
            model = handlers.substitute(self.model, data=values)
            trace = handlers.trace(model).get_trace(*args, **kwargs)
            return values | {
                k: v["value"] for k, v in trace.items() if v["type"] == "deterministic"
            }

        return jax.jit(with_deterministic)

    def get_diagnostics_str(self, state: GibbsNUTSState) -> str:
        nuts = state.hmc_state
        return f"{nuts.num_steps} steps. acc. prob={nuts.mean_accept_prob:.2f}"

    def _prepare(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Target, Any]:
        """Survey the model once for all the chains of a run."""
        leaves, structure = jax.tree.flatten((args, kwargs))
        identity = (structure, [id(leaf) for leaf in leaves], jnp.result_type(float))
        if self._prepared is None or self._prepared[0] != identity:
            target = Target(self.model, args, kwargs)
            target = replace(target, sites=survey(target, self._num_sticks))
            start = jax.jit(partial(_start, target, self._strategy), static_argnames="plan")
            self._prepared = (identity, target, start)
        return self._prepared[1:]


def _start(
    target: Target, strategy: Any, key: Array, given: Terms, plan: Plan
) -> tuple[GibbsNUTSState, Terms]:
    """A first state, and whether each site's log density is finite there."""
    if not is_prng_key(key):
        return lax.map(lambda each: _start(target, strategy, each[0], each[1], plan), (key, given))
    keys = jax.random.split(key, _STARTS + 1)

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
        return (carry[0] < _STARTS) & ~ravel_pytree(carry[1])[0].all()

    def zeros(function: Callable[..., Any], *arguments: Any) -> Any:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arguments))

    nothing = zeros(attempt, jnp.int32(0))
    _, valid, point, z = lax.while_loop(unfinished, lambda carry: attempt(carry[0]), nothing)
    hmc_state, metric = _nuts.init(key, target, point, plan.options)
    _, diagnostics, strain = zeros(partial(_describe, target), point)
    return GibbsNUTSState(z, diagnostics, hmc_state, metric, point, strain, plan, keys[-1]), valid


def _step(target: Target, state: GibbsNUTSState) -> GibbsNUTSState:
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


def _report(state: GibbsNUTSState) -> GibbsNUTSState:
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
