"""The NumPyro kernel."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro import handlers
from numpyro.infer import init_to_uniform
from numpyro.infer.mcmc import MCMCKernel
from numpyro.util import is_prng_key

from msb_jax._core import checks
from msb_jax.kernel import _nuts, _sweeps
from msb_jax.kernel._discovery import draw_point
from msb_jax.kernel._survey import survey
from msb_jax.kernel._sweeps import GibbsNUTSState, Plan
from msb_jax.kernel._target import Target, Terms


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
                f"In {_sweeps.STARTS} tries GibbsNUTS found no start with a finite log density at "
                f"{', '.join(map(repr, failed))}. Check the data and the parameters there."
            )
        return state

    def sample(
        self,
        state: GibbsNUTSState,
        model_args: tuple[Any, ...],
        model_kwargs: dict[str, Any] | None,
    ) -> GibbsNUTSState:
        target = Target(self.model, model_args, model_kwargs or {}, state.plan.sites)
        step = partial(_sweeps.step, target)
        with jax.default_matmul_precision("highest"):  # for NumPyro's products, and the model's
            state = (step if is_prng_key(state.rng_key) else jax.vmap(step))(state)
        return _sweeps.report(state)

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
            start = jax.jit(partial(_sweeps.start, target, self._strategy), static_argnames="plan")
            self._prepared = (identity, target, start)
        return self._prepared[1:]
