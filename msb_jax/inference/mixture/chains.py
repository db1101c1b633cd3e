"""The host side of the samplers: runs of sweeps, and more slots when the clusters need them."""

import operator
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core.arrays import Values
from msb_jax.families import Family
from msb_jax.inference.mixture import gibbs, seeding
from msb_jax.inference.mixture.gibbs import Info
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import Table, round_up, tally_labels, unblocked
from msb_jax.inference.workers import map_in_float64

ROUND = 10  # sweeps from one split-merge step to the next
MAX_SLOTS = 1024
_SPARE_SLOTS = 2


class Team(NamedTuple):
    """Chains that advance together, as plain arrays whose first axis is the chain."""

    seeds: Values  # (chains, 2) key data
    state: State
    capacities: tuple[int, ...]  # compiled so far, rising
    num_sweeps: int  # done so far

    @property
    def slots_in_use(self) -> int:
        """Up to the last that any chain occupies."""
        return int(np.flatnonzero(self.state.sums[:, 0].any(0))[-1]) + 1


def start(
    seeds: np.ndarray,
    labels: np.ndarray,
    table: Table,
    priors: list[tuple[Family, float]],
    model: Model,
    num_slots: int,
) -> Team:
    """Chains from labels (chains, rows), each with its family and concentration."""
    rows, weights = unblocked(table.rows), table.weights.ravel()
    labels = np.pad(labels, ((0, 0), (0, len(weights) - labels.shape[1])), "edge").astype(np.int32)

    def one_chain(labels: np.ndarray, prior: tuple[Family, float]) -> State:
        family, concentration = prior
        filled = seeding.fill(family, rows, labels)
        return State(
            labels.reshape(table.weights.shape),
            tally_labels(family, filled, weights, labels, num_slots),
            np.float64(concentration),
            family,
            np.stack(np.hsplit(filled, len(table.rows))) if model.most_gaps else None,
        )

    state = jax.tree.map(lambda *xs: np.stack(xs), *map(one_chain, labels, priors))
    return Team(seeds, state, (num_slots,), 0)


def prepare(team: Team, table: Table, model: Model) -> None:
    """Compile the two halves of a round side by side."""
    state = with_slots(team.state, team.capacities[-1])
    arguments = (team.seeds, state, table, 0)
    calls = [
        partial(_sweeps, *arguments, 0, model, np.array(False)),
        partial(_split_merge, *arguments, model),
    ]
    map_in_float64(operator.call, calls)


def advance(team: Team, table: Table, model: Model, num_sweeps: int) -> tuple[Team, Info]:
    """Run at least one sweep. Info is (chain, sweep). How a run is cut up changes no draw."""
    end, infos = team.num_sweeps + num_sweeps, []
    while team.num_sweeps < end:
        length = min(end - team.num_sweeps, ROUND - team.num_sweeps % ROUND)
        team, info = _within_a_round(team, table, model, length)
        infos.append(info)
    return team, jax.tree.map(lambda *parts: np.concatenate(parts, 1), *infos)


def _within_a_round(team: Team, table: Table, model: Model, length: int) -> tuple[Team, Info]:
    # Use the smallest capacity that is compiled already and has room.
    seeds, capacities, first = team.seeds, team.capacities, team.num_sweeps
    wanted = min(team.slots_in_use + _SPARE_SLOTS, capacities[-1])
    while True:
        if wanted > MAX_SLOTS:
            raise ValueError(f"The rows need more than {MAX_SLOTS:,} clusters, which is the limit.")
        if wanted > capacities[-1]:
            capacities += (min(round_up(capacities[-1] * 3 // 2, wanted), MAX_SLOTS),)
        num_slots = min(size for size in capacities if size >= wanted)
        state, full = with_slots(team.state, num_slots), np.array(False)
        if first % ROUND == 0:
            state, full = _split_merge(seeds, state, table, first, model)
        state, full, infos = jax.device_get(
            _sweeps(seeds, state, table, first, length, model, full)
        )
        info = Info(*(values[:, :length] for values in infos))
        if not full:
            break
        wanted = num_slots + 1  # and repeat these sweeps, with the same keys
    if not np.isfinite(info.log_evidence).all():
        raise FloatingPointError(
            "A row's density overflowed: the prior's mean or scale is far from the data's."
        )
    return Team(seeds, state, capacities, first + length), info


def with_slots(state: State, num_slots: int) -> State:
    """Add or remove empty slots at the end."""
    sums = np.zeros((*state.sums.shape[:-1], num_slots))
    sums[..., : state.sums.shape[-1]] = state.sums[..., :num_slots]
    return state._replace(sums=sums)


def _keys(seeds: Array, number: Array) -> Array:
    keys = jax.random.wrap_key_data(seeds, impl="threefry2x32")
    return jax.vmap(jax.random.fold_in, (0, None))(keys, number)


@partial(jax.jit, static_argnames="model")
def _split_merge(
    seeds: Array, state: State, table: Table, sweep: Array, model: Model
) -> tuple[State, Array]:
    state, full = gibbs.rearrange(_keys(seeds, 2 * sweep + 1), state, table, model)
    return state, full.any()


@partial(jax.jit, static_argnames="model")
def _sweeps(
    seeds: Array, state: State, table: Table, first: Array, length: Array, model: Model, full: Array
) -> tuple[State, Array, Info]:
    @jax.jit  # traced once
    def step(sweep: Array, state: State) -> tuple[State, Info]:
        return gibbs.step(_keys(seeds, 2 * sweep), state, table, model)

    def sweep(index: Array, carry: tuple[State, Info]) -> tuple[State, Info]:
        state, info = step(first + index, carry[0])
        return state, jax.tree.map(lambda log, new: log.at[:, index].set(new), carry[1], info)

    shapes = jax.eval_shape(step, first, state)[1]
    log = jax.tree.map(lambda x: jnp.zeros((len(seeds), ROUND), x.dtype), shapes)
    state, log = lax.fori_loop(0, length, sweep, (state, log))
    return state, full | log.full.any(), log
