"""Elementary functions on part of their domain, in plain arithmetic.

On a CPU, XLA calls the C library for each float64 logarithm, and its other functions prepare for
arguments that never occur here. These vectorise, and take about half the time even in float32. The
gamma functions are for positive, finite float64 numbers, and are accurate to about 1e-13.
"""

import math
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_SHIFT = 8  # from here on the asymptotic series are accurate
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)


def log(x: Array) -> Array:
    """Of finite numbers; NaN or -inf unless they are positive. It has no gradient."""
    return log_of_positive(x) + jnp.where(x > 0, 0, np.inf) * x


def log_of_positive(x: Array) -> Array:
    whole, places = np.dtype(f"int{8 * x.itemsize}").type, np.finfo(x.dtype).nmant
    bits = lax.bitcast_convert_type(x, whole)
    exponent = (bits - x.dtype.type(math.sqrt(0.5)).view(whole)) & whole(-(2**places))
    mantissa = lax.bitcast_convert_type(bits - exponent, x.dtype)
    ratio = (mantissa - 1) / (mantissa + 1)
    terms = [2 / (2 * k + 1) for k in range(2 + places // 6)]
    # A CPU's vector unit converts only 32-bit integers.
    spare = whole(8 * x.itemsize - 32)
    power = lax.shift_right_logical(exponent, spare).astype(np.int32) >> int(places - spare)
    return power.astype(x.dtype) * math.log(2) + ratio * _polynomial(terms, ratio * ratio)


def one_minus_exp(x: Array) -> Array:
    """1 - exp(x) for x <= 0, accurate near zero."""
    limits = np.finfo(x.dtype)
    x = jnp.where(x < -50, -50, x)
    power = (x * (1 / math.log(2)) - 0.5).astype(np.int32)
    rest = x - power.astype(x.dtype) * math.log(2)
    scale = lax.bitcast_convert_type((power + 127) << 23, np.float32).astype(x.dtype)
    terms = [1 / math.factorial(k) for k in range(1, 4 + limits.nmant // 5)]
    return (1 - scale) - scale * rest * _polynomial(terms, rest)


def gammaln(x: Array) -> Array:
    shifted = x + _SHIFT
    inverse = 1 / shifted
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(_BERNOULLI, 1)]
    tail = inverse * _polynomial(terms, inverse * inverse) + math.log(2 * math.pi) / 2
    return (shifted - 0.5) * log(shifted) - shifted + tail - log(reduce(jnp.multiply, _steps(x)))


def digamma(x: Array) -> Array:
    inverse = 1 / (x + _SHIFT)
    terms = [b / (2 * k) for k, b in enumerate(_BERNOULLI, 1)]
    tail = inverse / 2 + inverse**2 * _polynomial(terms, inverse * inverse)
    return log(x + _SHIFT) - tail - sum(1 / step for step in _steps(x))


def _steps(x: Array) -> list[Array]:
    return [x + k for k in range(_SHIFT)]


def _polynomial(coefficients: list[float], x: Array) -> Array:
    total = coefficients[-1] * x + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total = total * x + coefficient
    return total
