"""The pieces of the Wishart law. Batch axes come last."""

import math

import numpy as np

from msb_jax._core.arrays import Values, gammaln, namespace
from msb_jax._core.noise import Noise


def half_dfs(df: Values, size: int) -> Values:
    """The gamma shapes (size, ...) of the diagonal in Bartlett's decomposition."""
    return (df[None] - np.arange(size).reshape(-1, *[1] * df.ndim)) / 2


def log_normaliser(df: Values, size: int) -> Values:
    """The log of the multivariate gamma function at df / 2, less a term in ``size`` alone.

    Legendre's duplication formula halves the number of gamma functions.
    """
    pairs = size // 2
    total = gammaln((df - size + 1) / 2) if size % 2 else 0
    if pairs:
        shifts = np.arange(1, 2 * pairs, 2).reshape(-1, *[1] * df.ndim)
        total = total + gammaln(df[None] - shifts).sum(0) - pairs * math.log(2) * df
    return total


def bartlett(noise: Noise, df: Values, size: int) -> tuple[Values, Values, Values]:
    """Lower factors of Wishart(df, I) draws, their log determinants, and a normal vector each."""
    xp, batch = namespace(df), [1] * df.ndim
    log_squares = math.log(2) + noise.log_gamma(half_dfs(df, size))
    normal = noise.normal((size, size, *df.shape))
    below, diagonal = (x.reshape(size, size, *batch) for x in (np.tri(size, k=-1), np.eye(size)))
    factor = below * normal + diagonal * xp.exp(log_squares / 2)[None]
    return factor, log_squares.sum(0), (diagonal * normal).sum(0)
