"""Metropolis moves that keep the head of a walk, and redraw its tail and length from the prior."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core.lanes import add_at, lookup
from msb_jax._core.numerics import matmul, sum_before
from msb_jax._core.stream import to_uniform
from msb_jax.inference.moves import metropolis
from msb_jax.inference.moves.chain import Chain, follow
from msb_jax.inference.moves.walk import (
    LEAST_REST,
    Lengths,
    Likelihood,
    Walk,
    by_masses,
    complete,
    masses,
    measure,
    place,
    random_words,
)


def update(
    key: Array, walks: Walk, chains: Chain, tables: Array, likelihood: Likelihood, tries: int
) -> Walk:
    """Update a batch of walks. One of length zero is replaced by a draw from the prior.

    The first try leaves the head alone, and suits weak data. The others resize its visits so that
    the measure hardly changes, and mostly reverse it too. That carries a walk between the orders in
    which it can pass through the states, which no local move does.
    """
    count, capacity = walks.states.shape
    words = random_words(key, (tries, count, capacity + 4), walks.noise.dtype)

    def attempt(carry: tuple[Walk, Array, Array], turn: Any) -> tuple[Any, None]:
        (walks, measures, old), (words, plain) = carry, turn
        propose = jax.vmap(_propose, (0, 0, 0, 0, 0, None))
        proposals, measures, log_ratio = propose(
            words[:, 1:], walks, measures, chains, tables, plain
        )
        new = likelihood(measures)
        accepted = metropolis.accepts(to_uniform(words[:, 0]), new - old + log_ratio)
        accepted |= walks.length == 0
        return metropolis.select(accepted, (proposals, measures, new), carry), None

    measures = jax.vmap(measure)(walks, chains)
    start = (walks, measures, likelihood(measures))
    return lax.scan(attempt, start, (words, jnp.arange(tries) == 0))[0][0]


def _propose(
    words: Array, walk: Walk, current: Array, chain: Chain, tables: Array, plain: Array
) -> tuple[Walk, Array, Array]:
    """A walk, its measure, and the log acceptance ratio but for the likelihood."""
    capacity, (where, coin, size) = len(walk.states), to_uniform(words[:3])
    length, longest = Lengths.of(chain, capacity).sample(size), capacity // 3
    time = jnp.where(plain, -0.5, 0.3) - 1.5 * jnp.log(where)
    mean_rate = matmul(jnp.exp(chain.log_stationary), chain.exit_rates)
    kept = jnp.clip(time * (mean_rate + 1) + ~plain, 0, longest).astype(jnp.int32)
    kept, index = jnp.where(walk.length > 0, kept, 0), jnp.arange(longest, dtype=jnp.int32)
    head = Walk(walk.states[:longest], walk.noise[:longest], kept)
    source = jnp.where(head.used & ~plain & (coin > 0.25), kept - 1 - index, index)
    states = lookup(head.states, source)

    # The tail follows the head's last visit, or else the start of time, which is the last row.
    row = jnp.where(kept > 0, states[kept - 1], len(tables) - 1)
    tail = Walk(*follow(words[3:], tables, row, False, length - kept), length - kept)
    placed, rest = place(head, chain)
    later = rest * measure(tail, chain)

    # Keep what the head leaves, and the proportions of the measure among the states that it visits.
    visited = placed > 0
    scale = (1 - jnp.where(visited, 0, later).sum()) / jnp.where(visited, current, 0).sum()
    wanted = jnp.where(visited, scale * current - later, 0)
    noise, log_ratio = _resize(head, source, wanted, rest, chain)
    log_ratio += jnp.where(visited, jnp.log(scale * placed / wanted), 0).sum() - jnp.log(scale)

    def joined(first: Array, second: Array) -> Array:
        room = jnp.pad(first, (0, capacity))
        return lax.dynamic_update_slice_in_dim(room, second, kept, 0)[:capacity]

    noise = jnp.where(plain, head.noise, noise)
    possible = (kept <= jnp.minimum(walk.length, length)) & (plain | (rest > LEAST_REST))
    return (
        Walk(joined(states, tail.states), joined(noise, tail.noise), length),
        complete(jnp.where(plain, placed, wanted) + later, 0, chain),
        jnp.where(possible, jnp.where(plain, 0, log_ratio), -jnp.inf),
    )


def _resize(
    head: Walk, source: Array, wanted: Array, rest: Array, chain: Chain
) -> tuple[Array, Array]:
    """Put the visits in a new order, and scale those of each state to the wanted total.

    The results are their noise, and the change in the log density of their masses' logarithms.
    """
    durations = chain.durations(*head[:2], head.used)
    taken, states = masses(durations, sum_before(durations)), lookup(head.states, source)
    moved_by = jnp.arange(len(source)) - source
    shares = lookup(taken, source) * rest ** (moved_by / head.length)  # later visits take less
    shares *= lookup(wanted / add_at(jnp.zeros_like(wanted), states, shares), states)

    both_states, both = jnp.stack([head.states, states]), jnp.stack([taken, shares])
    noise, log_density = jax.vmap(by_masses, (0, 0, None, None, None))(
        both_states, both, head.length, rest, chain
    )
    log_density += chain.log_stationary[both_states[:, 0]]
    log_density += jnp.log(jnp.where(head.used, both, 1)).sum(1)
    return noise[1], log_density[1] - log_density[0]
