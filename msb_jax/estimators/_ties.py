"""Tied values, which a continuous model would mistake for very tight clusters."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from sklearn.neighbors import NearestNeighbors

_FEW_VALUES = 3
_ISOLATED = 3  # rounding steps from any other row


def rounding_steps(data: np.ndarray, names: Sequence[object]) -> np.ndarray:
    """For each column with ties, the step that it seems to be rounded to; otherwise 0.

    Spreading a column of two or three values over whole steps keeps it from dictating the clusters.
    If no other column varies, it is all there is to go on, and it keeps its gaps.
    """
    steps, num_values = np.zeros((2, data.shape[1]))
    for index, column in enumerate(data.T):
        gaps = np.diff(np.unique(column))
        num_values[index] = len(gaps) + 1
        if 0 < len(gaps) < len(column) - 1:
            steps[index] = np.quantile(gaps, 0.25, method="lower")
    if num_values.max() <= _FEW_VALUES:
        return steps / 100
    for index in np.flatnonzero((steps > 0) & (num_values <= _FEW_VALUES)).tolist():
        warnings.warn(
            f"Column {names[index]!r} takes only {num_values[index]:.0f} values. It is treated as "
            "a coarsely rounded measurement, not as categories, so it forms no clusters by itself.",
            stacklevel=3,
        )
    return steps


def warn_of_repeats(data: np.ndarray, steps: np.ndarray) -> None:
    """Warn if most rows recur, and lie too far apart for rounding to be the reason."""
    distinct, copies = np.unique(data, axis=0, return_counts=True)
    if np.median(copies) < 2 or not steps.any():
        return
    cells = (distinct - distinct[0])[:, steps > 0] / steps[steps > 0]
    gaps, _ = NearestNeighbors(n_neighbors=1, metric="chebyshev").fit(cells).kneighbors()
    if np.median(gaps) > _ISOLATED:
        warnings.warn(
            f"The {len(data):,} rows are repeats of {len(distinct):,} distinct rows. Repeats count "
            "as separate evidence and can split clusters; drop them unless they are real.",
            stacklevel=3,
        )


def unite(labels: np.ndarray, data: np.ndarray) -> np.ndarray:
    """Give equal rows their commonest label, in case spreading them out has parted them."""
    distinct, copy_of = np.unique(data, axis=0, return_inverse=True)
    votes = coo_array(
        (np.ones(len(data)), (copy_of.ravel(), labels)), (len(distinct), labels.max() + 1)
    )
    return votes.tocsr().argmax(axis=1)[copy_of.ravel()]
