"""Gibbs moves for the labels of a Chinese restaurant whose tables live in slots."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from msb_jax._core import checks, choice


def table_sizes(labels: Array, num_slots: int) -> Array:
    return jnp.zeros(num_slots, jnp.int32).at[labels].add(1)


def slot_weights(sizes: Array, concentration: Array, discount: Array) -> Array:
    """The restaurant's rule, unnormalised. The free slots share the weight of a new table."""
    tables = jnp.sum(sizes > 0, dtype=discount.dtype)
    new = jnp.where(tables > 0, concentration + tables * discount, 1)
    return jnp.where(sizes > 0, sizes - discount, new / jnp.maximum(len(sizes) - tables, 1))


def sweep(
    uniforms: Array,
    labels: Array,
    log_likelihood: Callable[[Array], Array],
    concentration: Array,
    discount: Array,
    num_slots: int,
) -> Array:
    """Reseat each row given the others, for any likelihood of the labels.

    The parameters of the free slots serve as the candidates of Neal's (2000) algorithm 8.
    """
    slots = jnp.arange(num_slots, dtype=labels.dtype)

    def reseat(row: Array, labels: Array) -> Array:
        likelihoods = _scaled(
            jax.vmap(lambda slot: log_likelihood(labels.at[row].set(slot)))(slots)
        )
        turn = (labels[row], likelihoods, uniforms[row])
        slot = _reseat(concentration, discount, table_sizes(labels, num_slots), turn)[1]
        return labels.at[row].set(slot)

    return lax.fori_loop(0, len(labels), reseat, labels)


def sweep_table(
    uniforms: Array, labels: Array, log_likelihoods: Array, concentration: Array, discount: Array
) -> Array:
    """`sweep` for a sum over rows. It runs forwards or backwards at random, and so is reversible.

    That takes one more uniform number than there are rows.
    """

    def ordered(rows: Array) -> Array:
        return jnp.where(uniforms[-1] > 0.5, rows, rows[::-1])

    turns = (ordered(labels), ordered(_scaled(log_likelihoods)), uniforms[:-1])
    sizes = table_sizes(labels, log_likelihoods.shape[1])
    return ordered(lax.scan(partial(_reseat, concentration, discount), sizes, turns)[1])


def _reseat(
    concentration: Array, discount: Array, sizes: Array, turn: tuple[Array, Array, Array]
) -> tuple[Array, Array]:
    (old, likelihoods, uniform), slots = turn, np.arange(len(sizes), dtype=np.int32)
    others = sizes - (slots == old)
    slot, total = choice.for_few(
        slot_weights(others, concentration, discount) * likelihoods, 1 - uniform
    )
    slot = jnp.where(total > 0, slot, old)
    return others + (slots == slot), slot


def _scaled(log_likelihoods: Array) -> Array:
    log_likelihoods = jnp.where(jnp.isnan(log_likelihoods), -jnp.inf, log_likelihoods)
    return jnp.exp(log_likelihoods - log_likelihoods.max(-1, keepdims=True))


def log_prob(sizes: Array, concentration: Array, discount: Array, num_rows: int) -> Array:
    """The log probability of labels with these table sizes, less a term free of the parameters.

    Unlike `crp.log_prob` it sorts nothing, as it runs at every step of a gradient method.
    """
    earlier = jnp.arange(1, len(sizes), dtype=discount.dtype)
    opened = jnp.where(earlier < jnp.sum(sizes > 0), concentration + earlier * discount, 1)
    joined = gammaln(jnp.maximum(sizes, 1) - discount) - gammaln(1 - discount)
    seated = jnp.arange(1, num_rows, dtype=discount.dtype)
    total = jnp.log(opened).sum() + joined.sum() - jnp.log1p(concentration / seated).sum()
    return checks.nan_unless(checks.is_pitman_yor(concentration, discount), total)


def by_first_appearance(labels: Array, num_slots: int) -> Array:
    first = jnp.full(num_slots, len(labels)).at[labels].min(jnp.arange(len(labels)))
    return jnp.argsort(jnp.argsort(first)).astype(labels.dtype)[labels]
