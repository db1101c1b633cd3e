"""What a fitted mixture says of new rows."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted, validate_data

from msb_jax._core import checks
from msb_jax._core.noise import HostNoise
from msb_jax._core.seeds import host_generator
from msb_jax.estimators.mixture import defaults, weights
from msb_jax.estimators.mixture.columns import Columns, as_table
from msb_jax.estimators.mixture.rows import require_supported
from msb_jax.estimators.mixture.summary import Summary
from msb_jax.estimators.mixture.units import Units
from msb_jax.inference.mixture import predictive

_BAND_DRAWS = 400


class Predictions:
    """Missing cells are integrated out. All of this runs on the host, in float64."""

    family: Any
    _columns: Columns
    _units: Units
    _summary: Summary

    @property
    def categories_(self) -> dict[Any, list[Any] | None]:
        """For each column in order, its categories, or None if it is modelled as numbers."""
        check_is_fitted(self)
        return dict(zip(*self._columns, strict=True))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The restaurant's rule given ``labels_``, with a last column for a new cluster."""
        rows = self._read(X)[1]
        return self._summary.probabilities(rows)

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest cluster of each new row, or -1 where that is a new cluster."""
        likeliest = self.predict_proba(X).argmax(1)
        return np.where(likeliest == self._summary.num_clusters, -1, likeliest)

    def score_samples(self, X: Any) -> np.ndarray:
        """The log of each row's predictive density, which is averaged over the posterior."""
        cells, rows = self._read(X)
        log_density = predictive.log_density(self._summary.states, rows)
        return log_density + self._units.log_density_shift(cells)

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """The mean of `score_samples`."""
        scores = self.score_samples(X)
        counts = weights.checked(sample_weight, len(scores), is_whole_table=False)
        return float(np.average(scores, weights=counts))

    def density_band(
        self, X: Any, level: float = 0.9, random_state: Any = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """The ends of a central posterior interval for the density (not its log) at each row."""
        cells, rows = self._read(X)
        tails = checks.tails(level)
        states, seed = self._summary.states, host_generator(random_state).integers(2**63)

        def compute(rows: np.ndarray) -> np.ndarray:
            noise = HostNoise(np.random.default_rng(seed))  # the same draws for every row
            turns = np.arange(_BAND_DRAWS) % len(states)
            draws = [states[turn].draw_log_density(noise, rows) for turn in turns]
            return np.quantile(draws, tails, axis=0)

        logs = predictive.in_pieces(compute, rows, predictive.numbers_per_row(states, rows))
        low, high = np.exp(logs + self._units.log_density_shift(cells))
        return low, high

    def impute(self, X: Any) -> Any:
        """A copy of X with each missing cell at its predictive mean or likeliest category."""
        cells, rows = self._read(X)
        if (gaps := np.isnan(rows).any(0)).any():
            rows[:, gaps] = predictive.impute(self._summary.states, rows[:, gaps])
        cells = np.where(np.isnan(cells), self._units.outward(rows), cells)
        if not isinstance(X, pd.DataFrame):
            given = as_table(X, may_be_text=any(self._columns.categories))
            filled = self._columns.decode(cells, is_frame=False)
            return np.where(given.isna(), filled, given)
        return self._columns.fill(X, cells)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Any, np.ndarray]:
        """Independent new rows given ``labels_``, and their clusters, with -1 for a new one.

        The rows are a data frame if the fitted table had named columns.
        """
        check_is_fitted(self)
        rng, count = host_generator(random_state), checks.size("n_samples", n_samples)
        rows, components = self._summary.seating.sample(rng, count)
        table = self._columns.decode(self._units.outward(rows), hasattr(self, "feature_names_in_"))
        return table, np.append(self._summary.clusters, -1)[components]

    def _read(self, X: Any, *, is_training: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The cells (columns, rows) of a table like the fitted one, and what the family sees."""
        check_is_fitted(self)
        table = as_table(X, may_be_text=any(self._columns.categories))
        validate_data(self, X, reset=False, skip_check_array=True)
        auto = defaults.places_named(defaults.choices(self.family, self._columns.names), "auto")
        cells = self._columns.encode(table, auto, is_training=is_training)
        rows = self._units.inward(cells)
        require_supported(self._summary.prior.family, rows, self._columns, self._units)
        return cells, rows
