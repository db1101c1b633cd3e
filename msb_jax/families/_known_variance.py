"""Gaussian components whose variance is known."""

from dataclasses import field, replace
from typing import Any, Self

import numpy as np

from msb_jax._core.arrays import Values, namespace
from msb_jax._core.noise import Noise
from msb_jax.families._family import Family, centre_of, observed, per_column


class KnownVarianceGaussian(Family):
    """A cell ~ Normal(centre, variance), and each centre ~ Normal(mean, mean_variance).

    Columns are independent. Each parameter is a number, or has an entry for each column.
    """

    variance: Any
    mean: Any
    mean_variance: Any
    origin: Any = field(default=0.0, repr=False, kw_only=True)  # `for_data` sets it

    def for_data(self, rows: np.ndarray) -> Self:
        checked = per_column(self, len(rows), ("variance", "mean_variance"))
        return replace(checked, origin=centre_of(rows))

    def statistics(self, rows: Values) -> Values:
        return namespace(rows).concatenate(observed(self._standard(rows)))

    def log_base(self, rows: np.ndarray) -> np.ndarray:
        terms = self._standard(rows) ** 2 + np.log(2 * np.pi * self.variance)[:, None]
        return -np.nansum(terms, axis=0) / 2

    def log_evidence(self, sums: Values) -> Values:
        def log_normaliser(precision: Values, centre: Values) -> Values:
            return (precision * centre**2 - namespace(precision).log(precision)).sum(0) / 2

        before = self._posterior(0 * sums[:, :1])
        return log_normaliser(*self._posterior(sums)) - log_normaliser(*before)

    def expected(self, sums: Values) -> Values:
        precision, centre = self._posterior(sums)
        return namespace(sums).concatenate([-(centre**2 + 1 / precision) / 2, centre])

    def draw(self, noise: Noise, sums: Values) -> Values:
        precision, centre = self._posterior(sums)
        centre = centre + noise.normal(centre.shape) / precision**0.5
        return namespace(sums).concatenate([-(centre**2) / 2, centre])

    def sample(self, rng: np.random.Generator, natural: np.ndarray) -> np.ndarray:
        return self._in_units(rng.normal(natural[len(self.mean) :]))

    def predictive_mean(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._in_units(self._posterior(sums)[1])[..., None]

    def _standard(self, rows: Values) -> Values:
        return (rows - self.origin[:, None]) / self.variance[:, None] ** 0.5

    def _in_units(self, standard: np.ndarray) -> np.ndarray:
        return self.origin[:, None] + standard * self.variance[:, None] ** 0.5

    def _posterior(self, sums: Values) -> tuple[Values, Values]:
        """The precision and mean of the centre, in standard units."""
        count, total = sums.reshape(2, len(self.mean), -1)
        prior = (self.variance / self.mean_variance)[:, None]
        return prior + count, (prior * self._standard(self.mean[:, None]) + total) / (prior + count)
