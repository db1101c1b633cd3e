"""What makes a latent GEM site right under NumPyro's inference, or else refused.

The usual map onto the simplex loses the tail of the weights in float32, and its geometry is a
funnel when the concentration is learned. So the support carries the parameters, and its map is the
non-centred one of `stick_noise`. NumPyro would keep the map built from the *initial*
parameters in three places:

- MCMC constrains its samples with it, unless a support is a ``greater_than`` with an array bound.
  `StickSupport` is one.
- ``Independent`` hides that type. It unwraps an ``independent`` support, so `StickSupport` is one
  of those too, and hands it a support that refuses.
- Autoguides always keep it. `_gem_guard` refuses what would then go wrong.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import constraints
from numpyro.distributions.transforms import Transform, biject_to
from numpyro.distributions.util import sum_rightmost

from msb_jax._core import checks, stick_noise, sticks
from msb_jax.distributions._gem_guard import REMEDY, remember


class _Weights(constraints.Constraint):
    """The simplex, with room for the rounding of many weights."""

    event_dim = 1

    def __call__(self, x: Any) -> Any:
        return checks.on_simplex(checks.as_array(x))

    def feasible_like(self, prototype: Array) -> Array:
        return jnp.full_like(prototype, 1 / prototype.shape[-1])

    def tree_flatten(self) -> Any:
        return (), ((), {})


class StickSupport(constraints.greater_than, constraints.independent):
    """The simplex, together with the parameters of the weights on it."""

    is_discrete = False
    lower_bound = np.zeros(())
    reinterpreted_batch_ndims = 0
    base_constraint = _Weights()

    def __init__(self, concentration: Any, discount: Any, event_dim: int = 1) -> None:
        self.concentration, self.discount, self._rank = concentration, discount, event_dim

    @property
    def event_dim(self) -> int:
        return self._rank

    def __call__(self, x: Any) -> Any:
        return self.base_constraint(x).all(axis=tuple(range(1 - self._rank, 0)))

    def __repr__(self) -> str:
        return "StickSupport()"

    def feasible_like(self, prototype: Array) -> Array:
        return self.base_constraint.feasible_like(prototype)

    def tree_flatten(self) -> Any:
        names = ("concentration", "discount")
        return (self.concentration, self.discount), (names, {"_rank": self._rank})

    def eq(self, other: object, static: bool = False) -> bool:
        return isinstance(other, StickSupport) and other.event_dim == self.event_dim


class StickTransform(Transform):
    """From num_sticks - 1 real numbers to weights."""

    def __init__(self, support: StickSupport) -> None:
        self.support = support

    @property
    def domain(self) -> constraints.Constraint:
        return constraints.independent(constraints.real, self.support.event_dim)

    @property
    def codomain(self) -> StickSupport:
        return self.support

    @property
    def _parameters(self) -> tuple[Any, Any]:
        return self.support.concentration, self.support.discount

    def __call__(self, x: Array) -> Array:
        weights = stick_noise.to_weights(x, *self._parameters)
        remember(weights, self.support)
        return weights

    def _inverse(self, y: Array) -> Array:
        return stick_noise.from_breaks(*sticks.from_weights(jnp.asarray(y))[:2], *self._parameters)

    def log_abs_det_jacobian(self, x: Array, y: Array, intermediates: Any = None) -> Array:
        # As a ratio of densities, so that the site's total is the density of the noise even where
        # the weights have been raised to their floor.
        ratio = stick_noise.log_prob(x, *self._parameters) - sticks.log_prob(y, *self._parameters)
        return sum_rightmost(ratio, self.support.event_dim - 1)

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], shape[-1] + 1)

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], shape[-1] - 1)

    def tree_flatten(self) -> Any:
        return (self.support,), (("support",), {})


biject_to.register(StickSupport, StickTransform)


@biject_to.register(_Weights)
def _refuse_hidden_support(support: _Weights) -> Transform:
    raise ValueError(
        f"A latent GEM site cannot be inside Independent. Call GEM.to_event. Or: {REMEDY}"
    )
