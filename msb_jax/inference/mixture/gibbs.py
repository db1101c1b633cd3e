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
from msb_jax._core.noise import KeyedNoise
from msb_jax.inference.mixture import collapsed, conditional, split_merge
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import Table

# The concentration's prior, when it is learned, is Gamma(shape, rate).
CONCENTRATION_SHAPE = CONCENTRATION_RATE = 1.0


class Info(NamedTuple):
    """Quantities that do not depend on how the clusters are labelled."""

    num_clusters: Values
    entropy: Values  # of the cluster sizes
    log_evidence: Values  # of the rows given the partition, without `Family.log_base`
    concentration: Values
    full: Values  # whether the slots ran out


def step(keys: Array, states: State, table: Table, model: Model) -> tuple[State, Info]:
    """A sweep of each chain."""
    keys, full = jax.vmap(partial(jax.random.split, num=4))(keys), jnp.zeros(len(keys), bool)
    if model.collapsed:
        states, full = collapsed.sweep(keys[:, 3], states, table, model)
    return _each_chain(partial(_given_parameters, table, model), model, keys, states, full)


def rearrange(keys: Array, states: State, table: Table, model: Model) -> tuple[State, Array]:
    """A split-merge step for each chain, and whether its slots ran out."""

    def move(key: Array, state: State) -> tuple[State, Array]:
        state = collapsed.recount(state, table) if model.collapsed else state
        return split_merge.step(key, state, table, model)

    return _each_chain(move, model, keys, states)


def _each_chain(move: Callable, model: Model, *arguments: Any) -> Any:
    """Small tables need other chains to fill the vector unit; large ones have their rows."""
    if model.collapsed:
        return jax.vmap(move)(*arguments)
    return lax.map(lambda chain: move(*chain), arguments)


def _given_parameters(
    table: Table, model: Model, keys: Array, state: State, full: Array
) -> tuple[State, Info]:
    noise = KeyedNoise(keys[0])
    # Only the conditional sweep frees a row from the values drawn for its latent cells.
    natural = state.family.draw(noise, state.sums[1:])
    if not model.collapsed or model.most_gaps:
        state, ran_out = conditional.sweep(keys[1:3], state, natural, table, model)
        full |= ran_out

    sizes = state.sums[0]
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
