"""The Dirichlet-process mixture as a scikit-learn estimator."""

import warnings
from typing import Any, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from msb_jax import diagnostics, partitions
from msb_jax._core import checks
from msb_jax.estimators import _run
from msb_jax.estimators._ties import rounding_steps, unite, warn_of_repeats
from msb_jax.estimators._units import Units
from msb_jax.families import Gaussian, _gaussian_hyperprior
from msb_jax.inference.collapsed import Model, State
from msb_jax.inference.predictive import Predictive

_DENSITY_NUMBERS = 2**24  # the density keeps fewer states when their matrices would exceed this


class DPMixture(ClusterMixin, BaseEstimator):
    """A Dirichlet-process mixture of Gaussians, sampled by collapsed Gibbs in float64.

    Args:
        family: "auto" or "gaussian" adapts to the data's units and rounding, and learns the scale
            of the clusters. A `families.Gaussian` is used as it stands.
        concentration: a positive number, or None to learn it under a Gamma(1, 1) prior.
        method: "mcmc".
        num_chains: by default from 32 for the smallest tables down to 4.
        num_warmup: sweeps to discard.
        num_samples: sweeps to keep in each chain. By default 400, doubled up to five times while
            the chains disagree.
        random_state: a seed, or anything else that ``numpy.random.default_rng`` takes.
        progress_bar: show progress on standard error.

    Attributes:
        labels_: the partition of least expected variation of information that a local search
            finds, numbered from the largest cluster.
        n_clusters_: the number of clusters in ``labels_``.
        n_clusters_probs_: entry k is the posterior probability of k occupied clusters. Draws also
            hold short-lived clusters of a row or two, so its mode is often above ``n_clusters_``.
        concentration_: the concentration's posterior mean, or its given value.
        trace_: (chain, draw) arrays of quantities that ignore labels: "num_clusters", "entropy" of
            the cluster sizes, "log_score" (the mean leave-one-out log density of a row) and, if it
            is learned, "concentration".
        rhat_, ess_: R-hat and the effective sample size of each trace.
        converged_: whether every R-hat is below 1.05. If not, ``fit`` warns.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2)) + np.repeat([[0, 0], [8, 4]], [120, 80], axis=0)
    >>> fit = DPMixture().fit(X)
    >>> fit.n_clusters_, fit.predict([[0, 0], [8, 4], [-40, 40]]).tolist()
    (2, [0, 1, -1])
    """

    def __init__(
        self,
        family: str | Gaussian = "auto",
        concentration: float | None = None,
        method: str = "mcmc",
        *,
        num_chains: int | None = None,
        num_warmup: int = 300,
        num_samples: int | None = None,
        random_state: Any = 0,
        progress_bar: bool = False,
    ) -> None:
        self.family = family
        self.concentration = concentration
        self.method = method
        self.num_chains = num_chains
        self.num_warmup = num_warmup
        self.num_samples = num_samples
        self.random_state = random_state
        self.progress_bar = progress_bar

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Sample the posterior given the rows of X, and summarise it."""
        settings = self._checked_settings()
        self.__dict__.pop("converged_", None)  # a fit that fails leaves the estimator unfitted
        data = validate_data(self, X, dtype=np.float64, copy=True)
        _require_affordable(*data.shape, reducible=not isinstance(self.family, Gaussian))
        rng = np.random.default_rng(self.random_state)
        if isinstance(self.family, Gaussian):
            units, family, resample = Units.identity(data.shape[1]), self.family, None
            modelled = data
        else:
            names = getattr(self, "feature_names_in_", range(data.shape[1]))
            units, steps = Units.of(data), rounding_steps(data, list(names))
            warn_of_repeats(data, steps)
            modelled = units.inward(data + steps * rng.triangular(-1, 0, 1, data.shape))
            family = _gaussian_hyperprior.initial(modelled)
            resample = _gaussian_hyperprior.resample if np.ptp(data, axis=0).any() else None

        model = Model(0, self.concentration is None, resample)
        with jax.enable_x64(True):
            family = family.for_columns(modelled.shape[1])
            trace, states = _run.run(
                rng, modelled, family, self.concentration or 1.0, model, settings
            )
            labels = partitions.minimize_vi(states.labels.T)
            self.labels_ = partitions.by_size(labels if modelled is data else unite(labels, data))
            self.concentration_ = float(self.concentration or trace["concentration"].mean())
            typical = _gaussian_hyperprior.typical(states.family)
            summary = State(self.labels_[:, None], np.array([self.concentration_]), typical)
            self._seating = Predictive.given(summary, modelled)
            self._density = Predictive.given(_for_density(states), modelled)
        self._units = units
        trace["log_score"] += units.log_density_shift(data).mean()
        self._diagnose(trace)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The restaurant's rule given ``labels_``, with a last column for a new cluster."""
        rows = self._new_rows(X)
        with jax.enable_x64(True):
            return softmax(self._seating.log_joint(self._units.inward(rows)), axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest cluster of each new row, or -1 where that is a new cluster."""
        return self._mark_new(self.predict_proba(X).argmax(1))

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """The log of each row's predictive density, which is averaged over the posterior."""
        rows = self._new_rows(X)
        with jax.enable_x64(True):
            log_density = self._density.log_density(self._units.inward(rows))
        return log_density + self._units.log_density_shift(rows)

    def score(self, X: ArrayLike, y: None = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """Independent new rows given ``labels_``, and their clusters, with -1 for a new one."""
        check_is_fitted(self)
        rng = np.random.default_rng(random_state)
        rows, slots = self._seating.sample(rng, checks.size("n_samples", n_samples))
        return self._units.outward(rows), self._mark_new(slots)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "converged_")

    def _checked_settings(self) -> _run.Settings:
        if not isinstance(self.family, Gaussian) and self.family not in ("auto", "gaussian"):
            raise ValueError(
                f"family must be 'auto', 'gaussian' or a families.Gaussian, not {self.family!r}."
            )
        if self.method != "mcmc":
            raise ValueError(f"method must be 'mcmc', not {self.method!r}.")
        if isinstance(self.concentration, str) or np.asarray(self.concentration).ndim:
            raise ValueError(
                f"concentration must be a number, or None to learn it, not {self.concentration!r}."
            )
        if self.concentration is not None:
            checks.positive("concentration", self.concentration)
        return _run.Settings(
            None if self.num_chains is None else checks.size("num_chains", self.num_chains),
            checks.size("num_warmup", self.num_warmup, 0),
            None if self.num_samples is None else checks.size("num_samples", self.num_samples),
            self.progress_bar,
        )

    def _diagnose(self, trace: dict[str, np.ndarray]) -> None:
        self.trace_ = trace
        self.n_clusters_ = int(self.labels_.max()) + 1
        self.n_clusters_probs_ = np.bincount(trace["num_clusters"].ravel()) / trace["entropy"].size
        self.rhat_ = {name: diagnostics.rhat(values) for name, values in trace.items()}
        self.ess_ = {name: diagnostics.ess(values) for name, values in trace.items()}
        self.converged_ = _run.has_converged(trace)
        if not self.converged_:
            worst = max(self.rhat_, key=self.rhat_.__getitem__)
            warnings.warn(
                f"The chains have not converged: R-hat of {worst} is {self.rhat_[worst]:.2f} after "
                f"{trace[worst].shape[1]} sweeps. Run more warm-up and more samples.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _new_rows(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _mark_new(self, slots: np.ndarray) -> np.ndarray:
        return np.where(slots == self.n_clusters_, -1, slots)


def _require_affordable(num_rows: int, num_columns: int, *, reducible: bool) -> None:
    size = min(num_columns, num_rows) if reducible else num_columns
    if _run.sweep_work(num_rows, size) > _run.MAX_WORK:
        raise ValueError(
            f"{num_rows:,} rows of {num_columns:,} columns are too many for collapsed Gibbs: "
            f"rows * (16 + columns^2) may be at most {_run.MAX_WORK:,.0f}. "
            "Fit a sample of the rows and predict the rest, or use fewer columns."
        )


def _for_density(states: State) -> State:
    """As many of the states as memory allows, with their labels packed into few slots."""
    labels = np.column_stack([partitions.by_size(draw) for draw in states.labels.T])
    numbers = labels.shape[1] * (labels.max() + 2) * len(states.family.mean) ** 2
    stride = min(-(-numbers // _DENSITY_NUMBERS), 15) | 1  # odd, so that every chain is met
    return jax.tree.map(lambda x: x[..., ::stride], states._replace(labels=labels))
