"""GEM weights as a distribution."""

from collections.abc import Sequence

from jax import Array
from numpyro.distributions import Distribution, ExpandedDistribution, Independent
from numpyro.distributions.util import validate_sample

from msb_jax import gem
from msb_jax._core import checks, sticks
from msb_jax._core.checks import Numeric, Shape
from msb_jax.distributions._base import PitmanYor
from msb_jax.distributions._gem_guard import guard_parameters
from msb_jax.distributions._gem_support import StickSupport


class _KeepsSupport(Distribution):
    """NumPyro's own ``to_event`` would hide the support, which inference has to see."""

    def expand(self, batch_shape: Sequence[int]) -> Distribution:
        return (
            self
            if tuple(batch_shape) == self.batch_shape
            else _ExpandedGEM(self, tuple(batch_shape))
        )

    def to_event(self, reinterpreted_batch_ndims: int | None = None) -> Distribution:
        wrapped = super().to_event(reinterpreted_batch_ndims)
        return self if wrapped is self else _JointGEM(self, wrapped.reinterpreted_batch_ndims)


class GEM(_KeepsSupport, PitmanYor):
    """Stick-breaking weights, of which the last is the remainder; see `msb_jax.gem`.

    It can be a latent site under NUTS as it stands. Under SVI, a concentration or discount that is
    learned needs `msb_jax.infer.GEMReparam`, and is refused without it. Weights are never below
    8e-31 (1e-300 in float64), so their logarithms and the gradients of those stay finite.

    >>> print(GEM(1.0, 3).mean)
    [0.5  0.25 0.25]
    """

    reparametrized_params = ["concentration", "discount"]
    _is_original = False  # true unless rebuilt from a pytree

    def __init__(
        self,
        concentration: Numeric,
        num_sticks: int,
        *,
        discount: Numeric = 0.0,
        validate_args: bool | None = None,
    ) -> None:
        self._is_original = True
        num_sticks = checks.size("num_sticks", num_sticks)
        super().__init__(concentration, discount, num_sticks, validate_args)

    @property
    def num_sticks(self) -> int:
        return self.event_shape[0]

    @property
    def support(self) -> StickSupport:
        return StickSupport(self.concentration, self.discount)

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        arguments = (self.concentration, self.num_sticks, self._static_discount, sample_shape)
        return sticks.sample(key, *arguments, sticks.positive_weights)

    @validate_sample
    def log_prob(self, value: Numeric) -> Array:
        concentration, discount = guard_parameters(
            self.concentration, self.discount, value, traceable=self._is_original
        )
        return gem.log_prob(self._vectors(value), concentration, discount=discount)

    @property
    def mean(self) -> Array:
        return gem.mean(self.concentration, self.num_sticks, discount=self.discount)

    @property
    def variance(self) -> Array:
        return gem.variance(self.concentration, self.num_sticks, discount=self.discount)


class _ExpandedGEM(_KeepsSupport, ExpandedDistribution):
    pass


class _JointGEM(Independent):
    @property
    def support(self) -> StickSupport:
        inner = self.base_dist.support
        return StickSupport(inner.concentration, inner.discount, self.event_dim)
