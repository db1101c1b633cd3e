"""Collapsed Gibbs sampling (Neal 2000, algorithm 3): each row in turn, given all the others.

One row is too little work for a vector unit, so here the chains advance together, on the last axis.
"""

import math
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core.arrays import gammaln
from msb_jax._core.fusion import stored
from msb_jax._core.noise import KeyedNoise
from msb_jax.families import Family
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import Table, features, tally, unblocked
from msb_jax.inference.moves.seating import choose_slot


def sweep(keys: Array, states: State, table: Table, model: Model) -> tuple[State, Array]:
    """The states of many chains with their rows reseated, and whether their slots ran out."""
    discount, num_slots = model.discount, states.sums.shape[-1]
    slots, weights = np.arange(num_slots, dtype=np.int32)[:, None], table.weights.ravel()
    before = states.labels.reshape(len(keys), -1).T
    uniforms = jax.vmap(lambda key: KeyedNoise(key).uniform(weights.shape), out_axes=1)(keys)
    if states.filled is None:
        first = jax.tree.map(lambda x: x[0], states.family)  # learning changes no statistic
        found = features(first, unblocked(table.rows))[None]
    else:
        found = jax.vmap(lambda s: features(s.family, unblocked(s.filled)))(states)
    additions, uniforms = (found * weights).T, uniforms.astype(np.float32)

    tables = jax.vmap(lambda family: family.tabulate(len(weights) + 1))(states.family)

    def score(family: Family, table: Any, sums: Array) -> Array:
        if not model.weighted:  # the restaurant's part is then a plain factor, below
            return family.log_evidence_from(table, sums[1:])
        seats = gammaln(jnp.where(sums[0] > 0.5, sums[0], 1) - discount) - math.lgamma(1 - discount)
        return family.log_evidence(sums[1:]) + seats

    scores_of = partial(jax.vmap(score, (0, 0, 2), 1), states.family, tables)

    def reseat(index: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        labels, sums, scores, full = carry
        holds = slots == _at(before, index)
        changed = sums + jnp.where(holds, -1.0, 1.0) * _at(additions, index)[:, None]
        changed_scores = stored(partial(scores_of, changed), index)
        others = jnp.where(holds, changed[0], sums[0]).astype(np.float32)
        free = jnp.where(others > 0.5, num_slots, slots).min(0)

        # Float32 is ample for a choice among slots.
        logs = jnp.where(holds, scores - changed_scores, changed_scores - scores)
        logs = jnp.where((others > 0.5) | (slots == free), logs, -jnp.inf)
        opening = states.concentration + (discount * jnp.sum(others > 0.5, 0) if discount else 0)
        joining = 1 if model.weighted else others - discount
        seats = jnp.where(others > 0.5, joining, opening.astype(np.float32))
        chances = seats * jnp.exp((logs - logs.max(0)).astype(np.float32))
        slot = choose_slot(chances, _at(uniforms, index))[0]

        moves = (slots == slot) != holds
        return (
            lax.dynamic_update_index_in_dim(labels, slot, index, 0, allow_negative_indices=False),
            jnp.where(moves, changed, sums),
            jnp.where(moves, changed_scores, scores),
            full | (free == num_slots),
        )

    sums = jnp.moveaxis(states.sums, 0, -1)
    start = (before, sums, scores_of(sums), jnp.zeros(len(keys), bool))
    labels, sums, _, full = lax.fori_loop(0, table.num_rows, reseat, start)
    sums = jnp.moveaxis(jnp.where(sums[0] > 0.5, sums, 0), -1, 0)
    return states._replace(labels=labels.T.reshape(states.labels.shape), sums=sums), full


def recount(state: State, table: Table) -> State:
    """One chain with its sums made afresh, so that rounding does not build up in them."""
    rows, slots = table.rows if state.filled is None else state.filled, state.sums.shape[1]
    shares = table.weights.ravel() * (state.labels.ravel() == np.arange(slots)[:, None])
    return state._replace(sums=tally(features(state.family, unblocked(rows)), shares))


def _at(array: Array, index: Array) -> Array:
    return lax.dynamic_index_in_dim(array, index, keepdims=False, allow_negative_indices=False)
