"""Gibbs sampling of all the labels at once, given the random measure, with no truncation.

Given the labels, the measure has Dirichlet weights on the clusters, and breaks the rest into new
sticks. Send a Poisson crowd of further customers into it, and call the atoms that they find *open*.
These are finitely many, and given the measure they do not depend on the labels. So redrawing each
label that is at an open atom from among the open atoms is an exact Gibbs step. A crowd c times as
large as the data opens about concentration * log(1 + c) new atoms, and passes by a lone row's
atom once in 1 + c sweeps. Unlike slice sampling, this stays cheap with a discount.
"""

from itertools import accumulate

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from msb_jax._core.noise import KeyedNoise
from msb_jax._core.numerics import sum_before
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import (
    Table,
    coefficients,
    features,
    log_likelihoods,
    over_blocks,
    relative_chances,
    tally,
)

CROWD = 4.0


def sweep(
    keys: Array, state: State, natural: Array, table: Table, model: Model
) -> tuple[State, Array]:
    """The state with new labels and latent cells, and whether the slots ran out.

    It takes two keys, and a draw of every slot's natural parameters.
    """
    log_weights, full = _open_atoms(keys[0], state.sums[0], state.concentration, model.discount)
    slots = np.arange(len(log_weights), dtype=np.int32)
    slopes = coefficients(natural)

    def visit(index: Array, most: int) -> tuple[Array, tuple[Array, Array | None]]:
        rows, weights, old = table.rows[index], table.weights[index], state.labels[index]
        noise = KeyedNoise(keys[1], index * table.block_length)
        logs, found, completion = log_likelihoods(state.family, slopes, rows, most)
        logs += log_weights[:, None]
        chances = relative_chances(
            logs, logs.max(0), jnp.maximum(weights, 1) if model.weighted else 1
        )
        new = _choose(chances, noise.uniform(old.shape).astype(np.float32))
        labels = jnp.where(log_weights[old] > -jnp.inf, new, old)
        if completion:
            rows = completion.fill(noise, labels)
            found = features(state.family, rows)
        shares = jnp.where(labels[:, None] == slots, weights[:, None], 0)
        return tally(found, shares.T), (labels, rows if model.most_gaps else None)

    sums, (labels, filled) = over_blocks(visit, table, model.most_gaps, 0, table.num_blocks)
    return state._replace(labels=labels, sums=sums, filled=filled), full


def _choose(chances: Array, uniforms: Array) -> Array:
    """For many rows, sums that are written out beat `seating.choose_slot`'s product fivefold."""
    running = list(accumulate(chances))
    return sum((total < uniforms * running[-1] for total in running[:-1]), jnp.int32(0))


def _open_atoms(
    key: Array, sizes: Array, concentration: Array, discount: float
) -> tuple[Array, Array]:
    """Log weights, at -inf for a closed atom. The free slots take the new sticks, in order."""
    noise, free = KeyedNoise(key), sizes == 0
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
    return jnp.where(is_open, log_weights, -jnp.inf), ~jnp.any(free & ~is_open)
