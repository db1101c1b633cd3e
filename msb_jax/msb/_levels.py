"""The master equation of a promoter, solved upwards through the transcript counts.

A promoter switches with generator H and transcribes at the rates B = diag(beta). Let the row p_n
hold the probabilities of n transcripts and each state. Once the levels below n are eliminated,

    p_n = p_{n+1} (n + 1) W_n,    W_n = (B + n I - H - n W_{n-1} B)^-1,

where W_n[x, y] is the time spent at (n, y), starting from (n, x), before the count reaches n + 1.
So P(k) = p_top @ v_k for any top above k, with a column v_k that is found without subtraction or
truncation. The unknown p_top stops mattering once v_k / sum(v) is the same in every state, so the
climb can tell for itself when to end.

Every array ends in an axis of lanes, one for each promoter, along which the arithmetic vectorises.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core.numerics import contract
from msb_jax.msb._scaled import Scaled, add_up, exponent_of, no_columns, product, two_to

T = TypeVar("T")

FLIGHT = 16  # levels climbed between two looks at the result
MAX_LEVEL = 10**6  # for counts and intensities; a climb is abandoned at twice this
_UNROLLED_STATES = 4


class Promoter(NamedTuple):
    """With no transcription the climb cannot start, so faint intensities are raised to eps."""

    rates: Array  # (d, d, lanes) H, of which the diagonal is not read
    intensities: Array  # (d, lanes)
    dimming: Array  # (lanes) undoes the raising; P(n) goes as its n-th power
    mean: Array  # (lanes) of the count, before the raising

    @classmethod
    def of(cls, packed: Array) -> Self:
        """From (d, d, lanes) MSB rates with intensities on the diagonal. H is their reversal."""
        states = range(len(packed))
        intensities = jnp.stack([packed[state, state] for state in states])
        # The times spent in the states, from the last until it kills, go as the stationary law.
        killing = jnp.zeros_like(intensities).at[-1].set(1)
        law = _occupation_times(packed, killing)[-1]
        rates = packed.swapaxes(0, 1) * (law[None] / law[:, None])

        floor = np.finfo(packed.dtype).eps
        dimming = jnp.minimum(reduce(jnp.maximum, lax.stop_gradient(intensities)) / floor, 1)
        dark = dimming[None] == 0
        raised = jnp.where(dark, floor, intensities / jnp.where(dark, 1, dimming[None]))
        return cls(rates, raised, dimming, contract(law, intensities) / add_up(law))


class Flight(NamedTuple):
    """The FLIGHT levels from ``bottom`` up, as columns for the level above them."""

    bottom: Array
    columns: Scaled  # (d, FLIGHT, lanes) v_k for each of these levels
    carrier: Scaled  # (d, d, lanes) the matrix that brings an older column up to date
    mass_below: Scaled  # (d, 1, lanes) the sum of the older columns, not yet brought up to date
    mass: Scaled  # (d, 1, lanes) the sum of all columns so far


class _Climb(NamedTuple):
    bottom: Array
    times: Array  # W of the level below
    mass: Scaled
    unit: Array  # ones, whose derivative is what has been taken out of all columns so far
    value: Any
    done: Array


def climb(
    promoter: Promoter, visit: Callable[[T, Flight], tuple[T, Array]], start: T
) -> tuple[T, Scaled, Array]:
    """Fold ``visit`` over flights of levels, until it is content and the rest has no mass.

    Args:
        visit: gives the next value, and for each lane whether that is final.

    Returns:
        The last value, the sum of all columns, and whether each lane came to its end.
    """
    rates, intensities = promoter.rates, promoter.intensities
    (size, lanes), dtype = intensities.shape, intensities.dtype

    def eliminate(times: Array, level: Array) -> Array:
        return _occupation_times(rates + level * times * intensities[None], intensities)

    def advance(state: _Climb) -> _Climb:
        levels = (state.bottom + jnp.arange(FLIGHT)).astype(dtype)
        times = _iterate(eliminate, state.times, levels)
        flight, unit = _flight(state, *_columns(times, levels))
        value, content = visit(state.value, flight)
        # P(top) is at most 1 / min(mass), and a tail that has come so low is shorter than top.
        enough = (levels[-1] + 1) / np.finfo(dtype).eps
        is_rest_empty = (flight.mass.at(jnp.int32(0)) > enough).all((0, 1))
        done = state.done | (content & is_rest_empty)
        return _Climb(state.bottom + FLIGHT, times[-1], flight.mass, unit, value, done)

    def unfinished(state: _Climb) -> Array:
        failed = jnp.isnan(state.mass.digits).any((0, 1))
        return (state.bottom < 2 * MAX_LEVEL) & ~jnp.all(state.done | failed)

    nothing, ones = no_columns(size, (1, lanes), dtype), jnp.ones((1, lanes), dtype)
    ground = _Climb(jnp.int32(0), jnp.zeros_like(rates), nothing, ones, start, ones[0] < 0)
    top = lax.while_loop(unfinished, advance, ground)
    return top.value, top.mass, top.done


def _columns(all_times: Array, levels: Array) -> tuple[Scaled, Scaled]:
    """The columns and the carrier of a flight, by products from its top level down."""
    _, size, _, lanes = all_times.shape
    dtype = all_times.dtype

    # A step's shift is applied by the next, or XLA would recompute it for every entry.
    def descend(state: tuple[Scaled, Array], step: tuple[Array, Array]) -> tuple[Scaled, Array]:
        (carrier, shift), (times, level) = state, step
        digits = product(carrier.times(two_to(-shift, dtype)).digits, times) * (level + 1)
        largest = reduce(jnp.maximum, reduce(jnp.maximum, digits))
        return Scaled(digits, carrier.exponent + shift), exponent_of(largest)[None]

    identity = jnp.broadcast_to(jnp.eye(size, dtype=dtype)[..., None], (size, size, lanes))
    zero = jnp.zeros((1, lanes), jnp.int32)
    carriers, _ = _iterate(descend, (Scaled(identity, zero), zero), (all_times, levels), True)
    carrier = Scaled(carriers.digits[0], carriers.exponent[0])
    return Scaled(add_up(carriers.digits.transpose(2, 1, 0, 3)), carriers.exponent[:, 0]), carrier


def _flight(state: _Climb, columns: Scaled, carrier: Scaled) -> tuple[Flight, Array]:
    """Add a flight to the mass, and take out the part of the derivative that all columns share.

    That part would grow with every level, and cancel in the end along with the digits that matter.
    """
    total = jnp.where(state.bottom > 0, add_up(state.mass.digits), 1)
    one = lax.stop_gradient(total) / total
    unit = state.unit * one
    columns, carrier = columns.times(unit), carrier.times(one)
    older = carrier.dot(state.mass)
    exponent = jnp.maximum(older.exponent, columns.exponent.max(0, keepdims=True))
    digits = older.at(exponent) + add_up(columns.at(exponent).swapaxes(0, 1))[:, None]
    mass = Scaled(digits, exponent).normalised()
    return Flight(state.bottom, columns, carrier, state.mass, mass), unit


def _occupation_times(rates: Array, killing: Array) -> Array:
    """(diag(killing) - G)^-1, for the generator G with these off-diagonal rates.

    This is Gauss-Jordan elimination in place, with the pivots of `_core.elimination`. That module
    is built for one large matrix; here the matrices are small and very many.
    """
    states = np.arange(len(rates))[:, None]

    def remove(system: tuple[Array, Array], state: Any) -> tuple[tuple[Array, Array], None]:
        matrix, killing = system
        here, inflow = state == states, matrix[:, state]
        holding = 1 / (killing[state] + add_up(jnp.where(state < states, matrix[state], 0)))[None]
        row = jnp.where(here, 1, matrix[state]) * holding
        others = jnp.where(here[None], 0, matrix) + inflow[:, None] * row[None]
        killing = killing + inflow * (killing[state, None] * holding)
        return (jnp.where(here[:, None], row[None], others), killing), None

    system = (rates, killing)
    if len(rates) > _UNROLLED_STATES:
        return lax.scan(remove, system, jnp.arange(len(rates)))[0][0]
    for state in range(len(rates)):
        system, _ = remove(system, state)
    return system[0]


def _iterate(step: Callable[[T, Any], T], start: T, inputs: Any, reverse: bool = False) -> T:
    """The state after each step. The loop stores the one before, which XLA need not recompute."""
    last, earlier = lax.scan(lambda x, y: (step(x, y), x), start, inputs, reverse=reverse)
    parts = (lambda x, y: [y[None], x[:-1]]) if reverse else (lambda x, y: [x[1:], y[None]])
    return jax.tree.map(lambda x, y: jnp.concatenate(parts(x, y)), earlier, last)
