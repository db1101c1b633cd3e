"""A table whose blocks of rows are spread over devices, in one process or in many.

Each device keeps its own rows and labels. All of them hold the same sums and parameters, and draw
the same noise for those, so a sweep exchanges only the sums.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from msb_jax.inference.mixture.state import State

_AXIS = "blocks"
BY_BLOCKS, WHOLE = PartitionSpec(_AXIS), PartitionSpec()
_OF_CHAINS = PartitionSpec(None, _AXIS)
STATE: Any = State(_OF_CHAINS, WHOLE, WHOLE, WHOLE, _OF_CHAINS)  # type: ignore[arg-type]


def total(values: Any) -> Any:
    """In a compiled step: the sum over the devices."""
    return lax.psum(values, _AXIS) if _is_sharded() else values


def rows_before(num_rows: Array) -> Array:
    """In a compiled step, given this device's number of rows: that of the earlier devices."""
    if not _is_sharded():
        return jnp.int32(0)
    counts = lax.all_gather(num_rows, _AXIS)
    return jnp.where(np.arange(len(counts)) < lax.axis_index(_AXIS), counts, 0).sum(dtype=np.int32)


def _is_sharded() -> bool:
    return _AXIS in jax.sharding.get_abstract_mesh().manual_axes


def spread(table: Any, devices: Sequence[Any]) -> Any:
    """This process's table as its part of one on the devices. Each gets a count of its rows."""
    mesh = Mesh(np.array(sorted(devices, key=lambda device: device.process_index)), (_AXIS,))
    num_local = len(mesh.local_devices)
    each = int(of_all(mesh, -(-table.num_blocks // num_local)).max())
    room = each * table.block_length
    counts = np.clip(table.num_rows - room * np.arange(num_local), 0, room).astype(np.int32)
    blocks = [_resized(x, each * num_local, 0) for x in (table.rows, table.weights, table.has_gaps)]
    blocks[1][int(table.num_blocks) :] = 0
    return type(table)(*(_joined(x, mesh, BY_BLOCKS) for x in (*blocks, counts)))


def mesh_of(table: Any) -> Mesh | None:
    """That of a table from `spread`."""
    return table.rows.sharding.mesh if np.ndim(table.num_rows) else None


def of_all(mesh: Mesh, value: Any) -> Any:
    """A pytree from each process of the mesh, stacked."""
    if mesh.is_multi_process:
        return process_allgather(value)
    return jax.tree.map(lambda x: np.array([x]), value)


def place(state: State, table: Any) -> State:
    """The state of some chains, with this process's labels beside their rows."""
    if (mesh := mesh_of(table)) is None:
        return state
    count = len(table.rows) // mesh.size * len(mesh.local_devices)
    state = _by_blocks(lambda x: _resized(x, count, 1), state)
    parts = zip(state, STATE, strict=True)
    return State(*(jax.tree.map(partial(_joined, mesh=mesh, layout=s), x) for x, s in parts))


def fetch(state: State, table: Any, num_blocks: int) -> State:
    """The inverse of `place`, as NumPy arrays."""

    def own(array: Array) -> np.ndarray:
        parts = sorted(array.addressable_shards, key=lambda part: part.index[1].start or 0)
        return _resized(np.concatenate([part.data for part in parts], 1), num_blocks, 1)

    return jax.device_get(state if mesh_of(table) is None else _by_blocks(own, state))


def _by_blocks(change: Callable[[Any], Any], state: State) -> State:
    labels, filled = jax.tree.map(change, (state.labels, state.filled))
    return state._replace(labels=labels, filled=filled)


def _resized(blocks: np.ndarray, count: int, axis: int) -> np.ndarray:
    """Cut short, or with the last block repeated."""
    return np.take(blocks, np.arange(count), axis, mode="clip")


def _joined(own: np.ndarray, mesh: Mesh, layout: PartitionSpec) -> Array:
    return jax.make_array_from_process_local_data(NamedSharding(mesh, layout), own)
