"""Collapsed Gibbs sampling for a Dirichlet-process mixture (Neal 2000, algorithm 3).

All chains advance together, on the last axis. A cluster lives in one of a fixed number of slots.
While a slot is free the sampler is exact; `Info.full` says when none was. Spare slots do not change
the path, so a run that filled its slots can be repeated with more of them and the same keys.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import entr

from msb_jax._core.lanes import lookup
from msb_jax._core.stream import Stream
from msb_jax.families._gaussian import Components, Gaussian
from msb_jax.inference.moves.seating import choose_slot

# JAX arrays inside a sweep, NumPy arrays on the host.
Values = Any

# The concentration's prior, when it is learned, is Gamma(shape, rate).
CONCENTRATION_SHAPE = CONCENTRATION_RATE = 1.0


class Model(NamedTuple):
    """The static choices: the capacity, and what is learned."""

    num_slots: int
    learn_concentration: bool
    resample_family: Callable[[Array, Gaussian, Components], Gaussian] | None


class State(NamedTuple):
    labels: Values  # (rows, chains) a slot, or -1 for a row that is not seated yet
    concentration: Values  # (chains,)
    family: Gaussian  # with a trailing axis of chains if it is learned, or else of length one


class Info(NamedTuple):
    """For each chain, quantities that do not depend on how the clusters are labelled."""

    num_clusters: Values
    entropy: Values  # of the cluster sizes
    concentration: Values
    log_score: Values  # the mean log predictive density of a row given the others
    full: Values


class _Sweep(NamedTuple):
    labels: Array
    components: Components
    log_score: Array
    full: Array


def init(labels: Values, concentration: float, family: Gaussian, model: Model) -> State:
    """Chains that start from the labels (rows, chains) and share their other values."""

    num_chains = labels.shape[1]
    copies = num_chains if model.resample_family else 1
    family = jax.tree.map(lambda value: np.repeat(value[..., None], copies, -1), family)
    return State(labels, np.full(num_chains, concentration, family.mean.dtype), family)


def step(
    key: Array, state: State, data: Array, num_rows: Array, model: Model
) -> tuple[State, Info]:
    """Reseat the first ``num_rows`` rows in turn, then redraw whatever is learned."""
    rows_key, concentration_key, family_key = jax.random.split(key, 3)
    labels, components, log_score, full = _reseat(rows_key, state, data, num_rows, model.num_slots)
    _, concentration, family = state
    log_score = log_score / num_rows - jnp.log(num_rows - 1 + concentration)
    num_clusters = jnp.sum(components.size > 0, axis=0, dtype=jnp.int32)
    if model.learn_concentration:
        concentration = resample_concentration(
            concentration_key, concentration, num_clusters, num_rows
        )
    if model.resample_family:
        family = model.resample_family(family_key, family, components)
    entropy = entr(components.size.astype(data.dtype) / num_rows).sum(0)
    return State(labels, concentration, family), Info(
        num_clusters, entropy, concentration, log_score, full
    )


def resample_concentration(
    key: Array, concentration: Array, num_clusters: Array, num_rows: Array
) -> Array:
    """A Gibbs step through an auxiliary Beta(concentration, num_rows) variable."""
    shapes = jnp.broadcast_arrays(concentration, num_rows, CONCENTRATION_SHAPE + num_clusters)
    chains, draws = np.arange(len(concentration))[None], np.arange(3)[:, None]
    own, rows, new = Stream.of(key).log_gamma(
        chains, draws, jnp.stack(shapes, dtype=concentration.dtype)
    )
    return jnp.exp(new) / (CONCENTRATION_RATE - jax.nn.log_sigmoid(own - rows))


def _reseat(key: Array, state: State, data: Array, num_rows: Array, num_slots: int) -> _Sweep:
    # Rebuilding the clusters every sweep clears the rounding of the rank-one updates. One more
    # slot, which never fills, holds the prior.
    family = state.family
    rebuilt = family.posterior(data, state.labels, num_slots + 1)
    empty = jax.tree.map(lambda x: x[..., -1:, :], rebuilt)
    slots = np.arange(num_slots, dtype=np.int32)[:, None]
    chains = np.arange(len(state.concentration), dtype=np.int32)[None]
    uniforms = Stream.of(key).uniform(chains, np.arange(len(data))[:, None], np.float32)
    constants = family.log_constant(jnp.arange(len(data) + 1)[:, None])
    width = constants.shape[1]

    def reseat(index: Array, sweep: _Sweep) -> _Sweep:
        labels, components, log_score, full = sweep
        holds = slots == lax.dynamic_slice_in_dim(
            state.labels, index, 1, allow_negative_indices=False
        )
        others = components.size - holds
        free = jnp.where(components.size > 0, num_slots, slots).min(0, keepdims=True)
        # Float32 is ample for a choice among slots, and its logarithm is five times as fast.
        comparison = family.compare(components, data[index], holds, np.float32)
        constant = lookup(constants.ravel(), others * width + chains % width)
        log_density = family.log_predictive(components, comparison, constant).astype(np.float32)
        log_density = jnp.where((others > 0) | (slots == free), log_density, -jnp.inf)
        top = log_density.max(0, keepdims=True)
        seats = jnp.where(others > 0, others, state.concentration[None].astype(np.float32))
        slot, total = choose_slot(seats * jnp.exp(log_density - top), uniforms[index])

        moved = family.move(components, comparison, (slots == slot[None]).astype(np.int32) - holds)
        return _Sweep(
            lax.dynamic_update_index_in_dim(labels, slot, index, 0, allow_negative_indices=False),
            jax.tree.map(partial(jnp.where, moved.size > 0), moved, empty),
            log_score + top[0] + jnp.log(total),
            full | (free[0] == num_slots),
        )

    components = jax.tree.map(lambda x: x[..., :-1, :], rebuilt)
    nothing = jnp.zeros_like(state.concentration)
    return lax.fori_loop(
        0, num_rows, reseat, _Sweep(state.labels, components, nothing, nothing > 0)
    )
