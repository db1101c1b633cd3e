"""A fit's public results, from the draws of a sampler or from a variational search."""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from msb_jax import diagnostics, partitions
from msb_jax.estimators.mixture import modes, ties
from msb_jax.estimators.mixture.sampling import MAX_RHAT, Run
from msb_jax.estimators.mixture.summary import Summary
from msb_jax.families import Family
from msb_jax.inference.mixture import predictive, search, seeding
from msb_jax.inference.mixture.predictive import Predictive
from msb_jax.inference.mixture.state import State
from msb_jax.inference.mixture.table import unblocked
from msb_jax.inference.mixture.variational import Prior

_DENSITY_ROWS = 2**17  # rows * states; with more rows, the states' densities differ less


class Roster(NamedTuple):
    """How the rows that inference sees stand to those that the user gave."""

    num_rows: int
    seated: np.ndarray  # the user's row for each of them
    others: np.ndarray  # (columns, rows) of those that it does not see
    log_constant: float  # of the likelihood, in the user's units

    @classmethod
    def of(
        cls,
        rows: np.ndarray,
        seated: np.ndarray,
        weights: np.ndarray,
        family: Family,
        log_jacobians: np.ndarray,
    ) -> "Roster":
        constants = predictive.in_pieces(family.log_base, rows, len(rows)) + log_jacobians
        others = rows[:, np.bincount(seated, minlength=rows.shape[1]) == 0]
        return cls(rows.shape[1], seated, others, float(constants[seated] @ weights))

    def spread(self, values: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Values (..., seated rows), and those for the others, in the user's order."""
        spread = np.empty((*values.shape[:-1], self.num_rows), values.dtype)
        spread[..., np.bincount(self.seated, minlength=self.num_rows) == 0] = others
        spread[..., self.seated] = values
        return spread

    def label(
        self, summary: Summary, labels: np.ndarray, uncertainty: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Labels and their uncertainty for all rows. The others join their likeliest cluster."""
        chances = np.zeros((0, 1))
        if self.others.size:
            chances = summary.probabilities(self.others)[:, :-1]
        return self.spread(labels, chances.argmax(1)), self.spread(uncertainty, 1 - chances.max(1))


class Results(NamedTuple):
    summary: Summary
    labels_: np.ndarray
    uncertainty_: np.ndarray
    partitions_: np.ndarray
    n_clusters_: int
    n_clusters_probs_: np.ndarray
    concentration_: float
    trace_: dict[str, np.ndarray]
    rhat_: dict[str, float]
    ess_: dict[str, float]
    converged_: bool
    n_iter_: int


def of_run(run: Run, roster: Roster, *, join: bool) -> Results:
    states = [
        jax.tree.map(lambda x, chain=chain: x[chain], snapshot)
        for snapshot in (run.kept | {run.num_sweeps: run.state}).values()
        for chain in range(run.num_chains)
    ]
    places, trace = np.argsort(run.order), run.trace
    rows, weights = unblocked(run.table.rows)[:, places], run.table.weights.ravel()[places]
    draws = np.array([state.labels[places] for state in states])
    densities = [_predictive(state, run.model.discount) for state in states]
    rng = np.random.default_rng(run.teams[0].seeds[0])
    others = [_seat(rng, *pair, roster.others) for pair in zip(states, densities, strict=True)]
    everyone = roster.spread(draws, np.array(others))
    labels = components = _summarise(draws, rows)
    if join and states[0].family.learns:
        for draw, state, density in zip(everyone, states, densities, strict=True):
            draw[:] = modes.join(density)[np.cumsum(state.sums[0] > 0) - 1][draw]
        draws = everyone[:, roster.seated]
        labels = _summarise(draws, rows)
        components = np.unique_inverse(labels * (components.max() + 1) + components)[1]
    clusters = np.zeros(components.max() + 1, int)
    clusters[components] = labels

    family = jax.tree.map(_mean, *(state.family for state in states))
    concentration = float(trace.get("concentration", states[0].concentration).mean())
    prior = Prior(family, concentration, run.model.discount, run.model.learn_concentration)
    filled = seeding.fill(family, rows, components)
    sums = predictive.sums_given(rng, family, rows, filled, weights, components)
    stride = (len(states) // max(_DENSITY_ROWS // len(places), 16)) | 1  # odd, to meet every chain
    summary = Summary(prior, sums, clusters, densities[::stride])

    trace["log_evidence"] = trace["log_evidence"] + roster.log_constant
    rhat = {name: diagnostics.rhat(values) for name, values in trace.items()}
    return Results(
        summary,
        *roster.label(summary, labels, partitions.uncertainty(labels, draws)),
        everyone,
        summary.num_clusters,
        np.bincount(trace["num_clusters"].ravel()) / trace["entropy"].size,
        concentration,
        trace,
        rhat,
        {name: diagnostics.ess(values) for name, values in trace.items()},
        all(value < MAX_RHAT for value in rhat.values()),
        run.num_sweeps,
    )


def of_search(
    found: search.Result, rows: np.ndarray, roster: Roster, *, join: bool, keep_numbers: bool
) -> Results:
    """A stream's clusters are numbered as they appeared, and need have no row in this batch."""
    fit, count = found.fit, found.fit.sums.shape[1]
    state = Predictive.given(fit.prior.family, fit.totals, *fit.prior[1:3])
    clusters = pd.factorize(modes.join(state) if join else np.arange(count))[0]
    if not keep_numbers:
        sizes = np.bincount(clusters[found.labels], minlength=count)
        clusters = np.where(sizes, np.argsort(np.argsort(-sizes, kind="stable")), -1)[clusters]
    order = np.argsort(clusters % (count + 1), kind="stable")  # which a later batch will keep
    summary = Summary(fit.prior, fit.totals[:, order], clusters[order], [state])
    labels, certainties = clusters[found.labels], found.certainties.astype(float)
    doubtful = np.flatnonzero(np.bincount(clusters + 1)[labels + 1] * (certainties < 0.9999) > 1)
    if len(doubtful):  # the doubt may lie between components of one cluster
        chances = summary.probabilities(rows[:, doubtful])
        certainties[doubtful] = chances[np.arange(len(doubtful)), labels[doubtful]]
    bounds, counts = np.transpose(found.history)[:, None]
    labels, uncertainty = roster.label(summary, labels, 1 - certainties)
    return Results(
        summary,
        labels,
        uncertainty,
        labels[None],
        summary.num_clusters,
        np.eye(count + 1)[count],
        fit.prior.concentration,
        {"lower_bound": bounds + roster.log_constant, "num_clusters": counts.astype(int)},
        {},
        {},
        found.converged,
        len(found.history),
    )


def _summarise(draws: np.ndarray, rows: np.ndarray) -> np.ndarray:
    labels = partitions.seat_strays(partitions.minimize_vi(draws), draws)
    return partitions.by_size(ties.unite(labels, rows))


def _predictive(state: State, discount: float) -> Predictive:
    sums = state.sums[:, state.sums[0] > 0]
    return Predictive.given(state.family, sums, state.concentration, discount)


def _seat(rng: np.random.Generator, state: State, law: Predictive, rows: np.ndarray) -> np.ndarray:
    """A draw of an occupied slot for each of the rows that the sampler left out."""

    def draw(rows: np.ndarray) -> np.ndarray:
        logs = law.log_joint(rows)[:-1]
        return np.flatnonzero(state.sums[0])[np.argmax(logs + rng.gumbel(size=logs.shape), axis=0)]

    if not rows.size:
        return np.zeros(0, int)
    return predictive.in_pieces(draw, rows, predictive.numbers_per_row([law], rows))


def _mean(*draws: np.ndarray) -> np.ndarray:
    """It is exact for a value that never changes."""
    return np.asarray(draws[0] + np.mean(np.subtract(draws, draws[0]), axis=0))
