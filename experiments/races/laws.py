"""Draws on the present device against closed forms. A miss ends the benchmark."""

import math
import sys

import jax
import numpy as np
from races import small_tables
from races.timing import header, row
from scipy import stats
from scipy.special import multigammaln

from msb_jax import DPMixture, crp, gem, generators, markov, msb

FALSE_ALARMS = 1e-5  # the chance that a right sampler misses in one row


def partitions(items):
    if not items:
        yield []
        return
    for rest in partitions(items[1:]):
        yield [items[:1], *rest]
        for i, block in enumerate(rest):
            yield [*rest[:i], items[:1] + block, *rest[i + 1 :]]


def mean_clusters(data):
    """Under the benchmark prior, over every partition of the rows."""

    def log_weight(rows):
        (count, size), total = rows.shape, rows.sum(0)
        scale = 0.5 * np.eye(size) + rows.T @ rows - np.outer(total, total) / (0.1 + count)
        ends = [(size + 3, 0.5 * np.eye(size)), (size + 3 + count, scale)]
        before, after = (
            multigammaln(df / 2, size) - df / 2 * np.linalg.slogdet(x)[1] for df, x in ends
        )
        return math.lgamma(count) + after - before - size / 2 * math.log1p(count / 0.1)

    every = list(partitions(list(range(len(data)))))
    logs = [sum(log_weight(data[block]) for block in blocks) for blocks in every]
    return np.average(list(map(len, every)), weights=np.exp(logs - np.max(logs)))


def cases(count):
    """Names, with independent rows of values and their exact means."""
    key, shape = jax.random.key(0), {"sample_shape": (count,)}
    G = np.asarray(generators.from_rates([[0, 2, 0], [0.3, 0, 1.5], [1, 0.2, 0]]))
    law, transition = np.asarray(msb.mean(G)), np.eye(3) + G / 4
    for name, discount in {"GEM": 0.0, "Pitman–Yor": 0.3}.items():
        weights = np.asarray(gem.sample(key, 20.0, 40, discount=discount, **shape))
        mean, variance = (f(20.0, 40, discount=discount) for f in (gem.mean, gem.variance))
        yield name, np.hstack([weights, weights**2]), np.append(mean, variance + mean**2)

    for name, (paths, length) in {"Many paths": (count, 10), "Long paths": (50, count)}.items():
        states = np.asarray(markov.sample(key, transition, length, sample_shape=(paths,)))
        possible = np.flatnonzero(transition)
        shares = [(3 * states[:, :-1] + states[:, 1:] == pair).mean(1) for pair in possible]
        yield name, np.transpose(shares), (law[:, None] * transition).ravel()[possible]

    measures = np.asarray(msb.sample(key, G, **shape).measure)
    products = msb.covariance(G) + np.outer(law, law)
    yield "MSB", (measures[:, :, None] * measures[:, None]).reshape(count, -1), products.ravel()
    counts = np.asarray(msb.sample_counts(key, G, 5, **shape))
    yield "MSB counts", counts * (counts - 1), 20 * products.diagonal()

    labels = np.asarray(crp.sample(key, 2.0, 1000, discount=0.3, sample_shape=(count // 10,)))
    found = np.column_stack([labels.max(1) + 1, labels[:, -1] == labels[:, 500]])
    yield "Restaurant", found, [crp.expected_num_tables(2.0, 1000, discount=0.3), 0.7 / 3]

    data = small_tables.overlapping(7, 2)
    for method in ("collapsed", "conditional"):
        mixture = DPMixture(
            small_tables.prior(2), 1.0, method, num_chains=32, num_samples=count // 100
        )
        yield (
            f"Mixture, {method}",
            mixture.fit(data).trace_["num_clusters"].mean(1),
            mean_clusters(data),
        )


def check(quick):
    header("Law", "Largest error, in standard errors", "Allowed")
    for name, values, exact in cases(40_000 if quick else 400_000):
        values = np.asarray(values, float)
        errors = abs(values.mean(0) - np.asarray(exact)) / stats.sem(values)
        allowed = stats.t.isf(FALSE_ALARMS / 2 / errors.size, len(values) - 1)
        row(name, f"{errors.max():.1f}", f"{allowed:.1f}")
        if not errors.max() < allowed:
            sys.exit(f"{name} does not follow its law on this device.")
