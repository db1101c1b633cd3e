"""Linear algebra for Markov chains without subtraction.

Grassmann, Taksar and Heyman's elimination takes each pivot as the sum of the rates that leave a
state, never as a difference. Every result keeps its relative accuracy however much the rates
differ. All functions read only the off-diagonal entries of one matrix.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from msb_jax._core.checks import nan_unless
from msb_jax._core.numerics import matmul

_PANEL = 32
MAX_EXPONENT = 80.0  # exp of this is finite in float32


def off_diagonal(matrix: Array) -> Array:
    return jnp.where(jnp.eye(matrix.shape[-1], dtype=bool), 0, matrix)


def log_stationary(rates: Array) -> Array:
    """The log of the stationary law; NaN unless the chain is irreducible."""
    size = len(rates)
    inflows, _, pivots = _eliminate(rates, jnp.zeros(size, rates.dtype))

    def restore(log_mass: Array, state: Any) -> tuple[Array, None]:
        index, inflow, pivot = state
        shift = lax.stop_gradient(jnp.max(jnp.where(inflow > 0, log_mass, -jnp.inf)))
        flow = jnp.sum(inflow * jnp.exp(jnp.minimum(log_mass - shift, MAX_EXPONENT)))
        log_mass = log_mass.at[index].set(shift + jnp.log(flow / pivot))
        return log_mass - lax.stop_gradient(log_mass.max()), None

    last = jnp.full(size, -jnp.inf, rates.dtype).at[-1].set(0)
    states = (jnp.arange(size - 1), inflows[:-1], pivots[:-1])
    log_mass = jax.nn.log_softmax(lax.scan(restore, last, states, reverse=True)[0])
    return nan_unless(jnp.isfinite(log_mass).all(), log_mass)


@jax.custom_jvp
def resolvent(rates: Array) -> Array:
    """(I - G)^-1, a stochastic matrix, for the generator G with these rates."""
    inflows, jumps, pivots = _eliminate(rates, jnp.ones(len(rates), rates.dtype))
    identity = jnp.eye(len(rates), dtype=rates.dtype)
    # The factors' off-diagonal entries are negative, so the substitutions only add.
    partial = solve_triangular(jnp.diag(pivots) - inflows.T, identity, lower=True)
    return solve_triangular(identity - jumps, partial, unit_diagonal=True)


@resolvent.defjvp
def _resolvent_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse, change = resolvent(*primals), off_diagonal(*tangents)
    return inverse, matmul(matmul(inverse, change - jnp.diag(change.sum(-1))), inverse)


def _eliminate(rates: Array, killing: Array) -> tuple[Array, Array, Array]:
    """Remove states 0, 1, ... in turn from a chain that is also killed at the given rates.

    Row k of the results describes state k at its removal: the rates into it from later states,
    its jump probabilities to later states, and its total exit rate. Updates are gathered for a
    panel of states and applied as one matrix product.
    """
    size = len(rates)
    num_panels = -(-size // _PANEL)
    panel = -(-size // num_panels)
    total = num_panels * panel
    # Killing is a jump to one more state, which is never removed.
    padding = (0, total - size)
    matrix = jnp.column_stack([jnp.pad(rates, padding), jnp.pad(killing, padding)])
    states = jnp.arange(total + 1)

    def remove_panel(matrix: Array, first: Array) -> tuple[Array, tuple[Array, Array, Array]]:
        rows = lax.dynamic_slice_in_dim(matrix, first, panel, 0)
        columns = lax.dynamic_slice_in_dim(matrix, first, panel, 1).T

        def remove(done: tuple[Array, Array], place: Array) -> tuple[tuple[Array, Array], Array]:
            inflows, jumps = done
            state = first + place
            later = states > state
            outflow = jnp.where(later, rows[place] + matmul(inflows[:, state], jumps), 0)
            inflow = jnp.where(later[:-1], columns[place] + matmul(jumps[:, state], inflows), 0)
            pivot = outflow.sum()
            jump = outflow / jnp.where(pivot > 0, pivot, 1)
            return (inflows.at[place].set(inflow), jumps.at[place].set(jump)), pivot

        nothing = (jnp.zeros_like(columns), jnp.zeros_like(rows))
        (inflows, jumps), pivots = lax.scan(remove, nothing, jnp.arange(panel))
        return matrix + matmul(inflows.T, jumps), (inflows, jumps, pivots)

    inflows, jumps, pivots = lax.scan(remove_panel, matrix, jnp.arange(0, total, panel))[1]
    inflows, jumps = (x.reshape(total, -1)[:size, :size] for x in (inflows, jumps))
    return inflows, jumps, pivots.ravel()[:size]
