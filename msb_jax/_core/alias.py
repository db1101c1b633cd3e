"""Alias tables: a categorical draw from one random word and one lookup.

A row has a power-of-two number of columns. The word's low bits pick a column, and the rest toss a
coin between that column and its alias. Tables are built in integers, so that probabilities are
exact multiples of 2^-31 (2^-63 in float64) and an impossible outcome is never drawn.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core.lanes import lookup
from msb_jax._core.loops import at, each, put
from msb_jax._core.stream import scrambled, to_uniform


def build(probs: Array) -> Array:
    """Tables for rows of probabilities. An entry holds a coin's threshold above an alias."""
    index_bits = max((probs.shape[-1] - 1).bit_length(), 1)
    probs = jnp.pad(lax.stop_gradient(probs), ((0, 0), (0, 2**index_bits - probs.shape[-1])))
    return each(_build_row, _quantise(probs))


def draw(table: Array, row: Array, words: Array) -> Array:
    """One outcome from each given row."""
    mask = table.shape[-1] - 1
    entry = lookup(table.ravel(), (row << mask.bit_length()) | (words & mask).astype(jnp.int32))
    return (jnp.where((words | mask) < entry, words, entry) & mask).astype(jnp.int32)


def spare_uniform(table: Array, words: Array) -> Array:
    """Uniform numbers that are independent of what `draw` makes of the same words.

    Read with its column first, each outcome is a few runs of consecutive words.
    """
    bits, index_bits = 8 * words.dtype.itemsize, (table.shape[-1] - 1).bit_length()
    return to_uniform(scrambled((words << (bits - index_bits)) | (words >> index_bits)))


def _quantise(probs: Array) -> Array:
    """Rows of integers in proportion to ``probs``, whose sums are exactly half their range."""
    bits = 8 * probs.dtype.itemsize
    scales = 2.0 ** (bits - 1) / probs.sum(1, keepdims=True)
    mass = jnp.round(probs * scales).astype(f"uint{bits}")
    lack = mass.dtype.type(2 ** (bits - 1)) - mass.sum(1, dtype=mass.dtype, keepdims=True)
    is_largest = np.arange(probs.shape[1])[None] == jnp.argmax(probs, 1, keepdims=True)
    return jnp.where(is_largest, mass + lack, mass)


def _build_row(mass: Array) -> Array:
    """Vose's pairing, as one sweep for the light columns and one for the donors that fill them."""
    width = len(mass)
    full = mass.dtype.type(2 ** (8 * mass.dtype.itemsize - 1) // width)

    def advance(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        light, heavy, donor, spare, entries = carry
        spent = spare < full  # the donor has become light: the next one fills it
        seen = jnp.where(spent, heavy, light)
        seen_mass = at(mass, seen)
        fills = (seen_mass >= full) == spent
        column, own = jnp.where(spent, donor, seen), jnp.where(spent, spare, seen_mass)
        donor = jnp.where(fills & spent, seen, donor)
        entry = (own << width.bit_length()) | donor.astype(mass.dtype)
        spare = jnp.where(fills, spare + seen_mass - jnp.where(column < width, full, 0), spare)
        entries = put(entries, jnp.where(fills, column, width), entry)
        return light + ~spent, heavy + spent, donor, spare, entries

    def unfinished(carry: tuple[Array, ...]) -> Array:
        return jnp.where(carry[3] < full, carry[1], carry[0]) < width

    # A full column is its own alias. One more column is the first donor, with nothing to give.
    entries = jnp.arange(width + 1, dtype=mass.dtype)
    start: tuple[Array, ...] = (*map(jnp.int32, (0, 0, width)), jnp.zeros_like(full), entries)
    return lax.while_loop(unfinished, advance, start)[-1][:width]
