"""Binomial variates. ``jax.random`` splits keys in each turn, at several times the cost."""

import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core.stream import Stream, to_uniform

_FEW = 10  # the mean below which inversion is used


def binomial(stream: Stream, turn: Array, trials: Array, chance: Array) -> Array:
    """For vectors of one floating type, in which the result is too. Each turn gives new ones."""
    rarer = jnp.minimum(chance, 1 - chance)
    is_few = ~(trials * rarer >= _FEW)
    stream = stream.fork(turn)
    uniforms = to_uniform(stream.block(turn, trials.shape, chance.dtype))
    few = _by_inversion(uniforms, jnp.where(is_few, trials, 0), rarer)
    count = _by_rejection(stream, turn, trials, rarer, jnp.where(is_few, few, -1))
    return jnp.where(chance > 0.5, trials - count, count)


def _by_inversion(uniforms: Array, trials: Array, chance: Array) -> Array:
    def goes_on(left: Array, mass: Array) -> Array:
        return (left > mass) & (mass > 0)

    def advance(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, left, mass = carry
        moves = goes_on(left, mass)
        following = mass * (trials - count) * chance / ((count + 1) * (1 - chance))
        return count + moves, left - mass, jnp.where(moves, following, 0)

    start = (jnp.zeros_like(trials), uniforms, jnp.exp(trials * jnp.log1p(-chance)))
    count = lax.while_loop(lambda carry: goes_on(*carry[1:]).any(), advance, start)[0]
    return jnp.minimum(count, trials)


def _by_rejection(
    stream: Stream, turn: Array, trials: Array, chance: Array, counts: Array
) -> Array:
    """Fill the counts that are -1, by Hörmann's (1993) transformed rejection."""
    spread, mode = jnp.sqrt(trials * chance * (1 - chance)), jnp.floor((trials + 1) * chance)
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * chance
    log_slope = jnp.log(chance * (trials - mode + 1) / ((1 - chance) * (mode + 1)))

    def attempt(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        number, counts = carry
        words = stream.block(number, (2, len(counts)), chance.dtype)
        centred, height = to_uniform(words[0]) - 0.5, to_uniform(words[1])
        edge = 0.5 - abs(centred)
        shift = jnp.floor((2 * a / edge + b) * centred + (trials * chance - mode + 0.5))
        count = mode + shift
        # The log of its probability over the mode's, in a form that float32 can hold.
        log_ratio = (
            shift * log_slope
            - (count + 0.5) * jnp.log1p(shift / (mode + 1))
            - (trials - count + 0.5) * jnp.log1p(-shift / (trials - mode + 1))
            + (_stirling(mode) + _stirling(trials - mode))
            - (_stirling(count) + _stirling(trials - count))
        )
        is_under = jnp.log(height * (2.83 + 5.1 / b) * spread / (a / edge**2 + b)) <= log_ratio
        passed = (counts < 0) & (count >= 0) & (count <= trials) & is_under
        return number + 1, jnp.where(passed, count, counts)

    return lax.while_loop(lambda carry: jnp.any(carry[1] < 0), attempt, (turn + 1, counts))[1]


def _stirling(count: Array) -> Array:
    """What Stirling's formula at count + 1 lacks of log(count!)."""
    square = (count + 1) ** -2
    return (1 / 12 - square * (1 / 360 - square / 1260)) / (count + 1)
