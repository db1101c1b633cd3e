"""The part of a walk that gradient methods move."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core.lanes import add_at, lookup
from msb_jax._core.numerics import safe_log
from msb_jax.inference.moves.chain import Chain
from msb_jax.inference.moves.walk import DURATION, Lengths, Walk


class Stretch(NamedTuple):
    """A family of walks for gradient methods, with one coordinate for each state.

    A coordinate lengthens the visits to its state, and most of all the early ones, which carry
    the mass. So few dimensions reach any measure nearby.
    """

    walk: Walk
    direction: Array  # for each visit; of unit length over the visits to a state
    jump_counts: Array  # (d, d)
    unvisited: Array  # (d,)

    @staticmethod
    def of(walk: Walk, num_states: int) -> "Stretch":
        """It depends on the states and the length alone, and so stays fixed along the family."""
        states, used, dtype = walk.states, walk.used, walk.noise.dtype
        index = jnp.arange(len(states), dtype=dtype)
        weight = jnp.where(used, jnp.exp(-DURATION * index / walk.length), 0)
        norms = add_at(jnp.zeros(num_states, dtype), states, weight**2)
        pairs = states[:-1] * num_states + states[1:]
        counts = add_at(jnp.zeros(num_states**2, dtype), pairs, used[1:].astype(dtype))
        direction = jnp.where(used, weight * lax.rsqrt(lookup(norms, states)), 0)
        return Stretch(walk, direction, counts.reshape(num_states, num_states), norms == 0)

    def at(self, coordinates: Array) -> Walk:
        return self.walk._replace(noise=self.walk.noise * jnp.exp(self._log_factors(coordinates)))

    def log_prob(self, coordinates: Array, chain: Chain) -> Array:
        """The log density of a member, up to a constant."""
        states, noise, length = self.walk
        return (
            chain.log_stationary[states[0]]
            + jnp.sum(self.jump_counts * safe_log(jnp.where(self.jump_counts > 0, chain.jumps, 1)))
            + jnp.sum(self._log_factors(coordinates) - (self.at(coordinates).noise - noise))
            + Lengths.of(chain, len(states)).log_prob(length)
        )

    def _log_factors(self, coordinates: Array) -> Array:
        return self.direction * lookup(coordinates, self.walk.states)
