"""The variational step for the rows: their shares in the clusters, and the sums of those."""

from functools import partial
from itertools import cycle
from operator import itemgetter
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core.arrays import Values, product
from msb_jax._core.choice import relative_chances
from msb_jax._core.lanes import for_device
from msb_jax.families import Family
from msb_jax.inference.mixture.table import Table, over_blocks, round_up
from msb_jax.inference.mixture.tallies import coefficients, log_likelihoods, tally
from msb_jax.inference.workers import devices, map_in_float64

_BLOCKS_PER_CHUNK = 10
_LEAST_SLOTS = 16
_NEVER = -1e300  # the log weight of a spare slot


class Visit(NamedTuple):
    sums: Values  # (features, clusters)
    total: Values  # of the rows' log normalisers
    overlaps: Values  # the entropy that each cluster's merger with its partner would lose
    labels: Values  # each row's likeliest cluster, with the last block's padding
    certainties: Values  # its share in that
    log_normalisers: Values


class Rows:
    """A table on the device, in chunks of one shape, so that its length compiles nothing."""

    def __init__(self, table: Table, most_gaps: int) -> None:
        self.block_length, self.num_blocks = table.block_length, int(table.num_blocks)
        self._most_gaps, self._chunks = most_gaps, []
        # An accelerator takes chunks that are as large as the table allows.
        share = round_up(-(-self.num_blocks // max(len(devices()), 1)), _BLOCKS_PER_CHUNK)
        self._length = min(for_device(_BLOCKS_PER_CHUNK), share)
        homes = cycle(devices() or [None])
        with jax.enable_x64(True):
            for first in range(0, self.num_blocks, self._length):
                blocks = np.arange(first, first + self._length).clip(max=self.num_blocks - 1)
                chunk = jax.tree.map(itemgetter(blocks), table._replace(num_rows=None))
                self._chunks.append(jax.device_put(chunk, next(homes)))

    def visit(
        self,
        family: Family,
        natural: np.ndarray,
        log_weights: np.ndarray,
        partners: np.ndarray,
        blocks: range,
    ) -> Visit:
        """For expected parameters and log weights. Partners of -1 skip the overlaps."""
        count = len(log_weights)
        spare = max(_LEAST_SLOTS, 1 << (count - 1).bit_length()) - count
        slots = (
            coefficients(np.hstack([natural, natural[:, :1].repeat(spare, 1)])),
            np.append(log_weights, np.full(spare, _NEVER)),
            np.append(partners, np.zeros(spare)).astype(np.int32),
        )

        def visit_chunk(number: int) -> Visit:
            ends = np.subtract([blocks.start, blocks.stop], number * self._length)
            first, last = ends.clip(0, self._length).tolist()
            found = _visit(family, *slots, self._chunks[number], first, last, self._most_gaps)
            sums, total, overlaps, *per_row = map(np.asarray, found)
            rows = (values[first:last].ravel() for values in per_row)
            return Visit(sums[:, :count], total, overlaps[:count], *rows)

        numbers = range(blocks.start // self._length, -(-blocks.stop // self._length))
        parts = list(zip(*map_in_float64(visit_chunk, numbers), strict=True))
        return Visit(*map(sum, parts[:3]), *map(np.concatenate, parts[3:]))


@partial(jax.jit, static_argnames="most_gaps")
def _visit(
    family: Family,
    slopes: Array,
    log_weights: Array,
    partners: Array,
    table: Table,
    first: Array,
    last: Array,
    most_gaps: int,
) -> Visit:
    slots = np.arange(len(log_weights), dtype=np.int32)[:, None]

    def visit(index: Array, most: int) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
        logs, found, completion = log_likelihoods(family, slopes, table.rows[index], most)
        # Copies of a row sit together, but a fraction of a row is no less sure of its cluster.
        copies = jnp.maximum(table.weights[index], 1)
        fraction = table.weights[index] / copies
        logs += log_weights[:, None]
        top = logs.max(0)
        shares = relative_chances(logs, top, copies)
        total = shares.sum(0)
        shares /= total
        weighted = shares.astype(float) * table.weights[index]
        sums = tally(found, weighted)
        if completion:
            sums += jnp.pad(completion.statistics(weighted), ((1, 0), (0, 0)))

        def entropy_lost() -> Array:
            own = _entropy(shares)
            lost = own + own[partners] - _entropy(shares + shares[partners])
            return (lost * fraction.astype(np.float32)).sum(1).astype(float)

        overlaps = lax.cond(partners[0] >= 0, entropy_lost, lambda: jnp.zeros(len(slots)))
        log_normalisers = top + jnp.log(total) / copies
        labels = jnp.where(logs == top, slots, len(slots)).min(0)
        return (sums, product(log_normalisers, table.weights[index]), overlaps), (
            labels,
            1 / total,
            log_normalisers,
        )

    summed, stacked = over_blocks(visit, table, most_gaps, first, last)
    return Visit(*summed, *stacked)


def _entropy(shares: Array) -> Array:
    return jnp.where(shares > 0, -shares * jnp.log(shares), 0)
