"""New clusters for a variational search to try."""

import numpy as np

from msb_jax.inference.mixture import seeding
from msb_jax.inference.mixture.variational import Fit, Step

MAX_CLUSTERS = 510
_ROWS_PER_SPLIT = 400
_STRAYS, _STRAY_SEEDS = 48, 3


def propose(
    rng: np.random.Generator, last: Step, rows: np.ndarray, weights: np.ndarray, halvings: int
) -> Fit:
    """Every cluster cut into pieces, the first of which keeps its place and its past."""
    family, sums, past = last.fit.prior.family, last.fit.sums, last.fit.past
    if sums.shape[1] > MAX_CLUSTERS:
        raise ValueError(f"The rows need more than {MAX_CLUSTERS} clusters, which is the limit.")
    labels = last.visit.labels[: len(weights)]
    shares = _ROWS_PER_SPLIT / np.maximum(np.bincount(labels), 1)
    some = np.flatnonzero(rng.random(len(weights)) < shares[labels])
    filled, labels = seeding.fill(family, rows[:, some], labels[some]), labels[some]
    points = seeding.points(family, filled)
    for _ in range(halvings):
        labels = 2 * labels + seeding.halve(rng, points, labels)

    found = seeding.sums(family, filled, weights[some], labels)
    pieces = np.pad(found, ((0, 0), (0, (sums.shape[1] << halvings) - found.shape[1])))
    pieces = pieces.reshape(*sums.shape, -1)
    splits = pieces[0, :, 0] > 0
    pieces *= (sums[0] / np.where(splits, pieces[0].sum(1), 1))[:, None]
    later = pieces[:, :, 1:][:, splits[:, None] & (pieces[0, :, 1:] > 0)]
    born = np.hstack([later, _strays(rng, last, rows, weights)])
    sums = np.hstack([np.where(splits, pieces[:, :, 0], sums), born])
    return Fit(last.fit.prior, sums, np.hstack([past, 0 * born]))


def _strays(
    rng: np.random.Generator, last: Step, rows: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Sums for a few clusters of the rows that are fitted worst."""
    family, count = last.fit.prior.family, min(_STRAYS, len(weights) // 8 + 1)
    fits = last.visit.log_normalisers[: len(weights)] + family.log_base(rows)
    worst = np.argpartition(fits, count - 1)[:count]
    labels = seeding.scatter(rng, seeding.points(family, rows[:, worst]), _STRAY_SEEDS, count)
    return seeding.sums(family, rows[:, worst], weights[worst], labels)
