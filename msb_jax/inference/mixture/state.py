"""One chain of a mixture sampler.

A cluster lives in one of a fixed number of slots. Each move reports whether it ran out of them, and
is exact if not. Spare slots change no draw, so a move that ran out can be repeated with more slots
and the same key.

A row of weight w is w customers who sit together. No weight lies between 0 and 1.
"""

from typing import NamedTuple

from msb_jax._core.arrays import Values
from msb_jax.families import Family


class Model(NamedTuple):
    """The static choices."""

    collapsed: bool
    discount: float
    learn_concentration: bool
    weighted: bool
    most_gaps: int  # latent cells in a row


class State(NamedTuple):
    labels: Values  # (blocks, rows) of slots
    sums: Values  # (features, slots); the first line holds the sizes
    concentration: Values
    family: Family
    filled: Values  # the table's rows with their latent cells drawn, or None if there are none
