"""Learning the prior of Gaussian components, for data scaled to about unit variance.

With W = scale / df, a component's precision matrix has mean W^-1. For d columns the hyperprior is

    W ~ Wishart(d + 1, I / (d + 1)),   df - d + 1 log-uniform on a grid from 2 to 256,
    mean_precision on a geometric grid from 1e-16 to 0.2, in proportion to its square root.

A large df makes the clusters share one covariance, and a small one leaves each its own. The cap
on mean_precision keeps centres apart: without it, one Gaussian is explained as well by any number
of coinciding clusters. Where many independent columns each have a prior, they share that duty, and
the grid is raised in proportion to their number.

Arrays have a last axis of independent blocks of columns.
"""

import math

import numpy as np

from msb_jax._core import choice
from msb_jax._core.arrays import Values, namespace, product
from msb_jax._core.noise import Noise
from msb_jax.families import _wishart

TAIL_GRID = np.geomspace(2, 256, 22)
PRECISION_POWER = 0.5


def precision_grid(num_blocks: int) -> np.ndarray:
    return 0.2 * max(num_blocks / 4, 1) * 0.7 ** np.arange(100)


def log_density(mean_precision: np.ndarray, df: np.ndarray, scale: np.ndarray) -> float:
    """With respect to the invariant measure on W, and up to a constant."""
    shape = (scale / df).T
    wishart = (len(scale) + 1) / 2 * (np.linalg.slogdet(shape)[1] - np.trace(shape, 0, 1, 2))
    return float(np.sum(wishart + PRECISION_POWER * np.log(mean_precision)))


def update(
    precision: Values, log_det: Values, distance: Values, count: Values, noise: Noise | None
) -> tuple[Values, Values, Values]:
    """A draw of (mean_precision, df, scale), or with no noise their mode, given ``count`` clusters.

    The arguments are sums over those: of their precision matrices, of the log determinants, and of
    the squared distances of their centres from the prior's mean, each under its own precision.
    """
    xp, (size, _, num_blocks) = namespace(precision), precision.shape
    uniforms = [None, None] if noise is None else noise.uniform((2, num_blocks))

    # The degrees of freedom with the scale integrated or maximised out, then the scale given them.
    dfs = (TAIL_GRID + size - 1)[:, None]
    scale_dfs, prior_rates = size + 1 + count * xp.asarray(dfs), (size + 1) / dfs
    spectrum, axes = xp.linalg.eigh(precision.T)
    rates = prior_rates[:, :, None] + xp.maximum(spectrum, 0)[None]
    if noise is None:
        normaliser = size * scale_dfs / 2 * (np.log(scale_dfs / 2) - 1)
    else:
        normaliser = _wishart.log_normaliser(scale_dfs, size)
    chosen = _choose(
        uniforms[0],
        dfs / 2 * log_det[None]
        - count * _wishart.log_normaliser(dfs, size)
        + math.comb(size + 1, 2) * np.log(prior_rates)
        + normaliser
        - scale_dfs / 2 * xp.log(rates).sum(-1),
    )
    df, scale_df = xp.asarray(dfs)[chosen, 0], scale_dfs[chosen, 0]
    root = axes / xp.sqrt(rates[chosen, np.arange(num_blocks)])[:, None]
    if noise is None:
        root = root * np.sqrt(scale_df)[:, None, None]
    else:
        root = product(root, xp.moveaxis(_wishart.bartlett(noise, scale_df, size)[0], -1, 0))

    grid = precision_grid(num_blocks)[:, None]
    power = PRECISION_POWER + count * size / 2
    chosen = _choose(uniforms[1], power * np.log(grid) - grid * distance[None] / 2)
    return xp.asarray(grid)[chosen, 0], df, product(root, root.mT).T


def _choose(uniform: Values | None, log_weights: Values) -> Values:
    """An index on the first axis: drawn in proportion to the weights, or else the best."""
    if uniform is None:
        return log_weights.argmax(0)
    weights = namespace(log_weights).exp(log_weights - log_weights.max(0))
    return choice.for_few(weights, uniform)[0]
