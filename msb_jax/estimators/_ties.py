"""Tied values, which a continuous model would mistake for very tight clusters."""

import warnings

import numpy as np
from scipy.sparse import coo_array
from sklearn.neighbors import NearestNeighbors

_ISOLATED = 3  # rounding steps from any other row


def rounding_steps(data: np.ndarray) -> np.ndarray:
    """For each column with ties, the step that it seems to be rounded to; otherwise 0."""
    steps = np.zeros(data.shape[1])
    for index, column in enumerate(data.T):
        gaps = np.diff(np.unique(column))
        if 0 < len(gaps) < len(column) - 1:
            steps[index] = np.quantile(gaps, 0.25, method="lower")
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
