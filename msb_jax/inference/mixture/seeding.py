"""Rough partitions to start from. They are heuristics, and no result rests on their being right."""

import numpy as np

from msb_jax.families import Family
from msb_jax.inference.mixture.tallies import tally_labels

_LLOYD_STEPS = 4
_ROWS_PER_CALL = 2**14


def points(family: Family, rows: np.ndarray) -> np.ndarray:
    """Centred coordinates (rows, dimensions), with a missing cell at its column's centre."""
    coordinates = family.coordinates(rows).T
    present = ~np.isnan(coordinates)
    centre = np.where(present, coordinates, 0).sum(0) / np.maximum(present.sum(0), 1)
    return np.where(present, coordinates - centre, 0)


def scatter(rng: np.random.Generator, points: np.ndarray, count: int, sample: int) -> np.ndarray:
    """Labels of up to ``count`` clusters: greedy k-means++ and Lloyd steps, on the first rows."""
    some = points[:sample]
    norms = np.square(some).sum(1)

    def distances(picks: np.ndarray) -> np.ndarray:
        return (norms + norms[picks, None] - 2 * some[picks] @ some.T).clip(0)

    picks = [rng.integers(len(some))]
    least = distances(np.array(picks))[0]
    while len(picks) < count and least.any():
        running = np.cumsum(least)
        trials = np.searchsorted(running, rng.random(4) * running[-1])
        outcomes = np.minimum(least, distances(trials))
        best = outcomes.sum(1).argmin()
        picks, least = [*picks, trials[best]], outcomes[best]
    centres = some[picks]
    for _ in range(_LLOYD_STEPS):
        centres = means(some, _nearest(some, centres))
    return _nearest(points, centres)


def halve(rng: np.random.Generator, points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A side for each row, which cuts each cluster where it looks most like two.

    The cuts tried are across each coordinate, and across a direction of wide spread.
    """
    offsets = points - means(points, labels)[labels]
    members = (labels == np.arange(labels.max() + 1)[:, None]).astype(float)
    directions = rng.normal(size=(len(members), points.shape[1]))
    for _ in range(2 * _LLOYD_STEPS):
        sides = np.einsum("ij,ij->i", offsets, directions[labels]) > 0
        directions = members @ (offsets * sides[:, None])
    views = np.column_stack([np.einsum("ij,ij->i", offsets, directions[labels]), offsets])
    # This ratio is 2 / pi for a normal law and 1 for two points. Only a clear excess counts.
    sizes = np.maximum(members.sum(1, keepdims=True), 1)
    twoness = (members @ np.abs(views)) ** 2 / np.maximum(sizes * (members @ views**2), 1e-300)
    twoness[:, :1] += 0.5 / np.sqrt(sizes)
    return views[np.arange(len(labels)), twoness.argmax(1)[labels]] > 0


def means(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    members = (labels == np.arange(labels.max() + 1)[:, None]).astype(float)
    return members @ points / np.maximum(members.sum(1), 1)[:, None]


def fill(family: Family, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The rows, with each latent cell at the mean of its cluster, or failing that of its column."""
    latent = family.latent(rows)
    if not latent.any():
        return rows
    rows = rows.copy()
    for column, gaps in zip(rows, latent, strict=True):
        if gaps.any():
            known, length = column[~gaps], labels.max() + 1
            totals, counts = (np.bincount(labels[~gaps], w, length) for w in (known, None))
            typical = known.mean() if len(known) else 0
            column[gaps] = np.where(counts, totals / np.maximum(counts, 1), typical)[labels[gaps]]
    return rows


def sums(family: Family, rows: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return tally_labels(family, fill(family, rows, labels), weights, labels, labels.max() + 1)


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Labels with no gaps in their numbering."""
    halves, starts = np.square(centres).sum(1) / 2, range(0, len(points), _ROWS_PER_CALL)
    parts = [(points[i : i + _ROWS_PER_CALL] @ centres.T - halves).argmax(1) for i in starts]
    labels = np.concatenate(parts)
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
