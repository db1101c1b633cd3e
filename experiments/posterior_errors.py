"""The coverage of msb_posterior on hard histograms, and a check of the errors that it reports.

Each data set is a measure drawn from the prior and counts drawn from that measure. If the posterior
is right, its 90% intervals hold the measure's masses 90% of the time. The first data sets are
fitted twice, and the gap between the two fits is set against their reported errors.

    python experiments/posterior_errors.py [--quick]
"""

import argparse
import itertools
import time
import warnings

import jax
import numpy as np

from msb_jax import generators, msb
from msb_jax.infer import msb_posterior

GRAPHS = {"cycle": (generators.cycle, 36), "path": (generators.path, 30)}
COLUMNS = [
    "Graph",
    "Rate",
    "n",
    "Coverage",
    "Error of a mean, in sd: median, worst",
    "Error of the log evidence: median, worst",
    "Gap over reported error: means, evidence",
    "Converged",
    "Median seconds",
]


def calibrate(key, generator, total, num_sets, num_twice):
    prior_key, *keys = jax.random.split(key, 1 + num_sets + num_twice)
    with jax.enable_x64(True):  # distant states get masses far below the default tolerance
        truths = msb.sample(prior_key, np.array(generator, float), tol=1e-16, sample_shape=num_sets)
    truths = np.asarray(truths.measure)
    data = np.random.default_rng(np.asarray(jax.random.key_data(key))).multinomial(total, truths)
    fits, seconds = [], []
    for fit_key, counts in zip(keys, itertools.cycle(data)):
        start = time.perf_counter()
        fits.append(msb_posterior(fit_key, generator, counts, method="monte_carlo"))
        seconds.append(time.perf_counter() - start)

    low, high = np.quantile([fit.draws for fit in fits[:num_sets]], [0.05, 0.95], axis=1)
    covered = ((low <= truths) & (truths <= high)).mean(1)
    mean_errors = [(fit.mean_error / fit.draws.std(0)).max() for fit in fits]
    log_errors = [fit.log_moment_error for fit in fits]
    pairs = list(zip(fits, fits[num_sets:], strict=False))
    mean_gaps = [(a.mean - b.mean) / np.hypot(a.mean_error, b.mean_error) for a, b in pairs]
    log_gaps = [
        (a.log_moment - b.log_moment) / np.hypot(a.log_moment_error, b.log_moment_error)
        for a, b in pairs
    ]
    return [
        f"{covered.mean():.1%} ± {100 * covered.std(ddof=1) / np.sqrt(num_sets):.1f}",
        f"{np.median(mean_errors):.3f}, {np.max(mean_errors):.3f}",
        f"{np.median(log_errors):.2f}, {np.max(log_errors):.2f}",
        ", ".join(f"{np.sqrt(np.mean(np.square(gaps))):.1f}" for gaps in (mean_gaps, log_gaps)),
        f"{sum(fit.converged for fit in fits)} of {len(fits)}",
        f"{np.median(seconds):.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=list(GRAPHS))
    parser.add_argument("--rates", nargs="+", type=float, default=[30, 300])
    parser.add_argument("--sizes", nargs="+", type=int, default=[20, 200, 2000])
    parser.add_argument("--sets", type=int, default=40, help="data sets for each case")
    parser.add_argument("--twice", type=int, default=10, help="how many of them to fit twice")
    parser.add_argument("--quick", action="store_true")
    options = parser.parse_args()
    if options.quick:
        vars(options).update(graphs=["cycle"], rates=[30], sizes=[20], sets=4, twice=2)
    warnings.filterwarnings("ignore", "The MSB posterior did not converge")  # they are counted

    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for graph, rate, total in itertools.product(options.graphs, options.rates, options.sizes):
        build, size = GRAPHS[graph]
        key = jax.random.key(hash((size, rate, total)) % 2**31)
        cells = calibrate(key, build(size, rate), total, options.sets, options.twice)
        print(f"| {graph} of {size} | {rate:g} | {total:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
