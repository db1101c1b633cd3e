"""Metropolis moves that add and remove jumps but leave the measure as it is.

So they need no likelihood, and work however much data there is. A walk is cut into blocks of two
and four visits. A pair xy is split into xyxy, xyxy is merged into xy, and any other block of four
has its last three reversed.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core.lanes import lookup
from msb_jax._core.numerics import sum_before
from msb_jax._core.stream import to_uniform
from msb_jax.inference.moves import metropolis
from msb_jax.inference.moves.chain import Chain
from msb_jax.inference.moves.splicing import splice
from msb_jax.inference.moves.walk import LEAST_REST, Lengths, Walk, by_masses, masses, random_words

_PLACES = np.arange(4, dtype=np.int32)
_REVERSED = np.array([0, 3, 2, 1])


def update(key: Array, walks: Walk, chains: Chain, sweeps: int) -> Walk:
    """Update the early part of each walk in a batch, where the mass is."""
    count, capacity = walks.states.shape
    words = random_words(key, (sweeps, count, 4, capacity // 16 + 2), walks.noise.dtype)
    sweep = jax.vmap(_sweep)
    return lax.scan(lambda walks, words: (sweep(words, walks, chains), None), walks, words)[0]


def _sweep(words: Array, walk: Walk, chain: Chain) -> Walk:
    """Block 0 only shifts the others. They are independent but for the law of the length."""
    uniforms, capacity = to_uniform(words), len(walk.states)
    sizes = jnp.where(uniforms[0] < 0.5, 2, 4).at[0].set((4 * uniforms[0, 0]).astype(int))
    ends = jnp.minimum(jnp.cumsum(sizes), walk.length)
    starts = jnp.append(0, ends)
    index = jnp.minimum(starts[:-1, None] + _PLACES, capacity - 1)
    blocks = Walk(lookup(walk.states, index), lookup(walk.noise, index), sizes)
    following = lookup(walk.states, jnp.minimum(ends, capacity - 1))
    fresh, log_ratios = jax.vmap(_propose, (0, 0, 1, None))(blocks, following, uniforms[1:3], chain)
    taken = (metropolis.accepts(uniforms[3], log_ratios) & (ends < walk.length)).at[0].set(False)

    proposal = splice(walk, jnp.diff(jnp.append(starts, walk.length)), fresh, taken)
    log_priors = Lengths.of(chain, capacity).log_prob(jnp.stack([proposal.length, walk.length]))
    return metropolis.select(
        metropolis.accepts(uniforms[3, 0], log_priors[0] - log_priors[1]), proposal, walk
    )


def _propose(block: Walk, following: Array, shares: Array, chain: Chain) -> tuple[Walk, Array]:
    durations = chain.durations(*block[:2], block.used)
    taken, rest = masses(durations, sum_before(durations)), jnp.exp(-durations.sum())
    splits = block.length == 2
    merges = ~splits & jnp.all(block.states[:2] == block.states[2:])
    totals = taken[:2] + taken[2:]
    resized = jnp.tile(totals, 2) * jnp.where(splits, jnp.append(shares, 1 - shares), _PLACES < 2)
    states = jnp.where(splits, jnp.tile(block.states[:2], 2), block.states[_REVERSED])
    pair = (
        jnp.stack([block.states, states]),
        jnp.stack([taken, jnp.where(splits | merges, resized, taken[_REVERSED])]),
        jnp.stack([block.length, block.length + 2 * splits - 2 * merges]),
    )
    noise, log_density = jax.vmap(by_masses, (0, 0, 0, None, None))(*pair, rest, chain)
    log_density += jnp.log(chain.jumps[pair[0][np.arange(2), pair[2] - 1], following])
    log_jacobian = jnp.where(splits, 1, -1 * merges) * jnp.log(totals).sum()
    log_ratio = log_density[1] - log_density[0] + log_jacobian
    return Walk(states, noise[1], pair[2][1]), jnp.where(rest > LEAST_REST, log_ratio, -jnp.inf)
