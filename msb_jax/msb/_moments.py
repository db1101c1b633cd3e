"""Exact moments of the measure, and the exact posterior that follows from them.

Everything here is differentiable in the generator's rates. The diagonal is taken to follow them.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import Array

from msb_jax._core import checks, elimination, rates
from msb_jax._core.checks import Numeric
from msb_jax._core.numerics import matmul
from msb_jax.msb import _lattice


def mean(generator: Numeric, *, first_state: Numeric = None) -> Array:
    """E[nu]: the stationary law or, given T_1 = first_state, that row of (I - G)^-1.

    >>> print(mean([[-1, 1], [2, -2]], first_state=0))
    [0.75 0.25]
    """
    generator = rates.checked_generator(generator)
    start = _lattice.start_law(generator, checks.first_state(first_state, generator.shape[-1]))
    if first_state is None:
        return start
    return matmul(start[..., None, :], _resolvent(generator))[..., 0, :]


def covariance(generator: Numeric) -> Array:
    """Cov(nu): the symmetric part of diag(mu) (I - G)^-1, less the outer product of mu.

    >>> print(covariance([[-1, 1], [1, -1]])[0])  # nu[0] is uniform: 1/12
    [ 0.0833 -0.0833]
    """
    return _covariance(rates.checked_generator(generator))


def counts_log_prob(
    generator: Numeric,
    counts: Numeric,
    *,
    first_state: Numeric = None,
    total_count: int | None = None,
) -> Array:
    """The log probability that observations from one measure have these counts.

    The cost grows as the product of (count + 1) over the states, and rows share what they can. A
    lattice of more than 1e8 cells is refused.

    Args:
        generator: (..., d, d).
        counts: (..., d).
        first_state: (...) condition on T_1.
        total_count: a static bound on the sum of the counts, needed only if they are traced. The
            lattice then covers every row with such a sum.

    >>> round(float(jnp.exp(counts_log_prob([[-1, 1], [1, -1]], [3, 1]))), 4)
    0.2
    """
    generator, counts = _checked(generator, counts)
    first_state = checks.first_state(first_state, generator.shape[-1])
    if total_count is not None:
        total_count = checks.size("total_count", total_count, 0)
    return _lattice.log_probs(generator, counts, first_state, total_count)


def log_moment(
    generator: Numeric,
    counts: Numeric,
    *,
    first_state: Numeric = None,
    total_count: int | None = None,
) -> Array:
    """log E[prod(nu ** counts)]. The arguments and the cost are those of `counts_log_prob`.

    >>> round(float(jnp.exp(log_moment([[-1, 1], [1, -1]], [3, 1]))), 4)
    0.05
    """
    log_prob = counts_log_prob(generator, counts, first_state=first_state, total_count=total_count)
    counts = checks.as_array(counts)
    gammaln: Any
    if checks.is_traced(counts):
        counts, gammaln = counts.astype(log_prob.dtype), jax.scipy.special.gammaln
    else:
        counts, gammaln = np.asarray(counts, float), scipy.special.gammaln
    log_orderings = gammaln(counts.sum(-1) + 1) - gammaln(counts + 1).sum(-1)
    return log_prob - log_orderings.astype(log_prob.dtype)


def predictive(generator: Numeric, counts: Numeric, *, total_count: int | None = None) -> Array:
    """The posterior mean of nu given counts, which is the law of the next observation.

    The arguments are those of `counts_log_prob`; the lattice is up to d times as large.

    >>> print(predictive([[-1, 1], [1, -1]], [3, 1]))
    [0.6667 0.3333]
    """
    generator, counts = _checked(generator, counts)
    if not checks.is_traced(counts):
        counts = np.asarray(counts, float)
    log_probs = counts_log_prob(
        generator[..., None, :, :],
        counts[..., None, :] + np.eye(counts.shape[-1], dtype=counts.dtype),
        total_count=None if total_count is None else total_count + 1,
    )
    return jax.nn.softmax(log_probs + jnp.log1p(jnp.asarray(counts, log_probs.dtype)))


def _checked(generator: Numeric, counts: Numeric) -> tuple[Any, Any]:
    generator, counts = rates.checked_generator(generator), checks.counts("counts", counts)
    checks.per_state("counts", counts, generator.shape[-1])
    return generator, counts


@jax.jit
@partial(jnp.vectorize, signature="(d,d)->(d,d)")
def _resolvent(generator: Array) -> Array:
    moves = rates.valid_rates(generator)
    return checks.nan_unless(~jnp.isnan(moves[0, 0]), elimination.resolvent(moves))


@jax.jit
@partial(jnp.vectorize, signature="(d,d)->(d,d)")
def _covariance(generator: Array) -> Array:
    law = jnp.exp(rates.log_stationary(generator))
    limit, identity = jnp.tile(law, (len(law), 1)), jnp.eye(len(law), dtype=law.dtype)
    excess = _resolvent(generator) - limit

    # For a chain that mixes fast that difference cancels, so solve for it instead. Adding
    # multiples of the law changes no solution, and makes the system well conditioned.
    moves = rates.valid_rates(generator)
    exits = moves.sum(-1)
    system = jnp.diag(1 + exits) - moves + exits[:, None] * limit
    is_fast = jnp.abs(excess).sum(-1).max() < 0.01
    solved = jnp.linalg.solve(jnp.where(is_fast, system, identity), identity - limit)
    half = law[:, None] * jnp.where(is_fast, solved, excess)
    # Rows and columns sum to zero, which gives a dominant state's entries better than 1 - law does.
    is_top = (jnp.arange(len(law)) == law.argmax())[None]
    for _ in range(2):
        half = jnp.where(is_top, -jnp.where(is_top, 0, half).sum(-1, keepdims=True), half).T
    return (half + half.T) / 2
