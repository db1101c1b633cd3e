"""Sources of float64 random numbers for code that runs both compiled and on the host."""

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

import jax.numpy as jnp
import numpy as np
from jax import Array

from msb_jax._core.arrays import Values
from msb_jax._core.fusion import stored
from msb_jax._core.gamma import log_gamma
from msb_jax._core.stream import Stream

_STEPS_PER_CALL = 2**26


class Noise(Protocol):
    """Each call gives new, independent numbers."""

    def uniform(self, shape: tuple[int, ...]) -> Values: ...

    def normal(self, shape: tuple[int, ...]) -> Values: ...

    def log_gamma(self, shapes: Values) -> Values:
        """The logarithm of a Gamma(shape, 1) variate for each entry."""


class KeyedNoise:
    """From a cipher key. A longer last axis adds numbers, and changes none of the others."""

    def __init__(self, stream: Stream, turn: Array, start: Array | int = 0) -> None:
        """``turn`` is for `stored`. ``start`` is the place on that axis where the arrays begin."""
        self._stream, self._turn, self._start, self._calls = stream, turn, start, 0

    def uniform(self, shape: tuple[int, ...]) -> Array:
        return self._once(self._stream.uniform, shape, np.float64)

    def coarse_uniform(self, shape: tuple[int, ...]) -> Array:
        """In float32, which is ample for a choice among slots."""
        return self._once(self._stream.uniform, shape, np.float32)

    def normal(self, shape: tuple[int, ...]) -> Array:
        return self._once(self._stream.normal, shape, np.float32).astype(np.float64)

    def log_gamma(self, shapes: Values) -> Array:
        return log_gamma(self._stream, *self._addresses(shapes.shape), jnp.asarray(shapes))

    def _once(self, draw: Callable, shape: tuple[int, ...], dtype: type) -> Array:
        """A copy of the cipher in each kernel that reads it would be most of the compilation."""
        return stored(partial(draw, *self._addresses(shape), dtype), self._turn)

    def _addresses(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        self._calls += 1
        steps = jnp.arange(math.prod(shape[:-1]), dtype=np.uint32).reshape(*shape[:-1], 1)
        first = np.uint32(self._calls * _STEPS_PER_CALL)
        return jnp.uint32(self._start) + jnp.arange(shape[-1], dtype=np.uint32), first + steps


class HostNoise:
    """From a NumPy generator."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng

    def uniform(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._rng.random(shape)

    def normal(self, shape: tuple[int, ...]) -> np.ndarray:
        return self._rng.normal(size=shape)

    def log_gamma(self, shapes: Values) -> np.ndarray:
        boost = self._rng.exponential(size=shapes.shape) / shapes
        return np.log(self._rng.gamma(shapes + 1)) - boost
