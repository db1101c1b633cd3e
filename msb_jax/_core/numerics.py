"""Sums and products that feed probabilities."""

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

_TILE = 32


def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    """A product at full precision; by default a GPU keeps only three digits of a float32."""
    return jnp.matmul(a, b, precision="highest")


def sum_before(x: Array) -> Array:
    """The sum of the finite entries before each one, along the last axis.

    Products with triangular tiles are several times faster than XLA's cumulative sum on a CPU,
    and round less than a running total.
    """
    *batch, length = x.shape
    if length <= _TILE:
        return matmul(x, np.triu(np.ones((length, length), x.dtype), 1))
    num_tiles = -(-length // _TILE)
    tile = -(-length // num_tiles)
    padding = [(0, 0)] * len(batch) + [(0, num_tiles * tile - length)]
    tiles = jnp.pad(x, padding).reshape(*batch, num_tiles, tile)
    within = sum_before(tiles)
    total = within + sum_before(within[..., -1] + tiles[..., -1])[..., None]
    return total.reshape(*batch, num_tiles * tile)[..., :length]


def one_minus_exp(x: Array) -> Array:
    """1 - exp(x) for x <= 0, accurate near zero and half the cost of XLA's expm1."""
    half = jnp.tanh(x / -2)
    return 2 * half / (1 + half)


def log1mexp(x: Array) -> Array:
    """log(1 - exp(x)) for x < 0."""
    return jnp.log(-jnp.expm1(x))


def safe_log(x: Array) -> Array:
    """The logarithm, with a zero gradient instead of NaN where x is 0."""
    return jnp.where(x == 0, -jnp.inf, jnp.log(jnp.where(x == 0, 1, x)))


def contract(a: Array, b: Array) -> Array:
    """The sum over axis 0 of a * b, written out so that it vectorises along the other axes."""
    terms = [x * y for x, y in zip(a, b, strict=True)]
    return sum(terms[1:], terms[0])
