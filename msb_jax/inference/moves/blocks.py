"""Metropolis moves that redraw stretches of a walk from the prior, between the same states."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core.lanes import add_at, lookup
from msb_jax._core.numerics import matmul, sum_before
from msb_jax._core.stream import to_uniform
from msb_jax.inference.moves import metropolis
from msb_jax.inference.moves.chain import Chain, follow
from msb_jax.inference.moves.splicing import block_of, splice
from msb_jax.inference.moves.walk import (
    Lengths,
    Likelihood,
    Walk,
    complete,
    masses,
    random_words,
)

_BLOCKS = 16


class _Blocks(NamedTuple):
    """Consecutive parts of a walk. The last is the rest of it, and is never redrawn."""

    sizes: Array
    durations: Array
    placed: Array  # (blocks, d), out of the mass that is left at the block's start

    def measure(self, chain: Chain) -> Array:
        placed = matmul(jnp.exp(-sum_before(self.durations)), self.placed)
        return complete(placed, jnp.exp(-self.durations.sum()), chain)


class _Proposal(NamedTuple):
    old: _Blocks
    new: _Blocks
    fresh: Walk  # (blocks, longest)
    log_ratios: Array  # all but the likelihood's part and the length's


def update(
    key: Array, walks: Walk, chains: Chain, tables: Array, likelihood: Likelihood, sweeps: int
) -> Walk:
    """Cut each walk of a batch at random, and redraw its blocks in turn.

    A new block runs until it has met its end state as often as the old one did. That is a stopping
    time, so the prior cancels, and yet jumps come and go. The first block has no start to keep: it
    is drawn backwards from its end.
    """
    count, capacity = walks.states.shape
    shape = (sweeps, count, max(capacity // 32, 24) + 4, _BLOCKS)

    def sweep(walks: Walk, words: Array) -> tuple[Walk, None]:
        proposal = jax.vmap(_propose)(words[:, 1:], walks, chains, tables)
        taken = _decide(to_uniform(words[:, 0].T), proposal, chains, likelihood, capacity)
        return jax.vmap(splice)(walks, proposal.old.sizes, proposal.fresh, taken[:, :-1]), None

    return lax.scan(sweep, walks, random_words(key, shape, walks.noise.dtype))[0]


def _decide(
    uniforms: Array, proposal: _Proposal, chains: Chain, likelihood: Likelihood, capacity: int
) -> Array:
    """Which blocks to replace."""

    def log_target(taken: Array) -> Array:
        current = metropolis.select(taken, proposal.new, proposal.old)
        log_prior = jax.vmap(lambda chain, length: Lengths.of(chain, capacity).log_prob(length))
        log_likelihood = likelihood(jax.vmap(_Blocks.measure)(current, chains))
        return log_likelihood + log_prior(chains, current.sizes.sum(-1))

    def decide(carry: tuple[Array, Array], block: Any) -> tuple[tuple[Array, Array], None]:
        index, uniform, log_ratio = block
        taken = carry[0] | (jnp.arange(_BLOCKS + 1) == index)
        value = log_target(taken)
        accepted = metropolis.accepts(uniform, value - carry[1] + log_ratio)
        return metropolis.select(accepted, (taken, value), carry), None

    none = jnp.zeros(proposal.old.sizes.shape, bool)
    each_block = (jnp.arange(_BLOCKS), uniforms, proposal.log_ratios.T)
    return lax.scan(decide, (none, log_target(none)), each_block)[0][0]


def _propose(words: Array, walk: Walk, chain: Chain, tables: Array) -> _Proposal:
    capacity, dtype, longest = len(walk.states), walk.noise.dtype, len(words) - 3
    is_first, (uniforms, shares) = jnp.arange(_BLOCKS) == 0, to_uniform(words[:2])

    # Geometric sizes on a random scale. A long first block moves the others down the walk.
    usual = Lengths.of(chain, capacity).usual
    widest = jnp.stack([usual / 2, jnp.clip(usual / _BLOCKS, 2, longest / 3)])
    first_scale, scale = widest ** (uniforms[:2] ** jnp.array([3, 1]))
    scales = jnp.where(is_first, first_scale, scale)
    sizes = (-scales * jnp.log(shares)).astype(jnp.int32) + ~is_first
    first_size = (-first_scale * jnp.log(uniforms[2])).astype(jnp.int32)
    ends = jnp.minimum(jnp.cumsum(sizes), walk.length)
    starts = jnp.append(0, ends).astype(jnp.int32)
    old, block = _cut(walk, chain, starts)

    boundaries = walk.states[jnp.minimum(starts, capacity - 1)]
    first, last = jnp.where(is_first, boundaries[1], boundaries[:-1]), boundaries[1:]
    returns = walk.states[1:] == lookup(jnp.append(last, -1), block[:-1])
    wanted = add_at(jnp.zeros(_BLOCKS + 1, jnp.int32), block[:-1], returns.astype(jnp.int32))
    states, noise = follow(words[2:], tables, first, is_first, longest)
    states, noise = jnp.vstack([first, states[:-1]]).T, noise[:-1].T
    meets = (states[:, 1:] == last[:, None]).astype(dtype)
    new_sizes = 1 + jnp.sum(sum_before(meets) + meets < wanted[:-1, None], -1, dtype=jnp.int32)
    new_sizes = new_sizes.at[0].set(first_size)
    forwards = states[0, jnp.clip(first_size - jnp.arange(longest + 1), 0, longest)]
    states = states.at[0].set(forwards)[:, :longest]

    # The jump chain is stationary for (stationary law) * (exit rates), not for the first state's.
    log_first = jnp.log(chain.exit_rates[walk.states[0]] / chain.exit_rates[states[0, 0]])
    log_ratios = jnp.where(is_first, log_first, (sizes - new_sizes) / scales)
    possible = (ends < walk.length) & (jnp.maximum(sizes, new_sizes) <= longest)

    durations = chain.durations(states, noise, jnp.arange(longest) < new_sizes[:, None])
    taken = masses(durations, sum_before(durations))
    placed = jax.vmap(add_at)(jnp.zeros_like(old.placed[:-1]), states, taken)
    new = jax.tree.map(
        lambda parts, whole: whole.at[:-1].set(parts),
        _Blocks(new_sizes, durations.sum(-1), placed),
        old,
    )
    log_ratios = jnp.where(possible, log_ratios, -jnp.inf)
    return _Proposal(old, new, Walk(states, noise, new_sizes), log_ratios)


def _cut(walk: Walk, chain: Chain, starts: Array) -> tuple[_Blocks, Array]:
    """The blocks, and the one that each visit is in."""
    num_states, block = len(chain.jumps), block_of(starts, len(walk.states))
    durations = chain.durations(walk.states, walk.noise, walk.used)
    elapsed = sum_before(jnp.append(durations, 0))
    taken = masses(durations, jnp.maximum(elapsed[:-1] - lookup(elapsed[starts], block), 0))
    nothing = jnp.zeros(len(starts) * num_states, taken.dtype)
    placed = add_at(nothing, block * num_states + walk.states, taken).reshape(-1, num_states)
    bounds = jnp.append(starts, walk.length)
    return _Blocks(jnp.diff(bounds), jnp.diff(elapsed[bounds]), placed), block
