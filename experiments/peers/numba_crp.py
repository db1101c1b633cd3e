"""The peer for the Chinese restaurant: each customer opens a table or copies an earlier one."""

import numba
import numpy as np
from peers.numba_random import advance, seeded, to_uniform


def sample(seed, concentration, num_customers, count):
    labels = np.empty((count, num_customers), np.int32)
    _seat(seeded(seed), concentration, labels)
    return labels


@numba.njit(fastmath=True, error_model="numpy")
def _seat(state, concentration, draws):
    for labels in draws:
        tables = 0
        for customer in range(len(labels)):
            word, state = advance(state)
            point = to_uniform(word) * (customer + concentration)
            if point < customer:
                labels[customer] = labels[np.uint64(np.int64(point))]
            else:
                labels[customer] = tables
                tables += 1
