"""What Hypothesis draws. Sizes come from short lists, as each new shape is a new compilation."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.exact import with_diagonal

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)
seeds = st.integers(0, 2**31 - 1)
discounts = st.sampled_from([0.0, 1e-6, 0.5, 0.999]) | st.floats(0, 0.99)


def magnitudes(lowest, highest):
    return st.floats(lowest, highest).map(lambda power: 10.0**power)


@st.composite
def chains(draw, sizes=(1, 2, 4), powers=(-6, 6)):
    """Generators with gaps and rates of any size. A cycle through the states joins them all."""
    size = draw(st.sampled_from(sizes))
    rates = draw(arrays(float, (size, size), elements=magnitudes(*powers)))
    linked = draw(arrays(bool, (size, size))) | np.roll(np.eye(size, dtype=bool), 1, axis=1)
    return with_diagonal(rates * linked * (1 - np.eye(size)))


def orders(size):
    return st.permutations(range(size)).map(np.array)


@st.composite
def tables(draw):
    """Up to three groups of rows, in one or three columns, perhaps rounded or with gaps."""
    rng = np.random.default_rng(draw(seeds))
    num_rows, num_columns = draw(st.sampled_from([1, 2, 40, 90])), draw(st.sampled_from([1, 3]))
    centres = rng.normal(0, 10, (draw(st.integers(1, 3)), num_columns))
    rows = rng.normal(centres[rng.integers(len(centres), size=num_rows)])
    rows = rows.round(draw(st.sampled_from([1, 12])))
    rows[2:, 0][rng.random(num_rows)[2:] < draw(st.sampled_from([0, 0.2]))] = np.nan
    return rows
