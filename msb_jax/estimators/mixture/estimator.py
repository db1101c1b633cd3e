"""The Dirichlet-process mixture as a scikit-learn estimator."""

import os
import warnings
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data
from tqdm.auto import tqdm

from msb_jax import diagnostics
from msb_jax._core import checks
from msb_jax._core.seeds import host_generator
from msb_jax.estimators.mixture import archive, defaults, results, sampling, weights
from msb_jax.estimators.mixture.columns import Columns, as_table
from msb_jax.estimators.mixture.predictions import Predictions
from msb_jax.estimators.mixture.results import Results, Roster
from msb_jax.estimators.mixture.rows import training_rows
from msb_jax.estimators.mixture.sampling import Run
from msb_jax.estimators.mixture.settings import Settings
from msb_jax.families import Family
from msb_jax.inference.mixture.search import Search
from msb_jax.inference.mixture.variational import Prior
from msb_jax.inference.workers import sharing_the_mesh

_PRIVATE_STATE = ("_columns", "_units", "_summary", "_run", "_roster")


class DPMixture(Predictions, ClusterMixin, BaseEstimator):
    """A Dirichlet-process mixture, for tables of numbers and categories with missing cells.

    Args:
        family: the components. A name adapts to the data: "gaussian", "diagonal", "bernoulli",
            "categorical", "poisson", "multinomial", or "auto" to choose for each column. A
            `families.Family` is used as it stands. A dict maps columns, or tuples of them, to
            either, and leaves the rest "auto".
        concentration: a positive number, or None to learn it under a Gamma(1, 1) prior.
        method: "mcmc", which is "collapsed" Gibbs for small tables and the "conditional" sampler
            for large ones; or "variational".
        discount: of a Pitman-Yor process, in [0, 1).
        resolution: the step to which Gaussian columns were rounded: a number, one for each column,
            or a dict. By default ties reveal it.
        join_modes: let Gaussian components that share a mode form one cluster, as a skewed or
            heavy-tailed group needs. It applies only where their prior is learned.
        num_chains: by default 16 for collapsed Gibbs, and otherwise 4.
        num_warmup: sweeps to discard; by default 300, falling to 20 for large tables.
        num_samples: sweeps to keep in each chain. By default 400, falling to 80, and
            doubled while the chains disagree and that is affordable.
        init_clusters: the number of clusters to start from, or a list for the chains in turn.
        tol, max_iter: a variational fit stops when a step gains less than ``tol`` a row, or when it
            has made ``max_iter`` steps with its final clusters.
        batch_size, learning_rate: for minibatch steps. The rate is a number or an optax schedule.
        random_state: a seed, a JAX key or a NumPy generator.
        progress_bar: show progress on standard error.

    Attributes:
        labels_: each row's cluster, numbered from the largest.
        uncertainty_: the probability that each row belongs elsewhere.
        n_clusters_: the number of clusters in ``labels_``.
        n_clusters_probs_: entry k is the posterior probability of k occupied components.
        partitions_: (draws, rows) sampled labels, for `partitions`.
        concentration_: its posterior mean, or its given value.
        trace_: (chain, draw) arrays of quantities that ignore labels.
        rhat_, ess_: R-hat and the effective sample size of each trace of a sampler.
        converged_: whether every R-hat is below 1.05, or ``tol`` was met. If not, ``fit`` warns.
        n_iter_: the sweeps made, or the variational steps on all the rows.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2)) + np.repeat([[0, 0], [8, 4]], [120, 80], axis=0)
    >>> fit = DPMixture(method="variational").fit(X)
    >>> fit.n_clusters_, fit.predict([[0, 0], [8, np.nan], [-40, 40]]).tolist()
    (2, [0, 1, -1])
    """

    _run: Run | None
    _roster: Roster | None
    labels_: np.ndarray
    uncertainty_: np.ndarray
    n_clusters_: int
    n_clusters_probs_: np.ndarray
    partitions_: np.ndarray
    concentration_: float
    trace_: dict[str, np.ndarray]
    rhat_: dict[str, float]
    ess_: dict[str, float]
    converged_: bool
    n_iter_: int

    def __init__(
        self,
        family: str | Family | Mapping[Any, str | Family] = "auto",
        concentration: float | None = None,
        method: str = "mcmc",
        *,
        discount: float = 0.0,
        resolution: Any = None,
        join_modes: bool = True,
        num_chains: int | None = None,
        num_warmup: int | None = None,
        num_samples: int | None = None,
        init_clusters: int | list[int] | None = None,
        tol: float = 1e-5,
        max_iter: int = 500,
        batch_size: int | None = None,
        learning_rate: float | Callable[[int], Any] | None = None,
        random_state: Any = 0,
        progress_bar: bool = False,
    ) -> None:
        self.family = family
        self.concentration = concentration
        self.method = method
        self.discount = discount
        self.resolution = resolution
        self.join_modes = join_modes
        self.num_chains = num_chains
        self.num_warmup = num_warmup
        self.num_samples = num_samples
        self.init_clusters = init_clusters
        self.tol = tol
        self.max_iter = max_iter
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.random_state = random_state
        self.progress_bar = progress_bar

    @sharing_the_mesh()
    def fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Infer the clusters of the rows of X. A weight of w stands for w copies in one cluster.

        If sampling is interrupted, the estimator keeps its draws, and can `resume`.
        """
        settings, rng = Settings.of(self.get_params()), host_generator(self.random_state)
        rows, counts, prior, shifts = self._adapt(rng, X, sample_weight, settings, is_stream=False)
        if settings.method == "variational":
            return self._search(rng, rows, counts, prior, shifts, settings, past=None)

        seated, copies = weights.whole_rows(rng, counts, prior.family.latent(rows).any(0))
        self._roster = Roster.of(rows, seated, copies, prior.family, shifts)
        if not np.array_equal(seated, np.arange(len(counts))):
            rows = rows[:, seated]
        run = sampling.start(rng, rows, copies, prior, settings)
        num_warmup, num_samples = sampling.lengths(run, settings)
        with self._progress(num_warmup + num_samples, " sweeps") as bar:
            for run in sampling.advance(run, num_warmup, keep=False):  # noqa: B020
                bar.update(run.num_sweeps - bar.n)
            return self._sample(run, num_samples, bar, extend=settings.num_samples is None)

    @sharing_the_mesh()
    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None) -> Self:
        """Add a batch of rows, variationally whatever the ``method``, and keep only their sums.

        The first batch sets the units and the categories. Clusters are numbered as they appear, and
        ``labels_`` is for the last batch.
        """
        settings, rng = Settings.of(self.get_params()), host_generator(self.random_state)
        if not self.__sklearn_is_fitted__():
            adapted = self._adapt(rng, X, sample_weight, settings, is_stream=True)
            return self._search(rng, *adapted, settings, past=None)
        cells = self._read(X, is_training=True)[0]
        shifts = self._units.log_density_shift(cells)
        rows = training_rows(rng, cells, self._summary.prior.family, self._columns, self._units)
        counts = weights.checked(sample_weight, rows.shape[1], is_whole_table=False)
        counts = counts / self._units.copies
        prior, past = self._summary.prior, self._summary.sums
        return self._search(rng, rows, counts, prior, shifts, settings, past)

    @sharing_the_mesh()
    def resume(self, num_samples: int) -> Self:
        """Keep that many more sweeps of each chain, just as if the run had never stopped."""
        check_is_fitted(self)
        if self._run is None:
            raise ValueError("A variational fit has no chains to resume; partial_fit adds rows.")
        num_samples, done = checks.size("num_samples", num_samples), self._run.num_sweeps
        with self._progress(done + num_samples, " sweeps", done) as bar:
            return self._sample(self._run, num_samples, bar, extend=False)

    def to_arviz(self) -> Any:
        """The traces as an ``InferenceData``, or with ArviZ 1 as a ``DataTree``."""
        check_is_fitted(self)
        if self._run is None:
            raise ValueError("A variational fit has no draws to export. Use method='mcmc'.")
        return diagnostics.to_arviz(self.trace_)

    def save(self, path: str | os.PathLike) -> None:
        """Write a file for `load`, atomically. After MCMC it holds the rows, so as to resume."""
        check_is_fitted(self)
        parameters = self.get_params()
        if callable(self.learning_rate):
            parameters["learning_rate"] = None
        if not isinstance(self.random_state, Integral):
            parameters["random_state"] = None
        archive.write(path, {"parameters": parameters, "state": self._fitted_state()})

    @classmethod
    def load(cls, path: str | os.PathLike) -> Self:
        """The estimator that `save` wrote. Nothing in the file is executed."""
        contents = archive.read(path)
        estimator = cls(**contents["parameters"])
        estimator.__dict__.update(contents["state"])
        return estimator

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "converged_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _fitted_state(self) -> dict[str, Any]:
        items = vars(self).items()
        return {name: x for name, x in items if name in _PRIVATE_STATE or name.endswith("_")}

    def _adapt(
        self,
        rng: np.random.Generator,
        X: Any,
        sample_weight: Any,
        settings: Settings,
        *,
        is_stream: bool,
    ) -> tuple[np.ndarray, np.ndarray, Prior, np.ndarray]:
        """The rows as the family sees them, their weights, the prior, and the log Jacobians."""
        for name in self._fitted_state():  # a fit that fails leaves the estimator unfitted
            delattr(self, name)
        table = as_table(X, may_be_text=defaults.may_take_text(self.family))
        validate_data(self, X, skip_check_array=True)
        counts = weights.checked(sample_weight, len(table), is_whole_table=not is_stream)
        chosen = defaults.choices(self.family, list(table.columns))
        named, auto = (defaults.places_named(chosen, name) for name in ("categorical", "auto"))
        self._columns = Columns.of(table, named, auto, is_stream=is_stream)
        cells = self._columns.encode(table, auto, is_training=True)
        family, self._units, counts = defaults.adapt(
            chosen, self._columns, cells, counts, self.resolution, is_stream=is_stream
        )
        rows = training_rows(rng, cells, family, self._columns, self._units)
        learn = settings.concentration is None
        prior = Prior(family, settings.concentration or 1.0, settings.discount, learn)
        return rows, counts, prior, self._units.log_density_shift(cells)

    def _search(
        self,
        rng: np.random.Generator,
        rows: np.ndarray,
        counts: np.ndarray,
        prior: Prior,
        shifts: np.ndarray,
        settings: Settings,
        past: np.ndarray | None,
    ) -> Self:
        seated = np.flatnonzero(counts)
        roster = Roster.of(rows, seated, counts[seated], prior.family, shifts)
        rows = rows if counts.all() else rows[:, seated]
        with self._progress(None, " steps") as bar:
            found = Search(rng, rows, counts[seated], prior, settings.search, bar.update).run(past)
        options = {"join": self.join_modes, "keep_numbers": past is not None}
        self._publish(results.of_search(found, rows, roster, **options), None, None)
        if not self.converged_:
            message = f"The bound was still rising after max_iter={self.max_iter} steps."
            warnings.warn(message, ConvergenceWarning, stacklevel=4)
        return self

    def _sample(self, run: Run, num_sweeps: int, bar: tqdm, *, extend: bool) -> Self:
        roster = self._roster
        assert roster is not None
        try:
            while num_sweeps:
                bar.total = run.num_sweeps + num_sweeps
                for run in sampling.advance(run, num_sweeps, keep=True):  # noqa: B020
                    bar.update(run.num_sweeps - bar.n)
                run, num_sweeps = sampling.review(run) if extend else (run, 0)
        except KeyboardInterrupt:
            if run.info:
                self._publish(results.of_run(run, roster, join=self.join_modes), run, roster)
            raise
        self._publish(results.of_run(run, roster, join=self.join_modes), run, roster)
        if not self.converged_:
            worst = max(self.rhat_, key=self.rhat_.__getitem__)
            warnings.warn(
                f"The chains have not converged: R-hat of {worst} is {self.rhat_[worst]:.2f} after "
                f"{self.trace_[worst].shape[1]} sweeps. Run more of them. The draws agree with "
                f"labels_ on {1 - self.uncertainty_.mean():.1%} of the rows, on average.",
                ConvergenceWarning,
                stacklevel=4,
            )
        return self

    def _publish(self, found: Results, run: Run | None, roster: Roster | None) -> None:
        public = {name: value for name, value in found._asdict().items() if name.endswith("_")}
        self.__dict__.update(public, _summary=found.summary, _run=run, _roster=roster)

    def _progress(self, total: int | None, unit: str, done: int = 0) -> tqdm:
        return tqdm(
            total=total, initial=done, unit=unit, disable=not self.progress_bar, leave=False
        )
