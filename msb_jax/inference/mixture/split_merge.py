"""Split-merge moves with an exact acceptance ratio (after Jain and Neal 2004).

Two anchor rows are picked without looking at the labels. If they share a cluster it may split, and
otherwise their clusters may merge. A few restricted sweeps, which start from the anchors alone and
see only the union, fit a pair of components. One more sweep is the proposed split; for a merge, it
gives the probability of the split that stands. Every sweep treats all rows at once.

Several pairs of anchors are tried together. A pair is dropped if it touches the union of an earlier
one, which no move changes, so the moves are as valid as if they were made in turn.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core.arrays import gammaln, product
from msb_jax._core.noise import KeyedNoise
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import Table, features, over_blocks, tally

NUM_PAIRS = 4
_LAUNCH_SWEEPS = 3
_CANDIDATES = 16


def step(key: Array, state: State, table: Table, model: Model) -> tuple[State, Array]:
    """The new state, and whether the slots ran out."""
    keys = jax.random.split(key)
    noise = KeyedNoise(keys[0])
    anchors = _anchors(noise, table)
    slots = state.labels.ravel()[anchors]
    splits, tried = slots[0] == slots[1], _disjoint(slots) & (anchors[0] != anchors[1])
    row_pairs = jnp.full(state.labels.shape, -1, np.int32)
    for pair in range(NUM_PAIRS):
        in_union = (state.labels == slots[0, pair]) | (state.labels == slots[1, pair])
        row_pairs = jnp.where(tried[pair] & in_union & (table.weights > 0), pair, row_pairs)

    halves, log_proposal, sides = _propose(keys[1], state, table, anchors, row_pairs, splits)
    log_ratios = _log_split_ratios(state, halves, model.discount) - log_proposal
    accepted = _decide(noise, state, log_ratios, splits, tried, model.discount)
    return _apply(state, slots, row_pairs, splits, accepted, halves, sides)


def _anchors(noise: KeyedNoise, table: Table) -> Array:
    """Rows (2, pairs). The second is the nearest of a few, as only neighbours are apt to merge."""
    uniforms = noise.uniform((_CANDIDATES + 2, NUM_PAIRS))
    picks = (uniforms[1:] * table.num_rows).astype(np.int32)
    points = jnp.nan_to_num(_rows_at(table.rows, picks))
    considered = np.arange(_CANDIDATES)[:, None] < (_CANDIDATES + 1) ** uniforms[0] - 1
    distances = jnp.where(considered, jnp.square(points[1:] - points[0]).sum(-1), jnp.inf)
    return jnp.stack([picks[0], picks[1 + distances.argmin(0), np.arange(NUM_PAIRS)]])


def _rows_at(rows: Array, places: Array) -> Array:
    return rows[places // rows.shape[2], :, places % rows.shape[2]]


def _disjoint(slots: Array) -> Array:
    touch = (slots[:, None, :, None] == slots[None, :, None, :]).any((0, 1))
    kept: list[Array] = []
    for pair in range(NUM_PAIRS):
        clashes = [keep & touch[pair, earlier] for earlier, keep in enumerate(kept)]
        kept.append(sum(clashes, jnp.int32(0)) == 0)
    return jnp.stack(kept)


def _propose(
    key: Array, state: State, table: Table, anchors: Array, row_pairs: Array, splits: Array
) -> tuple[Array, Array, Array]:
    """The sums (features, 2 * pairs) of the halves, their log probability, and each row's side."""
    family, rows = state.family, table.rows if state.filled is None else state.filled
    second_slots = state.labels.ravel()[anchors[1]]

    def restricted_sweep(turn: Array, carry: tuple[Array, ...]) -> tuple[Array, Array, Array]:
        sums = carry[0] + np.eye(len(carry[0]), 1) * 1e-9  # a pair that is not tried has no rows
        natural = jnp.concatenate([jnp.log(sums[:1]), family.expected(sums[1:])])
        contrast = (natural[:, NUM_PAIRS:] - natural[:, :NUM_PAIRS]).T
        stands = ~splits & (turn == _LAUNCH_SWEEPS)

        def visit(index: Array, _: int) -> tuple[tuple[Array, Array], Array]:
            weights, labels = table.weights[index], state.labels[index]
            start, found = index * table.block_length, features(family, rows[index])
            member = row_pairs[index] == np.arange(NUM_PAIRS)[:, None]
            log_odds = weights * jnp.where(member, product(contrast, found), 0).sum(0)
            noise = KeyedNoise(key, (turn * table.weights.size + start).astype(np.uint32))
            side = noise.uniform(labels.shape) < jax.nn.sigmoid(log_odds)
            side = jnp.where(stands[:, None], labels == second_slots[:, None], side)
            is_anchor = anchors[..., None] == start + np.arange(table.block_length)
            side = jnp.any(member & (side | is_anchor[1]) & ~is_anchor[0], axis=0)
            log_chances = jax.nn.log_sigmoid(jnp.where(side, log_odds, -log_odds))
            log_proposal = jnp.where(member & ~is_anchor.any(0), log_chances, 0).sum(1)
            halves = jnp.where(row_pairs[index] < 0, -1, row_pairs[index] + NUM_PAIRS * side)
            shares = jnp.where(halves[:, None] == np.arange(2 * NUM_PAIRS), weights[:, None], 0)
            return (tally(found, shares.T), log_proposal), side

        (sums, log_proposal), sides = over_blocks(visit, table, 0, 0, table.num_blocks)
        return sums, log_proposal, sides

    alone = features(family, _rows_at(rows, anchors.ravel()).T)
    start = (alone, jnp.zeros(NUM_PAIRS), jnp.zeros(state.labels.shape, bool))
    return lax.fori_loop(0, _LAUNCH_SWEEPS + 1, restricted_sweep, start)


