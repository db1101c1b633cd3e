"""The peer for MSB draws: the jump chain as a tuned Numba loop.

It has alias tables over each state's own neighbours, an inlined SFC64 generator whose one word a
jump serves both the share and the move, float32 arithmetic and fast math. Forms with a ziggurat
exponential, or with exp and log in place of the power, were no faster.
"""

import numba
import numpy as np
from peers.numba_random import advance, seeded

U64, F32 = np.uint64, np.float32


def sample(seed, generator, count, tol=1e-6):
    """Measures (count, d). The stationary law and the tables are computed in each call."""
    size = len(generator)
    law = np.linalg.solve(generator.T + 1 / size, np.full(size, 1 / size))
    rng = np.random.default_rng(seed)
    first = rng.choice(size, count, p=law / law.sum()).astype(np.uint32)
    measures = np.zeros((count, size), F32)
    _walk(
        seeded(seed + 1),
        *_tables(generator),
        (-1 / generator.diagonal()).astype(F32),
        first,
        F32(tol),
        measures,
    )
    return measures


@numba.njit
def _tables(generator):
    """For each state, its number of neighbours and rows of (threshold, own state, alias)."""
    degrees = (generator > 0).sum(1)
    table = np.zeros((len(generator), degrees.max(), 3), np.uint32)
    for state, rates in enumerate(generator):
        targets = np.flatnonzero(rates > 0)
        mass = rates[targets] * len(targets) / -rates[state]
        table[state, : len(targets), 1] = table[state, : len(targets), 2] = targets
        light, heavy = list(np.flatnonzero(mass < 1)), list(np.flatnonzero(mass >= 1))
        while light and heavy:
            column, donor = light.pop(), heavy[-1]
            table[state, column, 0], table[state, column, 2] = (
                mass[column] * 2.0**32,
                targets[donor],
            )
            mass[donor] -= 1 - mass[column]
            if mass[donor] < 1:
                light.append(heavy.pop())
    return degrees.astype(U64), table


@numba.njit(fastmath=True, error_model="numpy")
def _walk(source, degrees, table, mean_holding, first, tol, measures):
    for draw in range(len(measures)):
        state, left = first[draw], F32(1)
        while left > tol:
            word, source = advance(source)
            uniform = (F32(np.int32(word >> U64(40))) + F32(0.5)) * F32(2.0**-24)
            rest = left * uniform ** mean_holding[state]
            measures[draw, state] += left - rest
            left = rest
            scaled = (word & U64(2**32 - 1)) * degrees[state]
            column = scaled >> U64(32)
            state = table[state, column, 1 + (np.uint32(scaled) >= table[state, column, 0])]
        measures[draw, state] += left
