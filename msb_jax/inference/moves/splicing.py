"""Replacing blocks of consecutive visits in a walk."""

import jax.numpy as jnp
from jax import Array

from msb_jax._core.lanes import lookup
from msb_jax._core.numerics import sum_before
from msb_jax.inference.moves.walk import Walk


def block_of(starts: Array, capacity: int) -> Array:
    """The block that each visit is in."""
    marks = jnp.zeros(capacity, jnp.float32).at[starts[1:]].add(1, mode="drop")
    return (sum_before(marks) + marks).astype(jnp.int32)


def splice(walk: Walk, sizes: Array, fresh: Walk, taken: Array) -> Walk:
    """Put in the rows of ``fresh`` that are ``taken``. The last size is that of the rest."""
    capacity, (num_blocks, longest) = len(walk.states), fresh.states.shape
    new_sizes = jnp.append(jnp.where(taken, fresh.length, sizes[:-1]), sizes[-1])
    starts, sources = (jnp.cumsum(each) - each for each in (new_sizes, sizes))
    replacements = capacity + longest * jnp.arange(num_blocks + 1)
    sources = jnp.where(jnp.append(taken, False), replacements, sources)
    index = jnp.arange(capacity) + lookup(sources - starts, block_of(starts, capacity))
    states, noise = (
        jnp.append(old, new).at[index].get(mode="clip")
        for old, new in zip(walk[:2], fresh[:2], strict=True)
    )
    return Walk(states, noise, new_sizes.sum(dtype=jnp.int32))
