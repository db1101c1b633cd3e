"""Summaries of sampled partitions, given as integer labels of shape (draws, rows).

None depends on how a draw names its clusters, and none forms a rows-by-rows matrix.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

__all__ = ["by_size", "expected_vi", "minimize_vi"]

_NUM_STARTS = 16
_LEAST_GAIN = 1e-9


def by_size(labels: ArrayLike) -> np.ndarray:
    """The same partition, numbered from the largest cluster; ties go by first appearance.

    >>> by_size([7, 2, 2, 9]).tolist()
    [1, 0, 0, 2]
    """
    _, first, inverse, sizes = np.unique_all(np.asarray(labels))
    return np.argsort(np.lexsort((first, -sizes)))[inverse]


def expected_vi(labels: ArrayLike, draws: ArrayLike) -> float:
    """The mean variation of information, in nats, between one partition and the draws.

    >>> round(expected_vi([0, 0], [[0, 1]]), 4)
    0.6931
    """
    labels, draws = by_size(labels), _checked(draws)
    if labels.shape != draws.shape[1:]:
        raise ValueError(f"labels has shape {labels.shape}, but a draw has {draws.shape[1]} rows.")
    return _loss(_overlaps(labels, draws)) / len(labels)


def minimize_vi(draws: ArrayLike) -> np.ndarray:
    """A partition with a locally least `expected_vi`, numbered `by_size`. It need not be a draw.

    The search starts from the best of several draws, then moves rows and merges clusters for as
    long as that helps.

    >>> minimize_vi([[0, 0, 1, 1], [5, 5, 3, 3], [0, 1, 2, 2]]).tolist()
    [0, 0, 1, 1]
    """
    draws = _checked(draws)
    starts = draws[:: max(len(draws) // _NUM_STARTS, 1)]
    labels = min(starts, key=lambda start: _loss(_overlaps(start, draws))).copy()
    while _move_rows(labels, draws) | _merge_best_pair(labels, draws):
        labels = by_size(labels)
    return by_size(labels)


def _checked(draws: ArrayLike) -> np.ndarray:
    draws = np.asarray(draws)
    if draws.ndim != 2 or draws.size == 0:
        raise ValueError(f"draws must have shape (draws, rows), not {draws.shape}.")
    return np.array([by_size(draw) for draw in draws], np.int32)


def _overlaps(labels: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Shared rows, as (draw, its cluster, cluster of labels), with one spare cluster at the end."""
    shape = (int(draws.max()) + 1, int(labels.max()) + 2)
    cells = [np.bincount(draw * shape[1] + labels, minlength=shape[0] * shape[1]) for draw in draws]
    return np.reshape(cells, (len(draws), *shape))


def _cluster_losses(overlaps: np.ndarray) -> np.ndarray:
    """Each cluster's share of (rows * expected VI), less the term that only the draws set."""
    sizes = overlaps[0].sum(0)
    return xlogy(sizes, sizes) - 2 * xlogy(overlaps, overlaps).sum(1).mean(0)


def _loss(overlaps: np.ndarray) -> float:
    sizes = overlaps.sum(2)
    return float(_cluster_losses(overlaps).sum() + xlogy(sizes, sizes).sum(1).mean())


def _move_rows(labels: np.ndarray, draws: np.ndarray) -> bool:
    """Move each row in turn to its best cluster, in place. Returns whether any moved."""
    overlaps, moved = _overlaps(labels, draws), False
    sizes, cells = overlaps[0].sum(0), overlaps.reshape(-1, overlaps.shape[2])
    offsets = np.arange(len(draws)) * overlaps.shape[1]
    counts = np.arange(len(labels) + 1)
    growth = np.diff(xlogy(counts, counts))
    for row, old in enumerate(labels):
        own = offsets + draws[:, row]
        cells[own, old] -= 1
        sizes[old] -= 1
        losses = growth[sizes] - 2 * growth[cells[own]].mean(0)
        if losses.min() < losses[old] - _LEAST_GAIN:
            labels[row], moved = losses.argmin(), True
        cells[own, labels[row]] += 1
        sizes[labels[row]] += 1
    return moved


def _merge_best_pair(labels: np.ndarray, draws: np.ndarray) -> bool:
    overlaps = _overlaps(labels, draws)[..., :-1]
    alone = _cluster_losses(overlaps)
    gains = np.zeros((len(alone), len(alone)))
    for one in range(1, len(alone)):
        together = _cluster_losses(overlaps[..., :one] + overlaps[..., one, None])
        gains[one, :one] = alone[one] + alone[:one] - together
    if gains.max() <= _LEAST_GAIN:
        return False
    absorbed, kept = np.unravel_index(gains.argmax(), gains.shape)
    labels[labels == absorbed] = kept
    return True
