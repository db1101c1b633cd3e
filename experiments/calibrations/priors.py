"""Draws from the priors, by their definitions, with none of the library's samplers."""

import numpy as np


def restaurant(rng, concentration, num_rows, discount=0.0):
    labels = np.zeros(num_rows, int)
    for row in range(1, num_rows):
        sizes = np.bincount(labels[:row])
        seats = np.append(sizes - discount, concentration + discount * len(sizes))
        labels[row] = rng.choice(len(seats), p=seats / seats.sum())
    return labels


def stationary(generator):
    system = np.vstack([np.transpose(generator), np.ones(len(generator))])
    return np.linalg.lstsq(system, np.eye(len(system))[-1])[0]


def path(rng, transition, length):
    """Of the stationary chain."""
    totals, state = np.cumsum(transition, axis=1)[:, :-1].tolist(), None
    first = stationary(transition - np.eye(len(transition))).cumsum()[:-1].tolist()
    states = []
    for uniform in rng.random(length).tolist():
        state = sum(uniform > total for total in (first if state is None else totals[state]))
        states.append(state)
    return np.array(states)


def sticks(rng, concentration, num_sticks):
    log_left = np.append(0, -np.cumsum(rng.exponential(size=num_sticks - 1)) / concentration)
    return np.exp(log_left) * np.append(-np.expm1(np.diff(log_left)), 1)


def measure(rng, generator):
    """From MSB(generator), with some 1e-9 of the mass left over."""
    generator = np.asarray(generator, float)
    theta = -generator.min()
    length = int(25 * theta + 25)
    atoms = path(rng, np.eye(len(generator)) + generator / theta, length)
    masses = np.bincount(atoms, sticks(rng, theta, length), len(generator))
    return masses / masses.sum()


def with_diagonal(rates):
    return rates - np.diag(np.sum(rates, axis=1))


# It is not reversible, so a transposed kernel would show.
LOPSIDED = with_diagonal(np.array([[0, 2, 0], [0.3, 0, 1.5], [1, 0.2, 0]]))
