"""Maximum-likelihood promoter kinetics for thousands of genes at once, by optax.

Every gene has an L-BFGS search of its own, and one call of the likelihood serves them all. The file
has a row for each gene: its name, then a count for each cell. Blank cells are missing.

    python models/promoter_optax.py                              # simulated counts
    python models/promoter_optax.py FILE.csv --output FITS.csv
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import telegraph

from msb_jax import tables

# A point is the logarithm of (kon, koff, ksyn). The bounds are those of Larsson et al. (2019).
NAMES = ["kon", "koff", "ksyn"]
LOWER, UPPER = np.log([1e-3, 1e-3, 1.0]), np.log([1e3, 1e3, 1e4])
LBFGS = optax.scale_by_lbfgs()
MAX_STEPS = 200


class Search(NamedTuple):
    point: jax.Array  # the best so far
    loss: jax.Array
    move: jax.Array  # the one to try next
    memory: Any


def first_guess(counts):
    """The points with koff = 1 that match each gene's mean and variance."""
    mean = np.maximum(np.nanmean(counts, 1), 1e-6)
    excess = np.maximum(np.nanvar(counts, 1) - mean, 0.05 * mean) / mean**2
    kon = np.sqrt(1 + 1 / excess) - 1
    return np.clip(np.log([kon, np.ones_like(kon), mean * (kon + 1) / kon]).T, LOWER, UPPER)


def losses(points, counts):
    law = telegraph.law(*jnp.exp(points.T))
    return -law.mask(~jnp.isnan(counts.T)).log_prob(counts.T).sum(0)


def advance(search, trial, loss, slope):
    """Take a trial that is no worse, or else shorten the move: a line search with no loop."""
    blocked = jnp.where(slope > 0, trial <= LOWER, trial >= UPPER)
    slope = jnp.where(blocked, 0, slope)
    move, memory = LBFGS.update(slope, search.memory, trial)
    move = jnp.where(blocked, 0, move)
    move *= -jnp.sign((move * slope).sum()) / jnp.maximum(1, jnp.linalg.norm(move) / 2)
    taken, refused = Search(trial, loss, move, memory), search._replace(move=search.move / 4)
    return jax.tree.map(partial(jnp.where, loss <= search.loss), taken, refused)


@jax.jit
def descend(start, counts):
    """The best points, their losses, and which have settled. It ends once 99% of them have."""

    def step(state):
        steps, search, recent = state
        trials = optax.projections.projection_box(search.point + search.move, LOWER, UPPER)
        loss, pull_back = jax.vjp(partial(losses, counts=counts), trials)
        search = jax.vmap(advance)(search, trials, loss, *pull_back(jnp.ones_like(loss)))
        return steps + 1, search, recent.at[steps % len(recent)].set(search.loss)

    def settled(state):
        """Ten steps have gained next to nothing."""
        _, search, recent = state
        return recent.max(0) - search.loss < 0.005

    unknown = jnp.full((10, len(start)), jnp.inf, start.dtype)
    search = Search(start, unknown[0], jnp.zeros_like(start), jax.vmap(LBFGS.init)(start))
    state = jax.lax.while_loop(
        lambda state: (state[0] < MAX_STEPS) & (settled(state).mean() < 0.99),
        step,
        (0, search, unknown),
    )
    return state[1].point, state[1].loss, settled(state)


def fit(genes):
    """A row of estimates for each row of counts. That of a gene with no counts is empty."""
    seen = genes.notna().any(axis=1).to_numpy()
    counts = genes.to_numpy(float)[seen]
    points, loss, settled = map(np.asarray, descend(first_guess(counts), counts))
    fits = pd.DataFrame(np.exp(np.clip(points, LOWER, UPPER)), np.flatnonzero(seen), NAMES)
    fits["burst_size"], fits["log_likelihood"] = fits.ksyn / fits.koff, -loss
    fits["at_bound"] = (np.minimum(points - LOWER, UPPER - points) < 1e-3).any(1)
    fits["settled"] = settled
    return fits.reindex(range(len(genes))).set_axis(genes.index)


def simulate(num_genes, num_cells):
    """Counts for genes with varied kinetics, and those kinetics."""
    kon, koff, burst_size = np.random.default_rng(0).lognormal([-0.5, 1, 1.5], 1, (num_genes, 3)).T
    truth = pd.DataFrame({"kon": kon, "koff": koff, "ksyn": np.clip(koff * burst_size, 1, 1e4)})
    counts = telegraph.law(*truth.to_numpy().T).sample(jax.random.key(0), (num_cells,))
    return pd.DataFrame(np.asarray(counts).T).rename_axis("gene"), truth


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", help="a CSV of counts; by default they are simulated")
    parser.add_argument(
        "--output", type=Path, help="a new CSV for the fits; else a few are printed"
    )
    options = parser.parse_args(arguments)
    if options.output and (options.output.exists() or not options.output.parent.is_dir()):
        parser.error(f"{options.output} must be a new file in a folder that exists.")

    if options.file is None:
        genes, _ = simulate(2000, 100)
        print("Simulated: 2,000 genes in 100 cells.")
    else:
        try:
            genes = tables.read_counts(options.file).rename_axis("gene")
        except (OSError, ValueError) as error:
            parser.error(str(error))

    fits = fit(genes)
    if options.output:
        fits.to_csv(options.output, mode="x", float_format="%.7g")
    else:
        print(fits.to_string(max_rows=20))
    print(
        f"Genes fitted: {fits.kon.count():,} of {len(fits):,}. "
        f"At a bound: {fits.at_bound.sum():,}. "
        f"Still improving at the end: {fits.settled.eq(False).sum():,}."
    )
    return fits


if __name__ == "__main__":
    main()
