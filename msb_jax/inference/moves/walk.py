"""An MSB measure as a walk of the jump chain, which has a density where the measure has none.

Visit j lasts noise_j / (exit rate), and takes the share 1 - exp(-duration) of the mass that is
left. The number of visits is random, with a law that follows the largest exit rate, and what they
leave over is spread by the stationary law. Functions here are for one walk.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from msb_jax._core import alias, elimination, rates, sticks
from msb_jax._core.lanes import add_at, lookup
from msb_jax._core.numerics import log1mexp, matmul, one_minus_exp, safe_log, sum_before
from msb_jax._core.stream import Stream

# From a batch of measures to the log likelihood of each.
Likelihood = Callable[[Array], Array]

_DURATION = 8.0  # a walk of the usual length lasts at least this long on average
_LONGEST_VISIT = 100.0  # no mass is left after it


class Walk(NamedTuple):
    """Entries past ``length`` mean nothing. Those before it are Exponential(1) in ``noise``."""

    states: Array
    noise: Array
    length: Array

    @property
    def used(self) -> Array:
        return jnp.arange(len(self.states)) < self.length


class Chain(NamedTuple):
    """The jump chain of a generator."""

    jumps: Array  # (d, d) probabilities
    exit_rates: Array
    log_stationary: Array

    @staticmethod
    def of(generator: Array) -> "Chain":
        moves = rates.valid_rates(generator) + 1e-20 * (len(generator) == 1)
        exit_rates = moves.sum(-1)
        uniform = jnp.full_like(exit_rates, -math.log(len(moves)))  # if the rates are symmetric
        log_law = lax.cond(
            _most(jnp.any(moves != moves.T)), _log_stationary, lambda _: uniform, moves
        )
        return Chain(moves / exit_rates[:, None], exit_rates, log_law)

    def durations(self, states: Array, noise: Array, used: Array) -> Array:
        lasting = noise * lookup(1 / self.exit_rates, states)
        return jnp.where(used, jnp.minimum(lasting, _LONGEST_VISIT), 0)

    def tables(self) -> Array:
        """Alias rows: d for a jump, d for a jump back in time, and one for the first state."""
        back = _jumps_back(self.jumps * self.exit_rates[:, None], self.log_stationary)
        return alias.build(jnp.vstack([self.jumps, back, jnp.exp(self.log_stationary)]))


def _jumps_back(moves: Array, log_stationary: Array) -> Array:
    return jax.nn.softmax(log_stationary + jnp.log(moves.T))


@jax.custom_jvp
def _log_stationary(moves: Array) -> Array:
    return elimination.log_stationary(moves)


@_log_stationary.defjvp
def _log_stationary_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """One solve, far cheaper than differentiating the elimination. It only steers proposals."""
    (moves,), (change,) = primals, tangents
    log_law = _log_stationary(moves)
    back = _jumps_back(moves, log_law)
    inflow = (back / jnp.where(moves > 0, moves, 1).T * change.T).sum(-1)
    balance = (1 + 1e-6) * jnp.eye(len(moves), dtype=moves.dtype) - back + jnp.exp(log_law)
    slope = matmul(jnp.linalg.inv(balance), inflow - change.sum(-1) / moves.sum(-1))
    return log_law, slope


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
        usual = jnp.minimum(4 + _DURATION * chain.exit_rates.max(), 2 * capacity)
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
    visits = _DURATION * max(1.5 * typical_rate, 0.75 * high_rate)
    return 2 * _least_length(num_states) + int(visits)


def _least_length(num_states: int) -> int:
    return 2 * num_states + 8


def random_words(key: Array, shape: tuple[int, ...], dtype: Any) -> Array:
    return Stream.of(key).words(0, jnp.arange(math.prod(shape)).reshape(shape), dtype)


def follow(words: Array, tables: Array, row: Array, back: Any, needed: Any) -> tuple[Array, Array]:
    """The states and noise of the visits that follow a row of the tables, one for each word.

    Time runs along axis 0, backwards where ``back``. Only the first ``needed`` states are drawn.
    """
    offset = back * jnp.int32(len(tables) // 2)

    def jump(step: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        state = alias.draw(tables, offset + carry[0], lookup(words, step))
        return state, carry[1].at[step].set(
            state, mode="promise_in_bounds", wrap_negative_indices=False
        )

    states = lax.fori_loop(0, _most(needed), jump, (row, jnp.zeros(words.shape, jnp.int32)))[1]
    return states, -jnp.log(alias.spare_uniform(tables, words))


@custom_vmap
def _most(count: Array) -> Array:
    """Under vmap, the largest of the batch, so that its members loop or branch together."""
    return jnp.asarray(count)


_most.def_vmap(lambda size, batched, count: (_most(count.max()), False))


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
        weight = jnp.where(used, jnp.exp(-_DURATION * index / walk.length), 0)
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
