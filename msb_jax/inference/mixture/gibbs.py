"""Whole steps for labels, latent cells and hyperparameters. A state's first axis is the chain."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import entr

from msb_jax._core.arrays import Values
from msb_jax._core.fusion import on_cpu
from msb_jax._core.noise import KeyedNoise
from msb_jax._core.stream import Stream
from msb_jax.inference.mixture import collapsed, conditional, split_merge
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import Table

# The concentration's prior, when it is learned, is Gamma(shape, rate).
CONCENTRATION_SHAPE = CONCENTRATION_RATE = 1.0
_STREAMS_PER_SWEEP = 16


class Info(NamedTuple):
    """Quantities that do not depend on how the clusters are labelled."""

    num_clusters: Values
    entropy: Values  # of the cluster sizes
    log_evidence: Values  # of the rows given the partition, without `Family.log_base`
    concentration: Values
    full: Values  # whether the slots ran out

    def trace(self, model: Model) -> dict[str, Values]:
        names = ["num_clusters", "entropy", "log_evidence"]
        names += ["concentration"] * model.learn_concentration
        return {name: getattr(self, name) for name in names}


def step(
    seeds: Array, sweep: Array, states: State, table: Table, model: Model
) -> tuple[State, Info]:
    """A sweep of each chain. All the chains' parameters are drawn together."""
    reseating, drawing, labelling, learning = (_streams(seeds, sweep, use) for use in range(4))
    full = jnp.zeros(len(seeds), bool)
    if model.collapsed:
        states, full = collapsed.sweep(reseating, states, table, model)

    def draw(stream: Stream, state: State) -> tuple[Array, tuple[conditional.Atoms, Array]]:
        noise = KeyedNoise(stream, sweep)
        natural = state.family.draw(noise, state.sums[1:])
        return natural, conditional.measure(noise, state, natural, model)

    natural, (atoms, ran_out) = jax.vmap(draw)(drawing, states)
    # Only the conditional sweep frees a row from the values drawn for its latent cells.
    if not model.collapsed or model.most_gaps:
        relabel = partial(conditional.sweep, table=table, model=model)
        states, full = _each_chain(relabel, model, labelling, states, atoms), full | ran_out
    return jax.vmap(partial(_learn, model, sweep))(learning, states, natural, full)


def rearrange(
    seeds: Array, sweep: Array, states: State, table: Table, model: Model
) -> tuple[State, Array]:
    """A split-merge step for each chain, and whether its slots ran out."""

    def move(stream: Stream, state: State) -> tuple[State, Array]:
        state = collapsed.recount(state, table) if model.collapsed else state
        return split_merge.step(stream, state, table, model)

    return _each_chain(move, model, _streams(seeds, sweep, 4), states)


def _streams(seeds: Array, sweep: Array, use: int) -> Stream:
    """Each chain's key for one use in one sweep. Split-merge takes its neighbours too."""
    return Stream(*seeds.T).neighbour(_STREAMS_PER_SWEEP * sweep + use)


def _each_chain(move: Callable, model: Model, *arguments: Any) -> Any:
    """On a CPU, small tables need other chains to fill the vector unit; large ones have rows."""
    if model.collapsed or not on_cpu():
        return jax.vmap(move)(*arguments)
    return lax.map(lambda chain: move(*chain), arguments)


def _learn(
    model: Model, sweep: Array, stream: Stream, state: State, natural: Array, full: Array
) -> tuple[State, Info]:
    noise, sizes = KeyedNoise(stream, sweep), state.sums[0]
    num_clusters = jnp.sum(sizes > 0, dtype=np.int32)
    log_evidence = state.family.log_evidence(state.sums[1:]).sum()
    family = state.family.learn(jnp.where(sizes > 0, natural, 0).sum(1), num_clusters, noise)
    concentration = state.concentration
    if model.learn_concentration:
        concentration = _concentration(noise, concentration, sizes, model.discount)
    info = Info(num_clusters, entr(sizes / sizes.sum()).sum(), log_evidence, concentration, full)
    return state._replace(concentration=concentration, family=family), info


def _concentration(noise: KeyedNoise, old: Array, sizes: Array, discount: float) -> Array:
    """A Gibbs step through a Beta variable, and a coin for each table that the discount may own."""
    turns = np.arange(len(sizes))
    owned = turns < jnp.sum(sizes > 0)
    if discount:
        owned &= noise.uniform(sizes.shape) * (old + discount * turns) <= old
    own, rows, new = noise.log_gamma(
        jnp.stack([old, sizes.sum(), CONCENTRATION_SHAPE + owned.sum()])
    )
    return jnp.exp(new) / (CONCENTRATION_RATE - jax.nn.log_sigmoid(own - rows))
