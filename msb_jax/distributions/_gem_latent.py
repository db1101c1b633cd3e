"""What makes a latent GEM site right under NumPyro's inference, or else refused.

The usual map onto the simplex loses the tail of the weights in float32, and its geometry is a
funnel when the concentration is learned. So the support carries the parameters, and its map is the
non-centred one of `stick_noise`. NumPyro would keep the map built from the *initial*
parameters in three places:

- MCMC constrains its samples with it, unless a support is a ``greater_than`` with an array bound.
  `StickSupport` is one.
- ``Independent`` hides that type. It unwraps an ``independent`` support, so `StickSupport` is one
  of those too, and hands it a support that refuses.
- Autoguides always keep it. `guard_parameters` refuses gradients in the parameters when the value
  came from such a map, and refuses parameters that follow a minibatch.
"""

import weakref
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero
from numpyro.distributions import constraints
from numpyro.distributions.transforms import Transform, biject_to
from numpyro.distributions.util import sum_rightmost

from msb_jax._core import checks, stick_noise, sticks

_REMEDY = (
    "Wrap the model in numpyro.handlers.reparam(model, config={'<site>': GEMReparam()}), "
    "with GEMReparam from msb_jax.infer."
)

# The map that made each live traced value, by the value's id.
_makers: dict[int, "StickTransform"] = {}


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
        if checks.is_traced(weights):
            _makers[id(weights)] = self
            weakref.finalize(weights, _makers.pop, id(weights), None)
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
        f"A latent GEM site cannot be inside Independent. Call GEM.to_event. Or: {_REMEDY}"
    )


def guard_parameters(concentration: Any, discount: Any, value: Any, *, traceable: bool) -> Any:
    """The parameters, refusing gradients if a map with other parameters may have made the value.

    ``traceable`` is false where a value may have lost its identity, as it does in a scan.
    """
    maker = _makers.get(id(value))
    if maker is None and (traceable or not checks.is_traced(value)):
        return concentration, discount
    support = maker and maker.support
    if support and support.concentration is concentration and support.discount is discount:
        return concentration, discount
    if support:
        _require_unchanged(support.concentration, concentration)
        _require_unchanged(support.discount, discount)
    # Concrete parameters are not learned, and should stay concrete so that they can be checked.
    return tuple(
        _guarded(p, value) if checks.is_traced(p) else p for p in (concentration, discount)
    )


def _require_unchanged(kept: Any, current: Any) -> None:
    """Refuse, when the program runs, a batch of parameters that changes with the minibatch."""
    if np.size(current) > 1:
        changed = ~jnp.allclose(kept, jax.lax.stop_gradient(current), rtol=1e-4, atol=0)
        jax.lax.cond(changed, lambda: jax.debug.callback(_refuse_if, changed), lambda: None)


def _refuse_if(changed: Any) -> None:
    if changed:
        raise ValueError(
            "A latent GEM site whose parameters differ between minibatches would give wrong "
            f"results under an autoguide. {_REMEDY}"
        )


@jax.custom_jvp
def _guarded(parameter: Array, value: Array) -> Array:
    return parameter


def _guarded_jvp(primals: Any, tangents: Any) -> Any:
    if not any(isinstance(tangent, SymbolicZero) for tangent in tangents):
        raise ValueError(
            "A latent GEM site whose concentration or discount is learned would give wrong "
            f"results under an autoguide or inside scan. {_REMEDY}"
        )
    return primals[0], tangents[0]


_guarded.defjvp(_guarded_jvp, symbolic_zeros=True)
