"""What XLA does differently on a CPU: above all, how it fuses operations into kernels."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
from jax import Array, lax

T = TypeVar("T")


def on_cpu() -> bool:
    """Whether work goes to a CPU by default. It decides layouts and block sizes, never a law."""
    return _platform() == "cpu"


def chosen_device() -> Any:
    """What this thread gave ``jax.default_device``, or None."""
    return jax.config.jax_default_device  # type: ignore[attr-defined]


def _platform() -> str:
    device = chosen_device() or jax.default_backend()
    return device if isinstance(device, str) else device.platform


def stored(compute: Callable[[], T], index: Array) -> T:
    """The result of ``compute``, written to memory once. ``index`` is any traced number >= 0.

    For a CPU, XLA copies chains of cheap operations into every kernel that reads them, however long
    they are, and it drops ``optimization_barrier`` first. It does not see through a conditional.
    """
    if not on_cpu():
        return compute()
    once = jax.jit(compute)  # traced once
    shapes = once.eval_shape()
    return lax.cond(
        index >= 0, once, lambda: jax.tree.map(lambda x: lax.full(x.shape, 0, x.dtype), shapes)
    )
