"""The shape of the moment lattice: the count vectors at or below some targets, level by level."""

import math
from typing import NamedTuple

import numpy as np

MAX_CELLS = 10**8
MAX_TOTAL_COUNT = 20_000


class Plan(NamedTuple):
    """Level n holds the vectors k with total n, padded to a common width for each chain."""

    states: np.ndarray  # (a,) the states that some target counts
    parents: np.ndarray  # (levels, chains, width, a) the place of k - e_x, or width if k_x = 0
    targets: np.ndarray  # (targets,) flat places in (levels + 1, chains, width)


def require_size(cells: float, total_count: int, remedy: str = "") -> None:
    if total_count > MAX_TOTAL_COUNT:
        fault = f"a total count of {total_count:,}, and the limit is {MAX_TOTAL_COUNT:,}"
    elif cells > MAX_CELLS:
        fault = f"more than its limit of {MAX_CELLS:.0e} cells"
    else:
        return
    raise ValueError(
        f"The exact lattice is too large: it has {fault}. Its size grows as the product of "
        f"(count + 1) over the states. {remedy}Use fewer observations in a row, merge states, "
        "or call infer.msb_posterior, which takes any sample size."
    )


def plan(counts: np.ndarray, chain: np.ndarray, num_chains: int) -> Plan:
    """The lattice below the rows of ``counts``, of which row i belongs to ``chain[i]``."""
    states = np.flatnonzero(counts.any(axis=0))
    totals = counts.sum(axis=1)
    top = int(totals.max(initial=0))
    log_nodes = np.log1p(counts).sum(axis=1).max(initial=0)
    require_size(math.exp(min(log_nodes, 100)) * len(states), top)
    require_size(top * num_chains * counts.shape[1] ** 2, top)
    counts = counts[:, states].astype(np.int16)

    # A node is known by a random linear hash. Two on one level collide with a chance below 1e-5.
    factors = np.random.default_rng(0).integers(2**64, size=len(states) + 1, dtype=np.uint64)
    hashes = np.column_stack([counts, chain]).astype(np.uint64) @ factors
    nodes, node_hashes, node_chain, node_place = counts[:0], hashes[:0], chain[:0], chain[:0]
    links, target_place, width = [], np.zeros(len(counts), int), 1
    for level in range(top, -1, -1):
        child, state = np.nonzero(nodes)
        arriving = np.flatnonzero(totals == level)
        all_hashes = np.concatenate([node_hashes[child] - factors[state], hashes[arriving]])
        all_chains = np.concatenate([node_chain[child], chain[arriving]])
        node_hashes, first, inverse = np.unique(all_hashes, return_index=True, return_inverse=True)
        place = _number_within(all_chains[first])
        width = max(width, int(place.max(initial=0)) + 1)
        require_size(top * num_chains * width * len(states), top)

        links.append((node_chain[child], node_place[child], state, place[inverse[: len(child)]]))
        target_place[arriving] = place[inverse[len(child) :]]
        source = np.concatenate([child, len(nodes) + np.arange(len(arriving))])[first]
        nodes = np.concatenate([nodes, counts[arriving]])[source]
        lowered = np.flatnonzero(first < len(child))
        nodes[lowered, state[first[lowered]]] -= 1
        node_chain, node_place = all_chains[first], place

    parents = np.full((top, num_chains, width, len(states)), width, np.int32)
    for level_parents, (*where, parent) in zip(parents, links[:0:-1], strict=True):
        level_parents[tuple(where)] = parent
    return Plan(states, parents, ((totals * num_chains + chain) * width + target_place).astype(int))


def padded(plan: Plan) -> Plan:
    """The same with powers of two for its sizes, so that like counts share one compilation."""
    levels, num_chains, width, active = plan.parents.shape
    tall, wide = (max(1 << (size - 1).bit_length(), 32) for size in (levels, width))
    parents = np.full((tall, num_chains, wide, active), wide, np.int32)
    parents[:levels, :, :width] = np.where(plan.parents == width, wide, plan.parents)
    return Plan(plan.states, parents, plan.targets // width * wide + plan.targets % width)


def _number_within(groups: np.ndarray) -> np.ndarray:
    """Number the members of each group 0, 1, ..."""
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    numbers = np.empty(len(groups), np.int32)
    numbers[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return numbers


def rank_table(num_states: int, total_count: int) -> np.ndarray:
    """T such that the sum over x of T[k_0 + ... + k_x, x] numbers all k up to this total."""
    remedy = "Traced counts need the lattice of every possible row; concrete counts need less. "
    require_size(0, total_count)
    require_size(math.comb(total_count + num_states, num_states) * num_states, total_count, remedy)
    return np.array(
        [[math.comb(s + x, x + 1) for x in range(num_states)] for s in range(total_count + 2)]
    )


def all_counts(table: np.ndarray) -> np.ndarray:
    """Every count vector that a rank table numbers, in that order."""
    rank = np.arange(table[-1, -1])
    running = np.empty((len(rank), table.shape[1]), np.int16)
    for state in reversed(range(table.shape[1])):
        running[:, state] = np.searchsorted(table[:, state], rank, side="right") - 1
        rank -= table[running[:, state], state]
    return np.diff(running, axis=1, prepend=np.int16(0))
