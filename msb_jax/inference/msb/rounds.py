"""Rounds of growing effort, until the Monte Carlo error is small or the budget is spent.

The prior may be a mixture of generators. Each then gets work and draws in proportion to its weight.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from msb_jax.inference.msb.estimates import (
    NUM_RUNS,
    Estimate,
    Method,
    MSBPosterior,
    jackknife,
    log_mean,
    log_mean_error,
    resample,
)

_FIRST_ROUND_SECONDS = 0.4
_MAX_FIRST_EFFORT = 16
_MAX_GROWTH = 8
_LOG_MOMENT_TOLERANCE = 1.5  # times that of the means
_UNRELIABLE_WEIGHT = 0.02


class Aim(NamedTuple):
    num_draws: int
    tol: float
    budget: float
    after_run: Callable[[], object] = lambda: None


class Pooled(NamedTuple):
    mean: np.ndarray
    mean_error: np.ndarray
    sd: np.ndarray
    draws: np.ndarray
    log_moment: float
    log_moment_error: float
    log_weights: np.ndarray  # the posterior of the generators
    unreliable: float  # the weight of those that needed a poor approximation

    def result(self, method: str, tol: float) -> MSBPosterior:
        found = self.mean, self.mean_error, self.draws, self.log_moment, self.log_moment_error
        return MSBPosterior(*found, method, method, self.shortfall(tol))

    def excess(self, tol: float) -> float:
        """The largest error, over its tolerance."""
        return max(self.worst_mean, self.log_moment_error / _LOG_MOMENT_TOLERANCE) / tol

    @property
    def worst_mean(self) -> float:
        return float(np.max(self.mean_error / np.where(self.sd > 0, self.sd, 1)))

    def shortfall(self, tol: float) -> str | None:
        """Why this result is not to be trusted, if it is not."""
        if self.unreliable > _UNRELIABLE_WEIGHT:
            return (
                "Following the chain at these rates would exceed the budget, so a normal "
                "approximation stands in, and it may be poor here: the measure varies too much. "
                "Raise the budget, or merge states."
            )
        if self.excess(tol) <= 1:
            return None
        return (
            f"The MSB posterior did not converge within its budget. The largest error of a mean is "
            f"{self.worst_mean:.2g} posterior standard deviations (the aim is {tol:g}), and that "
            f"of the log evidence is {self.log_moment_error:.2g} (the aim is "
            f"{tol * _LOG_MOMENT_TOLERANCE:g}). Errors this large may themselves be too low. "
            "Many counts at low rates are the usual cause: raise the rates, or the budget."
        )


def least_draws(tol: float) -> int:
    """Enough that independent draws would meet the tolerance three times over."""
    return math.ceil(10 / tol**2 - 1e-6)


def converge(
    rng: np.random.Generator,
    methods: Sequence[Method],
    log_prior: np.ndarray,
    log_moments: np.ndarray,
    aim: Aim,
) -> Pooled:
    """Pool the generators' posteriors. ``log_moments`` (generators, runs) are first estimates.

    Each round starts afresh, as one large population is worth more than several small ones.
    """
    num_draws, tol, budget, after_run = aim
    log_moments, pool_size = log_moments.copy(), max(num_draws, least_draws(tol))

    def shares(effort: int) -> dict[int, tuple[int, int]]:
        """The effort and the draws for each generator that would get a draw."""
        weights = softmax(log_prior + log_mean(log_moments))
        return {
            index: (2 ** max(round(math.log2(effort * weight)), 0), math.ceil(weight * pool_size))
            for index, weight in enumerate(weights)
            if weight * pool_size > 0.5
        }

    def cost(effort: int) -> float:
        return sum(methods[index].cost(*share) for index, share in shares(effort).items())

    effort = _MAX_FIRST_EFFORT
    while effort > 2 and cost(effort) > min(cost(1) + _FIRST_ROUND_SECONDS, budget):
        effort //= 2
    effort = effort if cost(effort) <= budget else 1
    while True:
        budget -= cost(effort)
        estimates = {}
        for index, share in shares(effort).items():
            estimates[index] = methods[index].run(rng, *share)
            log_moments[index] = estimates[index].log_moments
            after_run()
        pooled = _pool(rng, methods, estimates, log_prior[:, None] + log_moments, num_draws)
        if (excess := pooled.excess(tol)) <= 1:
            return pooled
        growth = 2 ** math.ceil(math.log2(min(1.5 * excess**2, _MAX_GROWTH)))
        while growth > 1 and not cost(effort) < cost(effort * growth) <= budget:
            growth //= 2
        if growth == 1:
            return pooled
        effort *= growth


def _pool(
    rng: np.random.Generator,
    methods: Sequence[Method],
    estimates: dict[int, Estimate],
    log_joint: np.ndarray,
    num_draws: int,
) -> Pooled:
    by_generator, by_run = log_mean(log_joint), logsumexp(log_joint, axis=0)
    log_weights = by_generator - logsumexp(by_generator)
    draws = np.concatenate([estimate.draws for estimate in estimates.values()])
    runs = np.concatenate([estimate.runs for estimate in estimates.values()])
    sizes = [len(estimate.runs) for estimate in estimates.values()]
    of_draws = np.repeat(log_weights[list(estimates)] - np.log(sizes), sizes)
    weights = softmax(of_draws)
    mean = weights @ draws
    by_owner = (runs == np.arange(NUM_RUNS)[:, None]) * weights
    return Pooled(
        mean,
        jackknife(by_owner @ (draws - mean), by_owner.sum(1)),
        np.sqrt(weights @ (draws - mean) ** 2),
        draws[rng.permutation(resample(rng, of_draws, num_draws))],
        float(log_mean(by_run)),
        log_mean_error(by_run),
        log_weights,
        sum(np.exp(log_weights[i]) for i in estimates if not methods[i].is_reliable),
    )
