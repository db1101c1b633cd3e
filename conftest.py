import gc
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest


def pytest_configure(config):
    """The tests mostly compile. Keep workers off each other's core, and the collector quiet."""
    worker = getattr(config, "workerinput", None)
    if worker and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        if len(cores) == worker["workercount"]:
            os.sched_setaffinity(
                0, {cores[int(worker["workerid"].removeprefix("gw")) % len(cores)]}
            )
    gc.set_threshold(100_000, 20, 100)


@pytest.fixture(autouse=True)
def _room_for_compiled_code():
    """Each kernel takes memory maps, and XLA crashes at Linux's limit of 65,530 for a process."""
    maps = Path("/proc/self/maps")
    if maps.exists() and maps.read_bytes().count(b"\n") > 35_000:
        jax.clear_caches()
        gc.collect()


@pytest.fixture(autouse=True)
def _names_for_docstring_examples(doctest_namespace):
    doctest_namespace.update(jax=jax, jnp=jnp, np=np)
    with np.printoptions(precision=4, suppress=True):
        yield
