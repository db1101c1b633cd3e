"""Particles that step from one visit to the next, at a cost that ignores the sample size.

At x with m observations left, the next event is an observation with probability m / (m + exit
rate), and otherwise a jump. A step draws the whole run of observations, then the jump.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core import choice
from msb_jax._core.lanes import add_at, in_lanes, lookup
from msb_jax._core.numerics import matmul
from msb_jax._core.stream import Stream
from msb_jax.inference.msb.guide import TINY, Guide
from msb_jax.inference.msb.particles import STEPS, Particles, uniforms
from msb_jax.inference.msb.prior import Edges, Table

LOWEST_LEVEL = 32  # Stirling's series is good to 1e-7 above it


class Visits(NamedTuple):
    """A record of (steps, lanes). After a lane has reached its floor, its runs are zero."""

    state: Table
    run: Table


@jax.jit
def visit(
    stream: Stream, particles: Particles, guide: Guide, edges: Edges, floor: Array
) -> tuple[Particles, Visits, Array, Array]:
    """Up to STEPS visits towards the level ``floor``, their number, and if all lanes got there."""
    num_states, num_lanes = particles.left.shape
    lanes = jnp.arange(num_lanes, dtype=jnp.int32)
    points = uniforms(stream, (STEPS, 2, num_lanes))
    appeal = jnp.broadcast_to(guide.appeal(particles.left), particles.left.shape)
    # The chance of the rest from y: a part that follows y's own count, and one that is held fixed.
    stays = jnp.diagonal(guide.resolvent)
    own = stays[:, None] * appeal
    nearby = matmul(guide.resolvent - jnp.diag(stays), appeal * particles.left) + TINY

    def step(
        carry: tuple[Array, Array, Particles, Visits],
    ) -> tuple[Array, Array, Particles, Visits]:
        index, level, (left, state, log_weight), record = carry
        targets, rates = (table[:, state] for table in edges[:2])
        prospects = in_lanes(own, targets) * in_lanes(left, targets) + in_lanes(nearby, targets)
        edge, pull = choice.for_many(rates * prospects, points[index, 0])
        here, room = in_lanes(left, state), level - floor
        odds = guide.hedge(pull / (in_lanes(appeal, state) * level * here), state, here, level)
        run, proposed = _propose_run(here, level, odds, jnp.minimum(here, room), points[index, 1])
        exit_rate, jumps = lookup(edges.exits, state), run < room
        jump_ratio = pull / in_lanes(prospects, edge) / (level - run + exit_rate)
        log_ratio = _log_run(level, run, exit_rate) + jnp.log(
            jnp.where(jumps, jump_ratio, 1) / proposed
        )
        left = add_at(left.ravel(), state * num_lanes + lanes, -run).reshape(num_states, -1)
        record = Visits(
            record.state.at[index].set(state.astype(jnp.int16)),
            record.run.at[index].set(run.astype(jnp.int32)),
        )
        state = jnp.where(jumps, in_lanes(targets, edge), state)
        return index + 1, level - run, Particles(left, state, log_weight + log_ratio), record

    record = Visits(*(jnp.zeros((STEPS, num_lanes), dtype) for dtype in (jnp.int16, jnp.int32)))
    steps, level, particles, record = lax.while_loop(
        lambda carry: (carry[0] < STEPS) & (carry[1] > floor).any(),
        step,
        (jnp.int32(0), particles.left.sum(0), particles, record),
    )
    return particles, record, steps, (level <= floor).all()


def _propose_run(
    here: Array, level: Array, odds: Array, longest: Array, uniform: Array
) -> tuple[Array, Array]:
    """The length of a run, and its probability.

    The odds of leaving go as 1 / (level * here), and both of those fall as the run goes on. So the
    run survives as a power of this state's share of what is left. The power makes its first
    observation exactly as likely as the odds say.
    """
    start = here + (odds * here + 1) / 2
    others = jnp.maximum(level - here, 1)

    def log_fall(run: Array | int, size: Array) -> Array:
        """Minus the log of the share after a run, over the share before."""
        return jnp.log1p(run * others / ((size - run) * (size + others)))

    power = jnp.log1p(odds) / log_fall(1, start)
    growth = jnp.expm1(jnp.minimum(-jnp.log(uniform) / power, 100)) * (start + others)
    run = jnp.minimum(jnp.floor(start * growth / (others + growth)), longest)
    ends = jnp.where(run < longest, -jnp.expm1(-power * log_fall(1, start - run)), 1)
    chance = jnp.exp(-power * log_fall(run, start)) * ends
    return jnp.where(longest > 0, run, 0), jnp.where(longest > 0, chance, 1)


def _log_run(level: Array, run: Array, exit_rate: Array) -> Array:
    """The log of the product of m / (m + exit rate) over a run, by Stirling's series."""

    def part(size: Array) -> Array:
        return (size - 0.5) * jnp.log1p(exit_rate / size) - exit_rate / (
            12 * size * (size + exit_rate)
        )

    after = level - run + 1
    return part(after) - part(level + 1) - exit_rate * jnp.log1p(run / (after + exit_rate))


def place_mass(
    rng: np.random.Generator,
    visits: Visits,
    top: int,
    floor: int,
    exits: np.ndarray,
    rest: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the (d, lanes) masses that visits take from ``rest``, and return what is then left.

    The visits lead from level ``top`` to ``floor``. The waits for their events are exponential, so
    the share that each leaves is a Beta variate.
    """
    state, run = np.asarray(visits.state, int), np.asarray(visits.run, float)
    after = top - run.cumsum(0)
    jumps = after > floor
    events = run + jumps
    taken = rng.standard_gamma(events)
    kept = rng.standard_gamma(np.where(events > 0, after + exits[state] + ~jumps, 1))
    rests = rest * np.cumprod(kept / (kept + taken), axis=0)
    places = state * len(rest) + np.arange(len(rest))
    masses = np.bincount(places.ravel(), (rests * taken / kept).ravel(), len(exits) * len(rest))
    return masses.reshape(len(exits), -1), rests[-1]
