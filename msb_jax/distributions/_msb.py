"""The MSB measure, and the counts that it gives rise to, as distributions."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpyro.distributions import constraints
from numpyro.distributions.util import validate_sample

from msb_jax import msb
from msb_jax._core import checks, rates
from msb_jax._core.checks import Numeric, Shape
from msb_jax._core.numerics import matmul
from msb_jax.distributions._base import Process, with_rank
from msb_jax.msb._poisson import checked_promoter


class _Generator(constraints.ParameterFreeConstraint):
    event_dim = 2

    def __call__(self, x: Any) -> Any:
        return rates.is_generator(x)

    def feasible_like(self, prototype: Array) -> Array:
        size = prototype.shape[-1]
        return jnp.broadcast_to(1 - size * jnp.eye(size), prototype.shape)


class _Counts(constraints.multinomial):
    """NumPyro's constraint fails on NumPy counts with a traced total, and accepts fractions."""

    def __call__(self, x: Any) -> Any:
        x = checks.as_array(x)
        return checks.is_count(x).all(-1) & (self.upper_bound == x.sum(-1))


class _Count(constraints.ParameterFreeConstraint):
    """NumPyro's constraint fails on a list, and warns of an infinite NumPy value."""

    is_discrete = True

    def __call__(self, x: Any) -> Any:
        return checks.is_count(checks.as_array(x))

    def feasible_like(self, prototype: Array) -> Array:
        return jnp.zeros_like(prototype)


def _matrix(generator: Numeric) -> Any:
    (generator,) = checks.as_floats(generator)
    checks.square("generator", generator)
    return generator


class MarkovStickBreaking(Process):
    """The measure nu ~ MSB(generator), a point on the simplex; see `msb_jax.msb`.

    It has no density in closed form, so a latent site needs `msb_jax.infer.GibbsNUTS`.

    >>> print(MarkovStickBreaking([[-3, 3], [1, -1]]).mean)
    [0.25 0.75]
    """

    arg_constraints = {"generator": _Generator()}
    support = constraints.simplex

    def __init__(self, generator: Numeric, *, validate_args: bool | None = None) -> None:
        self.generator = _matrix(generator)
        shape = self.generator.shape
        super().__init__(shape[:-2], shape[-1:], validate_args=validate_args)

    def _check(self) -> None:
        rates.checked_generator(self.generator)

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        generator = self.generator
        if checks.is_traced(generator):
            generator = lax.stop_gradient(generator)
        return msb.sample(key, generator, sample_shape=sample_shape).measure

    def log_prob(self, value: Numeric) -> Array:
        raise NotImplementedError(
            "MarkovStickBreaking has no closed-form density, so NUTS and SVI cannot infer it, "
            "nor can it be observed. Use MCMC(GibbsNUTS(model), ...), from msb_jax.infer. For "
            "small counts drawn from the measure, MSBMultinomial sums it out."
        )

    @property
    def mean(self) -> Array:
        return msb.mean(self.generator)

    @property
    def covariance_matrix(self) -> Array:
        return msb.covariance(self.generator)

    @property
    def variance(self) -> Array:
        return self.covariance_matrix.diagonal(0, -2, -1)


