"""What a mixture says of new rows, given the sums of its clusters. It runs on the host."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from msb_jax._core.arrays import logsumexp
from msb_jax._core.noise import HostNoise
from msb_jax.families import Family
from msb_jax.inference.mixture.tallies import coefficients, log_likelihoods, most_gaps, tally_labels

_NUMBERS_PER_CALL = 2**20
_FILLINGS = 12


class Predictive(NamedTuple):
    """The Chinese restaurant's rule, for one state. The last cluster is a new one."""

    family: Family
    sums: np.ndarray  # (statistics, clusters)
    seats: np.ndarray  # the weights, unnormalised

    @classmethod
    def given(
        cls, family: Family, sums: np.ndarray, concentration: float, discount: float
    ) -> "Predictive":
        """``sums`` are of features, with no empty cluster."""
        taken = np.minimum(sums[0], 1) * discount
        seats = np.append(sums[0] - taken, concentration + taken.sum())
        return cls(family.unrounded(), np.pad(sums[1:], ((0, 0), (0, 1))), seats)

    def log_joint(self, rows: np.ndarray) -> np.ndarray:
        """log p(cluster, row), as (clusters, rows)."""
        log_weights = np.log(self.seats / self.seats.sum())[:, None]
        return log_weights + self.family.log_predictive(self.sums, rows)

    def draw_log_density(self, noise: HostNoise, rows: np.ndarray) -> np.ndarray:
        """Under one draw of the clusters and weights. The new clusters stay integrated out."""
        slopes = coefficients(self.family.draw(noise, self.sums[:, :-1]))
        known = log_likelihoods(self.family, slopes, rows, most_gaps(self.family, rows))[0]
        new = self.family.log_predictive(self.sums[:, -1:], rows)
        log_weights = noise.log_gamma(self.seats)[:, None]
        logs = np.vstack([known + self.family.log_base(rows), new]) + log_weights
        return logsumexp(logs) - logsumexp(log_weights)

    def sample(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Independent rows, and the clusters that they came from."""
        clusters = rng.choice(len(self.seats), count, p=self.seats / self.seats.sum())
        pieces = np.array_split(clusters, -(-count * len(self.sums) // _NUMBERS_PER_CALL))
        draws = (self.family.draw(HostNoise(rng), self.sums[:, piece]) for piece in pieces)
        return np.hstack([self.family.sample(rng, natural) for natural in draws]), clusters


def in_pieces(
    compute: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, numbers_per_row: int
) -> np.ndarray:
    """A function of rows on the last axis, in bounded memory."""
    step = max(_NUMBERS_PER_CALL // numbers_per_row, 1)
    parts = [compute(rows[:, start : start + step]) for start in range(0, rows.shape[1], step)]
    return np.concatenate(parts, axis=-1)


def numbers_per_row(states: Sequence[Predictive], rows: np.ndarray) -> int:
    """The size of the arrays that scoring takes."""
    per_cluster = len(rows) + most_gaps(states[0].family, rows) ** 2
    return len(states[0].sums) + max(len(state.seats) for state in states) * per_cluster


def log_density(states: Sequence[Predictive], rows: np.ndarray) -> np.ndarray:
    """Averaged over the states."""

    def compute(rows: np.ndarray) -> np.ndarray:
        return logsumexp(np.array([logsumexp(state.log_joint(rows)) for state in states]))

    return in_pieces(compute, rows, numbers_per_row(states, rows)) - np.log(len(states))


def impute(states: Sequence[Predictive], rows: np.ndarray) -> np.ndarray:
    """Each missing cell's mean given the rest of its row, or its likeliest category."""

    def expectation(state: Predictive, rows: np.ndarray) -> np.ndarray:
        means = state.family.predictive_mean(state.sums, rows)
        return np.sum(means * softmax(state.log_joint(rows), axis=0), axis=1)

    def compute(rows: np.ndarray) -> np.ndarray:
        total = sum(expectation(state, rows) for state in states) / len(states)
        return np.where(np.isnan(rows), states[0].family.nearest_rows(np.asarray(total)), rows)

    return in_pieces(compute, rows, numbers_per_row(states, rows))


def sums_given(
    rng: np.random.Generator,
    family: Family,
    rows: np.ndarray,
    filled: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
) -> np.ndarray:
    """The sums of a partition, averaged over draws of its latent cells that start at ``filled``."""
    sums = tally_labels(family, filled, weights, labels, labels.max() + 1)
    gaps = family.latent(rows).any(0)
    for cluster in np.unique(labels[gaps]):
        own = gaps & (labels == cluster)
        members = (rows[:, own], filled[:, own], weights[own])
        sums[:, [cluster]] = _refill(HostNoise(rng), family, sums[:, [cluster]], *members)
    return sums


def _refill(
    noise: HostNoise,
    family: Family,
    sums: np.ndarray,
    rows: np.ndarray,
    filled: np.ndarray,
    weights: np.ndarray,
) -> np.ndarray:
    """Gibbs steps for one cluster's parameters and its incomplete rows."""
    most, zeros = most_gaps(family, rows), np.zeros(len(weights), int)

    def fill(natural: np.ndarray, rows: np.ndarray) -> np.ndarray:
        completion = family.complete(natural, rows, most)
        return completion.fill(noise, zeros[: rows.shape[1]]) if completion else rows

    fixed, draws = sums - tally_labels(family, filled, weights, zeros, 1), [sums]
    for _ in range(_FILLINGS):
        filled = in_pieces(partial(fill, family.draw(noise, draws[-1][1:])), rows, len(rows) * most)
        draws.append(fixed + tally_labels(family, filled, weights, zeros, 1))
    return np.mean(draws[_FILLINGS // 3 :], axis=0)
