"""The Metropolis–Hastings decision."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array


def accepts(uniform: Array, log_ratio: Array) -> Array:
    """Whether to accept a proposal; never where the ratio is NaN."""
    return jnp.log1p(-uniform) <= log_ratio


def select(accepted: Array, proposal: Any, current: Any) -> Any:
    """One of two pytrees, whose leaves start with the axes of ``accepted``."""

    def choose(new: Array, old: Array) -> Array:
        return jnp.where(jnp.expand_dims(accepted, range(accepted.ndim, new.ndim)), new, old)

    return jax.tree.map(choose, proposal, current)
