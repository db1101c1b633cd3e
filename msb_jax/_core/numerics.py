"""Sums and products that feed probabilities."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from msb_jax._core.loops import at, put

_TILE = 32


def matmul(a: ArrayLike, b: ArrayLike) -> Array:
    """A product at full precision; by default a GPU keeps only three digits of a float32."""
    return jnp.matmul(a, b, precision="highest")


def sum_before(x: Array, axis: int = -1) -> Array:
    """The sum of the finite entries before each one, along the last axis or the last but one.

    Tiles are several times faster than XLA's cumulative sum on a CPU, and round less than a running
    total. Along the last axis, only a triangular product keeps the vector unit busy.
    """
    length, place = x.shape[axis], x.ndim + axis

    def add(i: Array, sums: Array) -> Array:
        return put(sums, i, at(sums, i - 1, place) + at(x, i - 1, place), place)

    if length <= _TILE and axis == -1:
        return matmul(x, np.tri(length, k=-1, dtype=x.dtype).T)
    if length <= _TILE:
        return lax.fori_loop(1, length, add, jnp.zeros_like(x))
    num_tiles = -(-length // _TILE)
    tile = -(-length // num_tiles)
    padded = jnp.pad(x, [(0, (i == place) * (num_tiles * tile - length)) for i in range(x.ndim)])
    tiles = padded.reshape(*x.shape[:place], num_tiles, tile, *x.shape[place + 1 :])
    within = sum_before(tiles, axis)
    totals = lax.index_in_dim(within + tiles, tile - 1, axis, keepdims=False)
    total = within + jnp.expand_dims(sum_before(totals, axis), axis)
    return lax.slice_in_dim(total.reshape(padded.shape), 0, length, axis=place)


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
