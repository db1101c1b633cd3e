"""The non-centred form of stick breaking: log(1 - X_j) = -softplus(noise_j) / b_j.

Here X_j ~ Beta(a, b_j). Without a discount a = 1, and the noise is standard logistic whatever the
concentration. A sampler that moves the noise therefore meets no funnel and no underflow.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from msb_jax._core import checks, sticks
from msb_jax._core.numerics import log1mexp


@jax.jit
def to_weights(noise: Array, concentration: Array, discount: Array) -> Array:
    _, b = sticks.beta_parameters(concentration, discount, noise.shape[-1])
    logs = _breaks(noise, b)
    padding = [(0, 0)] * (logs[0].ndim - 1) + [(0, 1)]
    return sticks.positive_weights(sticks.Breaks(*(jnp.pad(x, padding) for x in logs)))


@jax.jit
def from_breaks(log_rest: Array, log_share: Array, concentration: Array, discount: Array) -> Array:
    _, b = sticks.beta_parameters(concentration, discount, log_rest.shape[-1])
    linear = log_share + jnp.log(b)
    is_tiny = _is_tiny(linear, b)
    exponential = jnp.where(is_tiny, 1, -b * log_rest)
    return jnp.where(is_tiny, linear, exponential + log1mexp(-exponential))


@jax.jit
def log_prob(noise: Array, concentration: Array, discount: Array) -> Array:
    """The log density of the noise: logistic, tilted from Beta(1, b) to Beta(a, b)."""
    a, b = sticks.beta_parameters(concentration, discount, noise.shape[-1])
    tilt = (a - 1) * _breaks(noise, b)[1] + (sticks.log_normaliser(a, b) - jnp.log(b))
    logistic = jax.nn.log_sigmoid(noise) + jax.nn.log_sigmoid(-noise)
    valid = checks.is_pitman_yor(concentration, discount)
    return checks.nan_unless(valid, (logistic + tilt).sum(-1))


def _breaks(noise: Array, b: Array) -> tuple[Array, Array]:
    """log(1 - X) and log X."""
    log_rest, is_tiny = -jax.nn.softplus(noise) / b, _is_tiny(noise, b)
    return log_rest, jnp.where(
        is_tiny, noise - jnp.log(b), log1mexp(jnp.where(is_tiny, -1, log_rest))
    )


def _is_tiny(noise: Array, b: Array) -> Array:
    """Whether log X is linear in the noise, as it is long after the softplus has underflowed."""
    return jnp.maximum(noise, noise - jnp.log(b)) < math.log(np.finfo(noise.dtype).eps)
