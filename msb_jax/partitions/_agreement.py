"""How far the draws agree, with each other and with one partition."""

import numpy as np
from numpy.typing import ArrayLike

from msb_jax.partitions._labels import by_size, checked, checked_with, shared_rows

MAX_COCLUSTERED_ROWS = 20_000


def coclustering(draws: ArrayLike) -> np.ndarray:
    """The share of draws in which each two rows are together, for up to 20,000 rows.

    >>> coclustering([[0, 0, 1], [0, 1, 1]])[0].tolist()
    [1.0, 0.5, 0.0]
    """
    draws = checked(draws)
    if draws.shape[1] > MAX_COCLUSTERED_ROWS:
        raise ValueError(
            f"{draws.shape[1]:,} rows are too many for a co-clustering matrix; the limit is "
            f"{MAX_COCLUSTERED_ROWS:,}. Pass some of them, as draws[:, rows]."
        )
    counts = np.zeros((draws.shape[1],) * 2, np.min_scalar_type(len(draws)))
    for draw in draws:
        counts += draw[:, None] == draw
    return counts / len(draws)


def uncertainty(labels: ArrayLike, draws: ArrayLike) -> np.ndarray:
    """For each row, the share of draws that put it elsewhere than ``labels`` does.

    A draw agrees if the row's cluster there is made mostly of the row's cluster in ``labels``.
    For a row that is alone in either partition, it agrees if the row is alone in both.

    >>> uncertainty([0, 0, 0, 1, 1], [[0, 0, 0, 1, 1], [0, 0, 1, 1, 1]]).tolist()
    [0.0, 0.0, 0.5, 0.0, 0.0]
    """
    labels, draws = checked_with(labels, draws)
    is_alone, disagreements = np.bincount(labels) == 1, np.zeros(len(labels))
    for draw in draws:
        shared = shared_rows(draw, labels, np.ones(len(labels)), len(is_alone))
        most = shared.max(1, keepdims=True)
        leads = (shared == most) & (np.sum(shared == most, axis=1, keepdims=True) == 1)
        agrees = np.where(is_alone, shared.sum(1, keepdims=True) == 1, leads & (shared > 1))
        disagreements += ~agrees[draw, labels]
    return disagreements / len(draws)


def seat_strays(labels: ArrayLike, draws: ArrayLike) -> np.ndarray:
    """Put each lone row that most draws seat with some larger cluster in its likeliest one.

    Both losses leave a row alone if it is torn between clusters, as one with few cells is.

    >>> seat_strays([0, 0, 1, 1, 2], [[0, 0, 1, 1, 0], [0, 0, 1, 1, 1], [0, 0, 1, 1, 1]]).tolist()
    [1, 1, 0, 0, 0]
    """
    labels, draws = checked_with(labels, draws)
    sizes = np.bincount(labels)
    alone, large = np.flatnonzero(sizes[labels] == 1), sizes[sizes > 1]
    if not len(alone) or not len(large):
        return labels
    votes, seated = np.zeros((len(alone), len(large))), np.zeros(len(alone))
    for draw in draws:
        shared = shared_rows(draw, labels, np.ones(len(labels)), len(sizes))[:, : len(large)]
        company = shared[draw[alone]]
        votes += company
        seated += (2 * company > large).any(1)
    joins = 2 * seated > len(draws)
    labels[alone[joins]] = (votes / large).argmax(1)[joins]
    return by_size(labels)
