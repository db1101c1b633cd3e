"""What the distributions share."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, ExpandedDistribution, Independent, constraints

from msb_jax._core import checks


class Process(Distribution):
    """A distribution whose parameters are validated by the checks of its pure function."""

    def validate_args(self, strict: bool = True) -> None:
        if strict and any(checks.is_traced(value) for value in self.get_args().values()):
            raise RuntimeError("Traced parameters cannot be validated.")
        self._check()

    def _check(self) -> None:
        raise NotImplementedError

    def _vectors(self, value: Any) -> Any:
        """A value as an array that ends in the event shape."""
        value = checks.as_array(value)
        if value.shape[-1:] != self.event_shape:
            raise ValueError(
                f"A value of {type(self).__name__} must end in the shape {self.event_shape}, "
                f"but its shape is {value.shape}."
            )
        return value


class PitmanYor(Process):
    """A distribution with a concentration above -discount, and a discount in [0, 1)."""

    arg_constraints = {
        "concentration": constraints.dependent(is_discrete=False, event_dim=0),
        "discount": constraints.unit_interval,
    }
    pytree_aux_fields: tuple[str, ...] = ("_has_discount",)

    def __init__(
        self, concentration: Any, discount: Any, length: int, validate_args: bool | None
    ) -> None:
        concentration, discount = checks.as_floats(concentration, discount)
        batch_shape = jnp.broadcast_shapes(concentration.shape, discount.shape)
        self._has_discount = not checks.is_zero(discount)
        self.concentration = with_rank(concentration, len(batch_shape))
        self.discount = with_rank(discount, len(batch_shape))
        super().__init__(batch_shape, (length,), validate_args=validate_args)

    def _check(self) -> None:
        checks.pitman_yor(self.concentration, self.discount)

    @property
    def _static_discount(self) -> Any:
        """The discount, still known to be zero after the distribution has crossed jit."""
        if self._has_discount:
            return self.discount
        return np.zeros(self.discount.shape, self.discount.dtype)


def with_rank(array: Any, rank: int) -> Any:
    """Leading axes of length one, so that parameters still line up once vmap or scan adds one."""
    return array if array.ndim == rank else array.reshape((1,) * (rank - array.ndim) + array.shape)


def unwrap(law: Distribution) -> Any:
    while isinstance(law, Independent | ExpandedDistribution):
        law = law.base_dist
    return law
