"""Alias tables: a categorical draw from one random word and one lookup.

A row has a power-of-two number of columns. The word's low bits pick a column, and the rest toss a
coin between that column and its alias. Tables are built in integers, so that probabilities are
exact multiples of 2^-31 (2^-63 in float64) and an impossible outcome is never drawn.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core.lanes import lookup
from msb_jax._core.stream import to_uniform

_GOLDEN_RATIO = 0x9E3779B97F4A7C15


def build(probs: Array) -> Array:
    """Tables for rows of probabilities. An entry holds a coin's threshold above an alias."""
    index_bits = max((probs.shape[-1] - 1).bit_length(), 1)
    probs = jnp.pad(lax.stop_gradient(probs), ((0, 0), (0, 2**index_bits - probs.shape[-1])))
    return jax.vmap(lambda row: _build_row(_quantise(row), index_bits))(probs)


def draw(table: Array, row: Array, words: Array) -> Array:
    """One outcome from each given row."""
    mask = table.shape[-1] - 1
    entry = lookup(table.ravel(), (row << mask.bit_length()) | (words & mask).astype(jnp.int32))
    return (jnp.where((words | mask) < entry, words, entry) & mask).astype(jnp.int32)


def spare_uniform(table: Array, words: Array) -> Array:
    """Uniform numbers that are independent of what `draw` makes of the same words.

    Read with its column first, each outcome is a few runs of consecutive words. Multiplying by the
    golden ratio spreads any such run evenly, to within a few of the 2^32 (or 2^64) words.
    """
    bits, index_bits = 8 * words.dtype.itemsize, (table.shape[-1] - 1).bit_length()
    column_first = (words << (bits - index_bits)) | (words >> index_bits)
    return to_uniform(column_first * words.dtype.type(_GOLDEN_RATIO >> (64 - bits)))


def _quantise(probs: Array) -> Array:
    """Integers in proportion to ``probs`` whose sum is exactly half their range."""
    bits = 8 * probs.dtype.itemsize
    mass = jnp.round(probs * (2.0 ** (bits - 1) / probs.sum())).astype(f"uint{bits}")
    total = mass.dtype.type(2 ** (bits - 1))
    return mass.at[jnp.argmax(probs)].add(total - mass.sum(dtype=mass.dtype))


def _build_row(mass: Array, index_bits: int) -> Array:
    """Vose's pairing: each step fills one light column from the heavy one at the back."""
    width = 2**index_bits
    full = mass.dtype.type(2 ** (8 * mass.dtype.itemsize - 1 - index_bits))
    columns = jnp.arange(width, dtype=jnp.int32)
    lights_so_far = jnp.cumsum(mass < full, dtype=jnp.int32)
    place = jnp.where(mass < full, lights_so_far - 1, width - 1 - columns + lights_so_far)
    order = jnp.zeros_like(columns).at[place].set(columns, unique_indices=True)

    def fill(carry: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], tuple[Array, Array]]:
        front, back, donor, spare = carry
        spent = spare < full  # the donor has become light: it is filled by the next one
        following = lookup(order, jnp.where(spent, back - 1, front))
        following_mass = lookup(mass, following)
        column, own = jnp.where(spent, donor, following), jnp.where(spent, spare, following_mass)
        donor = jnp.where(spent, following, donor)
        other = jnp.where(own < full, donor, column)  # a full column is its own alias
        entry = (own << (index_bits + 1)) | other.astype(mass.dtype)
        step = spent.astype(jnp.int32)
        return (front + 1 - step, back - step, donor, spare + following_mass - full), (
            column,
            entry,
        )

    start: tuple[Array, ...] = (jnp.int32(0), jnp.int32(width - 1), order[-1], mass[order[-1]])
    filled, entries = lax.scan(fill, start, length=width)[1]
    return jnp.zeros_like(mass).at[filled].set(entries, unique_indices=True)
