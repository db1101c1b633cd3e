"""Draws by the jump chain: at x, take a Beta(1, exit rate) share of what is left, then jump."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core import checks, rates
from msb_jax._core.checks import Numeric, Shape
from msb_jax._core.lanes import (
    add_at,
    for_device,
    lookup,
    map_lanes,
    owners,
    per_lane,
    whole_vectors,
)
from msb_jax._core.mesh import sampler
from msb_jax._core.numerics import matmul
from msb_jax._core.series import one_minus_exp
from msb_jax._core.stream import Stream
from msb_jax.msb._jump_chain import (
    JUMPS_BEFORE_GIVING_UP,
    JumpChain,
    require_affordable,
)

# Shares are added up in batches of this many, lest small ones vanish against a large total.
_JUMPS_PER_SUBTOTAL = 2**14
_CPU_WALKERS = 768


class Draw(NamedTuple):
    """The pair (nu, T_1)."""

    measure: Array
    first_state: Array


def sample(
    key: Array,
    generator: Numeric,
    *,
    first_state: Numeric = None,
    tol: float = 1e-6,
    sample_shape: Shape = (),
) -> Draw:
    """Draw measures of shape sample_shape + batch shape + (d,), with their first states.

    A draw takes about (mean exit rate) * log(1 / tol) jumps and O(d) memory. It has no pathwise
    gradient, since the path is discrete; `log_moment`, `mean` and `covariance` have exact ones.

    Args:
        generator: (..., d, d).
        first_state: (...) draw given T_1. By default T_1 follows the stationary law.
        tol: the walk stops when this much mass is left, and the state it is in takes that mass.

    >>> draw = sample(jax.random.key(0), [[-1, 1], [2, -2]], first_state=1, sample_shape=(3,))
    >>> draw.measure.shape, draw.first_state.tolist()
    ((3, 2), [1, 1, 1])
    """
    generator = rates.checked_generator(generator)
    first_state = checks.first_state(first_state, generator.shape[-1])
    checks.require("tol", tol, lambda t: (t > 0) & (t < 1), "between 0 and 1")
    batch_shape = jnp.broadcast_shapes(generator.shape[:-2], np.shape(first_state))
    shape = checks.shape(sample_shape) + batch_shape
    if checks.is_traced(tol):
        duration: Any = -jnp.log(tol).astype(generator.dtype)
    else:
        duration = -math.log(tol)
        require_affordable(generator, duration, math.prod(shape))
    chain = JumpChain.build(_refuse_gradient(generator), duration, math.prod(shape))
    return _sample(key, chain, first_state, duration, sample_shape=checks.shape(sample_shape))


@jax.custom_jvp
def _refuse_gradient(generator: Array) -> Array:
    return generator


@_refuse_gradient.defjvp
def _refuse_gradient_jvp(primals: Any, tangents: Any) -> Any:
    raise TypeError(
        "msb.sample has no pathwise gradient in the generator, as its path is discrete. "
        "Differentiate msb.mean, msb.covariance or msb.log_moment, or use jax.lax.stop_gradient."
    )


class _Walkers(NamedTuple):
    """A block's draws are shared among walkers, so that none waits long for the slowest draw."""

    rounds: Array
    slot: Array  # the draw that each walker is on; it takes another as soon as one is finished
    state: Array
    log_left: Array
    placed: Array  # (draws * d,)


