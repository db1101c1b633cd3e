"""An SFC64 generator that Numba inlines, with its state in registers."""

import numba
import numpy as np

U64 = np.uint64


def seeded(seed):
    return tuple(np.random.default_rng(seed).integers(2**64, size=4, dtype=U64))


@numba.njit(inline="always")
def advance(state):
    """A 64-bit word, and the next state."""
    a, b, c, counter = state
    word = a + b + counter
    rotated = (c << U64(24)) | (c >> U64(40))
    return word, (b ^ (b >> U64(11)), c + (c << U64(3)), rotated + word, counter + U64(1))


@numba.njit(inline="always")
def to_uniform(word):
    return np.int64(word >> U64(11)) * 2.0**-53
