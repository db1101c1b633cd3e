"""Random numbers addressed by (lane, step), from the Threefry-2x32 cipher that JAX uses.

On a CPU, ``jax.random`` runs the cipher's rounds as a loop over whole arrays. Written out, they
fuse with the code that consumes them and run 2.5 to 5 times as fast.
"""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from msb_jax._core.fusion import stored

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = np.uint32(0x1BD11BDA)
_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_FORK_STEP = np.uint32(2**32 - 1)


class Stream(NamedTuple):
    """The two words of a cipher key."""

    high: Array
    low: Array

    @classmethod
    def of(cls, key: Array) -> Self:
        words = jax.random.key_data(key)
        if words.ndim != 1:
            raise ValueError(
                f"key must be a single key, not a batch of shape {words.shape[:-1]}. "
                "Use sample_shape or jax.vmap for many draws."
            )
        return cls(words[0], words[1])

    def encrypt(self, lane: ArrayLike, step: ArrayLike) -> tuple[Array, Array]:
        keys = (self.high, self.low, self.high ^ self.low ^ _KEY_PARITY)
        lane, step = jnp.broadcast_arrays(lane, step)
        left, right = lane.astype(jnp.uint32) + keys[0], step.astype(jnp.uint32) + keys[1]
        for group in range(1, 6):
            for rotation in _ROTATIONS[(group - 1) % 2]:
                left += right
                right = ((right << rotation) | (right >> (32 - rotation))) ^ left
            left += keys[group % 3]
            right += keys[(group + 1) % 3] + np.uint32(group)
        return left, right

    def fork(self, index: ArrayLike) -> "Stream":
        """An independent stream for each index."""
        return Stream(*self.encrypt(index, _FORK_STEP))

    def neighbour(self, number: ArrayLike) -> "Stream":
        """An independent stream for no cipher call. Neighbours of neighbours may coincide."""
        return Stream(self.high + jnp.uint32(number), self.low)

    def retry(self, number: Array) -> "Stream":
        """The same for a rejection sampler. It lies far from the keys of other small seeds."""
        stride = number.astype(np.uint32) * np.uint32(_GOLDEN_RATIO >> 32)
        return Stream(self.high ^ stride, self.low + stride)

    def words(self, lane: ArrayLike, step: ArrayLike, dtype: DTypeLike) -> Array:
        """Uniform unsigned integers, as wide as the floating type ``dtype``."""
        left, right = self.encrypt(lane, step)
        if np.dtype(dtype).itemsize == 4:
            return left
        return (left.astype(jnp.uint64) << 32) | right.astype(jnp.uint64)

    def pairs(self, lane: ArrayLike, step: ArrayLike, turn: Array) -> tuple[Array, Array]:
        """The cipher's two words, `stored`.

        A fused XLA kernel has one output, so they leave it as the halves of a complex number.
        """

        def encrypt() -> Array:
            halves = self.encrypt(lane, step)
            return lax.complex(*(lax.bitcast_convert_type(half, jnp.float32) for half in halves))

        both = stored(encrypt, turn)
        left, right = (lax.bitcast_convert_type(x, jnp.uint32) for x in (both.real, both.imag))
        return left, right

    def block(self, lane: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """An array of `words` from one lane, which is not negative, for half the cipher calls."""
        size = math.prod(shape)
        if np.dtype(dtype).itemsize == 8:
            return self.words(lane, jnp.arange(size), dtype).reshape(shape)
        left, right = self.pairs(lane, jnp.arange((size + 1) // 2), lane)
        both = jnp.where(np.array([[True], [False]]), left[None], right[None])
        return both.ravel()[:size].reshape(shape)

    def uniform(self, lane: ArrayLike, step: ArrayLike, dtype: DTypeLike) -> Array:
        """Uniform numbers strictly between 0 and 1."""
        return to_uniform(self.words(lane, step, dtype))

    def normal(self, lane: ArrayLike, step: ArrayLike, dtype: DTypeLike) -> Array:
        return to_normal(self.words(lane, step, dtype))


def to_uniform(words: Array) -> Array:
    """Words as floats in (0, 1). Only the lowest bit is dropped, so small values keep detail."""
    bits = 8 * words.dtype.itemsize
    dtype = np.dtype(f"float{bits}")
    scaled = ((words >> 1).astype(f"int{bits}").astype(dtype) + 0.5) * 2.0 ** (1 - bits)
    return jnp.minimum(scaled, 1 - np.finfo(dtype).epsneg)


def to_index(words: Array, counts: Array) -> Array:
    """Words as integers below the counts: the high half of their product."""
    half, counts = 4 * words.dtype.itemsize, counts.astype(words.dtype)
    mask = words.dtype.type(2**half - 1)
    high, low = words >> half, words & mask
    middle = high * (counts & mask) + ((low * (counts & mask)) >> half)
    carried = low * (counts >> half) + (middle & mask)
    return (high * (counts >> half) + (middle >> half) + (carried >> half)).astype(np.int32)


def scrambled(words: Array) -> Array:
    """Words that stay uniform given that the old ones lie in any long run of consecutive values.

    Multiplying by the golden ratio spreads such a run evenly, to within a few of all the words.
    """
    return words * words.dtype.type(_GOLDEN_RATIO >> (64 - 8 * words.dtype.itemsize))


def to_normal(words: Array) -> Array:
    size = np.sqrt(2).item() * lax.erf_inv(to_uniform(words))
    return jnp.where(words & 1, size, -size)
