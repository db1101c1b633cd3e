"""The peer for mixtures: collapsed Gibbs under the benchmark prior, tuned for one or two columns.

Each cluster keeps its Student's t predictive, which is recomputed only when its rows change. Gamma
functions are tabulated, the prior predictive of each row is computed once, and only occupied
clusters are visited.
"""

import math

import numba
import numpy as np
from peers.numba_random import advance, seeded, to_uniform
from scipy.special import gammaln

MEAN_PRECISION, SCALE, MOST_CLUSTERS = 0.1, 0.5, 200
fast = numba.njit(fastmath=True, error_model="numpy", inline="always")


def run(seed, data, labels, sweeps):
    """The number of clusters and the entropy of their sizes after each sweep, from these labels."""
    size, counts = data.shape[1], np.arange(len(data) + 1)
    df, precision = size + 3 + counts, MEAN_PRECISION + counts
    constants = gammaln((df + 1) / 2) - gammaln((df + 1 - size) / 2) + np.log(np.maximum(counts, 1))
    constants += size / 2 * np.log(precision / (precision + 1))
    rows = np.pad(data, ((0, 0), (0, 2 - size)))
    return _SAMPLERS[size](seeded(seed), rows, labels.astype(np.uint32), constants, sweeps)


def _sampler(size):
    @fast
    def add(sums, x, y, sign):
        sums[0] += sign
        sums[1] += sign * x
        sums[2] += sign * x * x
        if size == 2:
            sums[3] += sign * y
            sums[4] += sign * x * y
            sums[5] += sign * y * y

    @fast
    def predictive(sums, constants):
        """The log constant and the power, the centre, and the quadratic form."""
        precision, constant = MEAN_PRECISION + sums[0], constants[np.uint32(sums[0])]
        power, inverse = (size + 4 + sums[0]) / 2, 1 / precision
        x, y = sums[1] * inverse, sums[3] * inverse
        xx, xy, yy = SCALE + sums[2] - x * sums[1], sums[4] - x * sums[3], 1.0
        if size == 2:
            yy = SCALE + sums[5] - y * sums[3]
        det = xx * yy - xy * xy
        unit = precision / ((precision + 1) * det)
        return constant - math.log(det) / 2, power, x, y, yy * unit, -2 * xy * unit, xx * unit

    @fast
    def keep(laws, slot, law):
        for i in range(7):
            laws[slot, i] = law[i]

    @fast
    def weight(law, x, y):
        x, y = x - law[2], y - law[3]
        form = x * x * law[4] if size == 1 else x * (x * law[4] + y * law[5]) + y * y * law[6]
        return math.exp(np.float32(law[0] - law[1] * math.log(1 + form)))

    @numba.njit(fastmath=True, error_model="numpy")
    def sample(state, rows, labels, constants, sweeps):
        sums, laws = np.zeros((MOST_CLUSTERS, 6)), np.zeros((MOST_CLUSTERS, 7))
        prior = predictive(sums[0], constants)
        fresh = np.array([weight(prior, x, y) for x, y in rows])
        for row, slot in enumerate(labels):
            add(sums[slot], rows[row, 0], rows[row, 1], 1.0)
        count, running = labels.max() + 1, np.zeros(MOST_CLUSTERS)
        slots = np.arange(MOST_CLUSTERS).astype(np.uint32)  # the occupied ones come first
        for slot in range(count):
            keep(laws, slot, predictive(sums[slot], constants))
        trace = np.zeros((2, sweeps))
        for sweep in range(sweeps):
            for row in range(len(rows)):
                x, y, old = rows[row, 0], rows[row, 1], labels[row]
                add(sums[old], x, y, -1.0)
                without, total, place = predictive(sums[old], constants), 0.0, 0
                for k in range(count):
                    if slots[k] != old:
                        total += weight(laws[slots[k]], x, y)
                    else:
                        total, place = total + weight(without, x, y) * (sums[old, 0] > 0.5), k
                    running[k] = total
                word, state = advance(state)
                point, chosen = to_uniform(word) * (total + fresh[row]), 0
                for k in range(count):
                    chosen += running[k] <= point
                new, is_alone = slots[chosen], sums[old, 0] < 0.5
                if chosen == count and is_alone:
                    new = old
                add(sums[new], x, y, 1.0)
                if new != old:
                    keep(laws, old, without)
                    keep(laws, new, predictive(sums[new], constants))
                    labels[row], count = new, count + (chosen == count) - is_alone
                    if is_alone:
                        sums[old], slots[place], slots[count] = 0, slots[count], old
            trace[0, sweep] = count
            for k in range(count):
                share = sums[slots[k], 0] / len(rows)
                trace[1, sweep] -= share * math.log(share)
        return trace

    return sample


_SAMPLERS = {size: _sampler(size) for size in (1, 2)}