def _log_split_ratios(state: State, halves: Array, discount: float) -> Array:
    """The posterior odds of split to merged, without the factor for opening a table."""
    sums = jnp.hstack([halves, halves[:, :NUM_PAIRS] + halves[:, NUM_PAIRS:]])
    scores = state.family.log_evidence(sums[1:]) + gammaln(jnp.maximum(sums[0], 1) - discount)
    first, second, whole = scores.reshape(3, NUM_PAIRS)
    return first + second - whole - gammaln(np.float64(1 - discount))


def _decide(
    noise: KeyedNoise, state: State, log_ratios: Array, splits: Array, tried: Array, discount: float
) -> Array:
    thresholds, signs = jnp.log(noise.uniform((NUM_PAIRS,))), jnp.where(splits, 1, -1)
    num_clusters, accepted = jnp.sum(state.sums[0] > 0), []
    for pair in range(NUM_PAIRS):
        opening = jnp.log(state.concentration + discount * (num_clusters - ~splits[pair]))
        accepted.append(
            tried[pair] & (thresholds[pair] < signs[pair] * (log_ratios[pair] + opening))
        )
        num_clusters += signs[pair] * accepted[-1]
    return jnp.stack(accepted)


def _apply(
    state: State,
    slots: Array,
    row_pairs: Array,
    splits: Array,
    accepted: Array,
    halves: Array,
    sides: Array,
) -> tuple[State, Array]:
    """The second half goes to a free slot in a split, and joins the first in a merge."""
    every, free = np.arange(state.sums.shape[1]), state.sums[0] == 0
    turns = product(np.tri(len(free)), free.astype(float))
    wanted = product(np.tri(NUM_PAIRS), (accepted & splits).astype(float))
    homes = jnp.where(splits, jnp.sum(turns < wanted[:, None], axis=1), slots[0])
    labels, changes = state.labels, jnp.any((slots[..., None] == every) & accepted[:, None], (0, 1))
    for pair, home in enumerate(homes.astype(np.int32)):
        labels = jnp.where(accepted[pair] & sides & (row_pairs == pair), home, labels)
    shares = (jnp.concatenate([slots[0], homes]) == every[:, None]) & jnp.tile(accepted, 2)
    sums = jnp.where(changes, 0, state.sums) + tally(halves, shares.astype(float))
    return state._replace(labels=labels, sums=sums), wanted[-1] > turns[-1]
