"""Paths of a Markov chain as a distribution."""

import jax.numpy as jnp
from jax import Array
from numpyro.distributions import constraints
from numpyro.distributions.util import validate_sample

from msb_jax import markov
from msb_jax._core import checks
from msb_jax._core.checks import Numeric, Shape
from msb_jax.distributions._base import Process, with_rank


class MarkovChain(Process):
    """A path of ``length`` states, stationary unless ``initial_probs`` is given; see `markov`.

    >>> law = MarkovChain([[0.5, 0.5], [0.5, 0.5]], 2)
    >>> round(float(jnp.exp(law.log_prob(np.array([0, 1])))), 4)
    0.25
    """

    arg_constraints = {"transition": constraints.independent(constraints.simplex, 1)}
    pytree_data_fields = ("transition", "initial_probs")

    def __init__(
        self,
        transition: Numeric,
        length: int,
        *,
        initial_probs: Numeric = None,
        validate_args: bool | None = None,
    ) -> None:
        (transition,) = checks.as_floats(transition)
        checks.square("transition", transition)
        batch_shape = transition.shape[:-2]
        if initial_probs is not None:
            (initial_probs,) = checks.as_floats(initial_probs)
            checks.per_state("initial_probs", initial_probs, transition.shape[-1])
            batch_shape = jnp.broadcast_shapes(batch_shape, initial_probs.shape[:-1])
            initial_probs = with_rank(initial_probs, len(batch_shape) + 1)
        self.transition = with_rank(transition, len(batch_shape) + 2)
        self.initial_probs = initial_probs
        super().__init__(batch_shape, (checks.size("length", length),), validate_args=validate_args)

    def _check(self) -> None:
        markov.check(self.transition, self.initial_probs)

    @property
    def length(self) -> int:
        return self.event_shape[0]

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.independent(
            constraints.integer_interval(0, self.transition.shape[-1] - 1), 1
        )

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        return markov.sample(
            key,
            self.transition,
            self.length,
            initial_probs=self.initial_probs,
            sample_shape=sample_shape,
        )

    @validate_sample
    def log_prob(self, value: Numeric) -> Array:
        return markov.log_prob(
            self._vectors(value), self.transition, initial_probs=self.initial_probs
        )
