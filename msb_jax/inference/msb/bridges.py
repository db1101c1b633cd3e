"""The chain's path between observations whose order is known, and the mass that it places."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core import choice
from msb_jax._core.lanes import add_at, in_lanes, lookup
from msb_jax._core.series import one_minus_exp
from msb_jax._core.stream import Stream
from msb_jax.inference.msb.particles import STEPS, uniforms
from msb_jax.inference.msb.prior import Edges, Table

ROUNDS = 256  # of STEPS events each, in one compiled call


class Paths(NamedTuple):
    masses: Table  # (d, lanes)
    rest: Table  # (lanes,) the mass not yet placed
    state: Table  # (lanes,)
    level: Table  # (lanes,) the observations still to come


@jax.jit
def bridge(
    stream: Stream,
    paths: Paths,
    edges: Edges,
    resolvents: Array,
    observed: Array,
    top: Array,
    tolerance: Array,
) -> tuple[Paths, Array]:
    """Walk through the STEPS ``observed`` states from level ``top`` down, and say if all are done.

    A jump to y is weighted by R_m(y, next observation). After the last observation the walk is
    free, and goes on until every lane has less mass left than ``tolerance``.
    """
    num_states, num_lanes = paths.masses.shape
    lanes = jnp.arange(num_lanes, dtype=jnp.int32)
    floor = top - STEPS

    def step(paths: Paths, points: Array) -> tuple[Paths, None]:
        masses, rest, state, level = paths
        index = jnp.minimum(top - level, STEPS - 1)
        goal = in_lanes(observed, index).astype(jnp.int32)
        targets, rates = (table[:, state] for table in edges[:2])
        chances = lookup(resolvents.ravel(), (index * num_states + targets) * num_states + goal)
        arrival = jnp.where(state == goal, level, 0)
        weights = jnp.vstack([rates * jnp.where(level > 0, chances, 1), arrival[None]])
        event, _ = choice.for_many(weights, points[0])
        busy, arrives = level > floor, event == len(targets)
        share = one_minus_exp(points[1] / (level + lookup(edges.exits, state)))
        mass = jnp.where(busy, rest * share, 0)
        masses = add_at(masses.ravel(), state * num_lanes + lanes, mass).reshape(num_states, -1)
        following = in_lanes(targets, jnp.where(arrives, 0, event))
        state = jnp.where(busy & ~arrives, following, state)
        return Paths(masses, rest - mass, state, level - (busy & arrives)), None

    def is_done(paths: Paths) -> Array:
        return ((paths.level == floor) | ((paths.level == 0) & (paths.rest < tolerance))).all()

    def advance(carry: tuple[Array, Paths]) -> tuple[Array, Paths]:
        rounds, paths = carry
        points = uniforms(stream.fork(rounds), (STEPS, 2, num_lanes))
        points = points.at[:, 1].set(jnp.log(points[:, 1].astype(jnp.float32)))
        return rounds + 1, lax.scan(step, paths, points)[0]

    _, paths = lax.while_loop(
        lambda carry: (carry[0] < ROUNDS) & ~is_done(carry[1]), advance, (jnp.int32(0), paths)
    )
    return paths, is_done(paths)
