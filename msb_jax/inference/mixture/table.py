"""Rows in blocks of a fixed size, whose statistics fit in a cache and are never stored."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core.arrays import Values
from msb_jax._core.lanes import for_device
from msb_jax.families import Family
from msb_jax.inference.mixture import shards

_NUMBERS_PER_BLOCK = 2**16


class Table(NamedTuple):
    """Padding comes last, and has a weight of zero."""

    rows: Values  # (blocks, columns, rows)
    weights: Values  # (blocks, rows)
    has_gaps: Values  # (blocks,) whether any cell is latent
    num_rows: Values

    @classmethod
    def of(cls, rows: np.ndarray, weights: np.ndarray, family: Family, length: int) -> "Table":
        """In blocks of that length, and padded so that similar tables have one shape."""
        num_blocks = round_up(-(-len(weights) // length), 1)
        padding = num_blocks * length - len(weights)
        blocks = np.pad(rows, ((0, 0), (0, padding)), "edge").reshape(len(rows), -1, length)
        gaps = np.pad(family.latent(rows).any(0), (0, padding), "edge").reshape(-1, length).any(1)
        weights = np.pad(weights, (0, padding)).reshape(-1, length)
        return cls(
            np.ascontiguousarray(blocks.swapaxes(0, 1)), weights, gaps, np.int32(len(rows.T))
        )

    @property
    def block_length(self) -> int:
        return self.weights.shape[1]

    @property
    def num_blocks(self) -> Values:
        """Those that hold rows."""
        return -(-self.num_rows // self.block_length)


def unblocked(blocks: Values) -> Values:
    """From (blocks, columns, rows) to (columns, rows), padding included."""
    return blocks.swapaxes(0, 1).reshape(blocks.shape[1], -1)


def round_up(size: int, least: int) -> int:
    """The next of 16, 24, 32, 48, 64, ..., so that similar problems share a compiled program."""
    size = max(size, least)
    power = 1 << (size - 1).bit_length()
    return 3 * power // 4 if 2 < size <= 3 * power // 4 else power


def block_length(family: Family, rows: np.ndarray) -> int:
    numbers = len(family.statistics(rows[:, :1]))
    if family.latent(rows).any():  # a block costs much more if any of its rows has gaps
        return 32 if rows.shape[1] < 2000 else 128
    return int(np.clip(2 ** (_NUMBERS_PER_BLOCK // numbers).bit_length() // 2, 128, 512))


def shuffle(rng: np.random.Generator, family: Family, rows: np.ndarray, length: int) -> np.ndarray:
    """An order in which the first blocks are a sample, and rows with latent cells share blocks."""
    order = rng.permutation(rows.shape[1])
    order = order[np.argsort(family.latent(rows).any(0)[order], kind="stable")]
    whole = len(order) // length * length
    return np.append(rng.permutation(order[:whole].reshape(-1, length)), order[whole:])


def over_blocks(
    visit: Callable[[Array, int], tuple[Any, Any]], table: Table, most: int, first: Any, last: Any
) -> tuple[Any, Any]:
    """Add up the first result of ``visit(index, most)`` over a range of blocks; stack the second.

    A block with no latent cell may be visited with ``most`` at 0. An accelerator takes many blocks
    at a time. The total covers all the devices of a sharded table.
    """
    num_blocks = len(table.weights)
    width = min(for_device(1), num_blocks)

    def visit_group(start: Array, most: int) -> tuple[Any, Any]:
        if width == 1:
            return jax.tree.map(lambda x: x[None], visit(start, most))
        return jax.vmap(lambda index: visit(index, most))(start + np.arange(width, dtype=np.int32))

    @jax.jit  # traced once
    def results(start: Array) -> tuple[Any, Any]:
        if not most:
            return visit_group(start, 0)
        has_gaps = lax.dynamic_slice_in_dim(table.has_gaps, start, width).any()
        return lax.cond(has_gaps, *(partial(visit_group, start, m) for m in (most, 0)))

    def add(turn: Array, carry: tuple[Any, Any]) -> tuple[Any, Any]:
        wanted = first + turn * width
        start = jnp.minimum(wanted, num_blocks - width)  # the last group may overlap
        blocks, (summed, stacked) = start + np.arange(width), results(start)

        def plus(total: Array, parts: Array) -> Array:
            counted = ((blocks >= wanted) & (blocks < last)).reshape(-1, *[1] * total.ndim)
            return total + (parts[0] if width == 1 else jnp.where(counted, parts, 0).sum(0))

        write = partial(lax.dynamic_update_slice_in_dim, start_index=start, axis=0)
        return jax.tree.map(plus, carry[0], summed), jax.tree.map(write, carry[1], stacked)

    first, last = jnp.int32(first), jnp.int32(last)
    summed, stacked = jax.eval_shape(results, first)
    nothing = (
        jax.tree.map(lambda x: jnp.zeros(x.shape[1:], x.dtype), summed),
        jax.tree.map(lambda x: jnp.zeros((num_blocks, *x.shape[1:]), x.dtype), stacked),
    )
    summed, stacked = lax.fori_loop(jnp.int32(0), -((first - last) // width), add, nothing)
    return shards.total(summed), stacked
