"""For formulas that run on both kinds of array: JAX's in a compiled loop, NumPy's on the host."""

from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from msb_jax._core import series
from msb_jax._core.numerics import matmul

# A JAX array or a NumPy array.
Values = Any


def namespace(array: Values) -> ModuleType:
    return jnp if isinstance(array, jax.Array) else np


def log(x: Values) -> Values:
    """Of positive, finite float64 numbers."""
    return np.log(x) if namespace(x) is np else series.log(x.astype(np.float64))


def gammaln(x: Values) -> Values:
    """Of positive, finite float64 numbers."""
    return scipy.special.gammaln(x) if namespace(x) is np else series.gammaln(x)


def digamma(x: Values) -> Values:
    """Of positive, finite float64 numbers."""
    return scipy.special.digamma(x) if namespace(x) is np else series.digamma(x)


def solve_upper(upper: Values, right: Values) -> Values:
    """For a batch of upper triangular matrices."""
    if namespace(upper) is np:
        return np.linalg.solve(upper, right)
    return jax.lax.linalg.triangular_solve(upper, right, left_side=True)


def logsumexp(x: Values) -> Values:
    """Over the first axis, of finite numbers."""
    xp, top = namespace(x), x.max(0)
    return top + xp.log(xp.exp(x - top).sum(0))


def product(a: Values, b: Values) -> Values:
    """The matrix product, at full precision on any device."""
    if namespace(a) is np and namespace(b) is np:
        return a @ b
    return matmul(a, b)
