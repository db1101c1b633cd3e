"""Which terms of a model depend on which row of a site.

A row is one label, one step of a path or one measure of a plate. Where no term depends on two rows,
one pass through the model scores a change to every row at once.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core.lanes import add_at
from msb_jax.kernel._target import Terms

_TRIALS = 8


@dataclass(frozen=True)
class Rows:
    count: int
    # For each site that depends on them, the row of each term, or ``count`` for none. Bytes hash.
    owners: tuple[tuple[str, bytes], ...]

    def totals(self, terms: Terms) -> Array:
        """The sum of the terms of each row."""
        totals = jnp.zeros(self.count)
        for name, packed in self.owners:
            term, owner = terms[name].ravel(), np.frombuffer(packed, np.int32)
            if np.array_equal(owner, np.arange(self.count).repeat(len(owner) // self.count)):
                totals += term.reshape(self.count, -1).sum(1)
            else:
                totals += add_at(jnp.zeros(self.count + 1), jnp.asarray(owner), term)[:-1]
        return totals

    def table(self, likelihood: Callable[[Array], Terms], num_values: int) -> Array:
        """The log likelihood of each row (axis 0) at each of the values 0, 1, ..."""

        def column(value: Array) -> Array:
            return self.totals(likelihood(jnp.full(self.count, value)))

        table = jax.vmap(column, out_axes=1)(jnp.arange(num_values, dtype=jnp.int32))
        return jnp.where(jnp.isnan(table), -jnp.inf, table)


def find_rows(likelihood: Callable[[np.ndarray], Terms], count: int, choices: int) -> Rows | None:
    """The owners of the terms, or None if some term depends on several rows.

    ``likelihood`` takes one of a number of choices for each row. Changing the rows whose number has
    a certain bit shows that bit of each term's owner. Random choices then test the result.
    """
    rows = np.arange(count)
    shapes = {name: term.size for name, term in likelihood(0 * rows).items()}

    def terms(choice: np.ndarray) -> np.ndarray:
        found = likelihood(choice)
        return np.nan_to_num(np.concatenate([[], *(np.ravel(found[name]) for name in shapes)]))

    alike = np.stack([terms(np.full(count, choice)) for choice in range(choices)])
    differs = alike != alike[0]
    depends, telling = differs.any(0), differs.argmax(0)
    owner = np.zeros(len(depends), np.int32)
    for choice in np.unique(telling[depends]):
        for bit in range((count - 1).bit_length()):
            changed = terms(choice * (rows >> bit & 1)) != alike[0]
            owner[changed & (telling == choice)] |= 1 << bit
    if (owner >= count).any():
        return None
    for choice in np.random.default_rng(0).integers(choices, size=(_TRIALS, count)):
        if (terms(choice) != alike[choice[owner], np.arange(len(owner))]).any():
            return None
    owner[~depends] = count
    parts = zip(shapes, np.split(owner, np.cumsum(list(shapes.values()), dtype=int)), strict=False)
    return Rows(count, tuple((name, part.tobytes()) for name, part in parts if any(part < count)))


def owners_now(terms: Callable[[Array], Array], values: Array) -> tuple[Array, Array]:
    """`find_rows` inside a compiled step: each term's row, and whether none has several.

    ``values`` has two for each row. A term has several rows if, for some bit, it responds both to
    the rows that have it and to those that do not.
    """
    count = values.shape[1]
    places = np.arange((count - 1).bit_length(), dtype=np.int32)[:, None]
    bits = (np.arange(count) >> places & 1).astype(bool)
    masks = np.vstack([np.zeros(count, bool), bits, ~bits])
    found = lax.map(lambda mask: terms(jnp.where(mask[:, None], values[1], values[0])), masks)
    with_bit, without = jnp.split(found[1:] != found[0], 2)
    return jnp.sum(with_bit << places, 0, dtype=jnp.int32), ~jnp.any(with_bit & without)
