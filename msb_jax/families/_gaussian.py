"""Gaussian components under a normal-inverse-Wishart prior.

With z = (1, row), the prior is a count df and a matrix of moments to which each row adds z z.T.
The natural parameters are half the log determinant of the precision, and the quadratic form in z.
A full covariance is one block of d columns, and a diagonal one is d independent blocks of one.
Inside this file, arrays end in axes of blocks and then of clusters or rows.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, field, replace
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from msb_jax._core import checks
from msb_jax._core.arrays import Values, digamma, gammaln, log, namespace, product, solve_upper
from msb_jax._core.fusion import stored
from msb_jax._core.lanes import lookup
from msb_jax._core.noise import Noise
from msb_jax.families import _hyperprior, _triangles, _wishart
from msb_jax.families._family import STATIC, Completion, Family, centre_of, parameter, per_column
from msb_jax.families._gaps import Gaps

# Squares are raised by this share, which outweighs the rounding of their sums. Otherwise a tight
# cluster far from the origin could get a covariance that is not positive definite.
_GUARD = 1e-13


class _Blocks(Family):
    mean: Any
    mean_precision: Any
    df: Any
    scale: Any
    _: KW_ONLY
    resolution: Any = 0.0
    learn_prior: bool = field(default=False, metadata=STATIC)
    origin: Any = field(default=0.0, repr=False)  # of the statistics; `for_data` sets it

    @property
    @abstractmethod
    def _size(self) -> int:
        """The number of columns in a block."""

    def statistics(self, rows: Values) -> Values:
        xp, points = namespace(rows), self._points(rows)
        count = xp.where(xp.isnan(points[1:]).all(0), 0.0, 1.0)
        points = xp.where(xp.isnan(points), 0, points) * count
        blur = self.resolution.reshape(self._size, -1, 1) ** 2 / 6 * count
        parts = [count[None], points]
        for i in range(1, len(points)):
            square = points[i] ** 2 * (1 + _GUARD) + blur[i - 1]
            parts += [square[None], points[i] * points[i + 1 :]]
        return xp.concatenate(parts).reshape(-1, rows.shape[1])

    def log_base(self, rows: np.ndarray) -> np.ndarray:
        return -math.log(2 * math.pi) / 2 * np.sum(~np.isnan(rows), axis=0)

    def log_evidence(self, sums: Values) -> Values:
        prior, sums = self._prior(), self._split(sums)
        return _log_evidence(prior, sums, _log_constant(prior, sums[0]))

    def evidence_by_chain(self, most_rows: int) -> Callable[[Array], Array]:
        """With the gamma functions tabulated, and the chains kept on the last axis throughout."""

        def tabulate(family: Self) -> tuple[Any, Array]:
            return family._prior(), _log_constant(family._prior(), np.arange(most_rows + 1.0)[None])

        prior, constants = jax.vmap(tabulate, out_axes=(-1, 1))(self)
        num_blocks, num_chains, _ = constants.shape
        starts = np.arange(0, constants.size, most_rows + 1, dtype=np.int32).reshape(
            num_blocks, 1, -1
        )

        def log_evidence(sums: Array) -> Array:
            sums = sums.reshape(-1, num_blocks, sums.shape[1], num_chains)
            places = sums[0].astype(np.int32) + starts
            found = stored(lambda: lookup(constants.ravel(), places), places[0, 0, 0])
            return _log_evidence(prior, sums, found)

        return log_evidence

    def expected(self, sums: Values) -> Values:
        size, (df, moments) = self._size, self._posterior(sums)
        inverse, log_det = _triangles.invert(_triangles.unpack(moments))
        corner = np.eye(len(moments), 1)[..., None] * (size - df) / moments[0]
        gammas = digamma(_wishart.half_dfs(df, size)).sum(0) + size * math.log(2)
        return _natural(gammas - log_det + log(moments[0]), df * _triangles.pack(inverse) + corner)

    def draw(self, noise: Noise, sums: Values) -> Values:
        xp, (df, moments) = namespace(sums), self._posterior(sums)
        factor, log_det, normal = _wishart.bartlett(noise, df, self._size)
        lower = xp.linalg.cholesky(_triangles.unpack(moments).T)
        root = solve_upper(lower.mT, xp.concatenate([normal[None], factor]).T.mT)
        log_det_scale = 2 * xp.log(xp.diagonal(lower, axis1=-2, axis2=-1)[..., 1:]).sum(-1).T
        return _natural(log_det - log_det_scale, _triangles.pack(product(root, root.mT).T))

    def sample(self, rng: np.random.Generator, natural: np.ndarray) -> np.ndarray:
        form = self._form(natural).T
        precision = form[..., 1:, 1:]
        error = np.linalg.cholesky(precision) @ rng.normal(size=(*precision.shape[:-1], 1))
        offsets = np.linalg.solve(precision, error - form[..., 1:, :1])
        return self.origin[:, None] + offsets.T.reshape(len(self.origin), -1)

    def log_predictive(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Student's t, in the cells that are present."""
        df, moments = self._posterior(sums)
        inverse, log_det = _triangles.invert(_triangles.unpack(moments))
        form = _triangles.pack(inverse) * _triangles.multiplicity(moments)
        statistics = self._split(self.unrounded().statistics(rows))
        quadratic = np.moveaxis(form, 0, -1) @ statistics[1:].swapaxes(0, 1)
        log_det = (log_det - np.log(moments[0]))[..., None] * statistics[0][:, None]
        if most := int(self.latent(rows).sum(0).max()):
            gaps = self._gaps(inverse[:, :, 0], rows, most)
            quadratic, log_det = quadratic - gaps.fall.T, log_det + gaps.log_det.T

        present = np.sum(~np.isnan(self._points(rows)[1:]), axis=0)[:, None]
        tail, stretch = df[..., None] - self._size + 1, np.log1p(1 / moments[0])[..., None]
        sizes = np.arange(self._size + 1)
        constants = gammaln((tail + sizes) / 2) - gammaln(tail / 2)
        constants += (tail * stretch - sizes * math.log(math.pi)) / 2
        powers = (tail + present) * np.log1p(np.maximum(quadratic, 0)) + log_det
        return np.where(present, np.take_along_axis(constants, present, -1) - powers / 2, 0).sum(0)

    def predictive_mean(self, sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
        moments = self._posterior(sums)[1]
        offsets = (moments[1 : self._size + 1] / moments[0]).reshape(len(rows), -1, 1)
        if most := int(self.latent(rows).sum(0).max()):
            gaps = self._gaps(_triangles.invert(_triangles.unpack(moments[:, 0]))[0], rows, most)
            offsets = np.where(gaps.used[0], gaps.spread(gaps.mean)[1:].swapaxes(1, 2), offsets)
        return self.origin[:, None, None] + offsets

    def unrounded(self) -> Self:
        return replace(self, resolution=0 * self.resolution)

    @property
    def learns(self) -> bool:
        return self.learn_prior

    def learn(self, total: Values, num_clusters: Values, noise: Noise | None) -> Self:
        if not self.learn_prior:
            return self
        form, log_det = self._form(total[:, None])[..., 0], 2 * self._split(total[:, None])[0, :, 0]
        new = _hyperprior.update(form[1:, 1:], log_det, form[0, 0], num_clusters, noise)
        names = ("mean_precision", "df", "scale")
        shaped = {n: x.reshape(getattr(self, n).shape) for n, x in zip(names, new, strict=True)}
        return replace(self, **shaped)

    def log_hyperprior(self) -> float:
        if not self.learn_prior:
            return 0.0
        scale = self.scale.reshape(self._size, self._size, -1)
        return _hyperprior.log_density(self.mean_precision, self.df, scale)

    def latent(self, rows: Values) -> Values:
        """A block that is wholly missing just drops out."""
        missing = namespace(rows).isnan(rows)
        return missing & ~missing.all(0) & (self._size > 1)

    def complete(self, natural: Values, rows: Values, most: int) -> Completion | None:
        if self._size == 1:
            return None
        gaps = self._gaps(self._form(natural)[:, :, 0], rows, min(most, len(rows) - 1))

        def statistics(weights: Values) -> Values:
            return namespace(weights).pad(_triangles.pack(gaps.moments(weights)), ((1, 0), (0, 0)))

        def fill(noise: Noise, labels: Values) -> Values:
            drawn = self.origin[:, None] + gaps.draw(noise, labels)[1:]
            return namespace(rows).where(self.latent(rows), drawn, rows)

        return Completion((gaps.fall - gaps.log_det).T / 2, statistics, fill)

    def _gaps(self, form: Values, rows: Values, most: int) -> Gaps:
        xp = namespace(rows)
        rows = xp.where(xp.isnan(rows).all(0), self.origin[:, None], rows)
        return Gaps.of(form, self._points(rows)[:, 0], most)

    def _placed(self, rows: np.ndarray) -> Self:
        checks.require("resolution", self.resolution, checks.is_non_negative, "zero or more")
        return replace(self, origin=self.mean if self.learn_prior else centre_of(rows))

    def _points(self, rows: Values) -> Values:
        xp = namespace(rows)
        offsets = (rows - self.origin[:, None]).reshape(self._size, -1, rows.shape[1])
        return xp.concatenate([xp.ones_like(offsets[:1]), offsets])

    def _split(self, sums: Values) -> Values:
        return sums.reshape(-1, len(self.mean) // self._size, sums.shape[1])

    def _prior(self) -> tuple[Values, Values]:
        xp, centre = namespace(self.scale), self._points(self.mean[:, None])
        scale = _triangles.pack(self.scale.reshape(self._size, self._size, -1, 1))
        pull = self.mean_precision.reshape(-1, 1) * _triangles.pack(centre[:, None] * centre[None])
        return self.df.reshape(-1, 1), pull + xp.concatenate([xp.zeros_like(centre), scale])

    def _posterior(self, sums: Values) -> tuple[Values, Values]:
        (df, moments), sums = self._prior(), self._split(sums)
        return df + sums[0], moments + sums[1:]

    def _form(self, natural: Values) -> Values:
        packed = self._split(natural)[1:]
        return _triangles.unpack(-2 * packed / _triangles.multiplicity(packed))


def _log_evidence(prior: tuple[Values, Values], sums: Values, log_constant: Values) -> Values:
    df, moments = prior
    return (log_constant - (df + sums[0]) / 2 * _triangles.log_det(moments + sums[1:])).sum(0)


def _log_constant(prior: tuple[Values, Values], count: Values) -> Values:
    """The part of the log evidence that depends only on the number of rows."""
    (df, moments), size = prior, _triangles.size_of(prior[1]) - 1

    def part(df: Values, precision: Values) -> Values:
        powers = df * size * math.log(2) + (df - size) * log(precision)
        return _wishart.log_normaliser(df, size) + powers / 2

    before = part(df, moments[0]) - df / 2 * _triangles.log_det(moments)
    return part(df + count, moments[0] + count) - before


def _natural(log_det: Values, form: Values) -> Values:
    parts = [log_det[None], -form * _triangles.multiplicity(form)]
    return namespace(form).concatenate(parts).reshape(-1, form.shape[-1]) / 2


class Gaussian(_Blocks):
    """Covariance ~ InverseWishart(df, scale); centre ~ Normal(mean, covariance / mean_precision).

    For data with d columns, ``mean`` is a number or (d,), and ``df`` exceeds d - 1. ``scale`` is a
    positive definite (d, d) matrix, its diagonal (d,), or a multiple of the identity.

    ``resolution`` is the step to which each column was rounded. A row's log density is then
    averaged over errors of up to one step, so that ties do not become clusters. ``learn_prior``
    makes the other parameters only a start; its hyperprior suits columns of about unit variance.

    >>> Gaussian(0.0, mean_precision=0.1, df=5.0, scale=0.5).for_data(np.eye(2)).scale.tolist()
    [[0.5, 0.0], [0.0, 0.5]]
    """

    @property
    def _size(self) -> int:
        return len(self.mean)

    def for_data(self, rows: np.ndarray) -> Self:
        size, ranks = len(rows), {"mean": 1, "mean_precision": 0, "df": 0, "scale": 2}
        mean, precision, df, scale, resolution = (
            parameter(name, getattr(self, name), size, rank)
            for name, rank in (*ranks.items(), ("resolution", 1))
        )
        checks.require("mean_precision", precision, checks.is_positive, "positive")
        checks.require("df", df, lambda df: df > size - 1, f"above {size - 1}")
        scale = scale if scale.ndim == 2 else scale * np.eye(size)
        root = np.sqrt(np.abs(scale.diagonal()))
        correlation = scale / np.outer(root, root) if root.all() else -np.eye(size)
        if not np.allclose(correlation, correlation.T) or np.linalg.eigvalsh(correlation)[0] <= 0:
            raise ValueError("scale must be symmetric and positive definite.")
        vectors: dict[str, Any] = {
            "mean": np.full(size, mean),
            "resolution": np.full(size, resolution),
        }
        return replace(self, mean_precision=precision, df=df, scale=scale, **vectors)._placed(rows)


class DiagonalGaussian(_Blocks):
    """Independent columns, each a `Gaussian` of its own. A row costs O(d).

    Each parameter is a number, or has an entry for each column.
    """

    @property
    def _size(self) -> int:
        return 1

    def for_data(self, rows: np.ndarray) -> Self:
        return per_column(self, len(rows), ("mean_precision", "df", "scale"))._placed(rows)
