"""The expected loss of a partition, and a search for the least."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.special import xlogy

from msb_jax.partitions._labels import by_size, checked, checked_with, shared_rows

_NUM_STARTS = 8
_LEAST_GAIN = 1e-9
_NUMBERS_PER_CALL = 2**22
Term = Callable[[np.ndarray], np.ndarray]  # a loss adds it up over sizes, less twice over overlaps


def expected_vi(labels: ArrayLike, draws: ArrayLike) -> float:
    """The mean variation of information, in nats, between one partition and the draws.

    >>> round(expected_vi([0, 0], [[0, 1]]), 4)
    0.6931
    """
    labels, draws = checked_with(labels, draws)
    return _Draws.of(draws).loss(labels, _entropy_term) / len(labels)


def expected_binder(labels: ArrayLike, draws: ArrayLike) -> float:
    """The mean number of pairs of rows that a partition and a draw do not both join or both part.

    >>> expected_binder([0, 0, 0], [[0, 0, 1]])
    2.0
    """
    labels, draws = checked_with(labels, draws)
    return _Draws.of(draws).loss(labels, _pairs_term)


def minimize_vi(draws: ArrayLike) -> np.ndarray:
    """A partition with a locally least `expected_vi`, numbered `by_size`. It need not be a draw.

    The search starts from the best of several draws, then moves rows and merges clusters for as
    long as that helps.

    >>> minimize_vi([[0, 0, 1, 1], [5, 5, 3, 3], [0, 1, 2, 2]]).tolist()
    [0, 0, 1, 1]
    """
    return _minimize(checked(draws), _entropy_term)


def minimize_binder(draws: ArrayLike) -> np.ndarray:
    """As `minimize_vi`, for `expected_binder`. It is more apt to leave doubtful rows alone."""
    return _minimize(checked(draws), _pairs_term)


def _entropy_term(counts: np.ndarray) -> np.ndarray:
    return xlogy(counts, counts)


def _pairs_term(counts: np.ndarray) -> np.ndarray:
    return counts * (counts - 1) / 2


class _Draws(NamedTuple):
    draws: np.ndarray
    copies: np.ndarray  # how many rows each column stands for

    @classmethod
    def of(cls, draws: np.ndarray) -> "_Draws":
        return cls(draws, np.ones(draws.shape[1]))

    def overlaps(self, labels: np.ndarray) -> np.ndarray:
        """(every cluster of every draw, clusters of ``labels`` and then a spare one)."""
        width = int(labels.max()) + 2
        return np.vstack([shared_rows(draw, labels, self.copies, width) for draw in self.draws])

    def shares(self, overlaps: np.ndarray, term: Term) -> np.ndarray:
        """Each cluster's share of the loss, without the part that only the draws set."""
        count = len(self.draws)
        return term(overlaps.sum(0) / count) - 2 * term(overlaps).sum(0) / count

    def loss(self, labels: np.ndarray, term: Term) -> float:
        overlaps = self.overlaps(labels)
        own = term(overlaps.sum(1)).sum() / len(self.draws)
        return float(self.shares(overlaps, term).sum() + own)


def _minimize(draws: np.ndarray, term: Term) -> np.ndarray:
    # Rows that every draw puts together are together in the best partition, so they move as one.
    groups = np.zeros(draws.shape[1], np.uint64)
    for draw in draws:
        groups = (groups + draw.astype(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        groups ^= groups >> np.uint64(29)
    _, first, inverse, copies = np.unique_all(groups)
    distinct = _Draws(draws[:, first], copies.astype(float))

    starts = distinct.draws[:: max(len(draws) // _NUM_STARTS, 1)].astype(np.int64)
    labels = min(starts, key=lambda start: distinct.loss(start, term))
    while True:
        before, labels = labels, _merge(distinct, _move_rows(distinct, labels, term), term)
        if np.array_equal(labels, before):
            return by_size(labels[inverse])
        labels = by_size(labels)


def _move_rows(distinct: _Draws, labels: np.ndarray, term: Term) -> np.ndarray:
    """Move the rows that would gain alone: all of them, or else the half that gain most, ..."""
    overlaps, (draws, copies) = distinct.overlaps(labels), distinct
    sizes, count = overlaps.sum(0) / len(draws), len(draws)
    offsets = np.cumsum(np.append(0, draws.max(1).astype(int) + 1))[:-1]
    # These are exact for one row, and a first-order guess for a group.
    joining, leaving = (
        term((overlaps + more).clip(0)) - term((overlaps + more - 1).clip(0)) for more in (1, 0)
    )
    best, gains = np.zeros_like(labels), np.zeros(len(labels))
    step = max(_NUMBERS_PER_CALL // (count + len(sizes)), 1)
    for start in range(0, len(labels), step):
        cut = slice(start, start + step)
        cells, own = draws[:, cut].T + offsets, labels[cut]
        starts = np.arange(0, cells.size + 1, count)
        member = csr_array((np.ones(cells.size), cells.ravel(), starts), (len(own), len(overlaps)))
        costs = term(sizes + 1) - term(sizes) - 2 / count * (member @ joining)
        costs[np.arange(len(own)), own] = np.inf
        staying = term(sizes[own]) - term(sizes[own] - 1) - 2 * leaving[cells, own[:, None]].mean(1)
        best[cut], gains[cut] = costs.argmin(1), (staying - costs.min(1)) * copies[cut]

    movers = np.argsort(-gains)[: np.sum(gains > _LEAST_GAIN)]
    loss = distinct.shares(overlaps, term).sum()
    while len(movers):
        moved = labels.copy()
        moved[movers] = best[movers]
        new_loss = distinct.shares(distinct.overlaps(moved), term).sum()
        if new_loss < loss - _LEAST_GAIN * (1 + 1e-3 * abs(loss)):
            return moved
        movers = movers[: len(movers) // 2]
    return labels


def _merge(distinct: _Draws, labels: np.ndarray, term: Term) -> np.ndarray:
    """Merge each cluster with at most one other, the best pairs first."""
    overlaps = distinct.overlaps(labels)[:, :-1]
    alone = distinct.shares(overlaps, term)
    gains: dict[tuple[int, int], float] = {}
    shared = overlaps.T @ overlaps
    np.fill_diagonal(shared, 0)
    for one, others in enumerate(np.argsort(-shared, axis=1)[:, :_NUM_STARTS]):
        others = others[shared[one, others] > 0]
        together = distinct.shares(overlaps[:, others] + overlaps[:, [one]], term)
        gains |= {
            (one, k): alone[one] + alone[k] - t for k, t in zip(others, together, strict=True)
        }
    names, merged = np.arange(len(alone)), set[int]()
    for pair in sorted(gains, key=gains.__getitem__, reverse=True):
        if gains[pair] > _LEAST_GAIN and merged.isdisjoint(pair):
            names[pair[0]] = pair[1]
            merged |= set(pair)
    return names[labels]
