"""GEM stick-breaking weights and their Pitman–Yor extension.

Break j takes the share X_j ~ Beta(1 - discount, concentration + j * discount) of what is left. The
last of the ``num_sticks`` weights is the remainder after ``num_sticks - 1`` breaks, so weights sum
to one. Concentration and discount broadcast to a batch shape.
"""

import math
from bisect import bisect_left
from functools import partial

import numpy as np
from jax import Array
from scipy.special import betaln

from msb_jax._core import checks, sticks
from msb_jax._core.checks import Numeric, Shape

__all__ = ["log_prob", "mean", "num_sticks", "sample", "sample_log", "variance"]

_MAX_STICKS = 2**31 - 1


def sample(
    key: Array,
    concentration: Numeric,
    num_sticks: int,
    *,
    discount: Numeric = 0.0,
    sample_shape: Shape = (),
) -> Array:
    """Draw weights of shape sample_shape + batch shape + (num_sticks,).

    Draws are differentiable in the concentration and the discount. ``num_sticks`` and
    ``sample_shape`` are static. Weights too small for the floating type are 0; see `sample_log`.

    >>> sample(jax.random.key(0), 2.0, 10, sample_shape=(3,)).shape
    (3, 10)
    """
    return sticks.sample(key, concentration, num_sticks, discount, sample_shape, sticks.weights)


def sample_log(
    key: Array,
    concentration: Numeric,
    num_sticks: int,
    *,
    discount: Numeric = 0.0,
    sample_shape: Shape = (),
) -> Array:
    """The logarithm of the same draw as `sample`, finite where the weights underflow.

    >>> bool(jnp.isfinite(sample_log(jax.random.key(0), 0.001, 1000)).all())
    True
    """
    return sticks.sample(key, concentration, num_sticks, discount, sample_shape, sticks.log_weights)


def log_prob(weights: Numeric, concentration: Numeric, *, discount: Numeric = 0.0) -> Array:
    """The log density of all but the last of the weights (..., num_sticks); -inf off the simplex.

    If the remainder has underflowed, the breaks after that point are unknown. The result is then
    the density of the earlier ones times the probability of so small a remainder, which is still
    the right likelihood for the parameters.

    >>> round(float(log_prob([0.5, 0.5], 3.0)), 4)  # Beta(1, 3) at 0.5
    -0.2877
    """
    weights, concentration, discount = checks.as_floats(weights, concentration, discount)
    if weights.ndim == 0:
        raise ValueError("weights must be a vector, not a single number.")
    return sticks.log_prob(weights, *checks.pitman_yor(concentration, discount))


def mean(concentration: Numeric, num_sticks: int, *, discount: Numeric = 0.0) -> Array:
    """The mean of each weight.

    >>> print(mean(1.0, 3))
    [0.5  0.25 0.25]
    """
    parameters = checks.pitman_yor(concentration, discount)
    return sticks.moments(*parameters, checks.size("num_sticks", num_sticks))[0]


def variance(concentration: Numeric, num_sticks: int, *, discount: Numeric = 0.0) -> Array:
    """The variance of each weight.

    >>> print(variance(1.0, 2))
    [0.0833 0.0833]
    """
    parameters = checks.pitman_yor(concentration, discount)
    return sticks.moments(*parameters, checks.size("num_sticks", num_sticks))[1]


def num_sticks(concentration: Numeric, tol: float = 1e-6, *, discount: Numeric = 0.0) -> int:
    """The fewest sticks whose expected remainder is at most ``tol``, for a whole concrete batch.

    >>> num_sticks(5.0)
    77
    """
    if checks.is_traced(concentration) or checks.is_traced(discount):
        raise TypeError("num_sticks fixes a shape, so call it outside jit, on an upper bound.")
    checks.pitman_yor(concentration, discount)
    checks.require("tol", tol, lambda t: (t > 0) & (t < 1), "between 0 and 1")
    pairs = np.broadcast(np.asarray(concentration, float), np.asarray(discount, float))
    return max((_fewest_sticks(c, d, math.log(tol)) for c, d in set(pairs)), default=1)


def _fewest_sticks(concentration: float, discount: float, log_tol: float) -> int:
    log_remainder = partial(_log_expected_remainder, concentration, discount)
    breaks = bisect_left(range(_MAX_STICKS), True, key=lambda n: log_remainder(n) <= log_tol)
    if breaks == _MAX_STICKS:
        raise ValueError(
            f"More than {_MAX_STICKS:,} sticks are needed at concentration {concentration:g} and "
            f"discount {discount:g}. Raise tol, or use crp.sample, which truncates nothing."
        )
    return breaks + 1


def _log_expected_remainder(concentration: float, discount: float, breaks: int) -> float:
    """The sum over j = 1..breaks of log E[1 - X_j] = log(b_j / (b_j + 1 - discount))."""
    if breaks == 0:
        return 0.0
    if discount < 1e-9 * concentration:
        return -breaks * math.log1p((1 - discount) / (concentration + discount * (breaks + 1) / 2))
    return betaln((concentration + 1) / discount, breaks) - betaln(
        concentration / discount + 1, breaks
    )
