"""Learning the prior of Gaussian components, for data scaled to about unit variance.

With W = scale / df, a component's precision matrix has mean W^-1. The hyperprior is

    W ~ Wishart(d + 1, I / (d + 1)),   df - d + 1 log-uniform on a grid from 2 to 256,
    mean_precision on a geometric grid from 1e-16 to 0.2, in proportion to its square root.

A large df makes the clusters share one covariance, and a small one leaves each its own. The cap
on mean_precision keeps centres apart: without it, one Gaussian is explained as well by any number
of coinciding clusters.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import multigammaln, ndtr

from msb_jax._core.numerics import matmul
from msb_jax._core.stream import Stream
from msb_jax.families._gaussian import Components, Gaussian

TAIL_GRID = np.geomspace(2, 256, 22)
PRECISION_GRID = 0.2 * 0.7 ** np.arange(100)
PRECISION_POWER = 0.5


def initial(data: np.ndarray) -> Gaussian:
    """A start with clusters a third as wide as the data, whose centres can reach every row."""
    df = data.shape[1] + 3
    return Gaussian(0.0, 1 / max(10, np.abs(data).max() ** 2), df, 0.1 * df)


def typical(draws: Gaussian) -> Gaussian:
    """One prior that stands for the draws along the last axis, which it keeps."""
    precision, df = (np.median(x, keepdims=True) for x in (draws.mean_precision, draws.df))
    scale = df * np.mean(draws.scale / draws.df, axis=-1, keepdims=True)
    return Gaussian(draws.mean[..., :1], precision, df, scale)


def resample(key: Array, prior: Gaussian, components: Components) -> Gaussian:
    """A Gibbs step for the prior of each chain, through a draw of each cluster's parameters."""
    keys = jax.random.split(key, len(prior.df))
    return jax.vmap(_resample, (0, -1, -1), -1)(keys, prior, components)


def _resample(key: Array, prior: Gaussian, components: Components) -> Gaussian:
    stream, size, dtype = Stream.of(key), len(prior.mean), prior.mean.dtype
    occupied, (slot_precisions, slot_dfs) = components.size > 0, prior.updated(components.size)
    num_clusters = occupied.sum().astype(dtype)

    # All Wishart factors come from one call, which is slow to compile: the scale's for every df
    # of the grid, then one for each slot.
    dfs = (TAIL_GRID + size - 1).astype(dtype)
    wishart_dfs = size + 1 + num_clusters * dfs
    factors, normals = _bartlett(stream, jnp.concatenate([wishart_dfs, slot_dfs]), size)
    factor, normal = factors[len(dfs) :], normals[len(dfs) :]

    # Each cluster's precision is root @ root.T. Its centre enters only through a distance.
    root = matmul(jnp.linalg.cholesky(jnp.moveaxis(components.inverse_scale, -1, 0)), factor)
    log_det = 2 * jnp.log(factor.diagonal(0, 1, 2)).sum(-1) - components.log_det_scale
    whitened = ((components.mean.T - prior.mean[None])[:, :, None] * root).sum(1)
    distance = jnp.square(whitened + normal / jnp.sqrt(slot_precisions)[:, None]).sum(-1)
    total_precision, total_log_det, total_distance = (
        jnp.where(occupied.reshape(-1, *[1] * (x.ndim - 1)), x, 0).sum(0)
        for x in (matmul(root, root.mT), log_det, distance)
    )

    # The degrees of freedom with the scale integrated out, then the scale given them.
    spectrum, axes = jnp.linalg.eigh(total_precision)
    prior_rates = (size + 1) / dfs
    rates = prior_rates[:, None] + jnp.maximum(spectrum, 0)[None]
    df_index = _choose(
        normals[0, 0],
        dfs / 2 * total_log_det
        - num_clusters * multigammaln(dfs / 2, size)
        + size * (size + 1) / 2 * np.log(prior_rates)
        + multigammaln(wishart_dfs / 2, size)
        - wishart_dfs / 2 * jnp.log(rates).sum(-1),
    )
    scale_root = matmul(axes / jnp.sqrt(rates[df_index])[None], factors[df_index])

    precisions = PRECISION_GRID.astype(dtype)
    power = PRECISION_POWER + num_clusters * size / 2
    precision_index = _choose(
        normals[1, 0], power * np.log(precisions) - precisions * total_distance / 2
    )
    return Gaussian(
        prior.mean,
        jnp.asarray(precisions)[precision_index],
        jnp.asarray(dfs)[df_index],
        matmul(scale_root, scale_root.T),
    )


def _choose(normal: Array, log_weights: Array) -> Array:
    """An index in proportion to the weights, from a standard normal number."""
    running = jnp.cumsum(jnp.exp(log_weights - log_weights.max()))
    return jnp.sum(running < ndtr(normal) * running[-1])


def _bartlett(stream: Stream, df: Array, size: int) -> tuple[Array, Array]:
    """Lower factors of Wishart(df, I) draws, and a standard normal vector with each.

    A draw depends on its place in ``df`` but not on its length, so spare slots change nothing.
    """
    slot, column = np.arange(len(df))[:, None], np.arange(size)[None]
    log_gamma = stream.log_gamma(
        slot, size**2 + column, (df[:, None] - column.astype(df.dtype)) / 2
    )
    normal = stream.normal(slot, np.arange(size**2)[None], df.dtype).reshape(-1, size, size)
    diagonal = jnp.sqrt(2 * jnp.exp(log_gamma))[:, None] * np.eye(size, dtype=df.dtype)[None]
    return jnp.tril(normal, -1) + diagonal, normal.diagonal(0, 1, 2)
