"""Walkers of the chain that have some of the observations still to make, and how they choose."""

import itertools
import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from msb_jax._core.lanes import lookup
from msb_jax._core.numerics import matmul
from msb_jax._core.stream import Stream
from msb_jax.inference.msb.prior import Table

STEPS = 32  # in one compiled call
_SHORT = 12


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


def in_lanes(table: Array, rows: Array) -> Array:
    """``table[rows[..., i], i]`` for each lane i."""
    lanes = jnp.broadcast_to(jnp.arange(table.shape[1], dtype=rows.dtype), rows.shape)
    return lookup(table.ravel(), rows * table.shape[1] + lanes)


def choose(weights: Array, uniform: Array) -> tuple[Array, Array]:
    """A row of ``weights`` for each lane, in proportion to its entries, and their sum.

    Many rows are searched by group, as XLA's cumulative sum is slow on a CPU.
    """
    if len(weights) <= _SHORT:
        totals = list(itertools.accumulate(weights))
        return _search(totals, uniform * totals[-1]), totals[-1]
    size = math.isqrt(len(weights) - 1) + 1
    groups = np.arange(len(weights)) // size
    ends = matmul((groups <= np.arange(-1, groups[-1] + 1)[:, None]).astype(float), weights)
    point = uniform * ends[-1]
    group = _search(list(ends[1:]), point)
    start = in_lanes(ends, group)
    rows = group[None] * size + np.arange(size, dtype=np.int32)[:, None]
    members = jnp.where(
        rows < len(weights), in_lanes(weights, jnp.minimum(rows, len(weights) - 1)), 0
    )
    within, _ = choose(members, (point - start) / (in_lanes(ends, group + 1) - start))
    return group * size + within, ends[-1]


def _search(ends: list[Array], point: Array) -> Array:
    """The first end beyond the point. Rounding never leads past the last row with any weight."""
    passed = [((end <= point) & (end < ends[-1])).astype(jnp.int32) for end in ends[:-1]]
    return sum(passed, jnp.zeros(point.shape, jnp.int32))
