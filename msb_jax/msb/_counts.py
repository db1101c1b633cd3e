"""Counts by the jump chain: of the m observations left, BetaBinomial(m, 1, exit rate) stay."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core import checks, rates
from msb_jax._core.binomial import binomial
from msb_jax._core.checks import Numeric, Shape
from msb_jax._core.lanes import add_at, map_lanes, owners, per_lane
from msb_jax._core.mesh import sampler
from msb_jax._core.series import one_minus_exp
from msb_jax._core.stream import Stream
from msb_jax.msb._jump_chain import JUMPS_BEFORE_GIVING_UP, JumpChain, require_affordable


def sample_counts(
    key: Array, generator: Numeric, total_count: Numeric, *, sample_shape: Shape = ()
) -> Array:
    """Draw int32 counts of ``total_count`` observations from one measure, with no truncation.

    The result has shape sample_shape + batch shape + (d,). ``total_count`` may be a batch, and
    traced; it is at most 2^24 in float32. A draw takes about (mean exit rate) * log(total_count)
    jumps.

    >>> int(sample_counts(jax.random.key(0), [[-1, 1], [2, -2]], 1000).sum())
    1000
    """
    generator, total_count = rates.checked_generator(generator), checks.as_array(total_count)
    checks.require("total_count", total_count, checks.is_count, "whole and not negative")
    limit = _count_limit(generator.dtype)
    bound = f"at most {limit:,} in {generator.dtype}"
    checks.require("total_count", total_count, lambda n: n <= limit, bound)
    batch_shape = jnp.broadcast_shapes(generator.shape[:-2], total_count.shape)
    shape = checks.shape(sample_shape) + batch_shape
    if checks.is_traced(total_count):
        largest = jnp.max(
            jnp.where(_is_total(total_count, generator.dtype), total_count, 0), initial=0
        )
        duration: Any = jnp.log1p(largest.astype(generator.dtype))
    else:
        duration = math.log1p(np.max(np.asarray(total_count), initial=0))
        require_affordable(generator, duration, math.prod(shape))
    chain = JumpChain.build(lax.stop_gradient(generator), duration, math.prod(shape))
    return _sample_counts(key, chain, total_count, sample_shape=checks.shape(sample_shape))


class _Walk(NamedTuple):
    jumps: Array
    state: Array
    left: Array  # observations still to place
    placed: Array  # (draws * d,)


def _count_limit(dtype: Any) -> int:
    return min(2 ** (np.finfo(dtype).nmant + 1), 2**31 - 1)


def _is_total(total: Array, dtype: Any) -> Array:
    return checks.is_count(total) & (total <= _count_limit(dtype))


@sampler
def _sample_counts(
    key: Array, chain: JumpChain, total: Array, *, sample_shape: tuple[int, ...]
) -> Array:
    num_states, dtype = chain.num_states, chain.dtype
    is_total, total = _is_total(total, dtype), lax.stop_gradient(total).astype(dtype)
    shape = sample_shape + jnp.broadcast_shapes(chain.usable.shape, total.shape)
    stream = Stream.of(key)

    def draw(lanes: Array) -> Array:
        owner = owners(chain.usable.shape, shape, lanes)
        usable = per_lane(chain.usable, shape, lanes) & per_lane(is_total, shape, lanes)
        rows, cells = owner * num_states, (lanes - lanes[0]) * num_states
        own = stream.fork(lanes[0])

        def advance(walk: _Walk) -> _Walk:
            row, words = rows + walk.state, stream.words(lanes, walk.jumps + 1, dtype)
            log_rest = jnp.where(usable, chain.log_rest(row, words, walk.jumps), 0)
            taken = binomial(own, walk.jumps, walk.left, one_minus_exp(log_rest))
            placed = add_at(walk.placed, cells + walk.state, taken.astype(jnp.int32))
            return _Walk(walk.jumps + 1, chain.jump(row, words), walk.left - taken, placed)

        def unfinished(walk: _Walk) -> Array:
            return (walk.jumps < JUMPS_BEFORE_GIVING_UP) & jnp.any(walk.left > 0)

        first = chain.start(owner, stream.words(lanes, 0, dtype))
        left = jnp.broadcast_to(jnp.where(usable, per_lane(total, shape, lanes), 0), lanes.shape)
        nothing = jnp.zeros(len(lanes) * num_states, jnp.int32)
        walk = lax.while_loop(unfinished, advance, _Walk(jnp.int32(0), first, left, nothing))
        finished = usable & (walk.left == 0)
        return jnp.where(finished[:, None], walk.placed.reshape(-1, num_states), -1)

    return map_lanes(draw, shape, width=max(num_states, 32), min_block=272)
