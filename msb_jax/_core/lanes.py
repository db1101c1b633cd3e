"""Batches of independent draws, computed a block at a time.

A lane is one draw. On a CPU a block's temporaries fit in the cache; on any device they bound the
memory that a batch needs beyond its result.
"""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core import fusion

_CPU_BLOCK_NUMBERS = 2**15
_ACCELERATOR_FACTOR = 2**9
_MAX_BLOCK_NUMBERS = 2**27


def map_lanes(
    draw: Callable[[Array], Any], shape: tuple[int, ...], *, width: int, min_block: int = 1
) -> Any:
    """Evaluate ``draw`` on lanes 0, 1, ... and give its results the leading axes ``shape``.

    ``draw`` maps a vector of lanes to a pytree with that leading axis. It works on about ``width``
    numbers a lane at a time, and needs ``min_block`` lanes to run efficiently on a CPU.
    """
    count = math.prod(shape)
    if count >= 2**31:
        raise ValueError(f"One call makes fewer than 2^31 draws, but {count:,} were asked for.")
    block = for_device(max(_CPU_BLOCK_NUMBERS // width, min_block))
    block = min(block, max(_MAX_BLOCK_NUMBERS // width, 1))
    num_blocks = -(-count // block)
    if num_blocks == 1:
        result = draw(jnp.arange(count, dtype=jnp.int32))
    else:
        block = -(-count // max(num_blocks, 1)) or 1
        block = whole_vectors(block, count)
        result = _fill(draw, count, block)
    return jax.tree.map(lambda x: x.reshape(shape + x.shape[1:]), result)


def whole_vectors(lanes: int, most: int) -> int:
    """Round up to full vectors; many lanes to an odd multiple of 16, against cache conflicts."""
    if lanes > 64:
        return min(16 * (-(-lanes // 16) | 1), most)
    return min(8 * -(-lanes // 8), most) if lanes > 8 else lanes


def for_device(cpu_lanes: int) -> int:
    """How many lanes keep the default device as busy as ``cpu_lanes`` keep a CPU."""
    return cpu_lanes if fusion.on_cpu() else cpu_lanes * _ACCELERATOR_FACTOR


def _fill(draw: Callable[[Array], Any], count: int, block: int) -> Any:
    draw = jax.jit(draw)  # traced once, for its shapes and for the loop
    offsets = jnp.arange(block, dtype=jnp.int32)

    def write(index: Array, result: Any) -> Any:
        start = jnp.minimum(index * block, count - block).astype(jnp.int32)  # the last overlaps
        return jax.tree.map(
            lambda whole, part: lax.dynamic_update_slice_in_dim(whole, part, start, 0),
            result,
            draw(start + offsets),
        )

    parts = jax.eval_shape(draw, offsets)
    empty = jax.tree.map(lambda part: jnp.empty((count, *part.shape[1:]), part.dtype), parts)
    return lax.fori_loop(0, -(-count // block), write, empty) if count else empty


def owners(batch_shape: tuple[int, ...], shape: tuple[int, ...], lanes: Array) -> Array:
    """For each lane, the flat index of its parameter in a batch that broadcasts to ``shape``."""
    if math.prod(batch_shape) <= 1:
        return jnp.zeros(1, jnp.int32)
    tail = shape[len(shape) - len(batch_shape) :]
    index = jnp.arange(math.prod(batch_shape), dtype=jnp.int32).reshape(batch_shape)
    return jnp.broadcast_to(index, tail).ravel()[lanes % max(math.prod(tail), 1)]


def per_lane(parameter: Array, shape: tuple[int, ...], lanes: Array) -> Array:
    """A scalar parameter for each lane; of length one if all lanes share it."""
    if parameter.size <= 1:
        return jnp.resize(parameter, (1,))
    return parameter.ravel()[owners(parameter.shape, shape, lanes)]


def lookup(table: Array, index: Array) -> Array:
    """``table[index]`` for indices known to be in range."""
    if not len(table):  # an empty batch is still traced, for the shapes of its results
        return jnp.zeros(index.shape + table.shape[1:], table.dtype)
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def add_at(totals: Array, index: Array, amounts: Array) -> Array:
    """Add amounts at indices known to be in range."""
    return totals.at[index].add(amounts, mode="promise_in_bounds", wrap_negative_indices=False)


def in_lanes(table: Array, rows: Array) -> Array:
    """``table[rows[..., i], i]`` for each lane i."""
    lanes = jnp.broadcast_to(jnp.arange(table.shape[1], dtype=rows.dtype), rows.shape)
    return lookup(table.ravel(), rows * table.shape[1] + lanes)
