"""The peers for stick breaking. Each returns weights (draws, sticks), the last a remainder."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Beta


def from_betas(shape, concentration, discount):
    second = concentration + discount * np.arange(1, shape[1] + 1) if discount else concentration
    shares = np.random.default_rng(0).beta(1 - discount, second, shape)
    shares[:, -1] = 1
    shares[:, 1:] *= np.cumprod(1 - shares[:, :-1], axis=1)
    return shares


def from_exponentials(xp, shape, concentration):
    """In float32 and in place: differences of what is left, so small shares lose digits."""
    left = xp.random.default_rng(0).standard_exponential(shape, dtype=xp.float32)
    left[:, 0] = 0
    xp.cumsum(left, axis=1, out=left)
    left *= -1 / concentration
    xp.exp(left, out=left)
    weights = xp.empty_like(left)
    xp.subtract(left[:, :-1], left[:, 1:], out=weights[:, :-1])
    weights[:, -1] = left[:, -1]
    return weights


@partial(jax.jit, static_argnums=1)
def from_numpyro(key, shape, concentration):
    shares = Beta(1.0, concentration).sample(key, shape).at[:, -1].set(1)
    return shares.at[:, 1:].multiply(jnp.cumprod(1 - shares[:, :-1], axis=1))


def with_cupy(shape, concentration):
    import cupy

    weights = from_exponentials(cupy, shape, concentration)
    cupy.cuda.Device().synchronize()
    return weights


def with_torch(shape, concentration):
    import torch

    left = torch.empty(shape, device="cuda" if torch.cuda.is_available() else "cpu")
    left.exponential_(concentration)[:, 0] = 0
    left = left.cumsum_(1).neg_().exp_()
    weights = torch.cat([left[:, :-1] - left[:, 1:], left[:, -1:]], 1)
    weights[0, 0].item()  # waits for the device
    return weights
