"""Probabilities for counts over linked categories."""

import warnings
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted
from tqdm.auto import tqdm

from msb_jax import generators
from msb_jax._core import checks
from msb_jax._core.connectivity import require_irreducible
from msb_jax._core.seeds import host_generator
from msb_jax.inference.msb import limits
from msb_jax.inference.msb.posterior import solve
from msb_jax.inference.msb.prior import Prior
from msb_jax.inference.msb.rate import RatePosterior, dirichlet_log_evidence, learn_rate
from msb_jax.inference.workers import sharing_the_mesh


class MSBSmoother(BaseEstimator):
    """Estimate the probabilities of categories, letting neighbours share what they have seen.

    The probabilities have an MSB prior whose chain walks on a graph of the categories.

    Args:
        graph: "path" for ordered categories, "cycle" for directions or times of day, "grid" for
            an array of counts with any number of axes, or a connected adjacency matrix.
        rate: the rate along an edge; higher is smoother, and closer to the prior mean. By
            default it is learned, and averaged over.
        random_state: a seed, a JAX key or a NumPy generator.
        prior_mean: positive weights in the shape of the counts. By default they are equal (on a
            directed graph, the walk's stationary law).
        num_draws, tol, budget: as for `infer.msb_posterior`.
        progress_bar: show progress on standard error.

    Attributes:
        probabilities_, probabilities_error_: the posterior mean, and its Monte Carlo error.
        draws_: (num_draws, *counts.shape) from the posterior.
        rate_: the given rate, or its posterior median.
        log_evidence_, log_evidence_error_: the log probability of the observations in order.
        log_bayes_factor_: that, less the same for a Dirichlet prior with the same mean and a
            learned concentration. Above zero, the graph helps.
        methods_: the posterior weight that each method carried. "normal" is an approximation.
        converged_: whether the errors are within the tolerance. If not, fit warns.

    >>> fit = MSBSmoother(rate=1.0).fit([3, 1])
    >>> print(fit.probabilities_)
    [0.6667 0.3333]
    """

    def __init__(
        self,
        graph: Any = "path",
        rate: float | None = None,
        random_state: Any = 0,
        *,
        prior_mean: Any = None,
        num_draws: int = 1000,
        tol: float = 0.1,
        budget: float = 100.0,
        progress_bar: bool = False,
    ) -> None:
        self.graph = graph
        self.rate = rate
        self.random_state = random_state
        self.prior_mean = prior_mean
        self.num_draws = num_draws
        self.tol = tol
        self.budget = budget
        self.progress_bar = progress_bar

    @sharing_the_mesh()
    def fit(self, counts: Any, y: None = None) -> Self:
        """Fit one count for each category, those never seen included.

        A pandas series whose labels are out of order, or have gaps, is refused.
        """
        mean = self.prior_mean
        if isinstance(counts, pd.Series):
            if isinstance(self.graph, str):
                _require_in_order(counts)
            if isinstance(mean, pd.Series):
                mean = mean.reindex(counts.index)
        counts = checks.counts("counts", np.array(counts, float))
        shape = counts.shape
        unit = Prior(self._unit_generator(shape, mean))
        counts = limits.counts(counts.ravel(), unit.num_states)
        aim = limits.aim(self.num_draws, self.tol, self.budget, unit.num_states)
        rng = np.random.default_rng(host_generator(self.random_state).integers(2**63))
        rate = None if self.rate is None else float(self.rate)
        if rate is not None:
            checks.require("rate", rate, lambda r: (r >= 1e-30) & (r <= 1e30), "from 1e-30 to 1e30")
        with tqdm(unit=" runs", disable=not self.progress_bar, leave=False) as bar:
            aim = aim._replace(after_run=bar.update)
            if rate is None:
                found, self._rate = learn_rate(rng, unit, counts, aim)
            else:
                found = solve(rng, unit.scaled(rate), counts, aim)
                self._rate = RatePosterior(np.array([rate]), np.zeros(1), [found.method])

        self.probabilities_ = found.mean.reshape(shape)
        self.probabilities_error_ = found.mean_error.reshape(shape)
        self.draws_ = found.draws.reshape(-1, *shape)
        self.rate_ = float(self._rate.quantile(np.array(0.5)))
        self.log_evidence_, self.log_evidence_error_ = found.log_moment, found.log_moment_error
        self.log_bayes_factor_ = found.log_moment - dirichlet_log_evidence(unit.law, counts)
        self.methods_ = self._rate.weights_by_method()
        self.converged_ = found.converged
        if found.shortfall:
            warnings.warn(found.shortfall, ConvergenceWarning, stacklevel=3)
        return self

    def interval(self, level: float = 0.9) -> np.ndarray:
        """The lower and upper ends (2, *counts.shape) of each central credible interval."""
        check_is_fitted(self)
        return np.quantile(self.draws_, checks.tails(level), axis=0)

    def rate_interval(self, level: float = 0.9) -> np.ndarray:
        """The ends of the rate's central credible interval."""
        check_is_fitted(self)
        return self._rate.quantile(checks.tails(level))

    def _unit_generator(self, shape: tuple[int, ...], mean: Any) -> np.ndarray:
        size = int(np.prod(shape))
        limits.states(size)
        if size < 2:
            raise ValueError(f"Smoothing needs at least two categories, but there are {size}.")
        if mean is not None:
            mean = np.array(mean, float)
            if mean.shape != shape:
                raise ValueError(f"prior_mean has the shape {mean.shape}, but counts has {shape}.")
            checks.require("prior_mean", mean, checks.is_positive, "positive and finite")
            mean = mean.ravel()
        with jax.enable_x64(True):
            adjacency = _adjacency(self.graph, shape)
            generator = np.asarray(generators.from_graph(adjacency, 1.0, stationary=mean))
        require_irreducible("graph", generator)
        return generator


def _adjacency(graph: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Edge weights off the diagonal."""
    size = int(np.prod(shape))
    if not isinstance(graph, str):
        adjacency = np.array(graph.toarray() if hasattr(graph, "toarray") else graph, float)
        if adjacency.shape != (size, size):
            raise ValueError(
                f"counts has {size} entries, so graph must have the shape {(size, size)}, "
                f"not {adjacency.shape}."
            )
        return adjacency
    if graph not in ("path", "cycle", "grid"):
        raise ValueError(f"graph must be 'path', 'cycle', 'grid' or a matrix, not {graph!r}.")
    if graph != "grid" and len(shape) > 1:
        raise ValueError(f"counts has the shape {shape}. A {graph} takes a vector; try 'grid'.")
    return np.array(
        generators.cycle(size, 1.0) if graph == "cycle" else generators.grid(shape, 1.0)
    )


def _require_in_order(counts: pd.Series) -> None:
    """``value_counts`` sorts by frequency, and leaves out the values that never occur."""
    labels = counts.index
    if labels.dtype.kind in "fiu":
        steps = np.diff(labels.to_numpy(float))
        is_sound = np.allclose(steps, steps[:1], rtol=1e-3, atol=0)
    elif labels.dtype.kind in "mM" or labels.dtype in ("category", "interval"):
        is_sound = labels.is_monotonic_increasing
    else:
        is_sound = not (counts.name == "count" and counts.is_monotonic_decreasing)
    if not is_sound and len(labels) > 2:
        raise ValueError(
            f"The labels of counts, which begin {labels[:4].tolist()}, may be out of order or have "
            "gaps. Use counts.reindex(every_label, fill_value=0), or pass counts.to_numpy() if "
            "they are as you mean them."
        )
