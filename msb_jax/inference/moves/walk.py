"""An MSB measure as a walk of the jump chain, which has a density where the measure has none.

Visit j lasts noise_j / (exit rate), and takes the share 1 - exp(-duration) of the mass that is
left. The number of visits is random, with a law that follows the largest exit rate, and what they
leave over is spread by the stationary law. Functions here are for one walk.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core import sticks
from msb_jax._core.lanes import add_at, lookup
from msb_jax._core.numerics import log1mexp, sum_before
from msb_jax._core.series import one_minus_exp
from msb_jax._core.stream import Stream
from msb_jax.inference.moves.chain import Chain

# From a batch of measures to the log likelihood of each.
Likelihood = Callable[[Array], Array]

DURATION = 8.0  # a walk of the usual length lasts at least this long on average
LEAST_REST = 1e-15  # moves on masses leave alone any visits that together leave less


class Walk(NamedTuple):
    """Entries past ``length`` mean nothing. Those before it are Exponential(1) in ``noise``."""

    states: Array
    noise: Array
    length: Array

    @property
    def used(self) -> Array:
        return jnp.arange(len(self.states)) < self.length


class Lengths(NamedTuple):
    """The law of a walk's length: ``least`` plus a Fréchet(2) number, cut off at the capacity.

    A walk is hardly ever far shorter than usual. It may well be longer, so that its length says
    little about the rates, and does not hold them back.
    """

    least: int  # enough to reach every state, however slow the chain
    usual: Array
    room: int

    @staticmethod
    def of(chain: Chain, capacity: int) -> "Lengths":
        least = min(_least_length(len(chain.jumps)), capacity // 2)
        usual = jnp.minimum(4 + DURATION * chain.exit_rates.max(), 2 * capacity)
        return Lengths(least, usual, capacity - least)

    def log_prob(self, length: Array) -> Array:
        extra = jnp.clip(length - self.least, 1, self.room).astype(self.usual.dtype)
        width = (2 * extra - 1) / (extra * jnp.maximum(extra - 1, 1e-3)) ** 2
        log_prob = self.usual**2 * (self.room**-2 - extra**-2) + log1mexp(-(self.usual**2) * width)
        return jnp.where(extra == length - self.least, log_prob, -jnp.inf)

    def sample(self, uniform: Array) -> Array:
        extra = lax.rsqrt(self.room**-2 - jnp.log1p(-uniform) / self.usual**2)
        return self.least + jnp.minimum(jnp.ceil(extra).astype(jnp.int32), self.room)


def capacity_for(num_states: int, typical_rate: float = 0, high_rate: float = 0) -> int:
    """Ample room at a typical value of the largest exit rate, and just enough at a high one."""
    visits = DURATION * max(1.5 * typical_rate, 0.75 * high_rate)
    return 2 * _least_length(num_states) + int(visits)


def _least_length(num_states: int) -> int:
    return 2 * num_states + 8


def random_words(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    return Stream.of(key).words(0, jnp.arange(math.prod(shape)).reshape(shape), dtype)


def masses(durations: Array, elapsed: Array) -> Array:
    """What visits take, given the time that has elapsed before each."""
    return jnp.exp(-elapsed) * one_minus_exp(-durations)


def by_masses(
    states: Array, taken: Array, length: Array, rest: Array, chain: Chain
) -> tuple[Array, Array]:
    """The noise of visits that take these masses and leave ``rest``, and the masses' log density.

    The density covers the jumps between them, but not the one in or the one out.
    """
    used, exit_rates = jnp.arange(len(states)) < length, lookup(chain.exit_rates, states)
    left = rest + sum_before(jnp.where(used, taken, 0)[::-1])[::-1]
    noise = jnp.log1p(taken / left) * exit_rates
    jumps = lookup(chain.jumps.ravel(), jnp.roll(states, 1) * len(chain.jumps) + states)
    terms = jnp.log(exit_rates * jumps.at[0].set(1)) - jnp.log(left) - noise
    return noise, jnp.where(used, terms, 0).sum()


def place(walk: Walk, chain: Chain) -> tuple[Array, Array]:
    """The mass that the visits give to each state, and the mass left over."""
    durations = chain.durations(walk.states, walk.noise, walk.used)
    taken = masses(durations, sum_before(durations))
    return add_at(jnp.zeros_like(chain.exit_rates), walk.states, taken), jnp.exp(-durations.sum())


def complete(placed: Array, leftover: Any, chain: Chain) -> Array:
    """The measure. No mass is zero, so its logarithm is finite."""
    measure = placed + leftover * jnp.exp(chain.log_stationary) + sticks.floor(placed.dtype)
    return measure / measure.sum()


def measure(walk: Walk, chain: Chain) -> Array:
    return complete(*place(walk, chain), chain)


def arrival(walk: Walk, chain: Chain) -> Array:
    """For each state, how much mass had been placed when it got its own, on average.

    Walks that give the same measure but pass through the states in another order differ in this.
    """
    durations = chain.durations(walk.states, walk.noise, walk.used)
    taken = masses(durations, sum_before(durations))
    total, late = (
        add_at(jnp.full_like(chain.exit_rates, sticks.floor(taken.dtype)), walk.states, amounts)
        for amounts in (taken, taken * (sum_before(taken) + taken / 2))
    )
    return late / total
