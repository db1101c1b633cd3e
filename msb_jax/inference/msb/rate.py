"""The posterior when the generator is known only up to a rate.

The rate's prior is set through the roughness s, where s^2 is Kemeny's constant: the sum of the
generator's relaxation times. When s is small it is the typical relative distance of the measure
from its prior mean. It is half-Cauchy(1), whatever the graph, and the Dirichlet prior to which the
evidence is compared has the same.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import interpolate, optimize
from scipy.special import logsumexp, softmax

from msb_jax.inference.msb import exact
from msb_jax.inference.msb.estimates import Method, MSBPosterior, log_mean
from msb_jax.inference.msb.methods import choose
from msb_jax.inference.msb.normal import Normal
from msb_jax.inference.msb.prior import Prior
from msb_jax.inference.msb.rounds import Aim, converge, least_draws

_LOG_ROUGHNESS = (-12.0, 8.0)  # holds all but 2e-4 of the prior
_WIDEST_STEP = 0.4
_NEGLIGIBLE = 6.5  # a fall in the log density
_RATES_IN_A_BUDGET = 10


class RatePosterior(NamedTuple):
    """Log weights on a grid of rates, evenly spaced in their logarithms."""

    rates: np.ndarray
    log_weights: np.ndarray
    methods: list[str]

    def quantile(self, levels: np.ndarray) -> np.ndarray:
        if len(self.rates) == 1:
            return np.full(np.shape(levels), self.rates[0])
        grid = np.log(self.rates)
        curve = interpolate.CubicSpline(grid, self.log_weights.clip(-3 * _NEGLIGIBLE))
        edges = np.linspace(grid[0], grid[-1], 2001)
        totals = np.append(0, np.exp(curve((edges[1:] + edges[:-1]) / 2)).cumsum())
        return np.exp(np.interp(levels, totals / totals[-1], edges))

    def weights_by_method(self) -> dict[str, float]:
        weights = softmax(self.log_weights)
        return {
            name: float(weights[np.array(self.methods) == name].sum())
            for name in sorted(set(self.methods))
        }


def learn_rate(
    rng: np.random.Generator, unit: Prior, counts: np.ndarray, aim: Aim
) -> tuple[MSBPosterior, RatePosterior]:
    """Weight a grid of multiples of the generator ``unit`` by their evidence."""
    kemeny = unit.kemeny_constant()
    centre, step = _place_grid(unit, kemeny, counts)
    found: dict[float, tuple[Method, np.ndarray]] = {}
    best = -math.inf

    def matters(roughness: float) -> bool:
        """Add a point, and say if its density is near the best that is reliably known."""
        nonlocal best
        prior = unit.scaled(kemeny * math.exp(-2 * roughness))
        # The grid as a whole makes the draws; one rate makes perhaps a third of them.
        method = choose(prior, counts, least_draws(aim.tol) // 3, aim.budget / _RATES_IN_A_BUDGET)
        found[roughness] = method, method.run(rng, 1, 0).log_moments
        aim.after_run()
        value = float(_log_prior(roughness) + log_mean(found[roughness][1]))
        best = max(best, value) if method.is_reliable else best
        return value > best - _NEGLIGIBLE

    matters(centre)
    for direction in (step, -step):
        roughness = centre + direction
        while _LOG_ROUGHNESS[0] < roughness < _LOG_ROUGHNESS[1] and matters(roughness):
            roughness += direction

    grid = np.sort(list(found))[::-1]
    methods, log_moments = zip(*(found[roughness] for roughness in grid), strict=True)
    aim = aim._replace(budget=aim.budget - sum(method.cost(1, 0) for method in methods))
    log_prior = _log_prior(grid) + math.log(step)
    pooled = converge(rng, methods, log_prior, np.array(log_moments), aim)
    names = [method.name for method in methods]
    rates = RatePosterior(kemeny * np.exp(-2 * grid), pooled.log_weights, names)
    return pooled.result(names[pooled.log_weights.argmax()], aim.tol), rates


def dirichlet_log_evidence(mean: np.ndarray, counts: np.ndarray) -> float:
    """The evidence for a Dirichlet prior with this mean, whose concentration is learned."""
    grid, step = np.linspace(*_LOG_ROUGHNESS, 2001, retstep=True)
    concentration = max(len(mean) - 1, 1) * np.exp(-2 * grid)[:, None] * mean
    log_moments = exact.dirichlet_log_moment(concentration, counts)
    return float(logsumexp(log_moments + _log_prior(grid)) + math.log(step))


def _log_prior(log_roughness: np.ndarray | float) -> np.ndarray:
    return -np.log(np.pi * np.cosh(log_roughness))


def _place_grid(unit: Prior, kemeny: float, counts: np.ndarray) -> tuple[float, float]:
    """The centre and the step of a grid in log roughness, from the normal approximation."""

    def loss(roughness: float) -> float:
        prior = unit.scaled(kemeny * math.exp(-2 * roughness))
        return float(-_log_prior(roughness) - Normal(prior, counts).log_moment)

    start = min(np.arange(_LOG_ROUGHNESS[0] + 2, 2.0), key=loss)
    best = optimize.minimize_scalar(loss, bounds=(start - 1, start + 1), options={"xatol": 0.02})
    # Even a measure seen without noise leaves this much doubt about the log roughness.
    least = 1 / math.sqrt(2 * (unit.num_states - 1))
    curvature = (loss(best.x - least) - 2 * best.fun + loss(best.x + least)) / least**2
    sd = max(least, 1 / math.sqrt(max(curvature, 1)))
    return best.x, min(1.2 * sd, _WIDEST_STEP)
