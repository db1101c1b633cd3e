"""The four large synthetic tables on which mixtures are compared."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

# Rows, columns, clusters, and the standard deviation of the clusters' centres.
SHAPES = [(10_000, 2, 10, 10), (100_000, 2, 20, 15), (100_000, 16, 20, 2), (20_000, 32, 10, 1.5)]
HELD_OUT = 10_000


def draw(num_rows, size, num_clusters, spread, seed=0):
    """Rows, their clusters, and rows to hold out."""
    rng = np.random.default_rng(seed)
    weights = rng.dirichlet(np.full(num_clusters, 5.0))
    centres = spread * rng.normal(size=(num_clusters, size))
    labels = rng.choice(num_clusters, num_rows + HELD_OUT, p=weights)
    rows = rng.normal(size=(len(labels), size))
    for label, centre in enumerate(centres):
        root = rng.normal(size=(2 * size, size)) / np.sqrt(2 * size)
        rows[labels == label] = centre + rows[labels == label] @ np.linalg.cholesky(root.T @ root).T
    return rows[:num_rows], labels[:num_rows], rows[num_rows:]


def mean_log_density(rows, weights, means, covariances):
    """Of a peer's mixture, rebuilt from its parameters so that it integrates to one."""
    parts = [
        stats.multivariate_normal.logpdf(rows, *p) for p in zip(means, covariances, strict=True)
    ]
    return logsumexp(parts, axis=0, b=(weights / weights.sum())[:, None]).mean()
