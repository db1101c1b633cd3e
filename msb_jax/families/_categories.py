"""Components that count categories, under Dirichlet priors."""

from abc import abstractmethod
from dataclasses import field, replace
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from msb_jax._core import checks
from msb_jax._core.arrays import Values, digamma, gammaln, logsumexp, namespace, product
from msb_jax._core.noise import Noise
from msb_jax.families._family import STATIC, Family, observed, parameter, per_column


class _Dirichlet(Family):
    """Independent probability vectors, end to end. The statistics count their categories."""

    @property
    @abstractmethod
    def _lengths(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def _prior(self) -> Values: ...

    def log_evidence(self, sums: Values) -> Values:
        def log_beta(shapes: Values) -> Values:
            return gammaln(shapes).sum(0) - gammaln(self._totals(shapes)).sum(0)

        return log_beta(self._prior[:, None] + sums) - log_beta(self._prior[:, None])

    def expected(self, sums: Values) -> Values:
        shapes = self._prior[:, None] + sums
        return digamma(shapes) - digamma(self._totals(shapes))[self._owners]

    def draw(self, noise: Noise, sums: Values) -> Values:
        logs = noise.log_gamma(self._prior[:, None] + sums)
        return logs - self._reduce(logsumexp, logs, -np.inf)[self._owners]

    def _probabilities(self, sums: np.ndarray) -> np.ndarray:
        shapes = self._prior[:, None] + sums
        return shapes / self._totals(shapes)[self._owners]

    @property
    def _owners(self) -> np.ndarray:
        return np.repeat(np.arange(len(self._lengths)), self._lengths)

    def _totals(self, values: Values) -> Values:
        return self._reduce(lambda x: x.sum(0), values, 0)

    def _reduce(self, reduction: Any, values: Values, neutral: float) -> Values:
        """One result for each vector, from a reduction over the first axis."""
        lengths, turns = np.array(self._lengths), np.arange(max(self._lengths))[:, None]
        places = np.cumsum(lengths) - lengths + np.minimum(turns, lengths - 1)
        padded = namespace(values).where((turns < lengths)[..., None], values[places], neutral)
        return reduction(padded)


class _Choices(_Dirichlet):
    """Each cell names one category of its column's vector, from 0."""

    def supports(self, rows: np.ndarray) -> np.ndarray:
        return checks.is_count(rows) & (rows < np.array(self._lengths)[:, None])

    def statistics(self, rows: Values) -> Values:
        categories = np.concatenate([np.arange(length) for length in self._lengths])
        return (rows[self._owners] == categories[:, None]).astype(rows.dtype)

    def log_predictive(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return product(np.log(self._probabilities(sums)).T, self.statistics(rows))

    def sample(self, rng: np.random.Generator, natural: np.ndarray) -> np.ndarray:
        return self.nearest_rows(natural + rng.gumbel(size=natural.shape))

    def predictive_mean(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._probabilities(sums)[..., None]

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(rows[self._owners]), np.nan, self.statistics(rows))

    def nearest_rows(self, coordinates: np.ndarray) -> np.ndarray:
        return self._reduce(lambda x: x.argmax(0), coordinates, -np.inf).astype(float)


class Categorical(_Choices):
    """A cell is 0, 1, ... with probabilities ~ Dirichlet(concentration). Columns are independent.

    ``num_categories`` is a number, or one for each column; by default the largest value sets it.
    ``concentration`` is a number, or lists every category of each column in turn.
    """

    concentration: Any = 1.0
    num_categories: Any = field(default=None, metadata=STATIC)
    support = "category numbers, from 0 to num_categories - 1"

    def for_data(self, rows: np.ndarray) -> Self:
        given = self.num_categories
        if given is None:
            given = np.floor(observed(rows)[1].max(1).clip(0)) + 1
        lengths = np.full(len(rows), parameter("num_categories", given, len(rows), rank=1))
        checks.require("num_categories", lengths, _is_few, f"from 1 to {MAX_CATEGORIES:,}")
        prior, total = np.array(self.concentration, float), int(lengths.sum())
        if prior.shape not in ((), (total,)):
            raise ValueError(
                f"concentration of shape {prior.shape} does not fit {total} categories."
            )
        checks.require("concentration", prior, checks.is_positive, "positive")
        return replace(
            self, concentration=np.full(total, prior), num_categories=tuple(map(int, lengths))
        )

    @property
    def _lengths(self) -> tuple[int, ...]:
        return self.num_categories

    @property
    def _prior(self) -> Values:
        return self.concentration


MAX_CATEGORIES = 1000


def _is_few(count: np.ndarray) -> np.ndarray:
    return checks.is_index(count - 1, MAX_CATEGORIES)


class Bernoulli(_Choices):
    """A cell is 1 with a probability ~ Beta(ones, zeros), and otherwise 0.

    Columns are independent. Each parameter is a number, or has an entry for each column.
    """

    ones: Any = 1.0
    zeros: Any = 1.0
    support = "0 or 1"

    def for_data(self, rows: np.ndarray) -> Self:
        return per_column(self, len(rows), ("ones", "zeros"))

    @property
    def _lengths(self) -> tuple[int, ...]:
        return (2,) * len(self.ones)

    @property
    def _prior(self) -> Values:
        return namespace(self.ones).stack([self.zeros, self.ones], 1).ravel()


class Multinomial(_Dirichlet):
    """A row counts draws among its columns, with probabilities ~ Dirichlet(concentration).

    A row's total is taken as given, so a row with a missing cell says nothing about its cluster.
    ``concentration`` is a number, or has an entry for each column. New rows are sampled with
    ``total_count`` draws, by default the median total.
    """

    concentration: Any = 1.0
    total_count: Any = None
    support = "whole numbers that are not negative"

    def for_data(self, rows: np.ndarray) -> Self:
        prior = parameter("concentration", self.concentration, len(rows), rank=1)
        checks.require("concentration", prior, checks.is_positive, "positive")
        total = self.total_count
        if total is None:
            total = np.median(observed(rows)[1].sum(0)).round().clip(0)
        total = parameter("total_count", total, 1, rank=0)
        checks.require("total_count", total, checks.is_count, "whole and not negative")
        return replace(self, concentration=np.full(len(rows), prior), total_count=total)

    def supports(self, rows: np.ndarray) -> np.ndarray:
        return checks.is_count(rows)

    def statistics(self, rows: Values) -> Values:
        xp = namespace(rows)
        return xp.where(xp.isnan(rows).any(0), 0, rows)

    def log_base(self, rows: np.ndarray) -> np.ndarray:
        counts = self.statistics(rows)
        return gammaln(counts.sum(0) + 1) - gammaln(counts + 1).sum(0)

    def sample(self, rng: np.random.Generator, natural: np.ndarray) -> np.ndarray:
        return rng.multinomial(int(self.total_count), softmax(natural, axis=0).T).T.astype(float)

    def predictive_mean(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """In proportion to the counts that are present, or with none to ``total_count``."""
        probabilities, (present, counts) = self._probabilities(sums), observed(rows)
        share = np.where(present.any(0), probabilities.T @ present, 1)
        total = np.where(present.any(0), counts.sum(0), self.total_count)
        return probabilities[..., None] * total / share

    def nearest_rows(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates.round()

    @property
    def _lengths(self) -> tuple[int, ...]:
        return (len(self.concentration),)

    @property
    def _prior(self) -> Values:
        return self.concentration
