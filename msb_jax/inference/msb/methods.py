"""Which method to draw with."""

import numpy as np

from msb_jax.inference.msb.estimates import Estimate, Method
from msb_jax.inference.msb.exact import Dirichlet
from msb_jax.inference.msb.normal import Normal
from msb_jax.inference.msb.prior import Prior
from msb_jax.inference.msb.smc import SequentialMonteCarlo

# Monte Carlo that costs no more than this is preferred even to a good approximation.
_QUICK_SECONDS = 3.0


def choose(prior: Prior, counts: np.ndarray, num_draws: int, budget: float) -> Method:
    if (concentration := Dirichlet.concentration_of(prior)) is not None:
        return Dirichlet(concentration, counts)
    particles = SequentialMonteCarlo(prior, counts)
    cost = particles.cost(1, num_draws)
    if cost <= _QUICK_SECONDS:
        return particles
    normal = Normal(prior, counts)
    if normal.is_reliable:
        return normal
    if cost < budget:
        return particles
    return _NormalDraws(particles, normal) if particles.cost(1, 0) < budget else normal


class _NormalDraws:
    """Only draws need every jump. The evidence can stay exact, and so weigh rates rightly."""

    name = "normal"
    is_reliable = False

    def __init__(self, particles: SequentialMonteCarlo, normal: Normal) -> None:
        self.particles, self.normal = particles, normal

    def cost(self, effort: int, num_draws: int) -> float:
        return self.particles.cost(1, 0)

    def run(self, rng: np.random.Generator, effort: int, num_draws: int) -> Estimate:
        log_moments = self.particles.run(rng, 1, 0).log_moments
        return self.normal.run(rng, effort, num_draws)._replace(log_moments=log_moments)
