"""Clocks, and rows of Markdown."""

import time
from importlib.util import find_spec

import jax
import numpy as np


def seconds(call):
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def alternate(calls, repeats=7):
    """The time of each call's first run, which compiles, and its median over runs in turn."""
    jax.clear_caches()
    first = [seconds(call) for call in calls]
    return first, np.median([[seconds(call) for call in calls] for _ in range(repeats)], axis=0)


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")


def installed(name):
    if find_spec(name) is None:
        print(f"Skipped: {name} is not installed.")
    return find_spec(name) is not None


def on_one_core(call):
    """Beside an accelerator, the same call on the CPU is a peer too."""

    def on_the_cpu():
        with jax.default_device(jax.devices("cpu")[0]):
            return call()

    return {} if jax.default_backend() == "cpu" else {"msb_jax on one core": on_the_cpu}
