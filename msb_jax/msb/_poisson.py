"""The law of Poisson(intensities . nu), which is the transcript count of a promoter."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core import checks, rates
from msb_jax._core.checks import Numeric, Shape
from msb_jax._core.lanes import map_lanes
from msb_jax._core.numerics import matmul
from msb_jax._core.stream import Stream
from msb_jax.msb._levels import FLIGHT, MAX_LEVEL, Flight, Promoter, climb
from msb_jax.msb._scaled import Scaled, add_up, no_columns

# How far the states may disagree about a probability, in units of the type's precision.
_AGREEMENT = 64


def poisson_log_prob(generator: Numeric, intensities: Numeric, counts: Numeric) -> Array:
    """log P(N = counts), where N ~ Poisson(intensities . nu) and nu ~ MSB(generator).

    The master equation is solved level by level, as far as the counts and the tail of the law
    require. A level costs O(d^3), or O(d^5) with derivatives, and counts that share their
    parameters share the levels. Anything may be traced.

    Args:
        generator: (..., d, d). For a promoter that switches with H, pass `generators.reverse(H)`.
        intensities: (..., d) from 0 to 1,000,000.
        counts: (...) from 0 to 1,000,000.

    >>> print(jnp.exp(poisson_log_prob([[-1, 1], [1, -1]], [0, 2], [0, 1, 2])))
    [0.4323 0.297  0.1617]
    """
    generator, intensities = checked_promoter(generator, intensities)
    counts = checks.as_array(counts)
    checks.require("counts", counts, checks.is_count, "whole and not negative")
    checks.require("counts", counts, _is_in_reach, f"at most {MAX_LEVEL:,}")
    log_prob = _log_prob(generator, intensities, counts)
    if not checks.is_traced(log_prob):
        _require_in_range(np.isnan(log_prob), generator.dtype)
    return log_prob


def sample_poisson(
    key: Array, generator: Numeric, intensities: Numeric, *, sample_shape: Shape = ()
) -> Array:
    """Draw int32 counts from the law of `poisson_log_prob`, of shape sample_shape + batch shape.

    No measure is drawn, so the cost follows the largest likely count and not the switching rates.

    >>> sample_poisson(jax.random.key(0), [[-1, 1], [1, -1]], [0, 2], sample_shape=(3,)).shape
    (3,)
    """
    generator, intensities = checked_promoter(generator, intensities)
    batch_shape = jnp.broadcast_shapes(generator.shape[:-2], intensities.shape[:-1])
    draws = _sample(key, generator, intensities, checks.shape(sample_shape) + batch_shape)
    if not checks.is_traced(draws):
        _require_in_range(np.asarray(draws) < 0, generator.dtype)
    return draws


def checked_promoter(generator: Numeric, intensities: Numeric) -> tuple[Any, Any]:
    generator, intensities = checks.as_floats(generator, intensities)
    generator = rates.checked_generator(generator)
    checks.per_state("intensities", intensities, generator.shape[-1])
    checks.require("intensities", intensities, checks.is_non_negative, "finite and not negative")
    checks.require("intensities", intensities, _is_in_reach, f"at most {MAX_LEVEL:,}")
    return generator, intensities


def _require_in_range(failed: np.ndarray, dtype: Any) -> None:
    if failed.any():
        raise ValueError(
            f"The stationary probabilities of the generator for result"
            f"{checks.subscript(checks.first_index(failed))} span more than {dtype} can hold."
        )


def _is_in_reach(value: Any) -> Any:
    return (value >= 0) & (value <= np.float32(MAX_LEVEL))


@jax.jit
def _log_prob(generator: Array, intensities: Array, counts: Array) -> Array:
    valid = checks.is_count(counts) & _is_in_reach(counts)
    counts = jnp.where(valid, counts, 0).astype(jnp.int32)
    log_prob = _by_lane(_log_probs, _packed(generator, intensities), counts)
    return checks.nan_unless(jnp.broadcast_to(valid, log_prob.shape), log_prob)


@partial(jax.jit, static_argnames="shape")
def _sample(key: Array, generator: Array, intensities: Array, shape: tuple[int, ...]) -> Array:
    if math.prod(shape) >= 2**31:
        raise ValueError(f"One call makes fewer than 2^31 draws, but the shape is {shape}.")
    names = jnp.arange(math.prod(shape), dtype=jnp.int32).reshape(shape)
    draw = partial(_in_blocks, partial(_draw, Stream.of(key)), 0)
    return _by_lane(draw, lax.stop_gradient(_packed(generator, intensities)), names)


@partial(jnp.vectorize, signature="(d,d),(d)->(d,d)")
def _packed(generator: Array, intensities: Array) -> Array:
    """The rates, with the intensities on their diagonal; NaN if either is not valid."""
    valid = rates.is_generator(generator) & _is_in_reach(intensities).all()
    diagonal = np.eye(len(generator), dtype=bool)
    return checks.nan_unless(valid, jnp.where(diagonal, intensities[:, None], generator))


def _by_lane(solve: Callable[[Array, Array], Array], packed: Array, items: Array) -> Array:
    """Broadcast, and apply ``solve`` to (lanes, d, d) parameters and their (lanes, n) items."""
    shape = jnp.broadcast_shapes(packed.shape[:-2], items.shape)
    own = (1,) * (len(shape) + 2 - packed.ndim) + packed.shape[:-2]
    axes = sorted(range(len(shape)), key=lambda axis: own[axis] == 1)
    items = jnp.broadcast_to(items, shape).transpose(axes)
    lanes = math.prod(own)
    table = items.reshape(lanes, items.size // max(lanes, 1))
    result = solve(packed.reshape(lanes, *packed.shape[-2:]), table)
    return result.reshape(items.shape).transpose(np.argsort(axes))


def _in_blocks(
    solve: Callable[[Array, Array], Array], heights: Any, packed: Array, items: Array
) -> Array:
    """A block of lanes climbs as far as its tallest needs, so like is put with like."""
    lanes, size, _ = packed.shape
    if lanes <= 1:
        return solve(jnp.moveaxis(packed, 0, -1), items.T).T
    fixed = lax.stop_gradient(packed)
    intensities = fixed.diagonal(0, 1, 2)
    tails = intensities / (1 + (fixed.sum(-1) - intensities) / 20)  # some 20 bursts
    order = jnp.argsort(heights + tails.max(-1))

    def block(places: Array) -> Array:
        chosen = order[places]
        return solve(jnp.moveaxis(packed[chosen], 0, -1), items[chosen].T).T

    result = map_lanes(block, (lanes,), width=4 * FLIGHT * size**2 + items.shape[1])
    return jnp.zeros_like(result).at[order].set(result, unique_indices=True)


@jax.custom_jvp
def _log_probs(packed: Array, counts: Array) -> Array:
    return _in_blocks(_score, counts.max(-1, initial=0), packed, counts)


@_log_probs.defjvp
def _log_probs_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """A loop of unknown length cannot be reversed, so all d^2 derivatives climb with the value."""
    packed, counts = primals
    lanes, size, _ = packed.shape

    def along(direction: Array) -> tuple[Array, Array]:
        direction = jnp.broadcast_to(direction.reshape(size, size), packed.shape)
        return jax.jvp(lambda x: _log_probs.fun(x, counts), (packed,), (direction,))

    value, slopes = jax.vmap(along, out_axes=(None, -1))(jnp.eye(size**2, dtype=packed.dtype))
    # Under jacfwd, jaxlib 0.10 miscompiles this when it is written as the sum of a product.
    return value, matmul(slopes, tangents[0].reshape(lanes, size**2, 1))[..., 0]


def _score(packed: Array, counts: Array) -> Array:
    """Log probabilities of (n, lanes) counts. Each picks up its column, and carries it up."""
    promoter = Promoter.of(packed)
    precision = np.finfo(packed.dtype).eps

    def visit(columns: Scaled, flight: Flight) -> tuple[Scaled, Array]:
        place = counts - flight.bottom

        def update(fresh: Array, older: Array) -> Array:
            index = jnp.clip(place, 0, FLIGHT - 1), jnp.arange(counts.shape[1])
            return jnp.where(place < 0, older, fresh[..., *index])

        columns = Scaled(*map(update, flight.columns, flight.carrier.dot(columns))).normalised()
        found, expected = (x.digits / add_up(x.digits)[None] for x in (columns, flight.mass))
        agreed = (jnp.abs(found - expected) <= _AGREEMENT * precision * expected).all(0)
        return columns, (agreed & (place < FLIGHT)).all(0)

    start = no_columns(len(packed), counts.shape, packed.dtype)
    columns, mass, done = climb(promoter, visit, start)
    octaves = (columns.exponent - mass.exponent).astype(packed.dtype)
    log_prob = jnp.log(add_up(columns.digits) / add_up(mass.digits)) + octaves * math.log(2)
    dimming = promoter.dimming[None]
    log_prob += jnp.where(counts > 0, counts.astype(packed.dtype) * jnp.log(dimming), 0)
    # Where P(0) is all but 1, its slopes drown in rounding and its first Taylor term suffices.
    is_faint = (promoter.intensities**2 < precision).all(0, keepdims=True)
    log_prob = jnp.where((counts == 0) & is_faint, -promoter.mean, log_prob)
    return checks.nan_unless(done[None], log_prob)


def _draw(stream: Stream, packed: Array, names: Array) -> Array:
    """One count for each of the (n, lanes) names, by coupling from the past.

    A draw keeps a candidate for each state x, with the law v_k[x] / sum(v)[x]. At each flight it
    takes a new level or inherits an older candidate, until all states hold the same.
    """
    size, promoter = len(packed), Promoter.of(packed)

    def visit(candidates: Array, flight: Flight) -> tuple[Array, Array]:
        below, carrier = flight.mass_below, flight.carrier
        older = Scaled(
            carrier.digits * below.digits.swapaxes(0, 1), carrier.exponent + below.exponent
        )
        parts = [part.at(flight.mass.exponent) for part in (flight.columns, older)]
        bounds = jnp.cumsum(jnp.concatenate(parts, axis=1), axis=1)
        target = stream.uniform(names, flight.bottom, packed.dtype)[None] * bounds[:, -1:]
        choice = add_up(jnp.int32(bounds[:, i, None] < target) for i in range(FLIGHT + size - 1))
        fresh = flight.bottom + choice
        for state in range(size):
            fresh = jnp.where(choice == FLIGHT + state, candidates[state], fresh)
        return fresh, (fresh == fresh[:1]).all((0, 1))

    candidates, _, done = climb(promoter, visit, jnp.zeros((size, *names.shape), jnp.int32))
    return jnp.where(done, jnp.where(promoter.dimming < 1, 0, candidates[0]), -1)
