"""What every method returns, and how independent runs give an estimate and its error."""

from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import logsumexp

NUM_RUNS = 16


class MSBPosterior(NamedTuple):
    """The posterior of the measure, in float64. Errors are Monte Carlo standard errors."""

    mean: np.ndarray  # (d,)
    mean_error: np.ndarray  # (d,)
    draws: np.ndarray  # (num_draws, d)
    log_moment: float  # log E[prod(nu ** counts)], the evidence for the observations in order
    log_moment_error: float
    method: str  # "dirichlet" or "lattice" (exact), "monte_carlo", or "normal" (an approximation)
    draw_method: str  # the same, but the lattice leaves its draws to another method
    shortfall: str | None  # why the result is not to be trusted, if it is not

    @property
    def converged(self) -> bool:
        return self.shortfall is None


class Estimate(NamedTuple):
    """Each run has an unbiased estimate of E[nu^k], and owns draws in proportion to it."""

    log_moments: np.ndarray  # (NUM_RUNS,)
    draws: np.ndarray  # (draws, d)
    runs: np.ndarray  # (draws,) the owner of each

    @staticmethod
    def independent(log_moment: float, draws: np.ndarray) -> "Estimate":
        return Estimate(np.full(NUM_RUNS, log_moment), draws, np.arange(len(draws)) % NUM_RUNS)


class Method(Protocol):
    """One way to the posterior for one generator. An effort of 1 is the least it can do."""

    name: str

    @property
    def is_reliable(self) -> bool:
        """Whether it is exact in the limit, or an approximation known to be good here."""

    def cost(self, effort: int, num_draws: int) -> float:
        """About the seconds that `run` takes on one core; infinite if it needs too much memory."""

    def run(self, rng: np.random.Generator, effort: int, num_draws: int) -> Estimate: ...


def log_mean(log_values: np.ndarray) -> np.ndarray:
    return logsumexp(log_values, axis=-1) - np.log(log_values.shape[-1])


def jackknife(sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The standard error of sum(sums) / sum(weights), from leaving out each run on axis 0."""
    others = 1 - np.eye(len(sums))
    with np.errstate(invalid="ignore"):
        return _scatter(others @ sums / (others @ weights)[:, None])


def log_mean_error(log_values: np.ndarray) -> float:
    """The standard error of `log_mean` over runs, likewise."""
    return float(_scatter(logsumexp(log_values, axis=-1, b=1 - np.eye(len(log_values)))))


def _scatter(left_out: np.ndarray) -> np.ndarray:
    """It is infinite if one run holds all the weight."""
    with np.errstate(invalid="ignore"):
        error = np.sqrt(len(left_out) - 1) * (left_out - left_out[0]).std(0)
    return np.where(np.isnan(error), np.inf, error)


def resample(rng: np.random.Generator, log_weights: np.ndarray, count: int) -> np.ndarray:
    """Systematic resampling: ``count`` indices, in order, in proportion to the weights."""
    totals = np.exp(log_weights - log_weights.max()).cumsum()
    points = (np.arange(count) + rng.random()) / max(count, 1) * totals[-1]
    return np.searchsorted(totals, points).clip(max=len(totals) - 1)
