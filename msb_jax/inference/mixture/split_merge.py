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
from msb_jax._core.fusion import stored
from msb_jax._core.loops import fold
from msb_jax._core.noise import KeyedNoise
from msb_jax._core.stream import Stream
from msb_jax.inference.mixture import shards
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import Table, over_blocks
from msb_jax.inference.mixture.tallies import features, tally

NUM_PAIRS = 4
_LAUNCH_SWEEPS = 3
_CANDIDATES = 16


def step(stream: Stream, state: State, table: Table, model: Model) -> tuple[State, Array]:
    """The new state, and whether the slots ran out. It uses the stream's next few neighbours."""
    noise, first_row = KeyedNoise(stream, table.num_rows), shards.rows_before(table.num_rows)
    anchors = _anchors(noise, table, first_row)
    slots = _rows_at(state.labels[:, None], anchors, table)[..., 0]
    splits, tried = slots[0] == slots[1], _disjoint(slots) & (anchors[0] != anchors[1])
    row_pairs = jnp.full(state.labels.shape, -1, np.int32)
    for pair in range(NUM_PAIRS):
        in_union = (state.labels == slots[0, pair]) | (state.labels == slots[1, pair])
        row_pairs = jnp.where(tried[pair] & in_union & (table.weights > 0), pair, row_pairs)

    halves, log_proposal, sides = _propose(stream, state, table, anchors, slots, row_pairs)
    log_ratios = stored(
        lambda: _log_split_ratios(state, halves, model.discount) - log_proposal, table.num_rows
    )
    accepted = _decide(noise, state, log_ratios, splits, tried, model.discount)
    return _apply(state, slots, row_pairs, splits, accepted, halves, sides)


def _anchors(noise: KeyedNoise, table: Table, first_row: Array) -> Array:
    """Rows (2, pairs), counted from this device's first.

    The second is the nearest of a few, as only neighbours are apt to merge.
    """
    uniforms = noise.uniform((_CANDIDATES + 2, NUM_PAIRS))
    picks = (uniforms[1:] * shards.total(table.num_rows)).astype(np.int32) - first_row
    points = jnp.nan_to_num(_rows_at(table.rows, picks, table))
    considered = np.arange(_CANDIDATES)[:, None] < (_CANDIDATES + 1) ** uniforms[0] - 1
    distances = jnp.where(considered, jnp.square(points[1:] - points[0]).sum(-1), jnp.inf)
    return jnp.stack([picks[0], picks[1 + distances.argmin(0), np.arange(NUM_PAIRS)]])


def _rows_at(blocks: Array, places: Array, table: Table) -> Array:
    """From whichever device holds each."""
    is_own, length = (places >= 0) & (places < table.num_rows), np.int32(table.block_length)
    places = jnp.where(is_own, places, 0)
    found = blocks[lax.div(places, length), :, lax.rem(places, length)]
    return shards.total(jnp.where(is_own[..., None], found, 0))


def _disjoint(slots: Array) -> Array:
    touch = (slots[:, None, :, None] == slots[None, :, None, :]).any((0, 1))
    kept: list[Array] = []
    for pair in range(NUM_PAIRS):
        clashes = [keep & touch[pair, earlier] for earlier, keep in enumerate(kept)]
        kept.append(sum(clashes, jnp.int32(0)) == 0)
    return jnp.stack(kept)


def _propose(
    stream: Stream, state: State, table: Table, anchors: Array, slots: Array, row_pairs: Array
) -> tuple[Array, Array, Array]:
    """The sums (features, 2 * pairs) of the halves, their log probability, and each row's side."""
    family, rows = state.family, table.rows if state.filled is None else state.filled
    first_row = shards.rows_before(table.num_rows)

    def restricted_sweep(turn: Array, carry: tuple[Array, ...]) -> tuple[Array, Array, Array]:
        sums = carry[0] + np.eye(len(carry[0]), 1) * 1e-9  # a pair that is not tried has no rows
        natural = jnp.concatenate([jnp.log(sums[:1]), family.expected(sums[1:])])
        contrast = (natural[:, NUM_PAIRS:] - natural[:, :NUM_PAIRS]).T
        stands = (slots[0] != slots[1]) & (turn == _LAUNCH_SWEEPS)

        def visit(index: Array, most: int) -> tuple[tuple[Array, Array], Array]:
            weights, labels = table.weights[index], state.labels[index]
            start, found = index * table.block_length, features(family, rows[index])
            member = row_pairs[index] == np.arange(NUM_PAIRS)[:, None]
            noise = KeyedNoise(stream.neighbour(1 + turn), index, first_row + start)
            uniforms, places = noise.coarse_uniform(labels.shape), start + np.arange(len(labels))

            def own(values: Array) -> Array:
                """For each row, the entry of its pair."""
                return fold(jnp.add, jnp.where(member, values.reshape(NUM_PAIRS, -1), 0))

            def draw_sides() -> tuple[Array, Array]:
                log_odds = (weights * own(product(contrast, found))).astype(np.float32)
                side = uniforms * (1 + jnp.exp(-log_odds)) < 1
                side = jnp.where(own(stands) > 0, labels == own(slots[1]), side)
                is_first, is_second = (own(anchor) == places for anchor in anchors)
                side = (side | is_second) & ~is_first & (row_pairs[index] >= 0)
                return side, jnp.where(
                    is_first | is_second, -jnp.inf, jnp.where(side, -1, 1) * log_odds
                )

            side, against = stored(draw_sides, index)
            log_chances = stored(lambda: -jax.nn.softplus(against), index)
            log_proposal = product(member.astype(float), log_chances.astype(float))
            halves = jnp.where(row_pairs[index] < 0, -1, row_pairs[index] + NUM_PAIRS * side)
            shares = jnp.where(halves[:, None] == np.arange(2 * NUM_PAIRS), weights[:, None], 0)
            return (tally(found, shares.T), log_proposal), side

        (sums, log_proposal), sides = over_blocks(visit, table, 0, 0, table.num_blocks)
        return sums, log_proposal, sides

    alone = features(family, _rows_at(rows, anchors.ravel(), table).T)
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

    def decide(num_clusters: Array, pair: tuple[Array, ...]) -> tuple[Array, Array]:
        is_tried, threshold, sign, log_ratio = pair
        opening = jnp.log(state.concentration + discount * (num_clusters - (sign < 0)))
        accepted = is_tried & (threshold < sign * (log_ratio + opening))
        return num_clusters + sign * accepted, accepted

    return lax.scan(decide, jnp.sum(state.sums[0] > 0), (tried, thresholds, signs, log_ratios))[1]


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
