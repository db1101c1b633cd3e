"""What every method of inference needs to know about a kind of component."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self, dataclass_transform

import jax
import numpy as np
from jax import Array

from msb_jax._core import checks
from msb_jax._core.arrays import Values, namespace
from msb_jax._core.noise import Noise

STATIC = {"static": True}  # as a field's metadata: its value fixes shapes or branches
_PREDICTIVE_NUMBERS = 2**20


class Completion(NamedTuple):
    """What integrating over some rows' latent cells adds to the rows with zeros in their place."""

    log_mass: Values  # (clusters, rows), to natural.T @ statistics
    statistics: Callable[[Values], Values]  # given weights (clusters, rows), to the weighted sums
    fill: Callable[[Noise, Values], Values]  # given labels: the rows with those cells drawn


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
class Family(ABC):
    """A law log p(row) = natural @ statistics(row) + log_base(row), and a conjugate prior.

    A subclass is a frozen dataclass and a pytree, whose fields are the prior's parameters. Rows and
    clusters lie along the **last** axis: ``rows`` is (columns, rows), with NaN for a missing cell;
    ``sums`` of statistics and ``natural`` parameters are (statistics, clusters). A cluster with no
    rows has sums of zero. Arrays are JAX's or NumPy's, and `namespace` tells which.
    """

    support: ClassVar[str] = "numbers"  # for the error about a value that `supports` refuses
    by_name: ClassVar[dict[str, type["Family"]]] = {}  # for reading saved models

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_dataclass(dataclass(frozen=True, eq=False)(cls))
        is_ours = cls.__module__.startswith("msb_jax.")
        Family.by_name[cls.__name__ if is_ours else f"user.{cls.__name__}"] = cls

    @abstractmethod
    def statistics(self, rows: Values) -> Values:
        """(statistics, rows). A missing cell contributes zeros."""

    @abstractmethod
    def log_evidence(self, sums: Values) -> Values:
        """log p(a cluster's rows) less their `log_base`, with the parameters integrated out."""

    @abstractmethod
    def expected(self, sums: Values) -> Values:
        """The posterior mean of the natural parameters."""

    @abstractmethod
    def draw(self, noise: Noise, sums: Values) -> Values:
        """A posterior draw of the natural parameters."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, natural: np.ndarray) -> np.ndarray:
        """One row for each column of natural parameters."""

    @abstractmethod
    def predictive_mean(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The mean `coordinates` of missing cells, as (coordinates, clusters, rows or 1)."""

    def for_data(self, rows: np.ndarray) -> Self:
        """This prior, checked, and with its parameters as float64 arrays that suit the rows."""
        return jax.tree.map(lambda value: np.array(value, float), self)

    def supports(self, rows: np.ndarray) -> np.ndarray:
        """Whether each cell that is present has a possible value."""
        return np.ones(rows.shape, bool)

    def log_base(self, rows: np.ndarray) -> np.ndarray:
        return np.zeros(rows.shape[1])

    def log_predictive(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """log p(new row | a cluster's rows), as (clusters, rows)."""
        step, before = max(_PREDICTIVE_NUMBERS // sums.size, 1), self.log_evidence(sums)[:, None]
        parts = []
        for start in range(0, rows.shape[1], step):
            joined = sums[:, :, None] + self.statistics(rows[:, start : start + step])[:, None]
            after = self.log_evidence(joined.reshape(len(sums), -1))
            parts.append(after.reshape(joined.shape[1:]) - before)
        return np.hstack(parts) + self.log_base(rows)

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        """The rows as points that can be averaged. NaN stays NaN."""
        return rows

    def nearest_rows(self, coordinates: np.ndarray) -> np.ndarray:
        """The inverse of `coordinates`, for their averages too."""
        return coordinates

    # The rest matters only to a family that is tuned for speed, that rounds, that learns its prior,
    # or whose columns depend on each other, so that a missing cell cannot simply be left out.

    def evidence_by_chain(self, most_rows: int) -> Callable[[Array], Array]:
        """`log_evidence` of sums (statistics, clusters, chains) of up to that many whole rows.

        Here each of the family's own arrays has a first axis of chains.
        """
        return partial(jax.vmap(type(self).log_evidence, (0, 2), 1), self)

    def unrounded(self) -> Self:
        """The family that gives new rows their density."""
        return self

    def learn(self, total: Values, num_clusters: Values, noise: Noise | None) -> Self:
        """A draw of the prior given the clusters' summed parameters; with no noise, the best."""
        return self

    def log_hyperprior(self) -> float:
        """The term that `learn` adds to the variational bound before it maximises that."""
        return 0.0

    @property
    def learns(self) -> bool:
        return False

    def latent(self, rows: Values) -> Values:
        """Which cells `complete` must integrate over."""
        return np.zeros(rows.shape, bool)

    def complete(self, natural: Values, rows: Values, most: int) -> Completion | None:
        """For rows with at most that many `latent` cells each."""
        return None


def per_column(family: Any, size: int, positive: tuple[str, ...]) -> Any:
    """The family with each parameter checked, and made a vector with one entry for each column."""
    vectors = {}
    for entry in fields(family):
        if not entry.metadata.get("static"):
            value = parameter(entry.name, getattr(family, entry.name), size, rank=1)
            if entry.name in positive:
                checks.require(entry.name, value, checks.is_positive, "positive")
            vectors[entry.name] = np.full(size, value)
    return replace(family, **vectors)


def parameter(name: str, value: Any, size: int, rank: int) -> np.ndarray:
    """A finite array with up to ``rank`` axes, each as long as there are columns."""
    value = np.array(value, float)
    if value.ndim > rank or value.shape != (size,) * value.ndim:
        raise ValueError(f"{name} of shape {value.shape} does not fit {size} column(s).")
    checks.require(name, value, np.isfinite, "finite")
    return value


def observed(rows: Values) -> tuple[Values, Values]:
    """Ones where cells are present, and the cells with zeros where they are not."""
    xp = namespace(rows)
    return (~xp.isnan(rows)).astype(rows.dtype), xp.where(xp.isnan(rows), 0, rows)


def centre_of(rows: np.ndarray) -> np.ndarray:
    """A point among the rows. Sums of squares about it lose few digits."""
    some = np.ma.masked_invalid(rows[:, :: max(rows.shape[1] // 1000, 1)])
    return np.ma.median(some, axis=1).filled(0)