class MSBMultinomial(Process):
    """Counts of ``total_count`` observations from one MSB measure, which is summed out.

    ``log_prob`` is exact and differentiable in the generator; `msb.counts_log_prob` gives its cost.
    If both the counts and ``total_count`` are traced, ``max_count`` must bound the totals.

    >>> law = MSBMultinomial([[-1, 1], [1, -1]], 4)
    >>> round(float(jnp.exp(law.log_prob(np.array([3, 1])))), 4)
    0.2
    """

    arg_constraints = {"generator": _Generator(), "total_count": constraints.nonnegative_integer}
    pytree_aux_fields = ("max_count",)

    def __init__(
        self,
        generator: Numeric,
        total_count: Numeric,
        *,
        max_count: int | None = None,
        validate_args: bool | None = None,
    ) -> None:
        generator, total_count = _matrix(generator), checks.as_array(total_count)
        batch_shape = jnp.broadcast_shapes(generator.shape[:-2], total_count.shape)
        self.generator = with_rank(generator, len(batch_shape) + 2)
        self.total_count = with_rank(total_count, len(batch_shape))
        if max_count is None and not checks.is_traced(total_count):
            max_count = int(np.nan_to_num(np.asarray(total_count)).max(initial=0))
        self.max_count = max_count
        super().__init__(batch_shape, generator.shape[-1:], validate_args=validate_args)

    def _check(self) -> None:
        rates.checked_generator(self.generator)
        checks.require("total_count", self.total_count, checks.is_count, "whole and not negative")

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return _Counts(self.total_count)

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        return msb.sample_counts(key, self.generator, self.total_count, sample_shape=sample_shape)

    @validate_sample
    def log_prob(self, value: Numeric) -> Array:
        counts = self._vectors(value)
        if checks.is_traced(counts) and self.max_count is None:
            raise TypeError("With traced counts and a traced total_count, pass a static max_count.")
        xp: Any = jnp if checks.is_traced(counts) else np
        counts = xp.asarray(counts)
        whole, totals = checks.is_count(counts).all(-1), counts.sum(-1)
        # A row that is not possible is left out of the lattice.
        wanted = whole if self.max_count is None else whole & (totals <= self.max_count)
        rows = xp.where(wanted[..., None], counts, 0)
        log_prob = msb.counts_log_prob(self.generator, rows, total_count=self.max_count)
        log_prob = checks.nan_unless(wanted, log_prob)
        return jnp.where(self.support(counts), log_prob, -jnp.inf)

    @property
    def mean(self) -> Array:
        return self.total_count[..., None] * msb.mean(self.generator)

    @property
    def variance(self) -> Array:
        measure = MarkovStickBreaking(self.generator, validate_args=False)
        total, mean = self.total_count[..., None].astype(self.generator.dtype), measure.mean
        return total * (mean * (1 - mean) + (total - 1) * measure.variance)


class MSBPoisson(Process):
    """A count from Poisson(intensities . nu), with the measure nu ~ MSB(generator) summed out.

    It is the stationary transcript count of a promoter with any number of states, in time units
    of a transcript's mean life. A promoter that switches with H has the generator
    ``generators.reverse(H)``. ``log_prob`` is exact and differentiable in both parameters;
    `msb.poisson_log_prob` gives its cost and limits.

    >>> print(jnp.exp(MSBPoisson([[-1, 1], [1, -1]], [0, 2]).log_prob([0, 1, 2])))
    [0.4323 0.297  0.1617]
    """

    arg_constraints = {
        "generator": _Generator(),
        "intensities": constraints.independent(constraints.nonnegative, 1),
    }
    support = _Count()

    def __init__(
        self, generator: Numeric, intensities: Numeric, *, validate_args: bool | None = None
    ) -> None:
        generator, intensities = checks.as_floats(generator, intensities)
        checks.square("generator", generator)
        checks.per_state("intensities", intensities, generator.shape[-1])
        batch_shape = jnp.broadcast_shapes(generator.shape[:-2], intensities.shape[:-1])
        self.generator = with_rank(generator, len(batch_shape) + 2)
        self.intensities = with_rank(intensities, len(batch_shape) + 1)
        super().__init__(batch_shape, validate_args=validate_args)

    def _check(self) -> None:
        checked_promoter(self.generator, self.intensities)

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        return msb.sample_poisson(key, self.generator, self.intensities, sample_shape=sample_shape)

    @validate_sample
    def log_prob(self, value: Numeric) -> Array:
        counts = checks.as_array(value)
        xp: Any = jnp if checks.is_traced(counts) else np
        possible = checks.is_count(xp.asarray(counts))
        counts = xp.where(possible, counts, 0)
        log_prob = msb.poisson_log_prob(self.generator, self.intensities, counts)
        return jnp.where(possible, log_prob, -jnp.inf)

    @property
    def mean(self) -> Array:
        generator, intensities = checked_promoter(self.generator, self.intensities)
        mean = matmul(msb.mean(generator)[..., None, :], intensities[..., None])[..., 0, 0]
        return checks.nan_unless(checks.is_non_negative(intensities).all(-1), mean)

    @property
    def variance(self) -> Array:
        # The covariance's rows sum to zero, so centring changes nothing but the rounding.
        mean = self.mean
        centred = (self.intensities - mean[..., None])[..., None]
        return mean + matmul(centred.mT, matmul(msb.covariance(self.generator), centred))[..., 0, 0]
