"""Gaussian components under a normal-inverse-Wishart prior.

Inside a sampler every array carries *trailing* batch axes, for slots and then chains, so that a
vector unit works across chains however few columns the data have.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln
from jax.typing import DTypeLike

from msb_jax._core import checks
from msb_jax._core.numerics import contract

_SCATTER_NUMBERS = 2**22  # chains are summed together while their outer products fit in this


class Components(NamedTuple):
    """The posteriors of components with ``size`` rows each. Their predictives are Student t."""

    size: Array  # the number of rows
    mean: Array  # (d, ...)
    inverse_scale: Array  # (d, d, ...)
    log_det_scale: Array


class Comparison(NamedTuple):
    """A row set against components: all that its density and a move of the row need."""

    holds: Array  # whether the row is in the component now
    offset: Array  # (d, ...) from the mean
    direction: Array  # (d, ...) inverse_scale @ offset
    weight: Array  # of the offset's outer product in the scale; negative where the row would leave
    growth: Array  # the factor by which the scale's determinant would change
    log_growth: Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Gaussian:
    """Covariance ~ InverseWishart(df, scale); centre ~ Normal(mean, covariance / mean_precision).

    For data with d columns, ``mean`` is a number or (d,), and ``df`` exceeds d - 1. ``scale`` is a
    positive definite (d, d) matrix, its diagonal (d,), or a multiple of the identity.

    >>> Gaussian(mean=0.0, mean_precision=0.1, df=5.0, scale=0.5).for_columns(2).scale.tolist()
    [[0.5, 0.0], [0.0, 0.5]]
    """

    mean: Any
    mean_precision: Any
    df: Any
    scale: Any

    def for_columns(self, size: int) -> "Gaussian":
        """This prior, checked, with full float64 arrays for data of that many columns."""
        mean, precision, df, scale = (
            np.asarray(x, float) for x in (self.mean, self.mean_precision, self.df, self.scale)
        )
        for name, value, rank in zip(
            vars(self), (mean, precision, df, scale), (1, 0, 0, 2), strict=True
        ):
            if value.ndim > rank or value.shape != (size,) * value.ndim:
                raise ValueError(f"{name} of shape {value.shape} does not fit {size} column(s).")
            checks.require(name, value, np.isfinite, "finite")
        checks.require("mean_precision", precision, checks.is_positive, "positive")
        checks.require("df", df, lambda df: df > size - 1, f"above {size - 1}")
        scale = scale if scale.ndim == 2 else scale * np.eye(size)
        root = np.sqrt(np.abs(scale.diagonal()))
        correlation = scale / np.outer(root, root) if root.all() else -np.eye(size)
        if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation)[0] <= 0:
            raise ValueError("scale must be symmetric and positive definite.")
        return Gaussian(np.full(size, mean), precision, df, scale)

    def posterior(self, data: Array, labels: Array, num_slots: int) -> Components:
        """The components (..., slots, chains) for labels (rows, chains); -1 leaves a row out.

        The prior has a last axis of chains, or of length one. Sums are taken about each centre, so
        that tight and distant clusters do not cancel.
        """
        size, num_chains = data.shape[1], labels.shape[1]

        def moments(chain: tuple[Array, ...]) -> tuple[Array, Array, Array]:
            labels, prior_mean, prior_precision = chain
            total = partial(jax.ops.segment_sum, segment_ids=labels, num_segments=num_slots)
            count, offsets = total(jnp.ones_like(labels)), data - prior_mean[None]
            shifts = total(offsets) / (prior_precision + count)[:, None]
            scatter = total(_outer(offsets - shifts[labels])) + prior_precision * _outer(shifts)
            return count, prior_mean[None] + shifts, scatter

        prior_mean = jnp.broadcast_to(self.mean.T, (num_chains, size))
        chains = (labels.T, prior_mean, jnp.broadcast_to(self.mean_precision, num_chains))
        together = max(_SCATTER_NUMBERS // (len(data) * size**2), 1)
        count, mean, scatter = (x.T for x in lax.map(moments, chains, batch_size=together))
        return Components(count, mean, *_invert(self.scale[:, :, None] + scatter))

    def log_constant(self, count: Array) -> Array:
        """The part of a predictive's log density that depends only on the number of rows."""
        size, (precision, df) = len(self.mean), self.updated(count)
        gammas = gammaln((df + 1) / 2) - gammaln((df + 1 - size) / 2)
        return gammas + size / 2 * jnp.log(precision / (math.pi * (precision + 1)))

    def compare(
        self, components: Components, row: Array, holds: Array, dtype: DTypeLike
    ) -> Comparison:
        """Prepare to take a row (d,) out of the components that hold it, or add it to the others.

        The logarithm is taken in ``dtype``.
        """
        offset = _against(row, components.mean) - components.mean
        direction = contract(components.inverse_scale, offset)
        with_row, _ = self.updated(components.size + 1 - holds)
        without, _ = self.updated(components.size - holds)
        weight = jnp.where(holds, -with_row, without) / jnp.where(holds, without, with_row)
        growth = jnp.maximum(1 + weight * contract(offset, direction), jnp.finfo(row.dtype).eps)
        rounded = jnp.minimum(growth, jnp.finfo(dtype).max).astype(dtype)
        return Comparison(holds, offset, direction, weight, growth, jnp.log(rounded))

    def log_predictive(
        self, components: Components, comparison: Comparison, log_constant: Array
    ) -> Array:
        """The row's log density given each component's other rows, and their `log_constant`."""
        _, df = self.updated(components.size)
        power = jnp.where(comparison.holds, 1 - df, 1 + df) / 2
        return log_constant - components.log_det_scale / 2 - power * comparison.log_growth

    def move(self, components: Components, comparison: Comparison, change: Array) -> Components:
        """Add the row where ``change`` is 1 and remove it where it is -1, in O(d^2) each."""
        _, offset, direction, weight, growth, log_growth = comparison
        count, moves = components.size + change, change != 0
        pull = jnp.where(moves, weight / growth, 0)[None] * direction
        return Components(
            count,
            components.mean + (change / self.updated(count)[0])[None] * offset,
            components.inverse_scale - pull[:, None] * direction[None],
            components.log_det_scale + jnp.where(moves, log_growth, 0),
        )

    def sample(self, components: Components, rng: np.random.Generator) -> np.ndarray:
        """One row from the predictive of each of a vector of components, as (length, d)."""
        size, (precision, df) = len(self.mean), self.updated(components.size)
        root = np.linalg.cholesky(components.inverse_scale.T)
        normal = np.linalg.solve(root.mT, rng.normal(size=(len(df), size, 1)))[..., 0]
        spread = np.sqrt((precision + 1) / (precision * rng.chisquare(df - size + 1)))
        return components.mean.T + spread[:, None] * normal

    def updated(self, count: Array) -> tuple[Array, Array]:
        """The posterior's mean_precision and df after ``count`` rows."""
        return self.mean_precision + count, self.df + count


def _against(row: Array, mean: Array) -> Array:
    return row.reshape(row.shape + (1,) * (mean.ndim - 1))


def _outer(rows: Array) -> Array:
    return rows[:, :, None] * rows[:, None, :]


def _invert(matrices: Array) -> tuple[Array, Array]:
    """Inverses and log determinants of positive definite (d, d, ...), by the sweep operator."""
    index = _against(jnp.arange(len(matrices)), matrices[0])

    def sweep(k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        swept, log_det = carry
        pivot, column = swept[k, k], jnp.where(index == k, -1, swept[k])
        rest = jnp.where((index[:, None] == k) | (index[None] == k), 0, swept)
        return rest - column[:, None] * column[None] / pivot, log_det + jnp.log(pivot)

    swept, log_det = lax.fori_loop(
        0, len(matrices), sweep, (matrices, jnp.zeros_like(matrices[0, 0]))
    )
    return -swept, log_det
