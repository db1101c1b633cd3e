"""Row weights, which count copies of a row."""

from typing import Any

import numpy as np
from sklearn.utils import check_array

from msb_jax._core import checks

MAX_TOTAL = 1e12
_MAX_COPIES = 10**6


def checked(sample_weight: Any, num_rows: int, *, is_whole_table: bool) -> np.ndarray:
    if sample_weight is None:
        return np.ones(num_rows)
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (num_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {num_rows:,} rows.")
    checks.require("sample_weight", weights, checks.is_non_negative, "zero or more")
    if not weights.any():
        raise ValueError("sample_weight is zero for every row.")
    if not is_whole_table * min(num_rows, 2) - 1e-6 <= weights.sum() <= MAX_TOTAL:
        raise ValueError(
            f"sample_weight counts copies of each row, so its sum must lie between 2 and "
            f"{MAX_TOTAL:.0e}, but it is {weights.sum():g}. Scale relative weights to a mean of 1."
        )
    return weights


def whole_rows(
    rng: np.random.Generator, weights: np.ndarray, has_gaps: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that a sampler seats, and their weights, none of them below 1.

    A label cannot be drawn for a fraction of a row, so such a row is kept whole with that
    probability. Each copy of an incomplete row needs its own latent cells, so it is seated alone.
    """
    counted = (weights < 1) | has_gaps
    running = np.floor(np.cumsum(np.where(counted, weights, 0)) + rng.random())
    copies = np.where(counted, np.diff(running, prepend=0), 1).astype(int)
    if copies.sum() > len(weights) + _MAX_COPIES:
        raise ValueError(
            f"Rows with missing cells have a weight of {weights[has_gaps].sum():,.0f}, and MCMC "
            f"takes up to {_MAX_COPIES:,} copies of them. Use method='variational'."
        )
    kept = np.repeat(np.arange(len(weights)), copies)
    return kept, np.where(counted, 1, weights)[kept]
