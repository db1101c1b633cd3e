"""Tied values and repeated rows, which a continuous model would mistake for very tight clusters."""

import warnings

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.spatial import KDTree

FEW_VALUES = 3
_ISOLATED = 3  # rounding steps from any other row
_LEAST_DISTINCT = 20
_PROBES = 200


def rounding_step(ordered: np.ndarray) -> tuple[float, int]:
    """The step that a sorted column seems rounded to (0 with no ties), and its number of values."""
    gaps = np.diff(ordered)
    gaps = gaps[gaps > 0]
    if not 0 < len(gaps) < len(ordered) - 1:
        return 0.0, len(gaps) + 1
    return np.partition(gaps, (len(gaps) - 1) // 4)[(len(gaps) - 1) // 4], len(gaps) + 1


def copy_of(cells: np.ndarray) -> np.ndarray:
    """A number for each row of (columns, rows), which equal rows share."""
    return pd.factorize(pd.util.hash_pandas_object(pd.DataFrame(cells.T), index=False))[0]


def discount_repeats(cells: np.ndarray, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """New weights, if most rows recur and lie too far apart for rounding to be the reason."""
    _, first, inverse, copies = np.unique_all(copy_of(cells))
    if np.median(copies) < 2 or len(first) < _LEAST_DISTINCT or not steps.any():
        return weights
    distinct = np.nan_to_num(cells[steps > 0][:, first].T / steps[steps > 0])
    gaps = KDTree(distinct).query(distinct[:: max(len(first) // _PROBES, 1)], [2], p=np.inf)[0]
    if np.median(gaps) <= _ISOLATED:
        return weights
    warnings.warn(
        f"The {len(weights):,} rows are repeats of {len(first):,} distinct rows. Every "
        f"{np.median(copies):g} copies count as one row, as they would otherwise split clusters.",
        stacklevel=6,
    )
    totals, discounted = np.bincount(inverse, weights), np.zeros(len(weights))
    discounted[first] = np.maximum(totals / np.median(copies), np.minimum(totals, 1))
    return discounted


def unite(labels: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Give equal rows their commonest label. A row labelled -1 has no vote."""
    groups = copy_of(cells)
    votes = coo_array(((labels >= 0) + 1e-9, (groups, labels + 1))).tocsr()
    return labels if groups.max() + 1 == len(groups) else votes.argmax(axis=1)[groups] - 1