@sampler
def _sample(
    key: Array,
    chain: JumpChain,
    first_state: Array | None,
    duration: Array,
    *,
    sample_shape: tuple[int, ...],
) -> Draw:
    stream, num_states = Stream.of(key), chain.num_states
    shape = sample_shape + jnp.broadcast_shapes(
        chain.usable.shape, getattr(first_state, "shape", ())
    )

    def draw(lanes: Array) -> Draw:
        owner = owners(chain.usable.shape, shape, lanes)
        usable = per_lane(chain.usable & (duration > 0), shape, lanes)
        if first_state is None:
            first = chain.start(owner, stream.words(lanes, 0, chain.dtype))
        else:
            first = jnp.broadcast_to(per_lane(first_state, shape, lanes), lanes.shape)
            usable &= checks.is_index(first, num_states)
        first = jnp.where(usable, first.astype(jnp.int32), 0)
        log_tol = jnp.where(usable, -duration, 1)  # a draw that cannot be made ends at once
        placed, finished = _walk(stream.fork(lanes[0]), chain, owner, first, log_tol)
        finished &= usable
        scale = checks.nan_unless(finished, 1 / placed.sum(-1))  # removes rounding error only
        return Draw(placed * scale[:, None], jnp.where(finished, first, -1))

    return map_lanes(draw, shape, width=1 + num_states // 8, min_block=_CPU_WALKERS)


def _walk(
    stream: Stream, chain: JumpChain, owner: Array, first: Array, log_tol: Array
) -> tuple[Array, Array]:
    """The masses placed by one walk from each first state, and whether it came to its end."""
    num_draws, num_states, dtype = len(first), chain.num_states, chain.dtype
    num_walkers = -(-num_draws // max(num_draws // for_device(_CPU_WALKERS), 1))
    num_walkers = whole_vectors(num_walkers, num_draws)
    stride = 8 if num_walkers > 256 else 32  # jumps in a round

    def advance(walkers: _Walkers) -> _Walkers:
        busy, slot = walkers.slot < num_draws, jnp.minimum(walkers.slot, num_draws - 1)
        rows = _of_slot(owner, slot) * num_states
        words = stream.block(walkers.rounds, (stride, num_walkers), dtype)
        state, visited = lax.scan(lambda x, w: (chain.jump(rows + x, w), x), walkers.state, words)
        log_rest = chain.log_rest(rows[None] + visited, words, walkers.rounds)
        log_before = walkers.log_left[None] + matmul(np.tri(stride, k=-1, dtype=dtype), log_rest)
        log_after, end = log_before + log_rest, _of_slot(log_tol, slot)
        shares = jnp.where(log_after > end[None], one_minus_exp(log_rest), 1)
        masses = jnp.where(busy[None] & (log_before > end[None]), jnp.exp(log_before) * shares, 0)
        done = busy & ~(log_after[-1] > end)
        following = jnp.where(done, walkers.slot + num_walkers, walkers.slot)
        return _Walkers(
            walkers.rounds + 1,
            following,
            jnp.where(done, lookup(first, jnp.minimum(following, num_draws - 1)), state),
            jnp.where(done, 0, log_after[-1]),
            add_at(walkers.placed, (slot * num_states)[None] + visited, masses),
        )

    def unfinished(limit: Any, walkers: _Walkers) -> Array:
        return (walkers.rounds < limit) & jnp.any(walkers.slot < num_draws)

    def add_subtotal(walkers: _Walkers) -> _Walkers:
        more = partial(unfinished, walkers.rounds + _JUMPS_PER_SUBTOTAL // stride)
        part = lax.while_loop(
            more, advance, walkers._replace(placed=jnp.zeros_like(walkers.placed))
        )
        return part._replace(placed=walkers.placed + part.placed)

    slots = jnp.arange(num_draws, dtype=jnp.int32)
    walkers = _Walkers(
        jnp.int32(0),
        slots[:num_walkers],
        first[:num_walkers],
        jnp.zeros(num_walkers, dtype),
        jnp.zeros(num_draws * num_states, dtype),
    )
    walkers = lax.while_loop(
        partial(unfinished, JUMPS_BEFORE_GIVING_UP // stride), add_subtotal, walkers
    )
    return walkers.placed.reshape(-1, num_states), slots < walkers.slot[slots % num_walkers]


def _of_slot(values: Array, slot: Array) -> Array:
    return values if len(values) == 1 else lookup(values, slot)
