"""Gibbs sampling of all the labels at once, given the random measure, with no truncation.

Given the labels, the measure has Dirichlet weights on the clusters, and breaks the rest into new
sticks. Send a Poisson crowd of further customers into it, and call the atoms that they find *open*.
These are finitely many, and given the measure they do not depend on the labels. So redrawing each
label that is at an open atom from among the open atoms is an exact Gibbs step. A crowd c times as
large as the data opens about concentration * log(1 + c) new atoms, and passes by a lone row's
atom once in 1 + c sweeps. Unlike slice sampling, this stays cheap with a discount.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core import choice
from msb_jax._core.arrays import product
from msb_jax._core.fusion import on_cpu
from msb_jax._core.lanes import lookup
from msb_jax._core.noise import KeyedNoise
from msb_jax._core.numerics import sum_before
from msb_jax._core.stream import Stream
from msb_jax.inference.mixture import shards
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import Table, over_blocks
from msb_jax.inference.mixture.tallies import coefficients, features, tally_at

CROWD = 4.0
_WIDTHS = (3 / 8, 5 / 8, 1)  # shares of the slots; a CPU visits the least that has the open atoms


class Atoms(NamedTuple):
    """A draw of the measure, with the open atoms first."""

    slots: Array
    slopes: Array  # (atoms, features); the first feature's is the log weight
    is_open: Array  # for each slot


def measure(noise: KeyedNoise, state: State, natural: Array, model: Model) -> tuple[Atoms, Array]:
    """Given a draw of every slot's natural parameters. Also tells whether the slots ran out."""
    log_weights, is_open, full = _open_atoms(
        noise, state.sums[0], state.concentration, model.discount
    )
    slots = jnp.argsort(~is_open).astype(np.int32)
    slopes = coefficients(natural).at[:, 0].set(jnp.where(is_open, log_weights, -1e300))
    return Atoms(slots, lookup(slopes, slots), is_open), full


def sweep(stream: Stream, state: State, atoms: Atoms, table: Table, model: Model) -> State:
    """The state with new labels and latent cells."""
    num_slots, first_row = len(atoms.slots), shards.rows_before(table.num_rows)
    widths = np.array(_WIDTHS if on_cpu() else [1]) * num_slots
    widths, num_open = np.ceil(widths).astype(int), atoms.is_open.sum()

    def visit(index: Array, most: int) -> tuple[Array, tuple[Array, Array | None]]:
        rows, weights, old = table.rows[index], table.weights[index], state.labels[index]
        noise = KeyedNoise(stream, index, first_row + index * table.block_length)
        found, uniforms = features(state.family, rows), noise.coarse_uniform(old.shape)
        completion = state.family.complete(atoms.slopes[:, 1:].T, rows, most) if most else None

        def among(width: int) -> Array:
            logs = product(atoms.slopes[:width], found)
            logs += completion.log_mass[:width] if completion else 0
            return choice.from_logs(
                logs, uniforms, index, jnp.maximum(weights, 1) if model.weighted else 1
            )

        new = lax.switch(jnp.sum(widths < num_open), [partial(among, width) for width in widths])
        labels = jnp.where(lookup(atoms.is_open, old), lookup(atoms.slots, new), old)
        if completion:
            rows = completion.fill(noise, lookup(jnp.argsort(atoms.slots), labels))
            found = features(state.family, rows)
        sums = tally_at(found, weights, labels, num_slots)
        return sums, (labels, rows if model.most_gaps else None)

    sums, (labels, filled) = over_blocks(visit, table, model.most_gaps, 0, table.num_blocks)
    return state._replace(labels=labels, sums=sums, filled=filled)


def _open_atoms(
    noise: KeyedNoise, sizes: Array, concentration: Array, discount: float
) -> tuple[Array, Array, Array]:
    """Log weights, and which atoms are open. The free slots take the new sticks, in order."""
    free = sizes == 0
    rest = concentration + discount * jnp.sum(~free)
    turn = sum_before(free.astype(float)) + 1
    shapes = jnp.broadcast_arrays(jnp.maximum(sizes, 1) - discount, rest + discount * turn, rest)
    own, later, rests = noise.log_gamma(jnp.stack(shapes))
    log_rest = rests[0]
    log_left = log_rest + sum_before(jnp.where(free, jax.nn.log_sigmoid(later - own), 0))
    log_weights = jnp.where(free, log_left + jax.nn.log_sigmoid(own - later), own)

    # Each atom is found after an exponential wait: for the next new one, at the rate of all that is
    # left. Weights are not normalised, and the crowd has come when the time reaches 1.
    total = jnp.where(free, 0, jnp.exp(own)).sum() + jnp.exp(log_rest)
    rates = CROWD * sizes.sum() * jnp.exp(jnp.where(free, log_left, own)) / total
    waits = jnp.minimum(-jnp.log(noise.uniform(sizes.shape)) / rates, 1)
    is_open = waits + jnp.where(free, sum_before(jnp.where(free, waits, 0)), 0) < 1
    return log_weights, is_open, ~jnp.any(free & ~is_open)
