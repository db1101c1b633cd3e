"""JAX keys with `Stream`'s cipher, for code that calls ``jax.random`` often and for few numbers.

On a CPU each call of JAX's own cipher is a loop, which costs more to start than to run.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.random import define_prng_impl

from msb_jax._core.stream import Stream

_SPLIT, _BITS, _FOLD = range(3)


def unrolled(key: Array) -> Array:
    """A key to use in place of this one."""
    return jax.random.wrap_key_data(jax.random.key_data(key)[:2], impl=_UNROLLED)


def _counters(shape: tuple[int, ...]) -> Array:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


@jax.jit
def _derive(key: Array, purpose: int, counters: Array) -> Array:
    return jnp.stack(Stream(*key).encrypt(purpose, counters), -1)


@partial(jax.jit, static_argnums=(1, 2))
def _bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    words = Stream(*key).words(_BITS, _counters(shape), f"float{max(width, 32)}")
    return words.astype(f"uint{width}")


_UNROLLED = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: jnp.stack([0 * seed, seed]).astype(jnp.uint32),
    split=lambda key, shape: _derive(key, _SPLIT, _counters(shape)),
    random_bits=_bits,
    fold_in=lambda key, data: _derive(key, _FOLD, data),
    name="msb_jax.unrolled",
)
