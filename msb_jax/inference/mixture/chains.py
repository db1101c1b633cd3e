"""The host side of the samplers: runs of sweeps, and more slots when the clusters need them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.sharding import Mesh

from msb_jax._core.arrays import Values
from msb_jax._core.loops import put
from msb_jax.families import Family
from msb_jax.inference.mixture import gibbs, seeding, shards
from msb_jax.inference.mixture.gibbs import Info
from msb_jax.inference.mixture.shards import mesh_of
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import Table, round_up, unblocked
from msb_jax.inference.mixture.tallies import OVERFLOW, tally_labels

ROUND = 10  # sweeps from one split-merge step to the next
ROUNDS_AT_ONCE = 16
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
    """Compile the two halves of a round side by side. Call it in 64-bit mode."""
    state, mesh = shards.place(with_slots(team.state, team.capacities[-1]), table), mesh_of(table)
    arguments = (team.seeds, state, table, np.int32(0), np.int32(0))
    lowered = (_run.lower(half, model, mesh, *arguments) for half in (_sweeps, _split_merge))
    with ThreadPoolExecutor() as pool:  # the second is traced while the first compiles
        for compilation in [pool.submit(half.compile) for half in lowered]:
            compilation.result()


def advance(team: Team, table: Table, model: Model, num_sweeps: int) -> tuple[Team, Info]:
    """Run at least one sweep. Info is (chain, sweep). How a run is cut up changes no draw."""
    end, infos = team.num_sweeps + num_sweeps, list[Info]()
    wanted = 0
    while team.num_sweeps < end:
        # Use the smallest capacity that is compiled already and has room.
        capacities = team.capacities
        wanted = max(wanted, min(team.slots_in_use + _SPARE_SLOTS, capacities[-1]))
        if wanted > MAX_SLOTS:
            raise ValueError(f"The rows need more than {MAX_SLOTS:,} clusters, which is the limit.")
        if wanted > capacities[-1]:
            capacities += (min(round_up(capacities[-1] * 3 // 2, wanted), MAX_SLOTS),)
        num_slots = min(size for size in capacities if size >= wanted)
        team = team._replace(state=with_slots(team.state, num_slots), capacities=capacities)
        team, new, full = _rounds(team, table, model, end)
        infos += new
        wanted = full * (num_slots + 1)  # to repeat the round that ran out, with the same keys
    return team, jax.tree.map(lambda *parts: np.concatenate(parts, 1), *infos)


def _rounds(team: Team, table: Table, model: Model, end: int) -> tuple[Team, list[Info], bool]:
    """Queue several rounds at once. Keep those before any that ran out of slots; say if one did."""
    state, mesh, first = shards.place(team.state, table), mesh_of(table), team.num_sweeps
    states, reports = {first: state}, list[tuple[int, Any, Info]]()
    while first < end and len(reports) < ROUNDS_AT_ONCE:
        length, full = min(end - first, ROUND - first % ROUND), np.False_
        span = (np.int32(first), np.int32(length))
        if first % ROUND == 0:
            state, full = _run(_split_merge, model, mesh, team.seeds, state, table, *span)
        state, info = _run(_sweeps, model, mesh, team.seeds, state, table, *span)
        first += length
        states[first] = state
        reports.append((length, full, info))

    done, infos = team.num_sweeps, []
    for length, full, info in jax.device_get(reports):
        info = Info(*(values[:, :length] for values in info))
        if np.any(full) or info.full.any():
            break
        if not np.isfinite(info.log_evidence).all():
            raise FloatingPointError(OVERFLOW)
        infos.append(info)
        done += length
    state = shards.fetch(states[done], table, team.state.labels.shape[1])
    return team._replace(state=state, num_sweeps=done), infos, done < first


def with_slots(state: State, num_slots: int) -> State:
    """Add or remove empty slots at the end."""
    sums = np.zeros((*state.sums.shape[:-1], num_slots))
    sums[..., : state.sums.shape[-1]] = state.sums[..., :num_slots]
    return state._replace(sums=sums)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _run(half: Callable, model: Model, mesh: Mesh | None, *arguments: Any) -> tuple[State, Any]:
    """One half of a round, given the seeds, state, table, first sweep and number of sweeps."""

    def on_a_device(seeds: Array, state: State, table: Table, *span: Array) -> tuple[State, Any]:
        return half(model, seeds, state, table._replace(num_rows=table.num_rows.reshape(())), *span)

    if mesh is None:
        return on_a_device(*arguments)
    layouts = (shards.WHOLE, shards.STATE, shards.BY_BLOCKS, shards.WHOLE, shards.WHOLE)
    results = (shards.STATE, shards.WHOLE)
    return jax.shard_map(
        on_a_device, mesh=mesh, in_specs=layouts, out_specs=results, check_vma=False
    )(*arguments)


def _split_merge(
    model: Model, seeds: Array, state: State, table: Table, first: Array, length: Array
) -> tuple[State, Array]:
    return gibbs.rearrange(seeds, first, state, table, model)


def _sweeps(
    model: Model, seeds: Array, state: State, table: Table, first: Array, length: Array
) -> tuple[State, Info]:
    def sweep(index: Array, carry: tuple[State, Info]) -> tuple[State, Info]:
        state, info = gibbs.step(seeds, first + index, carry[0], table, model)
        return state, jax.tree.map(lambda log, new: put(log, index, new, 1), carry[1], info)

    kinds = Info(np.int32, float, float, float, bool)
    log = Info(*(jnp.zeros((len(seeds), ROUND), kind) for kind in kinds))
    return lax.fori_loop(np.int32(0), length, sweep, (state, log))
