"""Independent pieces of compiled work, run on all the cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import jax
import numpy as np
from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager:
    """NumPy's threads spin between its small products, on cores that compiled work needs."""
    return _libraries().limit(limits=1, user_api="blas")


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def map_in_float64(task: Callable[..., Any], *arguments: Sequence[Any]) -> list:
    """Like ``map``, in threads."""

    def in_float64(*values: Any) -> Any:
        with jax.enable_x64(True):  # the setting belongs to a thread
            return task(*values)

    if len(arguments[0]) == 1:
        return list(map(in_float64, *arguments))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(in_float64, *arguments))


def map_blocks(task: Callable[..., Any], rng: np.random.Generator, blocks: Sequence[Any]) -> list:
    """``task(rng, block)`` for each block, in float64 and with random numbers of its own."""
    return map_in_float64(task, rng.spawn(len(blocks)), blocks)
