"""Exact probabilities of counts.

Let p_k(x) be the probability of the counts k given T_1 = x, with p_0 = 1. For a total of n,

    p_k = (I - G / n)^-1 q_k,   where q_k(x) = p_{k - e_x}(x), or 0 if k_x = 0.

All nodes of one level share the resolvent, and each is held in logarithms.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core import checks, elimination, rates
from msb_jax._core.numerics import matmul, safe_log
from msb_jax.msb import _lattice_plan
from msb_jax.msb._lattice_plan import Plan

_QUICKER_THAN_COMPILING = 2**18  # cells


def log_probs(generator: Any, counts: Any, first_state: Any, total_count: int | None) -> Array:
    """log P(counts), for checked arguments whose batch shapes broadcast."""
    num_states = generator.shape[-1]
    chain_shape = jnp.broadcast_shapes(generator.shape[:-2], np.shape(first_state))
    shape = jnp.broadcast_shapes(chain_shape, counts.shape[:-1])
    num_chains = math.prod(chain_shape)
    chain = np.arange(num_chains).reshape(chain_shape)
    if not checks.is_traced(counts):
        counts = np.minimum(np.asarray(counts, float), 2.0**40).astype(np.int64)
        rows = np.broadcast_to(counts, (*shape, num_states)).reshape(-1, num_states)
        plan = _lattice_plan.plan(rows, np.broadcast_to(chain, shape).ravel(), num_chains)
        cells = plan.parents.size + (len(plan.parents) + 32) * num_states**2
        is_small = rows.any() and num_chains == 1 and cells < _QUICKER_THAN_COMPILING
        if is_small and not checks.is_traced(generator):
            plan = _lattice_plan.padded(plan)
        return _evaluate_in_range(generator, first_state, plan).reshape(shape)

    if total_count is None:
        raise TypeError(
            "The lattice's shape depends on the counts, which are traced. Close over concrete "
            "counts, or pass total_count, a static bound on their sum."
        )
    table = _lattice_plan.rank_table(num_states, total_count)
    _lattice_plan.require_size(int(table[-1, -1]) * num_states * num_chains, total_count)
    rows = _lattice_plan.all_counts(table)
    plan = _lattice_plan.plan(np.tile(rows, (num_chains, 1)), chain.repeat(len(rows)), num_chains)
    values = _evaluate(generator, start_law(generator, first_state), plan).reshape(num_chains, -1)
    running = jnp.cumsum(counts.astype(jnp.int32), axis=-1)
    rank = jnp.vectorize(
        lambda s: jnp.asarray(table)[s, jnp.arange(num_states)].sum(), signature="(d)->()"
    )
    valid = (checks.is_count(counts) & (counts <= total_count) & (running <= total_count)).all(-1)
    return checks.nan_unless(valid, values[chain, rank(running)])


def _evaluate_in_range(generator: Any, first_state: Any, plan: Plan) -> Array:
    """Counts in states very far apart can underflow float32; outside a trace, float64 steps in."""
    values = _evaluate(generator, start_law(generator, first_state), plan)
    if checks.is_traced(values) or np.isfinite(values).all():
        return values
    with jax.enable_x64(True):
        generator = np.asarray(generator, float)
        wide = np.asarray(_evaluate(generator, start_law(generator, first_state), plan))
    return jnp.asarray(wide, values.dtype)


def start_law(generator: Array, first_state: Array | None) -> Array:
    """The law of T_1: stationary, or all on one state."""
    if first_state is None:
        return jnp.exp(rates.log_stationary(generator))
    indicator = jax.nn.one_hot(first_state.astype(int), generator.shape[-1], dtype=generator.dtype)
    return checks.nan_unless(
        checks.is_index(first_state, generator.shape[-1])[..., None], indicator
    )


@jax.jit
def _evaluate(generator: Array, start: Array, plan: Plan) -> Array:
    num_states = generator.shape[-1]
    shape = jnp.broadcast_shapes(generator.shape[:-2], start.shape[:-1])
    generator = jnp.broadcast_to(generator, (*shape, num_states, num_states))
    start = jnp.broadcast_to(start, (*shape, num_states))
    climb = jax.vmap(_climb, in_axes=(0, 0, None, 1), out_axes=1)
    values = climb(
        generator.reshape(-1, num_states, num_states),
        start.reshape(-1, num_states),
        plan.states,
        plan.parents,
    )
    values = values.ravel()[plan.targets]
    return checks.nan_unless(
        values > -jnp.inf, values
    )  # all counts are possible: -inf is underflow


def _climb(generator: Array, start: Array, states: Any, parents: Any) -> Array:
    """log P(k) at every node of one chain's lattice, as (levels + 1, width)."""
    moves = rates.valid_rates(generator)
    levels, width, active = parents.shape
    origin = jnp.full(width, 0 * (start.sum() + moves.sum()))  # NaN if either is not valid
    if levels == 0:
        return origin[None]

    def kernel(total: Array) -> Array:
        """The resolvent among the counted states, then one more row for the law of T_1."""
        columns = elimination.resolvent(moves / total)[:, states]
        return jnp.vstack([columns[states], matmul(start, columns)])

    def level(below: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        matrix, places = step
        log_q = jnp.take_along_axis(below, places, axis=0, mode="fill", fill_value=-np.inf)
        shift = lax.stop_gradient(log_q.max(-1, keepdims=True))
        shift = jnp.where(jnp.isfinite(shift), shift, 0)
        log_p = safe_log(matmul(jnp.exp(log_q - shift), matrix.T)) + shift
        return log_p[:, :-1], log_p[:, -1]

    kernels = jax.vmap(kernel)(jnp.arange(1, levels + 1, dtype=moves.dtype))
    values = lax.scan(level, jnp.zeros((width, active), moves.dtype), (kernels, parents))[1]
    return jnp.concatenate([origin[None], values])
