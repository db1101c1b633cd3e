"""Partitions as labels."""

import numpy as np
from numpy.typing import ArrayLike


def by_size(labels: ArrayLike) -> np.ndarray:
    """The same partition, numbered from the largest cluster; ties go by first appearance.

    >>> by_size([7, 2, 2, 9]).tolist()
    [1, 0, 0, 2]
    """
    _, first, inverse, sizes = np.unique_all(np.asarray(labels))
    return np.argsort(np.lexsort((first, -sizes)))[inverse]


def checked(draws: ArrayLike) -> np.ndarray:
    """With each draw's clusters numbered from 0, without gaps."""
    draws = np.asarray(draws)
    if draws.ndim != 2 or draws.size == 0:
        raise ValueError(f"draws must have shape (draws, rows), not {draws.shape}.")
    narrow = np.min_scalar_type(-min(draws.shape[1], 2**31))
    return np.array([np.searchsorted(np.unique(draw), draw).astype(narrow) for draw in draws])


def checked_with(labels: ArrayLike, draws: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    labels, draws = np.asarray(labels), checked(draws)
    if labels.shape != draws.shape[1:]:
        raise ValueError(f"labels has shape {labels.shape}, but a draw has {draws.shape[1]} rows.")
    return by_size(labels), draws


def shared_rows(draw: np.ndarray, labels: np.ndarray, copies: np.ndarray, width: int) -> np.ndarray:
    cells = draw.astype(np.int64) * width + labels
    return np.bincount(cells, copies, (int(draw.max()) + 1) * width).reshape(-1, width)
