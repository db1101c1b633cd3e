"""Generator matrices of continuous-time Markov chains.

A generator G has rates G[x, y] >= 0 from state x to state y, and rows that sum to zero. Every
function takes batches: leading axes of a matrix, or a batch of rates. A concrete generator that
is not valid and irreducible is refused; a traced one gives NaN.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from msb_jax._core import checks, elimination
from msb_jax._core import rates as _rates
from msb_jax._core.checks import Numeric

__all__ = [
    "check",
    "cycle",
    "dirichlet",
    "from_graph",
    "from_rates",
    "grid",
    "path",
    "reverse",
    "stationary",
    "transition",
]


def from_rates(rates: Numeric) -> Array:
    """The generator with these off-diagonal rates. The given diagonal is ignored.

    >>> from_rates([[0, 2], [1, 0]]).tolist()
    [[-2.0, 2.0], [1.0, -1.0]]
    """
    return _fill_diagonal(_rates.checked_rates("rates", rates))


def from_graph(adjacency: Numeric, rate: Numeric, *, stationary: Numeric = None) -> Array:
    """A walk on a weighted graph: G[x, y] = rate * A[x, y] * sqrt(mu[y] / mu[x]).

    Args:
        adjacency: (..., d, d) edge weights A.
        rate: (...) the rate along an edge of weight one.
        stationary: (..., d) positive weights in proportion to the stationary law mu. The graph
            must then be undirected. By default the square root is left out.

    >>> from_graph([[0, 1], [1, 0]], 2.0, stationary=[0.2, 0.8]).tolist()
    [[-4.0, 4.0], [1.0, -1.0]]
    """
    adjacency, rate, weights = checks.as_floats(
        adjacency, rate, 1.0 if stationary is None else stationary
    )
    adjacency = _rates.checked_rates("adjacency", adjacency)
    rates = checks.positive("rate", rate)[..., None, None] * adjacency
    if stationary is not None:
        checks.per_state("stationary", weights, adjacency.shape[-1])
        checks.require(
            "adjacency",
            adjacency,
            lambda a: np.isclose(a, a.mT, rtol=checks.SUM_TOLERANCE, atol=0, equal_nan=True),
            "symmetric when a stationary law is given",
        )
        root = jnp.sqrt(checks.positive("stationary", weights))
        rates = rates * root[..., None, :] / root[..., :, None]
    return _fill_diagonal(rates)


def path(num_states: int, rate: Numeric) -> Array:
    """States in a line, with ``rate`` from each to either neighbour.

    >>> path(3, 2.0).tolist()
    [[-2.0, 2.0, 0.0], [2.0, -4.0, 2.0], [0.0, 2.0, -2.0]]
    """
    return grid((checks.size("num_states", num_states),), rate)


def cycle(num_states: int, rate: Numeric) -> Array:
    """A path whose two ends are neighbours.

    >>> cycle(4, 1.0)[0].tolist()
    [-2.0, 1.0, 0.0, 1.0]
    """
    following = np.roll(np.eye(checks.size("num_states", num_states), dtype=bool), 1, axis=1)
    return from_graph(following | following.T, rate)


def grid(shape: Sequence[int], rate: Numeric) -> Array:
    """The cells of a grid in row-major order, with ``rate`` from each to its axial neighbours.

    >>> grid((2, 2), 1.0)[0].tolist()
    [-2.0, 1.0, 1.0, 0.0]
    """
    shape = [checks.size("shape", length) for length in np.atleast_1d(shape).tolist()]
    cells = np.arange(math.prod(shape)).reshape(shape)
    linked = np.zeros((cells.size, cells.size), bool)
    for axis in range(cells.ndim):
        line = np.moveaxis(cells, axis, 0)
        linked[line[:-1], line[1:]] = True
    return from_graph(linked | linked.T, rate)


def dirichlet(concentration: Numeric) -> Array:
    """The generator whose MSB measure is Dirichlet(concentration): G[x, y] = concentration[y].

    >>> dirichlet([1.0, 3.0]).tolist()
    [[-3.0, 3.0], [1.0, -1.0]]
    """
    concentration = checks.positive("concentration", concentration)
    if concentration.shape[-1:] in ((), (0,)):
        raise ValueError("concentration must be a vector with one entry for each state.")
    return _fill_diagonal(jnp.repeat(concentration[..., None, :], concentration.shape[-1], -2))


def check(generator: Numeric) -> Array:
    """The generator as a floating array, or a ValueError that says what is wrong with it.

    Only the shape of a traced generator can be checked.

    >>> check([[-3, 3], [0, 0]])
    Traceback (most recent call last):
    ValueError: generator is not irreducible: state 1 is absorbing.
    """
    return jnp.asarray(_rates.checked_generator(generator))


def stationary(generator: Numeric) -> Array:
    """The law mu with mu @ G = 0, each entry to full relative accuracy. Costs O(d^3).

    >>> print(stationary([[-3, 3], [1, -1]]))
    [0.25 0.75]
    """
    return jnp.exp(_rates.log_stationary(_rates.checked_generator(generator)))


def reverse(generator: Numeric) -> Array:
    """The generator of the stationary chain run backwards: mu[y] * G[y, x] / mu[x].

    >>> reverse(from_rates([[0, 1, 0], [0, 0, 1], [1, 0, 0]]))[0].tolist()
    [-1.0, 0.0, 1.0]
    """
    return _reverse(_rates.checked_generator(generator))


def transition(generator: Numeric, concentration: Numeric) -> Array:
    """The stochastic matrix Q = I + G / concentration.

    The concentration, of shape (...), must be at least the largest exit rate.

    >>> transition([[-3, 3], [1, -1]], 4.0).tolist()
    [[0.25, 0.75], [0.25, 0.75]]
    """
    generator, concentration = checks.as_floats(generator, concentration)
    generator = _rates.checked_generator(generator)
    checks.positive("concentration", concentration)
    if not checks.is_traced(generator) and not checks.is_traced(concentration):
        given, least = np.broadcast_arrays(concentration, _rates.largest_exit_rate(generator))
        if not np.all(fits := _covers(given, least)):
            index = checks.first_index(~fits)
            raise ValueError(
                f"concentration must be at least the generator's largest exit rate, "
                f"{least[index]:g}, but it is {given[index]:g}."
            )
    return _transition(generator, concentration)


def _covers(concentration: Any, exit_rate: Any) -> Any:
    return concentration >= exit_rate * (1 - 4 * np.finfo(exit_rate.dtype).eps)


@jax.jit
def _fill_diagonal(rates: Array) -> Array:
    identity = jnp.eye(rates.shape[-1], dtype=bool)
    return jnp.where(identity, 0 - elimination.off_diagonal(rates).sum(-1, keepdims=True), rates)


@jax.jit
@partial(jnp.vectorize, signature="(d,d)->(d,d)")
def _reverse(generator: Array) -> Array:
    log_mass = _rates.log_stationary(generator)
    log_ratio = jnp.minimum(log_mass[None, :] - log_mass[:, None], elimination.MAX_EXPONENT)
    return _fill_diagonal(generator.T * jnp.exp(log_ratio))


@jax.jit
@partial(jnp.vectorize, signature="(d,d),()->(d,d)")
def _transition(generator: Array, concentration: Array) -> Array:
    moves = _rates.valid_rates(generator) / concentration
    stays = 1 - moves.sum(-1)
    valid = checks.is_positive(concentration)
    valid &= _covers(concentration, _rates.largest_exit_rate(generator))
    return checks.nan_unless(valid, moves + jnp.diag(jnp.where(stays < 0, 0, stays)))
