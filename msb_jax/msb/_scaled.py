"""Small matrices of any magnitude, side by side along a last axis of lanes."""

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core.numerics import contract


class Scaled(NamedTuple):
    """Columns (d, n, lanes) times 2 ** exponent (n or 1, lanes). Rescaling rounds nothing."""

    digits: Array
    exponent: Array

    def normalised(self) -> Self:
        shift = exponent_of(reduce(jnp.maximum, self.digits))
        return type(self)(self.at(self.exponent + shift), self.exponent + shift)

    def times(self, factor: Array) -> Self:
        return self._replace(digits=self.digits * factor[None])

    def dot(self, other: Self) -> Self:
        return type(self)(product(self.digits, other.digits), self.exponent + other.exponent)

    def at(self, exponent: Array) -> Array:
        """The digits that go with another exponent."""
        return self.times(two_to(self.exponent - exponent, self.digits.dtype)).digits


def add_up(terms: Iterable[Array]) -> Array:
    """The sum over axis 0, written out so that it fuses, and vectorises along the lanes."""
    return reduce(jnp.add, terms)


def no_columns(size: int, shape: tuple[int, ...], dtype: Any) -> Scaled:
    """Zeros, with an exponent so low that it never sets the scale of a sum."""
    exponent = jnp.full(shape, -(2**30), jnp.int32)
    return Scaled(jnp.zeros((size, *shape), dtype), exponent)


def product(left: Array, right: Array) -> Array:
    """The matrix product of (d, d, lanes) and (d, n, lanes)."""
    shape = (len(right), len(left), *right.shape[1:])
    return contract(jnp.broadcast_to(left.swapaxes(0, 1)[:, :, None], shape), right[:, None])


def exponent_of(x: Array) -> Array:
    """floor(log2(x)) for x > 0, and 0 for 0."""
    info = np.finfo(x.dtype)
    bits = lax.bitcast_convert_type(lax.stop_gradient(x), f"int{info.bits}")
    return jnp.where(x > 0, (bits >> info.nmant).astype(jnp.int32) + info.minexp - 1, 0)


def two_to(exponent: Array, dtype: Any) -> Array:
    """Exact powers of two. Those out of range become zero or the largest."""
    info = np.finfo(dtype)
    field = jnp.clip(exponent + 1 - info.minexp, 0, info.maxexp - info.minexp)
    return lax.bitcast_convert_type(field.astype(f"int{info.bits}") << info.nmant, dtype)
