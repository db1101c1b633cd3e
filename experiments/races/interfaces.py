"""The other public calls, each on a small and on a large input."""

import warnings
from functools import partial

import jax
import large_tables
import numpy as np
from races.timing import alternate, header, row

from msb_jax import DPMixture, MSBSmoother, crp, dp, gem, generators, infer, markov, msb, partitions


def calls(size, count):
    """For that many states or sticks, and that many draws or rows."""
    key, rng, shape = jax.random.key(0), np.random.default_rng(0), {"sample_shape": (count,)}
    G = np.asarray(generators.cycle(size, 2.0))
    transition, weights = np.eye(size) + G / 5, rng.dirichlet(np.ones(size), count)
    path, labels = np.arange(count) % size, rng.integers(size, size=count)
    counts, few = np.bincount(labels, minlength=size), np.bincount(labels[:8], minlength=size)
    rows = large_tables.draw(count, 4, 5, 5)[0]
    fit = DPMixture(method="variational").fit(rows)
    draws = np.where(rng.random((50, count)) < 0.9, fit.labels_, rng.integers(5, size=(50, count)))
    return {
        "gem.sample_log": partial(gem.sample_log, key, 2.0, size, **shape),
        "gem.log_prob": partial(gem.log_prob, weights, 2.0),
        "generators.stationary": partial(generators.stationary, G),
        "markov.log_prob": partial(markov.log_prob, path, transition),
        "msb.sample_sticks": partial(msb.sample_sticks, key, G, 50, **shape),
        "msb.sample_counts": partial(msb.sample_counts, key, G, 100, **shape),
        "msb.covariance": partial(msb.covariance, G),
        "msb.log_moment": partial(msb.log_moment, G, few),
        "crp.log_prob": partial(crp.log_prob, labels, 2.0),
        "crp.num_tables_log_probs": partial(crp.num_tables_log_probs, 2.0, count, max_tables=60),
        "dp.sample": partial(dp.sample, key, 2.0, jax.random.normal, size, **shape),
        "infer.fit_crp": partial(infer.fit_crp, counts),
        "partitions.minimize_vi": partial(partitions.minimize_vi, draws),
        "DPMixture.fit, variational": partial(DPMixture(method="variational").fit, rows),
        "DPMixture.predict_proba": partial(fit.predict_proba, rows),
        "DPMixture.sample": partial(fit.sample, count),
        "MSBSmoother.fit": partial(MSBSmoother("cycle").fit, counts),
    }


def time_all(quick):
    sizes = [(6, 100)] if quick else [(6, 100), (100, 100_000)]
    with warnings.catch_warnings(action="ignore"):
        tables = [calls(*pair) for pair in sizes]
        header("Call", *("{} states, {:,} draws or rows: first / later".format(*x) for x in sizes))
        for name in list(tables[0])[: 3 if quick else None]:
            times = (alternate([table[name]], 1 + 2 * ("fit" not in name)) for table in tables)
            row(
                f"`{name}`",
                *(f"{first:.2f} s / {1e3 * later:,.1f} ms" for (first,), (later,) in times),
            )
