"""Reference cases, and assertions whose thresholds come from the Monte Carlo error.

Each assertion fails by chance about once in a million, whatever the seed.
"""

import itertools
from collections import Counter

import numpy as np
from scipy import stats

LEVEL = 1e-6


def with_diagonal(rates):
    rates = np.array(rates, float)
    return rates - np.diag(rates.sum(1))


# Not reversible, so a transposed kernel gives other answers.
A = with_diagonal([[0, 2, 0], [0.3, 0, 1.5], [1, 0.2, 0]])
A_STATIONARY = np.array([0.25619835, 0.33057851, 0.41322314])
DICE = with_diagonal(np.abs(np.subtract.outer(np.arange(6), np.arange(6))))
# The matrix that some write-ups print for the dice: each row has the rates 1 to 5 in order.
MISPRINTED_DICE = np.array([np.insert(np.arange(1.0, 6), row, -15) for row in range(6)])
MISPRINTED_STATIONARY = np.array([0.0625, 0.11397059, 0.15686275, 0.19298246, 0.22368421, 0.25])


def assert_mean(draws, expected):
    """The mean over the first axis, whose entries are independent, agrees with ``expected``."""
    draws = np.asarray(draws, float)
    error = draws.std(0, ddof=1) / np.sqrt(len(draws))
    bound = stats.t.isf(LEVEL / 2 / error.size, len(draws) - 1)
    gap = np.abs(draws.mean(0) - expected)
    assert np.all(gap <= bound * error + 1e-6 * np.abs(expected)), (draws.mean(0), expected, error)


def assert_law(draws, law):
    """Continuous draws follow a SciPy distribution."""
    assert stats.kstest(np.asarray(draws, float).ravel(), law.cdf).pvalue > LEVEL


def assert_frequencies(draws, outcomes, probs):
    """Rows of ``draws`` are the ``outcomes``, with these probabilities."""
    draws = np.asarray(draws).reshape(len(draws), -1)
    probs = np.asarray(probs, float)
    np.testing.assert_allclose(probs.sum(), 1, atol=1e-4)
    index = {tuple(np.ravel(outcome)): i for i, outcome in enumerate(outcomes)}
    seen = np.zeros(len(probs))
    for row, count in Counter(map(tuple, draws.tolist())).items():
        seen[index[row]] = count
    assert not seen[probs == 0].any()
    expected = probs / probs.sum() * len(draws)
    rare = expected < 10
    seen, expected = (np.append(x[~rare], x[rare].sum()) for x in (seen, expected))
    assert stats.chisquare(seen[expected > 0], expected[expected > 0]).pvalue > LEVEL


def set_partitions(n):
    """Every partition of n items, as labels numbered by first appearance."""
    found = [(0,)]
    for _ in range(n - 1):
        found = [(*labels, k) for labels in found for k in range(max(labels) + 2)]
    return np.array(found)


def compositions(total, parts):
    rows = itertools.product(range(total + 1), repeat=parts)
    return np.array([row for row in rows if sum(row) == total])


def seating_probability(labels, concentration, discount=0.0):
    """The restaurant's rule, applied one customer at a time."""
    probability, sizes = 1.0, {labels[0]: 1}
    for seated, label in enumerate(labels[1:], 1):
        weight = (
            sizes[label] - discount if label in sizes else concentration + len(sizes) * discount
        )
        probability *= weight / (seated + concentration)
        sizes[label] = sizes.get(label, 0) + 1
    return probability
