"""Tied values and repeated rows, which a continuous model would mistake for very tight clusters."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.spatial import KDTree

_EQUAL = 1e-6  # of a column's scale: values that differ by less are tied, but for arithmetic
_MOST_HEAPS, _LEAST_HEAP = 256, 5
_ISOLATED = 3  # rounding steps from any other row
_ERRATIC = 0.7  # the typical log ratio of adjacent gaps; it is 1.1 between random numbers
_LEAST_DISTINCT = 20
_PROBES = 200


class Grid(NamedTuple):
    """The values that a column takes."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, ordered: np.ndarray, scale: float) -> "Grid":
        starts = np.flatnonzero(np.diff(ordered, prepend=-np.inf) > _EQUAL * scale)
        return cls(ordered[starts], np.diff(starts, append=len(ordered)))

    def step(self) -> float:
        """The median gap between values, counted by rows; or between heaps, if most rows are."""
        if len(self.values) == 1:
            return 0.0
        gap = _median(np.diff(self.values), np.minimum(self.counts[1:], self.counts[:-1]))
        return max(gap, _median(self.heap_steps(), self.counts))

    def heap_steps(self) -> np.ndarray:
        """For each value, the spacing of a run of like heaps that it is part of, or else 0.

        A logarithm of rounded values has such runs, as has a column rounded in two ways.
        """
        steps, least = np.zeros(len(self.values)), _LEAST_HEAP
        if len(steps) > _MOST_HEAPS:
            least = max(least, 3 * int(np.median(self.counts)))
        heaps = np.flatnonzero(self.counts >= least)
        heaps = heaps[np.argsort(-self.counts[heaps])[:_MOST_HEAPS]]
        if len(heaps) > 3:
            values, ratios = self.values[heaps], self.counts[heaps] / self.counts[heaps, None]
            distances = np.abs(values - values[:, None]) + np.diag(np.full(len(heaps), np.inf))
            nearest = np.where(ratios >= 1 / 4, distances, np.inf).min(1, keepdims=True)
            in_run = (ratios >= 1 / 16) & (distances >= nearest) & (distances < 4 * nearest)
            steps[heaps] = np.where(in_run.sum(1) >= 3, nearest[:, 0], 0)
        return steps

    def is_erratic(self) -> bool:
        logs = np.log(np.diff(self.values))
        return len(logs) > 1 and np.median(np.abs(np.diff(logs))) > _ERRATIC


def spread_heaps(rng: np.random.Generator, cells: np.ndarray, step: float) -> None:
    """Add noise, in place, where a standardised column's grid is coarser than ``step``."""
    ordered = np.sort(cells[~np.isnan(cells)])
    if len(ordered) and (grid := Grid.of(ordered, 1)).counts.max() >= _LEAST_HEAP:
        steps, gaps = grid.heap_steps(), np.diff(grid.values, prepend=np.nan, append=np.nan)
        is_coarse = (steps > 1.5 * step) & (steps == np.fmin(gaps[1:], gaps[:-1]))
        widths = np.sqrt(np.where(is_coarse, steps**2 - step**2, 0))
        if widths.any():
            places = np.searchsorted(grid.values, cells, side="right") - 1
            cells += widths[places] * rng.triangular(-1, 0, 1, len(cells))


def discount_repeats(
    cells: np.ndarray, grids: dict[int, Grid], weights: np.ndarray
) -> tuple[np.ndarray, float]:
    """The weights and their divisor, if most rows recur or are heavy for no reason of rounding."""
    num_values = max((len(grid.values) for grid in grids.values()), default=0)
    if num_values < _LEAST_DISTINCT or num_values > 0.75 * weights.sum():
        return weights, 1.0
    _, first, inverse, _ = np.unique_all(copy_of(cells))
    totals = np.bincount(inverse, weights)
    usual = np.median(totals[totals > 0])
    if usual < 2 or not _are_isolated(cells[:, first[totals > 0]], grids):
        return weights, 1.0
    warnings.warn(
        f"The table holds {weights.sum():,.0f} repeats of {np.sum(totals > 0):,} distinct rows. "
        f"Every {usual:g} copies count as one row, as they would otherwise split clusters.",
        stacklevel=7,
    )
    return np.bincount(first, totals / usual, len(weights)), float(usual)


def copy_of(cells: np.ndarray) -> np.ndarray:
    """A number for each row of (columns, rows), which equal rows share."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(cells.T), index=False))[0]


def unite(labels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Give equal rows their commonest label."""
    groups = copy_of(cells)
    if groups.max() + 1 == len(groups):
        return labels
    return coo_array((np.ones(len(labels)), (groups, labels))).tocsr().argmax(axis=1)[groups]


def _are_isolated(distinct: np.ndarray, grids: dict[int, Grid]) -> bool:
    if len(grids) == 1:
        return next(iter(grids.values())).is_erratic()
    in_steps = [(distinct[place] - g.values[0]) / g.step() for place, g in grids.items()]
    points = np.nan_to_num(in_steps).T
    gaps = KDTree(points).query(points[:: max(len(points) // _PROBES, 1)], [2], p=np.inf)[0]
    return bool(np.median(gaps) > _ISOLATED)


def _median(values: np.ndarray, counts: np.ndarray) -> float:
    if counts.max() == 1:
        return float(np.partition(values, (len(values) - 1) // 2)[(len(values) - 1) // 2])
    return float(np.quantile(values, 0.5, weights=counts, method="inverted_cdf"))
