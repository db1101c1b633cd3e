"""Which method to draw with."""

import math

import numpy as np

from msb_jax.inference.msb.estimates import Method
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
    return normal if normal.is_reliable or cost > budget or math.isinf(cost) else particles
