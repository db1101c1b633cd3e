"""Stick breaking, held as log X_j and log(1 - X_j) so that no share is ever rounded to 0 or 1."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from msb_jax._core import checks
from msb_jax._core.checks import Numeric, Shape
from msb_jax._core.fusion import on_cpu, stored
from msb_jax._core.gamma import log_gamma
from msb_jax._core.lanes import map_lanes, per_lane
from msb_jax._core.mesh import sampler
from msb_jax._core.numerics import log1mexp, sum_before
from msb_jax._core.series import log_of_positive, one_minus_exp
from msb_jax._core.stream import Stream, to_uniform


class Breaks(NamedTuple):
    """One break for each stick, along an axis. The last is ignored: that stick takes all."""

    log_rest: Array  # log(1 - X_j)
    log_share: Array | None = None  # log X_j, where 1 - X_j alone would not fix it accurately


def weights(breaks: Breaks, axis: int = -1) -> Array:
    log_rest, log_share = breaks
    share = one_minus_exp(log_rest) if log_share is None else jnp.exp(log_share)
    masses = jnp.exp(sum_before(log_rest, axis)) * jnp.where(_is_last(share, axis), 1, share)
    return masses / masses.sum(axis, keepdims=True)  # removes rounding error only


def both_logs(breaks: Breaks, axis: int = -1) -> tuple[Array, Array]:
    log_rest, log_share = breaks
    return log_rest, log1mexp(log_rest) if log_share is None else log_share


def log_weights(breaks: Breaks, axis: int = -1) -> Array:
    log_rest, log_share = both_logs(breaks)
    return sum_before(log_rest, axis) + jnp.where(_is_last(log_share, axis), 0, log_share)


def floor(dtype: Any) -> float:
    """A weight whose reciprocal can still be summed over millions of rows: 8e-31 in float32."""
    return float(np.finfo(dtype).tiny) * 2**26


def positive_weights(breaks: Breaks, axis: int = -1) -> Array:
    """Weights of at least `floor`, whose logarithms have the gradients of the true log weights."""
    least = floor(breaks.log_rest.dtype)
    return _raise_to(least, weights(breaks, axis), log_weights(breaks, axis))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _raise_to(least: float, masses: Array, log_masses: Array) -> Array:
    return jnp.maximum(masses, least)


@_raise_to.defjvp
def _raise_to_jvp(least: float, primals: Any, tangents: Any) -> tuple[Array, Array]:
    raised = _raise_to(least, *primals)
    return raised, raised * tangents[1]


def sample(
    key: Array,
    concentration: Numeric,
    num_sticks: int,
    discount: Numeric,
    sample_shape: Shape,
    form: Callable[[Breaks, int], Any],
) -> Any:
    """Check the arguments, draw the breaks and return them in the given form."""
    concentration, discount = checks.pitman_yor(concentration, discount)
    return _sample(
        key,
        concentration,
        discount,
        num_sticks=checks.size("num_sticks", num_sticks),
        sample_shape=checks.shape(sample_shape),
        discounted=not checks.is_zero(discount),
        form=form,
    )


@sampler
def _sample(
    key: Array,
    concentration: Array,
    discount: Array,
    *,
    num_sticks: int,
    sample_shape: tuple[int, ...],
    discounted: bool,
    form: Callable[[Breaks, int], Any],
) -> Any:
    stream = Stream.of(key)
    shape = sample_shape + jnp.broadcast_shapes(concentration.shape, discount.shape)
    concentration = checks.nan_unless(checks.is_pitman_yor(concentration, discount), concentration)

    def draw(lanes: Array) -> Array:
        # The sticks' axis. A CPU vectorises only the last, so there the lanes take it.
        axis = -2 if on_cpu() and len(lanes) >= 16 else -1

        def turned(x: Array) -> Array:
            return x.swapaxes(-1, axis)

        theta, sigma = (per_lane(p, shape, lanes) for p in (concentration, discount))
        a, b = beta_parameters(theta, sigma, num_sticks if discounted else 1)
        size = (len(lanes), num_sticks) if axis == -1 else (num_sticks, len(lanes))
        if discounted:
            steps = jnp.arange(2 * math.prod(size), dtype=np.uint32).reshape(2, *size)
            gammas = log_gamma(
                stream, lanes[0], steps, turned(jnp.stack(jnp.broadcast_arrays(a, b)))
            )
            log_odds = stored(lambda: gammas[0] - gammas[1], lanes[0])
            log_larger = stored(lambda: -jnp.log1p(jnp.exp(-jnp.abs(log_odds))), lanes[0])
            breaks = Breaks(*(log_larger + jnp.minimum(x, 0) for x in (-log_odds, log_odds)))
        else:
            words = stream.block(lanes[0], size, b.dtype)
            breaks = Breaks(
                stored(lambda: log_of_positive(to_uniform(words)), lanes[0]) / turned(b)
            )
        return jax.tree.map(turned, form(breaks, axis))

    return map_lanes(draw, shape, width=num_sticks)


@jax.jit
def log_prob(masses: Array, concentration: Array, discount: Array) -> Array:
    a, b = beta_parameters(concentration, discount, masses.shape[-1] - 1)
    least = floor(masses.dtype)
    log_rest, log_share, log_left = from_weights(masses)
    log_before, log_after = log_left[..., :-1], log_left[..., 1:]
    log_scale = log_normaliser(a, b)
    terms = log_scale + (a - 1) * log_share + (b - 1) * log_rest - log_before

    # After an underflow, stop at the break that crosses a level well above the floor. Its term
    # is P(1 - X < t) = t^b / (b B(a, b)), which is exact for a = 1 and otherwise for small t.
    level = jnp.where(masses[..., -1:] <= least, np.log(least * 2**16).item(), -jnp.inf)
    crossing = log_scale - jnp.log(b) + b * (np.log(least * 2**16).item() - log_before)
    terms = jnp.where(log_after > level, terms, jnp.where(log_before > level, crossing, 0))
    total = checks.nan_unless(checks.is_pitman_yor(concentration, discount), terms.sum(-1))
    return jnp.where(checks.on_simplex(masses), total, -jnp.inf)


@partial(jax.jit, static_argnums=2)
def moments(concentration: Array, discount: Array, num_sticks: int) -> tuple[Array, Array]:
    """The mean and variance of each weight, which is a product of independent Beta variables."""
    a, b = beta_parameters(concentration, discount, num_sticks)
    log_mean = log_weights(Breaks(-jnp.log1p(a / b), -jnp.log1p(b / a)))
    spread = Breaks(*(jnp.log1p(ratio / (a + b + 1)) for ratio in (a / b, b / a)))
    log_mean = checks.nan_unless(checks.is_pitman_yor(concentration, discount)[..., None], log_mean)
    return jnp.exp(log_mean), jnp.exp(2 * log_mean + jnp.log(jnp.expm1(log_weights(spread))))


def beta_parameters(concentration: Array, discount: Array, count: int) -> tuple[Array, Array]:
    concentration, discount = jnp.broadcast_arrays(concentration[..., None], discount[..., None])
    number = jnp.arange(1, count + 1, dtype=discount.dtype)
    number = number.reshape((1,) * (discount.ndim - 1) + (count,))
    return 1 - discount, concentration + number * discount


def log_normaliser(a: Array, b: Array) -> Array:
    """-log B(a, b) for 0 < a <= 1, without the cancellation of two large log gammas."""
    large = b > 2 * np.finfo(b.dtype).eps ** (-1 / 6)
    small_b, large_b = jnp.where(large, 1, b), jnp.where(large, b, 1)
    direct = gammaln(small_b + a) - gammaln(small_b + 1) + jnp.log(small_b)
    centre = large_b + (a - 1) / 2
    square = centre**-2
    series = a * (a * a - 1) * square * (-1 / 24 + (3 * a * a - 7) * square * (-1 / 2880))
    return jnp.where(large, a * jnp.log(centre) + series, direct) - gammaln(a)


def from_weights(masses: Array) -> tuple[Array, Array, Array]:
    """log(1 - X) and log X for each real break, and the log of what was left for each stick."""
    least = floor(masses.dtype)
    masses = jnp.where(masses < least, least, masses)
    log_left = jnp.log(lax.cumsum(masses, masses.ndim - 1, reverse=True))
    log_odds = jnp.log(masses[..., :-1]) - log_left[..., 1:]
    return jax.nn.log_sigmoid(-log_odds), jax.nn.log_sigmoid(log_odds), log_left


def _is_last(x: Array, axis: int) -> Array:
    return lax.broadcasted_iota(jnp.int32, x.shape, x.ndim + axis) == x.shape[axis] - 1
