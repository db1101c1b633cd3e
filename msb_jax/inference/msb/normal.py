"""A normal approximation, for rates so high that following the chain is out of reach.

The cube root of nu / mu is taken to be normal, with the exact covariance of nu to first order.
That power gives the right skew both for a Dirichlet prior and in the limit of high rates. The
posterior then follows by Laplace's method.
"""

from functools import cached_property

import numpy as np
from scipy import linalg, optimize, special

from msb_jax.inference.msb.estimates import Estimate
from msb_jax.inference.msb.prior import Prior


class Normal:
    name = "normal"

    def __init__(self, prior: Prior, counts: np.ndarray) -> None:
        self.prior, self.law, self.counts, self.total = prior, prior.law, counts, counts.sum()
        root = np.sqrt(prior.law)
        variances, modes = linalg.eigh(root[:, None] * prior.excess / root)
        # The roots are centre + basis @ noise, for standard normal noise.
        self.basis = modes * np.sqrt(variances.clip(0)) / root[:, None] / 3
        self.centre = np.exp(-(self.basis**2).sum(1).clip(max=1))

    def cost(self, effort: int, num_draws: int) -> float:
        return 0.0

    def run(self, rng: np.random.Generator, effort: int, num_draws: int) -> Estimate:
        mode, scatter, log_moment = self._laplace
        noise = mode + rng.standard_normal((num_draws, len(mode))) @ scatter
        return Estimate.independent(log_moment, self._measure(noise @ self.basis.T))

    @property
    def is_reliable(self) -> bool:
        """Within these bounds its errors are small, as measured against the exact methods."""
        noise = self._laplace[0]
        log_density = np.log(self._measure(self.basis @ noise) / self.law)
        steps = (log_density[:, None] - log_density)[self.prior.moves > 0]
        # What it leaves out grows with the prior's surprise, times the square of these departures.
        surprise = np.mean(noise**2)
        return bool(
            (self.law * self.prior.exits).min() >= 40  # visits to each state in unit time
            and np.trace(self.prior.excess) <= 0.6  # the sum of Var(nu_x) / mu_x
            and surprise * np.max(log_density**2) <= 1
            and surprise * np.max(steps**2, initial=0) <= 0.15
        )

    @property
    def log_moment(self) -> float:
        return self._laplace[2]

    @cached_property
    def _laplace(self) -> tuple[np.ndarray, np.ndarray, float]:
        """The mode of the noise, a square root of its covariance, and log E[nu^k]."""
        best = optimize.minimize(
            self._loss,
            np.zeros(len(self.law)),
            method="trust-exact",
            jac=True,
            hess=self._curvature,
            options={"initial_trust_radius": len(self.law) ** 0.5, "max_trust_radius": 1e9},
        )
        precisions, axes = linalg.eigh(best.hess)
        scales = precisions.clip(0.1) ** -0.5  # far outside its range, the search can end anywhere
        saturated = special.xlogy(self.counts, self.counts / max(self.total, 1)).sum()
        return best.x, (axes * scales).T, saturated - best.fun + np.log(scales).sum()

    def _measure(self, shift: np.ndarray) -> np.ndarray:
        masses = self.law * np.abs(self.centre + shift) ** 3
        return masses / masses.sum(-1, keepdims=True)

    def _loss(self, noise: np.ndarray) -> tuple[float, np.ndarray]:
        shift = self.basis @ noise
        roots, expected = self.centre + shift, self.total * self._measure(shift)
        if (roots[self.counts > 0] <= 0).any():
            return np.inf, noise
        value = noise @ noise / 2 + special.kl_div(self.counts, expected).sum()
        return value, noise + 3 * (expected - self.counts) / roots @ self.basis

    def _curvature(self, noise: np.ndarray) -> np.ndarray:
        shift = self.basis @ noise
        scaled, measure = self.basis / (self.centre + shift)[:, None], self._measure(shift)
        common = measure @ scaled
        own = scaled.T * (3 * self.counts + 6 * self.total * measure) @ scaled
        return np.eye(len(noise)) + own - 9 * self.total * np.outer(common, common)
