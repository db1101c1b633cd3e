"""Fit two-state promoters with msb_jax and with SciPy, in one run and on one core.

    python experiments/promoter_fits.py [COUNTS.csv [FITS.csv]] [--quick]

COUNTS.csv has a row for each gene; by default the counts are simulated. FITS.csv has published
values to compare with, in the columns gene, kon, koff and ksyn. If it has a column keep, only the
genes marked True there are fitted. Fits are scored by a float64 series that neither side uses.
"""

import argparse
import os
import platform
import sys
import time
from importlib.metadata import version
from pathlib import Path

# Before NumPy and JAX size their thread pools.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
sys.path.insert(0, str(Path(__file__).parent.parent / "models"))

import jax.numpy as jnp
import numpy as np
import pandas as pd
import promoter_optax
from promoter_optax import LOWER, NAMES, UPPER
from scipy import optimize, special

from msb_jax import tables

MARGIN = 0.01
NODES = 50


def tally(counts):
    return np.unique(counts[~np.isnan(counts)], return_counts=True)


def exact_log_probs(values, kon, koff, ksyn):
    """Kummer's series, whose terms are positive: of Poisson(ksyn) events, some fall while off."""
    lost = np.arange(int(ksyn + 12 * np.sqrt(ksyn) + 60))[:, None]
    terms = (values + lost) * np.log(ksyn) - ksyn - special.gammaln(values + 1)
    terms += special.betaln(kon + values, koff + lost) - special.gammaln(lost + 1)
    return special.logsumexp(terms, 0) - special.betaln(kon, koff)


def scores(counts, fits):
    rows = zip(map(tally, counts), np.asarray(fits, float), strict=True)
    return np.array([repeats @ exact_log_probs(seen, *rates) for (seen, repeats), rates in rows])


def fit_with_scipy(counts, start):
    """Gauss-Jacobi quadrature over the distinct counts, and L-BFGS-B on the log rates."""
    values, repeats = tally(counts)
    values, log_factorials = values[:, None], special.gammaln(values + 1)[:, None]

    def loss(point):
        kon, koff, ksyn = np.exp(point)
        nodes, weights = special.roots_jacobi(NODES, koff - 1, kon - 1)
        means = ksyn * (nodes + 1) / 2
        probs = np.exp(values * np.log(means) - means - log_factorials) @ weights / weights.sum()
        return -repeats @ np.log(probs + 1e-300)

    bounds = optimize.Bounds(LOWER, UPPER)
    with np.errstate(all="ignore"):  # the weights overflow in corners of the bounds
        return np.exp(optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds).x)


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def compare(name, ours, theirs):
    gain = ours - theirs
    print(
        f"| {name} | {len(gain):,} | {np.mean(gain >= -MARGIN):.2%} | {np.mean(gain > MARGIN):.2%} "
        f"| {max(-gain.min(), 0):.3f} |"
    )


def load(options):
    """The genes that have counts, and a name and values for the fits to compare with, if any."""
    if options.counts is None:
        genes, truth = promoter_optax.simulate(*((30, 30) if options.quick else (5000, 30)))
        print("The counts are simulated.")
        return genes, "The true values", truth
    genes, published = tables.read_counts(options.counts).dropna(how="all"), None
    if options.fits is not None:
        published = pd.read_csv(options.fits, index_col="gene", converters={"gene": str})
        if not published.index.is_unique:
            raise SystemExit(f"{options.fits} must have one row for each gene.")
        if "keep" in published:
            published = published[published.keep]
        genes = genes[genes.index.isin(published.dropna(subset=NAMES).index)]
    genes = genes[:30] if options.quick else genes
    return genes, "The published fits", None if published is None else published.loc[genes.index]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("counts", nargs="?")
    parser.add_argument("fits", nargs="?")
    parser.add_argument("--quick", action="store_true", help="30 genes, to see that it runs")
    options = parser.parse_args(arguments)
    versions = ", ".join(f"{name} {version(name)}" for name in ("jax", "optax", "scipy"))
    print(f"{platform.machine()}, Python {platform.python_version()}, {versions}")
    genes, rival, rival_fits = load(options)
    counts = genes.to_numpy(float)
    print(f"{len(genes):,} genes in {genes.shape[1]:,} cells.")

    # SciPy's sample is fitted half before and half after ours, in case the machine's speed drifts.
    sample = np.random.default_rng(0).permutation(len(genes))[: 10 if options.quick else 600]
    starts = promoter_optax.first_guess(counts)

    def with_scipy(rows):
        return timed(lambda: [fit_with_scipy(counts[row], starts[row]) for row in rows])

    early, early_time = with_scipy(sample[: len(sample) // 2])
    fits, first = timed(lambda: promoter_optax.fit(genes))
    _, again = timed(lambda: promoter_optax.fit(genes))
    late, late_time = with_scipy(sample[len(sample) // 2 :])

    print("\n| Fit | Genes | Seconds | Genes a second | Ratio |\n" + "|---" * 5 + "|")
    scipy_time = early_time + late_time
    for name, size, seconds in [
        ("SciPy", len(sample), scipy_time),
        ("msb_jax, compilation included", len(genes), first),
        ("msb_jax, compiled", len(genes), again),
    ]:
        ratio = size / seconds * scipy_time / len(sample)
        print(f"| {name} | {size:,} | {seconds:.1f} | {size / seconds:,.0f} | {ratio:.1f}× |")

    ours = scores(counts, fits[NAMES])
    print(f"\n| Against | Genes | Ours as likely, within {MARGIN} | Ours likelier | Worst loss |")
    print("|---" * 5 + "|")
    compare("SciPy's fits", ours[sample], scores(counts[sample], early + late))
    if rival_fits is not None:
        compare(rival, ours, scores(counts, rival_fits[NAMES]))
    error = np.abs(fits.log_likelihood.to_numpy() - ours).max()
    print(
        f"\nOur own log likelihoods, in {jnp.result_type(float)}, are off by at most {error:.1e}."
    )


if __name__ == "__main__":
    main()
