"""Convergence diagnostics for traces of shape (chains, draws).

Both work on the normal scores of the ranks, with each chain split in half (Vehtari, Gelman,
Simpson, Carpenter and Bürkner 2021). They are NaN for fewer than four draws a chain.
"""

import numpy as np
from numpy.typing import ArrayLike
from numpyro.diagnostics import effective_sample_size, gelman_rubin
from scipy.special import ndtri
from scipy.stats import rankdata

__all__ = ["ess", "rhat"]


def rhat(trace: ArrayLike) -> float:
    """The factor by which the chains' spread exceeds that within a chain; near 1 if they agree.

    >>> rhat(np.random.default_rng(0).normal(size=(4, 500))) < 1.01
    True
    """
    scores = _split_scores(trace)
    if scores.shape[1] < 2:
        return np.nan
    if not np.ptp(scores, axis=1).any():
        return np.inf if np.ptp(scores) else 1.0
    return float(gelman_rubin(scores))


def ess(trace: ArrayLike) -> float:
    """The bulk effective sample size, at most the number of draws.

    >>> ess(np.ones((4, 500)))
    2000.0
    """
    scores = _split_scores(trace)
    if scores.shape[1] < 2:
        return np.nan
    size = effective_sample_size(scores) if np.ptp(scores) else scores.size
    return float(size if 0 < size < scores.size else scores.size)


def _split_scores(trace: ArrayLike) -> np.ndarray:
    trace = np.asarray(trace, float)
    if trace.ndim != 2:
        raise ValueError(f"A trace has shape (chains, draws), not {trace.shape}.")
    half = trace.shape[1] // 2
    halves = np.vstack([trace[:, :half], trace[:, trace.shape[1] - half :]])
    return ndtri((rankdata(halves).reshape(halves.shape) - 3 / 8) / (halves.size + 1 / 4))
