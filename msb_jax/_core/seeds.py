"""The seeds of code that draws on the host."""

from typing import Any

import jax
import numpy as np
from jax import Array

from msb_jax._core.stream import Stream


def from_key(key: Array) -> np.random.Generator:
    return np.random.default_rng([int(word) for word in Stream.of(key)])


def host_generator(seed: Any) -> np.random.Generator:
    """From a JAX key, or from anything that NumPy takes."""
    if isinstance(seed, Array):
        if jax.dtypes.issubdtype(seed.dtype, jax.dtypes.prng_key):
            return from_key(seed)
        seed = seed.tolist()
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise ValueError(
            f"A seed is a whole number from 0, a JAX key or a NumPy generator, not {seed!r}."
        ) from None
