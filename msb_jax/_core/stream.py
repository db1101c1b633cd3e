"""Random numbers addressed by (lane, step), from the Threefry-2x32 cipher that JAX uses.

On a CPU, ``jax.random`` runs the cipher's rounds as a loop over whole arrays. Written out, they
fuse with the code that consumes them and run 2.5 to 5 times as fast.
"""

import math
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from msb_jax._core.fusion import stored
from msb_jax._core.loops import by_vectors

_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))
_KEY_PARITY = np.uint32(0x1BD11BDA)
_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_GAMMA_FORK = np.uint32(2**32 - 1)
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

    def words(self, lane: ArrayLike, step: ArrayLike, dtype: DTypeLike) -> Array:
        """Uniform unsigned integers, as wide as the floating type ``dtype``."""
        left, right = self.encrypt(lane, step)
        return left if np.dtype(dtype).itemsize == 4 else _joined(left, right)

    def pairs(self, lane: Any, step: Any, dtype: DTypeLike, turn: Array) -> tuple[Array, Array]:
        """Two words for each address, `stored`. In float32 they take one call of the cipher.

        A fused XLA kernel has one output, so they leave it as the halves of a complex number.
        """

        def encrypt() -> Array:
            halves = self.encrypt(lane, step)
            if np.dtype(dtype).itemsize == 8:
                halves = _joined(*halves), Stream(self.high, ~self.low).words(lane, step, dtype)
            return lax.complex(*(lax.bitcast_convert_type(half, dtype) for half in halves))

        both, whole = stored(encrypt, turn), f"uint{8 * np.dtype(dtype).itemsize}"
        return lax.bitcast_convert_type(both.real, whole), lax.bitcast_convert_type(
            both.imag, whole
        )

    def block(self, lane: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """An array of words from one lane, which is traced and not negative."""
        size = math.prod(shape)
        left, right = self.pairs(lane, jnp.arange((size + 1) // 2, dtype=np.uint32), dtype, lane)
        both = jnp.where(np.array([[True], [False]]), left[None], right[None])
        return both.ravel()[:size].reshape(shape)

    def uniform(self, lane: ArrayLike, step: ArrayLike, dtype: DTypeLike) -> Array:
        """Uniform numbers strictly between 0 and 1."""
        return to_uniform(self.words(lane, step, dtype))

    def normal(self, lane: ArrayLike, step: ArrayLike, dtype: DTypeLike) -> Array:
        return _to_normal(self.words(lane, step, dtype))

    def log_gamma(self, lane: ArrayLike, step: ArrayLike, shape: Array) -> Array:
        """Logarithms of Gamma(shape) variates, finite for any shape and differentiable in it."""
        log_boost = jnp.log(self.uniform(lane, step, shape.dtype)) / shape
        return _log_gamma_above_one(self.fork(_GAMMA_FORK), lane, step, shape + 1) + log_boost


def _joined(left: Array, right: Array) -> Array:
    return (left.astype(jnp.uint64) << 32) | right.astype(jnp.uint64)


def to_uniform(words: Array) -> Array:
    """Words as floats in (0, 1). Only the lowest bit is dropped, so small values keep detail."""
    bits = 8 * words.dtype.itemsize
    dtype = np.dtype(f"float{bits}")
    scaled = ((words >> 1).astype(f"int{bits}").astype(dtype) + 0.5) * 2.0 ** (1 - bits)
    return jnp.minimum(scaled, 1 - np.finfo(dtype).epsneg)


def scrambled(words: Array) -> Array:
    """Words that stay uniform given that the old ones lie in any long run of consecutive values.

    Multiplying by the golden ratio spreads such a run evenly, to within a few of all the words.
    """
    return words * words.dtype.type(_GOLDEN_RATIO >> (64 - 8 * words.dtype.itemsize))


def _to_normal(words: Array) -> Array:
    size = np.sqrt(2).item() * lax.erf_inv(to_uniform(words))
    return jnp.where(words & 1, size, -size)


@jax.custom_jvp
def _log_gamma_above_one(stream: Stream, lane: ArrayLike, step: ArrayLike, shape: Array) -> Array:
    """Marsaglia and Tsang's (2000) rejection method."""

    def draw(lane: Array, step: Array, mode: Array) -> Array:
        def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            number, kept = carry  # the key is a fresh fork, so its neighbours are unused too
            own = Stream(stream.high + number.astype(np.uint32), stream.low)
            words = own.pairs(lane, step, mode.dtype, number)
            x = _to_normal(words[0]) * lax.rsqrt(9 * mode)
            # The log acceptance ratio is 3 * mode * (log1p(x) less its first three Taylor terms).
            series = x**4 * (-1 / 4 + x * (1 / 5 + x * (-1 / 6 + x / 7)))
            direct = jnp.log(1 + x) - x * (1 - x * (1 / 2 - x / 3))
            rest = jnp.where(jnp.abs(x) < 10 * np.finfo(x.dtype).eps ** (1 / 3), series, direct)
            rejected = (x <= -1) | (jnp.log(to_uniform(words[1])) > 3 * mode * rest)
            return number + 1, jnp.where((kept == -1) & ~rejected, x, kept)

        pending = (jnp.int32(0), jnp.full_like(mode, -1))
        return lax.while_loop(lambda carry: jnp.any(carry[1] == -1), attempt, pending)[1]

    mode = shape - 1 / 3
    return jnp.log(mode * (1 + by_vectors(draw, lane, step, mode)) ** 3)


@_log_gamma_above_one.defjvp
def _log_gamma_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    logs = _log_gamma_above_one(*primals)
    slope = lax.random_gamma_grad(jnp.broadcast_to(primals[-1], logs.shape), jnp.exp(logs))
    return logs, slope * jnp.exp(-logs) * tangents[-1]
