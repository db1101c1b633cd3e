"""Walkers of the chain that have some of the observations still to make."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from msb_jax._core.stream import Stream
from msb_jax.inference.msb.prior import Table

STEPS = 32  # in one compiled call


class Particles(NamedTuple):
    left: Table  # (d, lanes) the counts still to come
    state: Table  # (lanes,)
    log_weight: Table  # (lanes,)


def new_stream(rng: np.random.Generator) -> Stream:
    return Stream(*rng.integers(2**32, size=2, dtype=np.uint32))


def uniforms(stream: Stream, shape: tuple[int, ...]) -> Array:
    """Float64 numbers in (0, 1) with 32 random bits each, which use up the stream."""
    any_lane = (stream.low >> 1).astype(jnp.int32)  # a block needs one that is traced
    return (stream.block(any_lane, shape, np.float32).astype(jnp.float64) + 0.5) * 2.0**-32
