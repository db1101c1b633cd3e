"""Collapsed Gibbs sampling (Neal 2000, algorithm 3): each row in turn, given all the others.

One row is too little work for a vector unit, so here the chains advance together, on the last axis.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core import choice
from msb_jax._core.arrays import gammaln
from msb_jax._core.fusion import stored
from msb_jax._core.loops import at, fold, put
from msb_jax._core.stream import Stream
from msb_jax.families import Family
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import Table, unblocked
from msb_jax.inference.mixture.tallies import features, tally


def sweep(streams: Stream, states: State, table: Table, model: Model) -> tuple[State, Array]:
    """The states of many chains with their rows reseated, and whether their slots ran out."""
    discount, (num_chains, _, num_slots) = model.discount, states.sums.shape
    slots, weights = np.arange(num_slots, dtype=np.int32)[:, None], table.weights.ravel()
    before = states.labels.reshape(num_chains, -1).T
    uniforms = streams.uniform(np.arange(len(weights))[:, None], 0, np.float32)
    if states.filled is None:
        first = jax.tree.map(lambda x: x[0], states.family)  # learning changes no statistic
        found = features(first, unblocked(table.rows))[None]
    else:
        found = jax.vmap(lambda s: features(s.family, unblocked(s.filled)))(states)
    additions = (found * weights).T

    def weighted_scores(family: Family, sums: Array) -> Array:
        seats = gammaln(jnp.where(sums[0] > 0.5, sums[0], 1) - discount) - math.lgamma(1 - discount)
        return family.log_evidence(sums[1:]) + seats

    evidence = states.family.evidence_by_chain(len(weights) + 1)

    def scores_of(sums: Array) -> Array:
        if model.weighted:
            return jax.vmap(weighted_scores, (0, 2), 1)(states.family, sums)
        return evidence(sums[1:])  # the restaurant's part is then a plain factor, below

    def reseat(index: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        labels, sums, scores, full = carry
        holds, addition = slots == at(before, index), at(additions, index)[:, None]
        signs = jnp.where(holds, -1.0, 1.0)
        changed_scores = stored(lambda: scores_of(sums + signs * addition), index)

        # Float32 is ample for a choice among slots.
        others = (sums[0] - holds * addition[0]).astype(np.float32)
        free = stored(lambda: fold(jnp.minimum, jnp.where(others > 0.5, num_slots, slots)), index)
        opening = states.concentration + (discount * jnp.sum(others > 0.5, 0) if discount else 0)
        joining = 1 if model.weighted else others - discount
        seats = jnp.where(others > 0.5, joining, opening.astype(np.float32))
        logs = jnp.where(
            (others > 0.5) | (slots == free), signs * (changed_scores - scores), -jnp.inf
        )
        slot = choice.from_logs(logs, at(uniforms, index), index, factors=seats)

        moves = (slots == slot) != holds
        return (
            put(labels, index, slot),
            sums + jnp.where(moves, signs, 0) * addition,
            jnp.where(moves, changed_scores, scores),
            full | (free == num_slots),
        )

    sums = jnp.moveaxis(states.sums, 0, -1)
    start = (before, sums, scores_of(sums), jnp.zeros(num_chains, bool))
    labels, sums, _, full = lax.fori_loop(0, table.num_rows, reseat, start)
    sums = jnp.moveaxis(jnp.where(sums[0] > 0.5, sums, 0), -1, 0)
    return states._replace(labels=labels.T.reshape(states.labels.shape), sums=sums), full


def recount(state: State, table: Table) -> State:
    """One chain with its sums made afresh, so that rounding does not build up in them."""
    rows, slots = table.rows if state.filled is None else state.filled, state.sums.shape[1]
    shares = table.weights.ravel() * (state.labels.ravel() == np.arange(slots)[:, None])
    return state._replace(sums=tally(features(state.family, unblocked(rows)), shares))
