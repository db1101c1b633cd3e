"""Neal's nine points: three samplers against the exact posterior, with autocorrelation times.

The data and model are those of Neal (2000): y ~ N(m, 0.1^2), m ~ N(0, 1), and a concentration of 1.
An autocorrelation time is the number of sweeps that are worth one independent draw of K.
"""

import math
from functools import cache
from itertools import combinations

import harness
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.diagnostics import autocorrelation
from numpyro.infer import MCMC
from scipy.stats import multivariate_normal

from msb_jax import DPMixture, diagnostics, families
from msb_jax.distributions import ChineseRestaurant
from msb_jax.infer import GibbsNUTS

POINTS = np.array([-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78])
NOISE, NUM_CHAINS, NUM_WARMUP, NUM_SLOTS = 0.1, 32, 100, 12


@cache
def table_weight(rows):
    covariance = 1 + NOISE**2 * np.eye(len(rows))
    return math.factorial(len(rows) - 1) * multivariate_normal.pdf(
        POINTS[list(rows)], cov=covariance
    )


@cache
def weight_by_count(rows):
    """The sum over all partitions of the rows, by their number of tables."""
    total = np.eye(len(POINTS) + 1)[0] * (not rows)
    for size in range(len(rows)):
        for mates in combinations(rows[1:], size):
            rest = tuple(row for row in rows[1:] if row not in mates)
            total += table_weight((rows[0], *mates)) * np.roll(weight_by_count(rest), 1)
    return total


def by_mixture(key, method, num_sweeps):
    mixture = DPMixture(
        families.KnownVarianceGaussian(NOISE**2, 0.0, 1.0),
        concentration=1.0,
        method=method,
        num_chains=NUM_CHAINS,
        num_warmup=NUM_WARMUP,
        num_samples=num_sweeps,
        random_state=np.asarray(jax.random.key_data(key)),
    )
    return mixture.fit(POINTS[:, None]).trace_["num_clusters"]


def model():
    means = numpyro.sample("means", dist.Normal().expand([NUM_SLOTS]).to_event(1))
    labels = numpyro.sample("labels", ChineseRestaurant(1.0, len(POINTS), num_slots=NUM_SLOTS))
    with numpyro.plate("points", len(POINTS)):
        numpyro.sample("y", dist.Normal(means[labels], NOISE), obs=POINTS)


def by_kernel(key, num_sweeps):
    lengths = {"num_warmup": NUM_WARMUP, "num_samples": num_sweeps, "num_chains": NUM_CHAINS}
    mcmc = MCMC(GibbsNUTS(model), **lengths, chain_method="vectorized", progress_bar=False)
    mcmc.run(key)
    labels = np.sort(mcmc.get_samples(group_by_chain=True)["labels"])
    return 1 + np.count_nonzero(np.diff(labels), axis=-1)


def nine_points(key, axes, quick):
    (left, right), num_sweeps, rows = axes, 300 if quick else 5000, []
    exact = weight_by_count(tuple(range(len(POINTS))))
    exact, counts, keys = exact / exact.sum(), np.arange(len(exact)), jax.random.split(key, 3)
    left.bar(counts, exact, color="0.85", label="all 21,147 partitions")
    traces = {
        "collapsed": by_mixture(keys[0], "collapsed", num_sweeps),
        "conditional": by_mixture(keys[1], "conditional", num_sweeps),
        "GibbsNUTS": by_kernel(keys[2], num_sweeps),
    }
    for (name, trace), shift in zip(traces.items(), (-0.2, 0, 0.2), strict=True):
        shares = np.bincount(trace.ravel(), None, len(exact)) / trace.size
        time = trace.size / diagnostics.ess(trace)
        left.plot(counts + shift, shares, "o", ms=4, label=name)
        right.plot(autocorrelation(trace, axis=1).mean(0)[:21], ".-", label=f"{name}: {time:.1f}")
        about, times = {"sampler": name, "of": "E[K]"}, {"autocorrelation time": time}
        rows.append(about | harness.estimate(trace.mean(1), exact @ counts) | times)
    left.set(xlim=(1.4, 8.6), xlabel="clusters K", ylabel="probability", title="The posterior of K")
    right.set(xlabel="lag, in sweeps", ylabel="autocorrelation of K", xticks=range(0, 21, 5))
    right.set_title("Mixing")
    left.legend()
    right.legend(title="autocorrelation time")
    return rows


if __name__ == "__main__":
    harness.run(nine_points)
