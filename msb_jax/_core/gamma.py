"""Gamma variates by Marsaglia and Tsang's (2000) method, at one cipher call an attempt."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from msb_jax._core.loops import by_vectors
from msb_jax._core.stream import Stream, to_normal, to_uniform

_PENDING = -1.0


def log_gamma(stream: Stream, lane: ArrayLike, step: ArrayLike, shape: Array) -> Array:
    """Logarithms of Gamma(shape) variates, finite for any shape and differentiable in it.

    In either precision, the noise in them has the resolution of float32.
    """
    logs, log_uniform = _above_one(stream, lane, step, shape + 1)
    return logs + log_uniform / shape


@jax.custom_jvp
def _above_one(stream: Stream, lane: Any, step: Any, shape: Array) -> tuple[Array, Array]:
    """Log variates for shapes of at least 1, and independent logarithms of uniform numbers."""
    mode = shape - 1 / 3
    narrow = jnp.minimum(mode, 1e30).astype(np.float32)  # beyond that, the noise is below rounding
    found = by_vectors(partial(_accepted, stream), lane, step, narrow)
    offset, log_uniform = found.real.astype(shape.dtype), found.imag.astype(shape.dtype)
    return jnp.log(mode * (1 + offset) ** 3), log_uniform


@_above_one.defjvp
def _above_one_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    logs, log_uniform = _above_one(*primals)
    slope = lax.random_gamma_grad(jnp.broadcast_to(primals[-1], logs.shape), jnp.exp(logs))
    return (logs, log_uniform), (slope * jnp.exp(-logs) * tangents[-1], jnp.zeros_like(logs))


def _accepted(stream: Stream, lane: Array, step: Array, mode: Array) -> Array:
    """The first proposal that passes, and the margin by which it does, as one complex number."""

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        number, kept = carry
        words = stream.retry(number).pairs(lane, step, number)
        x = to_normal(words[0]) * lax.rsqrt(9 * mode)
        # The log acceptance ratio is 3 * mode * (log1p(x) less its first three Taylor terms).
        series = x**4 * (-1 / 4 + x * (1 / 5 + x * (-1 / 6 + x / 7)))
        direct = jnp.log(1 + x) - x * (1 - x * (1 / 2 - x / 3))
        margin = jnp.log(to_uniform(words[1])) - 3 * mode * jnp.where(abs(x) < 0.05, series, direct)
        passed = (kept.real == _PENDING) & ~((x <= -1) | (margin > 0))
        return number + 1, jnp.where(passed, lax.complex(x, margin), kept)

    start = (jnp.int32(1), jnp.full(mode.shape, _PENDING, np.complex64))
    return lax.while_loop(lambda carry: jnp.any(carry[1].real == _PENDING), attempt, start)[1]
