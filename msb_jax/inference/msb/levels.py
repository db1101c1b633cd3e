"""Particles that step from one observation to the next, at a cost that ignores the rates.

With m observations left, the next is at y with probability R_m(x, y).
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core import choice
from msb_jax._core.lanes import add_at, in_lanes, lookup
from msb_jax._core.stream import Stream
from msb_jax.inference.msb.guide import Guide
from msb_jax.inference.msb.particles import STEPS, Particles, uniforms


@jax.jit
def observe(
    stream: Stream, particles: Particles, guide: Guide, resolvents: Array, start: int, stop: int
) -> tuple[Particles, Array]:
    """Make an observation for each of ``resolvents[start:stop]``, and record their states."""
    num_states, num_lanes = particles.left.shape
    appeal = guide.appeal(particles.left)
    states = jnp.arange(num_states, dtype=jnp.int32)[:, None]
    lanes = jnp.arange(num_lanes, dtype=jnp.int32)
    points = uniforms(stream, (STEPS, 2, num_lanes))
    first_level = particles.left[:, 0].sum() + start

    def step(index: Array, carry: tuple[Particles, Array]) -> tuple[Particles, Array]:
        (left, state, log_weight), record = carry

        def transition(to: Array) -> Array:
            return lookup(resolvents.ravel(), (index * num_states + state) * num_states + to)

        def guess(at: Array) -> Array:
            return in_lanes(jnp.broadcast_to(appeal, left.shape), at) * in_lanes(left, at)

        weights = jax.vmap(transition)(states) * appeal * left
        other, away = choice.for_many(
            jnp.where(states == state[None], 0, weights), points[index, 0]
        )
        here = in_lanes(left, state)
        odds = guide.hedge(
            away / (transition(state) * guess(state)), state, here, first_level - index
        )
        leaving = jnp.where(here > 0, jnp.where(away > 0, 1 / (1 + 1 / odds), 0), 1)
        leaves = points[index, 1] < leaving
        ratio = jnp.where(leaves, away / guess(other) / leaving, transition(state) / (1 - leaving))
        state = jnp.where(leaves, other, state)
        left = add_at(left.ravel(), state * num_lanes + lanes, -jnp.ones(num_lanes)).reshape(
            num_states, -1
        )
        particles = Particles(left, state, log_weight + jnp.log(ratio))
        return particles, record.at[index].set(state.astype(record.dtype))

    record = jnp.zeros((STEPS, num_lanes), jnp.int16)
    return lax.fori_loop(jnp.int32(start), jnp.int32(stop), step, (particles, record))
