"""Rows as features, their sums by cluster, and their likelihoods under clusters' parameters."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from msb_jax._core.arrays import Values, namespace, product
from msb_jax._core.fusion import on_cpu
from msb_jax._core.lanes import add_at
from msb_jax.families import Family
from msb_jax.families._family import Completion

OVERFLOW = "A row's density overflowed: the prior's mean or scale is far from the data's."
_HOST_NUMBERS = 2**20


def most_gaps(family: Family, rows: np.ndarray) -> int:
    return int(family.latent(rows).sum(0).max())


def features(family: Family, rows: Values) -> Values:
    """The family's statistics below a line of ones, whose sum is a cluster's size."""
    xp = namespace(rows)
    return xp.concatenate([xp.ones((1, rows.shape[1])), family.statistics(rows)])


def tally(features: Values, shares: Values) -> Values:
    """Sums (features, clusters), for each row's shares (clusters, rows) in them."""
    return product(features, shares.T)


def tally_at(features: Array, weights: Array, labels: Array, num_slots: int) -> Array:
    """`tally` for whole rows. On a GPU, many writes to a few slots would wait on each other."""
    if on_cpu():
        return add_at(jnp.zeros((num_slots, len(features))), labels, (features * weights).T).T
    return tally(features, jnp.where(labels == np.arange(num_slots)[:, None], weights, 0))


def tally_labels(
    family: Family, rows: np.ndarray, weights: np.ndarray, labels: np.ndarray, num_clusters: int
) -> np.ndarray:
    """`tally` on the host, for any number of rows."""
    slots = np.arange(num_clusters)[:, None]
    step = max(_HOST_NUMBERS // (len(features(family, rows[:, :1])) + num_clusters), 1)
    cuts = (slice(start, start + step) for start in range(0, len(labels), step))
    parts = (tally(features(family, rows[:, c]), weights[c] * (labels[c] == slots)) for c in cuts)
    return sum(parts, np.zeros(()))


def coefficients(natural: Values) -> Values:
    """Natural parameters as (clusters, features), the layout in which a CPU multiplies fastest."""
    return namespace(natural).pad(natural.T, ((0, 0), (1, 0)))


def log_likelihoods(
    family: Family, coefficients: Values, rows: Values, most: int
) -> tuple[Values, Values, Completion | None]:
    """(clusters, rows) without `Family.log_base`, the rows' features, and their completion."""
    found = features(family, rows)
    logs = product(coefficients, found)
    completion = family.complete(coefficients[:, 1:].T, rows, most) if most else None
    return logs + completion.log_mass if completion else logs, found, completion
