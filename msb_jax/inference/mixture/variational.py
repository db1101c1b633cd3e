"""Steps of stick-breaking variational inference. Each full step and each merger raises the bound.

The rows are visited on the device. What belongs to the clusters is small and changes shape, so it
stays on the host, where it compiles nothing.
"""

from typing import NamedTuple

import numpy as np

from msb_jax.families import Family
from msb_jax.inference.mixture import sticks
from msb_jax.inference.mixture.responsibilities import Rows, Visit
from msb_jax.inference.mixture.tallies import OVERFLOW

_EMPTY = 1e-6  # of a row
_RELEARNING_STEPS = 4


class Prior(NamedTuple):
    family: Family
    concentration: float
    discount: float
    learn_concentration: bool


class Fit(NamedTuple):
    """The laws of the clusters' parameters and sticks are the best for these sums."""

    prior: Prior
    sums: np.ndarray  # (features, clusters) over the present rows
    past: np.ndarray  # the same over earlier batches, whose rows are gone
    entropy: float = np.nan  # of the present rows' labels and latent cells
    bound: float = -np.inf  # without `Family.log_base`

    @property
    def totals(self) -> np.ndarray:
        return self.sums + self.past

    def keep(self, kept: np.ndarray) -> "Fit":
        return self._replace(sums=self.sums[:, kept], past=self.past[:, kept])


class Step(NamedTuple):
    fit: Fit
    visit: Visit
    partners: np.ndarray
    evidences: np.ndarray  # of each cluster


def step(fit: Fit, rows: Rows, blocks: range, partner_rank: int | None = 0) -> Step:
    """Update the rows' shares and what is learned, given the clusters; then the clusters."""
    fit = fit.keep(fit.totals[0] > _EMPTY * min(fit.totals[0].max(), 1))
    (family, concentration, discount, learn_concentration), totals = fit.prior, fit.totals
    natural = family.expected(totals[1:])
    log_weights = sticks.log_weights(totals[0], concentration, discount)
    partners = _partners(natural, totals, partner_rank)
    visit = rows.visit(family, natural, log_weights, partners, blocks)
    entropy = visit.total - log_weights @ visit.sums[0] - np.sum(natural * visit.sums[1:])

    if learn_concentration:
        concentration = sticks.best_concentration(visit.sums[0] + fit.past[0], discount)
    family = family.learn(natural.sum(1), len(log_weights), None)
    prior = fit.prior._replace(family=family, concentration=concentration)
    fit = Fit(prior, visit.sums, fit.past, entropy)
    evidences = family.log_evidence(fit.totals[1:])
    if not np.isfinite(evidences.sum() + entropy):
        raise FloatingPointError(OVERFLOW)
    return Step(_bounded(fit, evidences.sum()), visit, partners, evidences)


def stochastic_step(fit: Fit, rows: Rows, blocks: range, share: float, rate: float) -> Fit:
    """A natural-gradient step from a minibatch that holds this share of the weight."""
    fit = fit.keep(fit.totals[0] > _EMPTY * min(fit.totals[0].max(), 1))
    new = step(fit, rows, blocks, None).fit
    return Fit(fit.prior, (1 - rate) * fit.sums + rate / share * new.sums, fit.past)


def with_better_family(fit: Fit, fresh: Family) -> Fit:
    """Relearn the family from a fresh start, and take that if it suits the clusters better.

    A prior that has learned one shared, wide shape would otherwise undo any birth.
    """
    old, sums = fit.prior.family, fit.totals[1:]
    if not old.learns:
        return fit
    for _ in range(_RELEARNING_STEPS):
        fresh = fresh.learn(fresh.expected(sums).sum(1), sums.shape[1], None)
    best = max(old, fresh, key=lambda f: f.log_evidence(sums).sum() + f.log_hyperprior())
    return fit._replace(prior=fit.prior._replace(family=best))


def merge(last: Step) -> Fit:
    """Merge those clusters with their partners that raise the bound. None merges twice."""
    fit, partners, every = last.fit, last.partners, np.arange(len(last.partners))
    (family, concentration, discount, _), totals = fit.prior, fit.totals
    evidences = family.log_evidence((totals + totals[:, partners])[1:])
    evidences -= last.evidences + last.evidences[partners]
    sizes = np.tile(totals[0], (len(every) + 1, 1))
    sizes[every, partners], sizes[every, every] = totals[0] + totals[0, partners], 0
    orders = sticks.log_evidence(sizes, concentration, discount)
    # Earlier batches are taken to have overlapped as this one does.
    present, past = (x[0] + x[0, partners] for x in (fit.sums, fit.past))
    losses = last.visit.overlaps * (1 + past / np.maximum(present, 1))
    gains = np.where(
        (partners != every) & (present > 0.01 * past.clip(max=100)), evidences - losses, -np.inf
    )
    gains += orders[:-1] - orders[-1]

    free, absorbed = np.ones(len(every), bool), []
    for cluster in np.argsort(-gains)[: np.sum(gains > 0)]:
        if free[cluster] and free[partners[cluster]]:
            free[[cluster, partners[cluster]]] = False
            absorbed.append(cluster)
    if not absorbed:
        return fit
    merged = absorb(last, absorbed)
    merged = _bounded(merged, last.evidences.sum() + evidences[absorbed].sum())
    return merged if merged.bound >= fit.bound else fit


def absorb(last: Step, clusters: list[int]) -> Fit:
    """Merge these clusters with their partners. The earlier of two stays, as a stream needs."""
    kept, gone = np.sort([clusters, last.partners[clusters]], axis=0)
    sums, past = last.fit.sums.copy(), last.fit.past.copy()
    sums[:, kept] += sums[:, gone]
    past[:, kept] += past[:, gone]
    merged = Fit(last.fit.prior, sums, past, last.fit.entropy - last.visit.overlaps[clusters].sum())
    return merged.keep(np.delete(np.arange(len(last.partners)), gone))


def _bounded(fit: Fit, log_evidence: float) -> Fit:
    family, concentration, discount, learn_concentration = fit.prior
    order = sticks.log_evidence(fit.totals[0], concentration, discount)
    hyperpriors = family.log_hyperprior() + learn_concentration * sticks.log_prior(concentration)
    return fit._replace(bound=float(log_evidence + order + fit.entropy + hyperpriors))


def _partners(natural: np.ndarray, totals: np.ndarray, rank: int | None) -> np.ndarray:
    """For each cluster, the other one that fits its rows best, or next best; or else -1."""
    if rank is None:
        return np.full(totals.shape[1], -1)
    fits = totals[1:].T @ natural
    np.fill_diagonal(fits, -np.inf)
    return np.argsort(-fits, axis=1)[:, min(rank, max(len(fits) - 2, 0))]
