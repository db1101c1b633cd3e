"""Which terms of a model depend on which row of a site.

A row is one label, one step of a path or one measure of a plate. Where no term depends on two rows,
one pass through the model scores a change to every row at once.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from msb_jax._core.lanes import add_at
from msb_jax.kernel._target import Terms, eagerly

_TRIALS = 6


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


def find_rows(
    likelihood: Callable[[Any, Any], Terms], points: list[Any], shape: tuple[int, ...], choices: int
) -> Rows | None:
    """The owners of the terms, or None unless each has at most one, the same at every point.

    ``likelihood(point, values)`` takes one of a number of choices for each row, in a flat array.
    Changing the rows whose number has a certain bit shows that bit of each term's owner. Random
    choices then test the result.
    """
    rows, compiled = np.arange(count := math.prod(shape)), eagerly(likelihood)
    shapes = dependent(likelihood, points[0], rows)

    def terms(values: np.ndarray) -> np.ndarray:
        found = [compiled(point, values) for point in points]
        flat = [np.concatenate([[], *(np.ravel(each[name]) for name in shapes)]) for each in found]
        return np.nan_to_num(flat)

    alike = np.stack([terms(np.full(count, choice)) for choice in range(choices)])
    differs = (alike != alike[0]).any(1)
    depends, telling = differs.any(0), differs.argmax(0)
    owner = np.where(depends, 0, count).astype(np.int32)
    for choice in np.unique(telling[depends]):
        for bit in range((count - 1).bit_length()):
            changed = (terms(choice * (rows >> bit & 1)) != alike[0]).any(0)
            owner[changed & (telling == choice) & depends] |= 1 << bit
    if (owner[depends] >= count).any():
        return None
    for values in np.random.default_rng(0).integers(choices, size=(_TRIALS, count)):
        expected = alike[np.append(values, 0)[owner], :, np.arange(len(owner))]
        if (terms(values) != expected.T).any():
            return None

    parts = np.split(owner, np.cumsum([math.prod(each) for each in shapes.values()], dtype=int))
    owners = {
        name: _lined_up(part, shapes[name], shape)
        for name, part in zip(shapes, parts[:-1], strict=True)
    }
    if choices > 1 and any(part.size and part.min() == count for part in owners.values()):
        return None
    return Rows(count, tuple((name, part.tobytes()) for name, part in owners.items()))


def dependent(
    likelihood: Callable[..., Terms], point: Any, values: Any
) -> dict[str, tuple[int, ...]]:
    """The shapes of the terms that are computed from the values: those that vmap has to batch."""
    shapes: dict[str, tuple[int, ...]] = {}
    watch = custom_vmap(lambda terms: terms)

    @watch.def_vmap
    def note(size: int, batched: list[dict[str, bool]], terms: Terms) -> tuple[Terms, Any]:
        shapes.update({name: term.shape[1:] for name, term in terms.items() if batched[0][name]})
        return terms, batched[0]

    watched = jax.vmap(lambda point, values: watch(likelihood(point, values)), (None, 0))
    jax.eval_shape(watched, point, values[None])
    return shapes


def _lined_up(owner: np.ndarray, shape: tuple[int, ...], rows_shape: tuple[int, ...]) -> np.ndarray:
    """Terms that were flat where tried get a row too, if their site lines up with the rows."""
    count = math.prod(rows_shape)
    for axis in range(len(shape)):
        if shape[axis : axis + len(rows_shape)] == rows_shape:
            in_line = np.arange(owner.size) // math.prod(shape[axis + len(rows_shape) :]) % count
            if np.all((owner == in_line) | (owner == count)):
                return in_line.astype(np.int32)
    return owner


def owners_now(terms: Callable[[Array], Array], values: Array) -> tuple[Array, Array]:
    """Inside a compiled step: each term's row, or -1 if none shows, and whether none has several.

    ``values`` has two for each row. For any bit, a term of one row responds either to the rows that
    have the bit or to the others.
    """
    count = values.shape[1]
    places = np.arange((count - 1).bit_length(), dtype=np.int32)[:, None]
    bits = (np.arange(count) >> places & 1).astype(bool)
    masks = np.vstack([np.zeros(count, bool), np.ones(count, bool), bits, ~bits])
    found = lax.map(lambda mask: terms(jnp.where(mask[:, None], values[1], values[0])), masks)
    responds, (with_bit, without) = found[1] != found[0], jnp.split(found[2:] != found[0], 2)
    owner = jnp.where(responds, jnp.sum(with_bit << places, 0, dtype=jnp.int32), -1)
    return owner, jnp.all(with_bit.astype(int) + without == responds)
