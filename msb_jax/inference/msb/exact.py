"""The cases with an exact answer that is cheap."""

import math

import jax
import numpy as np
from scipy.special import gammaln

from msb_jax import msb
from msb_jax.inference.msb.estimates import Estimate
from msb_jax.inference.msb.prior import Prior

_CHEAP_CELLS = 1e7
_CHEAP_LEVELS = 5000


class Dirichlet:
    """A generator whose rate into a state is the same from everywhere."""

    name = "dirichlet"
    is_reliable = True

    def __init__(self, concentration: np.ndarray, counts: np.ndarray) -> None:
        self.concentration = concentration + counts
        self.mean = self.concentration / self.concentration.sum()
        self.log_moment = float(dirichlet_log_moment(concentration, counts))

    @staticmethod
    def concentration_of(prior: Prior) -> np.ndarray | None:
        inflow = prior.moves.max(0) if prior.num_states > 1 else np.ones(1)
        is_same = np.allclose(prior.moves, inflow * (1 - prior.identity), rtol=1e-9, atol=0)
        return inflow if is_same else None

    def cost(self, effort: int, num_draws: int) -> float:
        return 0.0

    def run(self, rng: np.random.Generator, effort: int, num_draws: int) -> Estimate:
        return Estimate.independent(self.log_moment, rng.dirichlet(self.concentration, num_draws))


def dirichlet_log_moment(concentration: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return _log_rising(concentration, counts).sum(-1) - _log_rising(
        concentration.sum(-1), counts.sum()
    )


def _log_rising(start: np.ndarray, count: np.ndarray) -> np.ndarray:
    """log of start (start + 1) ... (start + count - 1). Large log gammas would cancel."""
    stirling = (start - 0.5) * np.log1p(count / start) + count * (np.log(start + count) - 1)
    return np.where(start > 1e6, stirling, gammaln(start + count) - gammaln(start))


def is_lattice_cheap(counts: np.ndarray) -> bool:
    log_cells = np.log1p(counts).sum() + 2 * math.log(len(counts))
    return bool(log_cells <= math.log(_CHEAP_CELLS) and counts.sum() <= _CHEAP_LEVELS)


def lattice(prior: Prior, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """The posterior mean and log E[nu^k], from the moments with one more observation."""
    with jax.enable_x64(True):
        log_moments = np.asarray(msb.log_moment(prior.generator, counts + prior.identity))
    log_moment = float(np.logaddexp.reduce(log_moments)) if counts.any() else 0.0
    return np.exp(log_moments - log_moment), log_moment
