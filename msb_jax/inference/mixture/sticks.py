"""The stick-breaking part of the variational model, with the largest cluster's stick first.

Beyond the clusters in use the sticks keep their prior, so no bound on their number is needed.
"""

import numpy as np
from scipy.special import betaln, digamma

from msb_jax.inference.mixture.gibbs import CONCENTRATION_RATE, CONCENTRATION_SHAPE

_CONCENTRATIONS = np.geomspace(0.01, 100, 33)


def log_evidence(
    sizes: np.ndarray, concentration: float | np.ndarray, discount: float
) -> np.ndarray:
    """The sticks' share of the bound, at their best Beta laws. Sizes are on the last axis."""
    ordered = -np.sort(-sizes)
    own, later = _shapes(ordered, concentration, discount)
    before = _shapes(np.zeros(sizes.shape[-1]), concentration, discount)
    return np.sum(betaln(own, later) - betaln(*before), axis=-1)


def log_weights(sizes: np.ndarray, concentration: float, discount: float) -> np.ndarray:
    """The expected logarithm of each cluster's weight."""
    order = np.argsort(-sizes)
    own, later = _shapes(sizes[order], concentration, discount)
    passed = digamma(later) - digamma(own + later)
    return (digamma(own) - digamma(later) + np.cumsum(passed))[np.argsort(order)]


def log_prior(concentration: float | np.ndarray) -> np.ndarray:
    """Of the concentration's logarithm, up to a constant."""
    return CONCENTRATION_SHAPE * np.log(concentration) - CONCENTRATION_RATE * concentration


def best_concentration(sizes: np.ndarray, discount: float) -> float:
    scores = log_evidence(sizes, _CONCENTRATIONS[:, None], discount) + log_prior(_CONCENTRATIONS)
    return float(_CONCENTRATIONS[scores.argmax()])


def _shapes(
    ordered: np.ndarray, concentration: float | np.ndarray, discount: float
) -> tuple[np.ndarray, np.ndarray]:
    later = np.cumsum(ordered[..., ::-1], axis=-1)[..., ::-1] - ordered
    turns = np.arange(1, ordered.shape[-1] + 1)
    return 1 - discount + ordered, concentration + discount * turns + later
