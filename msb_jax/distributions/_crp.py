"""The Chinese restaurant as a distribution over labels."""

import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import constraints
from numpyro.distributions.util import validate_sample

from msb_jax import crp
from msb_jax._core import checks
from msb_jax._core.checks import Numeric, Shape
from msb_jax.distributions._base import PitmanYor

_OUT_OF_SLOTS = "A draw from ChineseRestaurant needed more tables than num_slots. Raise num_slots."


class _FirstAppearance(constraints.ParameterFreeConstraint):
    """Labels that start at 0, each at most one more than the largest before it."""

    is_discrete = True
    event_dim = 1

    def __call__(self, x: Any) -> Any:
        x = x if checks.is_traced(x) else np.asarray(x)
        largest = (jnp if checks.is_traced(x) else np).maximum.accumulate(x, axis=-1)
        in_order = (x[..., 0] == 0) & (x[..., 1:] <= largest[..., :-1] + 1).all(-1)
        return checks.is_count(x).all(-1) & in_order

    def feasible_like(self, prototype: Array) -> Array:
        return jnp.zeros_like(prototype)


class ChineseRestaurant(PitmanYor):
    """The table of each customer; see `msb_jax.crp`.

    Tables are numbered by first appearance, and other labellings have probability zero. With
    ``num_slots``, the tables take distinct random slots instead, so that the labels can index a
    plate of that many parameters. A draw with more tables than slots raises an error; under
    ``jit`` it warns, and the tables that are left over get -1.

    >>> round(float(jnp.exp(ChineseRestaurant(1.0, 3).log_prob(np.array([0, 1, 0])))), 4)
    0.1667
    """

    pytree_aux_fields = ("num_slots",)

    def __init__(
        self,
        concentration: Numeric,
        num_customers: int,
        *,
        num_slots: int | None = None,
        discount: Numeric = 0.0,
        validate_args: bool | None = None,
    ) -> None:
        self.num_slots = None if num_slots is None else checks.size("num_slots", num_slots)
        num_customers = checks.size("num_customers", num_customers)
        super().__init__(concentration, discount, num_customers, validate_args)

    @property
    def num_customers(self) -> int:
        return self.event_shape[0]

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        if self.num_slots is None:
            return _FirstAppearance()
        return constraints.independent(constraints.integer_interval(0, self.num_slots - 1), 1)

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        def seat(key: Array) -> Array:
            arguments = (key, self.concentration, self.num_customers)
            return crp.sample(*arguments, discount=self._static_discount, sample_shape=sample_shape)

        if self.num_slots is None:
            return seat(key)
        tables_key, slots_key = jax.random.split(key)
        tables = seat(tables_key)
        if self.num_slots < self.num_customers:
            overflowed = jnp.any(tables >= self.num_slots)
            if checks.is_traced(overflowed):
                jax.lax.cond(
                    overflowed, lambda: jax.debug.callback(_warn_if, overflowed), lambda: None
                )
            elif overflowed:
                raise ValueError(_OUT_OF_SLOTS)
        return crp.assign_slots(slots_key, tables, self.num_slots)

    @validate_sample
    def log_prob(self, value: Numeric) -> Array:
        labels = self._vectors(value)
        log_prob = crp.log_prob(
            labels, self.concentration, discount=self.discount, num_slots=self.num_slots
        )
        return jnp.where(self.support(labels), log_prob, -jnp.inf)


def _warn_if(overflowed: Any) -> None:
    if overflowed:
        warnings.warn(f"{_OUT_OF_SLOTS} The tables left over get -1.", RuntimeWarning, stacklevel=1)
