"""Poisson components under a gamma prior."""

from typing import Any, Self

import numpy as np

from msb_jax._core import checks
from msb_jax._core.arrays import Values, digamma, gammaln, namespace
from msb_jax._core.noise import Noise
from msb_jax.families._family import Family, observed, per_column


class Poisson(Family):
    """A cell ~ Poisson(intensity), and each intensity ~ Gamma(shape, rate).

    Columns are independent. Each parameter is a number, or has an entry for each column.
    """

    shape: Any
    rate: Any
    support = "whole numbers that are not negative"

    def for_data(self, rows: np.ndarray) -> Self:
        return per_column(self, len(rows), ("shape", "rate"))

    def supports(self, rows: np.ndarray) -> np.ndarray:
        return checks.is_count(rows)

    def statistics(self, rows: Values) -> Values:
        return namespace(rows).concatenate(observed(rows))

    def log_base(self, rows: np.ndarray) -> np.ndarray:
        return -np.nansum(gammaln(rows + 1), axis=0)

    def log_evidence(self, sums: Values) -> Values:
        def log_normaliser(shape: Values, rate: Values) -> Values:
            return (gammaln(shape) - shape * namespace(rate).log(rate)).sum(0)

        return log_normaliser(*self._posterior(sums)) - log_normaliser(self.shape, self.rate)

    def expected(self, sums: Values) -> Values:
        xp, (shape, rate) = namespace(sums), self._posterior(sums)
        return xp.concatenate([-shape / rate, digamma(shape) - xp.log(rate)])

    def draw(self, noise: Noise, sums: Values) -> Values:
        xp, (shape, rate) = namespace(sums), self._posterior(sums)
        log_intensity = noise.log_gamma(shape) - xp.log(rate)
        return xp.concatenate([-xp.exp(log_intensity), log_intensity])

    def sample(self, rng: np.random.Generator, natural: np.ndarray) -> np.ndarray:
        return rng.poisson(-natural[: len(self.rate)]).astype(float)

    def predictive_mean(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return np.divide(*self._posterior(sums))[..., None]

    def nearest_rows(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates.round()

    def _posterior(self, sums: Values) -> tuple[Values, Values]:
        count, total = sums.reshape(2, len(self.rate), -1)
        return self.shape[:, None] + total, self.rate[:, None] + count
