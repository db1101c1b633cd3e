"""What makes a matrix a generator: errors for concrete matrices, NaN for traced ones."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from msb_jax._core import checks, elimination
from msb_jax._core.checks import Numeric
from msb_jax._core.connectivity import require_irreducible


def checked_rates(name: str, matrix: Numeric) -> Any:
    """A square matrix with rates off its diagonal. It stays concrete inside a trace."""
    (matrix,) = checks.as_floats(matrix)
    checks.square(name, matrix)
    checks.require(name, matrix, _is_rate, "finite and not negative off the diagonal")
    return matrix


def checked_generator(generator: Numeric) -> Any:
    """An irreducible generator. It stays concrete inside a trace."""
    generator = checked_rates("generator", generator)
    if checks.is_traced(generator):
        return generator
    checks.require("generator", generator, np.isfinite, "finite")
    if not (balanced := _is_balanced(generator)).all():
        *batch, row = checks.first_index(~balanced)
        matrix = generator[tuple(batch)]
        raise ValueError(
            f"Each row of a generator sums to 0, but generator{checks.subscript((*batch, row))} "
            f"sums to {matrix[row].sum():g}. {_likely_slip(matrix)}"
        )
    require_irreducible("generator", generator)
    return generator


def largest_exit_rate(generator: Any) -> Any:
    return -generator.diagonal(0, -2, -1).min(-1)


def is_generator(matrix: Any) -> Any:
    return (_is_rate(matrix).all(-1) & _is_balanced(matrix)).all(-1)


def valid_rates(generator: Array) -> Array:
    """The off-diagonal rates of one matrix, all NaN if it is not a generator."""
    return checks.nan_unless(is_generator(generator), elimination.off_diagonal(generator))


@jax.jit
@partial(jnp.vectorize, signature="(d,d)->(d)")
def log_stationary(generator: Array) -> Array:
    rates = valid_rates(generator)
    return checks.nan_unless(~jnp.isnan(rates[0, 0]), elimination.log_stationary(rates))


def _is_rate(matrix: Any) -> Any:
    return checks.is_non_negative(matrix) | np.eye(matrix.shape[-1], dtype=bool)


def _is_balanced(matrix: Any) -> Any:
    size = abs(matrix.diagonal(0, -2, -1))
    return (abs(matrix.sum(-1)) <= checks.SUM_TOLERANCE * size) & (size < np.inf)


def _likely_slip(matrix: np.ndarray) -> str:
    if _is_balanced(matrix.T).all():
        return "Its columns sum to 0, so pass its transpose."
    if (matrix >= 0).all() and np.allclose(matrix.sum(-1), 1, atol=checks.SUM_TOLERANCE):
        return "This is a transition matrix Q; its generator is concentration * (Q - I)."
    return "generators.from_rates fills in the diagonal."
