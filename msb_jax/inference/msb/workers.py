"""Blocks of lanes, worked on in parallel."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np


def map_blocks(task: Callable[..., Any], rng: np.random.Generator, blocks: Sequence[Any]) -> list:
    """``task(rng, block)`` for each block, in float64 and with random numbers of its own."""

    def in_float64(rng: np.random.Generator, block: Any) -> Any:
        with jax.enable_x64(True):  # the setting belongs to a thread
            return task(rng, block)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(in_float64, rng.spawn(len(blocks)), blocks))
