"""An index on the first axis, drawn in proportion to weights from one uniform number.

XLA's cumulative sum is slow on a CPU, and what best replaces it depends on the shape.
"""

import math
from itertools import accumulate
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from msb_jax._core.arrays import Values, product
from msb_jax._core.fusion import stored
from msb_jax._core.lanes import in_lanes
from msb_jax._core.loops import fold

_SHORT = 12


def for_few(weights: Values, uniform: Values) -> tuple[Values, Values]:
    """For one lane or a few, also on the host: the index, and the sum of the weights."""
    running = product(np.tri(len(weights), dtype=weights.dtype), weights)
    return (running < uniform[None] * running[-1:]).sum(0, dtype=np.int32), running[-1]


def for_many(weights: Array, uniform: Array) -> tuple[Array, Array]:
    """The same for many lanes, in float64. Long columns are searched by group."""
    if len(weights) <= _SHORT:
        totals = list(accumulate(weights))
        return _search(totals, uniform * totals[-1]), totals[-1]
    size = math.isqrt(len(weights) - 1) + 1
    groups = np.arange(len(weights)) // size
    ends = product((groups <= np.arange(-1, groups[-1] + 1)[:, None]).astype(float), weights)
    point = uniform * ends[-1]
    group = _search(list(ends[1:]), point)
    start = in_lanes(ends, group)
    rows = group[None] * size + np.arange(size, dtype=np.int32)[:, None]
    members = jnp.where(
        rows < len(weights), in_lanes(weights, jnp.minimum(rows, len(weights) - 1)), 0
    )
    within, _ = for_many(members, (point - start) / (in_lanes(ends, group + 1) - start))
    return group * size + within, ends[-1]


def from_logs(logs: Array, uniforms: Array, turn: Array, power: Any = 1, factors: Any = 1) -> Array:
    """For many lanes, in proportion to factors * exp(logs) ** power. ``turn`` is for `stored`."""
    top = stored(lambda: fold(jnp.maximum, logs), turn)

    def pick() -> Array:
        running = list(accumulate(factors * relative_chances(logs, top, power)))
        return sum((total < uniforms * running[-1] for total in running[:-1]), jnp.int32(0))

    return stored(pick, turn)


def relative_chances(logs: Array, top: Array, power: Array | int) -> Array:
    """exp(logs - top) to that power. Float32 is ample for a choice among slots."""
    return jnp.exp(((logs - top) * power).astype(np.float32))


def _search(ends: list[Array], point: Array) -> Array:
    """The first end beyond the point. Rounding never leads past the last row with any weight."""
    passed = [((end <= point) & (end < ends[-1])).astype(jnp.int32) for end in ends[:-1]]
    return sum(passed, jnp.zeros(point.shape, jnp.int32))
