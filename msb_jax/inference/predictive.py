"""The Chinese-restaurant predictive of a mixture, given one or many of its states."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy.special import logsumexp

from msb_jax import crp
from msb_jax.families._gaussian import Components, Gaussian
from msb_jax.inference.collapsed import State

_ROWS_PER_CALL = 256


class Predictive(NamedTuple):
    """Components (..., slots, draws) and their weights. The last slot is a new cluster."""

    family: Gaussian
    components: Components
    weights: np.ndarray

    @classmethod
    def given(cls, state: State, data: np.ndarray) -> "Predictive":
        """The predictive for each chain of a state."""
        num_slots = int(state.labels.max()) + 2
        components = jax.device_get(_posterior(state.family, data, state.labels, num_slots))
        weights = crp.predictive(components.size[:-1].T, state.concentration)
        return cls(state.family, components, np.asarray(weights).T)

    def log_joint(self, rows: np.ndarray) -> np.ndarray:
        """log p(row, slot) as (rows, slots), averaged over the draws."""
        padded = np.pad(rows, ((0, -len(rows) % _ROWS_PER_CALL), (0, 0)))
        blocks = padded.reshape(-1, _ROWS_PER_CALL, rows.shape[1])
        on_device = jax.device_put(self)
        return np.concatenate([_log_joint(on_device, block) for block in blocks])[: len(rows)]

    def log_density(self, rows: np.ndarray) -> np.ndarray:
        return logsumexp(self.log_joint(rows), axis=1)

    def sample(self, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows, and the slots they came from, for a predictive of a single draw."""
        slots = rng.choice(len(self.weights), count, p=self.weights[:, 0])
        return self.family.sample(
            jax.tree.map(lambda x: x[..., slots, 0], self.components), rng
        ), slots


_posterior = jax.jit(Gaussian.posterior, static_argnums=3)


@jax.jit
def _log_joint(predictive: Predictive, rows: Array) -> Array:
    family, components, weights = predictive
    constant = family.log_constant(components.size) + jnp.log(weights / weights.shape[1])

    def one_row(row: Array) -> Array:
        comparison = family.compare(components, row, jnp.array(False), row.dtype)
        return jax.nn.logsumexp(family.log_predictive(components, comparison, constant), axis=1)

    return lax.map(one_row, rows)
