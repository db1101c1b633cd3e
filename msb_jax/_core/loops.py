"""Steps that a CPU takes fastest in turn, and an accelerator all at once.

XLA's CPU runtime starts each operation of each turn of a loop at a cost of about 50 ns. But a loop
whose body touches under 1 kB, and has no scatter, is compiled whole. So a turn here is either that
small, or has a few hundred numbers.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core import fusion
from msb_jax._core.lanes import lookup

_VECTOR = 256


def at(array: Array, index: Any, axis: int = 0) -> Array:
    """One slice, at an index known to be in range."""
    return lax.dynamic_index_in_dim(array, index, axis, False, allow_negative_indices=False)


def put(array: Array, index: Any, values: Any, axis: int = 0) -> Array:
    """The array with that slice replaced."""
    return lax.dynamic_update_index_in_dim(array, values, index, axis, allow_negative_indices=False)


def each(task: Callable[..., Any], *arrays: Array) -> Any:
    """``vmap``, for a task that is a loop of its own."""
    if not fusion.on_cpu():
        return jax.vmap(task)(*arrays)
    return lax.map(lambda own: task(*own), arrays)


def by_vectors(task: Callable[..., Array], *arrays: Any) -> Array:
    """An elementwise task that loops until its last element is done, a part at a time."""
    arrays = tuple(jnp.broadcast_arrays(*arrays))
    shape, size = arrays[0].shape, arrays[0].size
    if size <= 4 * _VECTOR or not fusion.on_cpu():
        return task(*arrays)
    vectors = (
        jnp.pad(x.ravel(), (0, -size % _VECTOR), "edge").reshape(-1, _VECTOR) for x in arrays
    )
    return each(task, *vectors).ravel()[:size].reshape(shape)


def running_sum(x: Array) -> Array:
    """The cumulative sum along the first axis."""
    if not fusion.on_cpu():
        return lax.cumsum(x)
    return lax.scan(lambda total, new: (total + new,) * 2, jnp.zeros_like(x[0]), x)[1]


def follow(links: Array) -> Array:
    """The negative entry that each entry leads to. The others index earlier rows, flatly."""

    def hop(links: Array, own: Array) -> Array:
        return jnp.where(own < 0, own, lookup(links.ravel(), jnp.maximum(own, 0)))

    def settle(row: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        """The write comes first. After a read of the same array, XLA would copy all of it."""
        links = put(carry[0], row, carry[1])
        return links, hop(links, at(links, row + 1))

    if fusion.on_cpu():
        return lax.fori_loop(0, len(links), settle, (links, links[0]))[0]
    return lax.while_loop(lambda x: jnp.any(x >= 0), lambda x: hop(x, x), links)  # strides double


def fold(combine: Callable[[Array, Array], Array], x: Array) -> Array:
    """A reduction over a short first axis. Written out, it vectorises along the other axes."""
    return reduce(combine, x)
