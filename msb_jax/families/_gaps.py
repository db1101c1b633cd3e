"""Integrating exp(-z @ form @ z / 2) over the missing entries of z.

A row's gaps are gathered into a small matrix, so the cost is cubic in their number and not in the
number of columns.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from msb_jax._core.arrays import Values, namespace, product
from msb_jax._core.noise import Noise
from msb_jax._core.numerics import contract
from msb_jax.families import _triangles


class Gaps(NamedTuple):
    """For each row and cluster, the normal law of the missing entries given the others."""

    points: Values  # (size, rows), with zeros in the gaps
    index: Values  # (most, rows) of the gaps, padded with entries that are present
    used: Values  # (most, rows), false for that padding
    mean: Values  # (most, rows, clusters)
    covariance: Values  # (most, most, rows, clusters)
    log_det: Values  # (rows, clusters), of the precision
    fall: Values  # (rows, clusters), of the quadratic form when the means replace the zeros

    @classmethod
    def of(cls, form: Values, points: Values, most: int) -> "Gaps":
        """``form`` is (size, size, clusters), and ``points`` has NaN in its gaps."""
        xp, size = namespace(points), len(points)
        missing, rows = xp.isnan(points), np.arange(points.shape[1])
        points, turns = xp.where(missing, 0, points), np.arange(most)[:, None]
        seen = product(np.tri(size), missing.astype(float))
        used = turns < seen[-1]
        index = xp.where(used, (seen[None] <= turns[:, None]).sum(1), 0)

        both = (used[:, None] & used[None])[..., None]
        inner = xp.where(both, form[index[:, None], index[None]], np.eye(most)[..., None, None])
        slopes = product(points.T, form.reshape(size, -1)).reshape(len(rows), size, -1)
        pull = xp.where(used[..., None], -slopes[rows, index], 0)
        covariance, log_det = _triangles.invert(inner)
        mean = contract(covariance, pull)
        return cls(points, index, used, mean, covariance * both, log_det, contract(mean, pull))

    def spread(self, values: Values) -> Values:
        """Values (most, rows, ...) of the gaps as (size, rows, ...), with zeros elsewhere."""
        entries = np.arange(len(self.points))[:, None]
        hits = ((self.index[:, None] == entries) & self.used[:, None]).astype(float)
        extra = (None,) * (values.ndim - 2)
        return sum(hit[..., *extra] * value for hit, value in zip(hits, values, strict=True))

    def moments(self, weights: Array) -> Array:
        """What the gaps add to the sums of z z.T, for weights (clusters, rows)."""
        size, weighted = len(self.points), self.mean * weights.T
        cross = product(self.points, self.spread(weighted))
        inner = self.covariance * weights.T + self.mean[:, None] * weighted[None]
        places = self.index[:, None] * size + self.index[None]
        within = jnp.zeros((size * size, len(weights))).at[places].add(inner)
        return cross + cross.swapaxes(0, 1) + within.reshape(cross.shape)

    def draw(self, noise: Noise, labels: Values) -> Values:
        """The points, with their gaps drawn from the law of each row's own cluster."""
        rows, most = np.arange(len(labels)), len(self.index)
        padding = np.eye(most)[..., None] * ~self.used[None]
        root = namespace(labels).linalg.cholesky((self.covariance[:, :, rows, labels] + padding).T)
        errors = (root * noise.normal(self.index.shape).T[:, None]).sum(-1).T
        return self.points + self.spread(self.mean[:, rows, labels] + errors)
