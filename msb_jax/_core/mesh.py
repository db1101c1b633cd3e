"""Batches of draws that the devices of a mesh share."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import jax
from jax import Array, lax
from jax.sharding import PartitionSpec

from msb_jax._core.stream import Stream


def sampler(draw: Callable[..., Any]) -> Callable[..., Any]:
    """Compile ``draw(key, *arrays, sample_shape, **sizes)``, whose keyword arguments are static.

    Under ``jax.set_mesh`` the devices share the first axis of ``sample_shape``, if they divide it.
    Each draws from a key of its own, and nothing is exchanged.
    """

    @wraps(draw)
    def shared(key: Array, *arrays: Any, sample_shape: tuple[int, ...], **sizes: Any) -> Any:
        mesh = jax.sharding.get_abstract_mesh()
        if mesh.size <= 1 or mesh.manual_axes or not sample_shape or sample_shape[0] % mesh.size:
            return draw(key, *arrays, sample_shape=sample_shape, **sizes)
        Stream.of(key)  # for its error about a batch of keys

        def on_a_device(key: Array, arrays: Any) -> Any:
            key = jax.random.fold_in(key, lax.axis_index(mesh.axis_names))
            own = (sample_shape[0] // mesh.size, *sample_shape[1:])
            return draw(key, *arrays, sample_shape=own, **sizes)

        same, parts = PartitionSpec(), PartitionSpec(mesh.axis_names)
        return jax.shard_map(on_a_device, in_specs=same, out_specs=parts, check_vma=False)(
            key, arrays
        )

    return jax.jit(shared, static_argnames=inspect.getfullargspec(draw).kwonlyargs)


def whole(array: Array) -> Array:
    """The array on every device of its mesh. Under explicit sharding, an index must be whole."""
    sharding = jax.typeof(array).sharding
    if sharding.mesh.empty or not any(sharding.spec):
        return array
    return jax.sharding.reshard(array, sharding.update(spec=PartitionSpec()))
