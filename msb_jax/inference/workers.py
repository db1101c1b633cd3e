"""Independent pieces of compiled work, run on all the cores, and on all the devices of a mesh."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import cycle, repeat
from typing import Any

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

from msb_jax._core.fusion import chosen_device

_DEVICES: ContextVar[tuple[Any, ...]] = ContextVar("devices", default=())


@contextmanager
def sharing_the_mesh() -> Iterator[None]:
    """Deal work out to the devices of the caller's ``jax.set_mesh``, which has no other effect.

    Without that, each piece of work would be repeated on every device.
    """
    if jax.sharding.get_abstract_mesh().empty:
        yield
        return
    token = _DEVICES.set(tuple(jax.sharding.get_mesh().local_devices))
    try:
        with jax.set_mesh(None):
            yield
    finally:
        _DEVICES.reset(token)


def devices() -> tuple[Any, ...]:
    """This process's devices in the mesh that is being shared; none if there is no mesh."""
    return _DEVICES.get()


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def one_blas_thread() -> AbstractContextManager:
    """NumPy's threads spin between its small products, on cores that compiled work needs."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def map_in_float64(task: Callable[..., Any], *arguments: Sequence[Any]) -> list:
    """Like ``map``, in threads, which take the `devices` in turn."""

    def in_float64(device: Any, *values: Any) -> Any:
        with jax.enable_x64(True), jax.default_device(device):  # settings belong to a thread
            return task(*values)

    homes = cycle(devices()) if devices() else repeat(chosen_device())
    if len(arguments[0]) == 1:
        return list(map(in_float64, homes, *arguments))
    with ThreadPoolExecutor(max(num_cores(), len(devices()))) as pool:
        return list(pool.map(in_float64, homes, *arguments))


def map_blocks(task: Callable[..., Any], rng: np.random.Generator, blocks: Sequence[Any]) -> list:
    """``task(rng, block)`` for each block, in float64 and with random numbers of its own."""
    return map_in_float64(task, rng.spawn(len(blocks)), blocks)
