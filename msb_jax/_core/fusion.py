"""A boundary for XLA's kernel fusion."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

T = TypeVar("T")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def stored(compute: Callable[[], T], index: Array) -> T:
    """The result of ``compute``, written to memory once. ``index`` is any traced number >= 0.

    For a CPU, XLA copies chains of cheap operations into every kernel that reads them, however long
    they are, and it drops ``optimization_barrier`` first. It does not see through a conditional.
    """
    compute = jax.jit(compute)  # traced once

    def behind_a_conditional() -> T:
        shapes = jax.eval_shape(compute)
        return lax.cond(index >= 0, compute, lambda: jax.tree.map(jnp.zeros_like, shapes))

    return lax.platform_dependent(cpu=behind_a_conditional, default=compute)
