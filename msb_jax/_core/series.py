"""Float64 functions of positive, finite numbers, in plain arithmetic.

On a CPU, XLA calls the C library for each float64 logarithm, and its gamma functions also prepare
for negative arguments. These vectorise, and are accurate to about 1e-13.
"""

import math
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

_ROOT_HALF = np.float64(math.sqrt(0.5)).view(np.int64)
_SHIFT = 8  # from here on the asymptotic series are accurate
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730)


def log(x: Array) -> Array:
    bits = lax.bitcast_convert_type(x.astype(np.float64), np.int64)
    exponent = (bits - _ROOT_HALF) & np.int64(-(2**52))
    mantissa = lax.bitcast_convert_type(bits - exponent, np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _polynomial([2 / (2 * k + 1) for k in range(10)], ratio * ratio)
    power = lax.shift_right_logical(exponent, np.int64(32)).astype(np.int32) >> 20
    return power.astype(np.float64) * math.log(2) + series + jnp.where(x > 0, 0, np.inf) * x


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
