"""Convergence diagnostics for traces of shape (chains, draws).

Both work on the normal scores of the ranks, with each chain split in half (Vehtari, Gelman,
Simpson, Carpenter and Bürkner 2021). They are NaN for fewer than four draws a chain.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri
from scipy.stats import rankdata

__all__ = ["ess", "rhat", "to_arviz"]


def rhat(trace: ArrayLike) -> float:
    """The factor by which the chains' spread exceeds that within a chain; near 1 if they agree.

    It is the larger of those for the draws and for their distances from the median.

    >>> rhat(np.random.default_rng(0).normal(size=(4, 500))) < 1.01
    True
    """
    halves = _halves(trace)
    if halves.shape[1] < 2:
        return np.nan
    return max(map(_factor, (halves, np.abs(halves - np.median(halves)))))


def ess(trace: ArrayLike) -> float:
    """The bulk effective sample size, at most the number of draws.

    >>> ess(np.ones((4, 500)))
    2000.0
    """
    scores = _scores(_halves(trace))
    if scores.shape[1] < 2:
        return np.nan
    if not np.ptp(scores):
        return float(scores.size)
    # NumPyro 0.21 has this too, but gives NaN if one chain is constant, as a count often is.
    length, (within, pooled) = scores.shape[1], _variances(scores)
    spectra = np.abs(np.fft.rfft(scores - scores.mean(1, keepdims=True), 2 * length)) ** 2
    autocovariance = np.fft.irfft(spectra.mean(0))[: length // 2 * 2] / length
    correlation = np.append(1, 1 - (within - autocovariance[1:]) / pooled)
    # Geyer's rule: sums of adjacent lags are positive and falling, and the rest is noise.
    pairs = np.minimum.accumulate(correlation.reshape(-1, 2).sum(1).clip(0))
    return float(scores.size / max(2 * pairs.sum() - 1, 1))


def to_arviz(traces: dict[str, np.ndarray]) -> Any:
    """Named traces as a posterior: in ArviZ 0.23 an ``InferenceData``, and in 1 a ``DataTree``."""
    import arviz

    if arviz.__version__.startswith("0."):
        return arviz.from_dict(posterior=traces)
    return arviz.from_dict({"posterior": traces})


def _factor(halves: np.ndarray) -> float:
    scores = _scores(halves)
    if not np.ptp(scores, axis=1).any():
        return np.inf if np.ptp(scores) else 1.0
    within, pooled = _variances(scores)
    return float(np.sqrt(pooled / within))


def _variances(chains: np.ndarray) -> tuple[float, float]:
    """The variance within a chain, and an estimate that adds the variance between them."""
    return chains.var(1, ddof=1).mean(), chains.var(1).mean() + chains.mean(1).var(ddof=1)


def _halves(trace: ArrayLike) -> np.ndarray:
    trace = np.asarray(trace, float)
    if trace.ndim != 2:
        raise ValueError(f"A trace has shape (chains, draws), not {trace.shape}.")
    half = trace.shape[1] // 2
    return np.vstack([trace[:, :half], trace[:, trace.shape[1] - half :]])


def _scores(halves: np.ndarray) -> np.ndarray:
    return ndtri((rankdata(halves).reshape(halves.shape) - 3 / 8) / (halves.size + 1 / 4))
