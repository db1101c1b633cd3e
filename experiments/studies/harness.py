"""What the studies share: their options, and how a figure and its numbers come out."""

import argparse
from pathlib import Path

import jax
import pandas as pd
from matplotlib.figure import Figure


def run(study, arguments=None):
    """Call ``study(key, axes, quick)``, save its figure, and print and return its table."""
    parser = argparse.ArgumentParser(description=study.__globals__["__doc__"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true", help="fewer draws")
    parser.add_argument("--out", type=Path, default=Path(f"{study.__name__}.png"))
    parser.add_argument("--force", action="store_true", help="replace the figure")
    options = parser.parse_args(arguments)
    if options.out.exists() and not options.force:
        parser.error(f"{options.out} exists. Choose another --out, or pass --force.")
    if not options.out.parent.is_dir():
        parser.error(f"There is no folder {options.out.parent}.")

    figure = Figure(figsize=(10, 3.8), layout="constrained")
    table = pd.DataFrame(study(jax.random.key(options.seed), figure.subplots(1, 2), options.quick))
    figure.savefig(options.out, dpi=100)
    print(table.to_string(index=False, float_format="{:.4g}".format))
    print(f"Wrote {options.out}")
    return table


def estimate(values, exact):
    """A row of a table: the mean of independent values, beside what it should be."""
    error = values.std(ddof=1) / len(values) ** 0.5
    return {"simulated": float(values.mean()), "error": float(error), "exact": float(exact)}
