"""A histogram of whole numbers, smoothed by an MSB prior on a path.

The rate is learned, and the intervals allow for its uncertainty. `msb-jax smooth` does the same for
cyclic, binned and continuous values.

    python models/smooth_histogram.py                         # flipper lengths of 30 penguins
    python models/smooth_histogram.py FILE.csv --column NAME  # a row for each observation
"""

import argparse

import numpy as np
import pandas as pd

from msb_jax import MSBSmoother, datasets, tables


def smooth(values):
    """A table with a row for each whole number from the least value to the greatest."""
    counts = np.bincount(values - values.min())
    fit = MSBSmoother(graph="path").fit(counts)
    low, high = fit.interval(0.9)
    columns = {"count": counts, "probability": fit.probabilities_, "5%": low, "95%": high}
    return pd.DataFrame(columns, values.min() + np.arange(len(counts))), fit


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", help="a CSV; by default the Palmer penguins")
    parser.add_argument("--column", help="a column of whole numbers from 0 up")
    options = parser.parse_args(arguments)
    if (options.file is None) != (options.column is None):
        parser.error("Give a file together with --column.")

    try:
        if options.file is None:
            values = datasets.penguins()["flipper_length_mm"].dropna().sample(30, random_state=0)
        else:
            values = tables.read(options.file).counts([options.column]).iloc[:, 0].dropna()
        if not 0 < np.ptp(values if len(values) else 0) < 1000:
            raise ValueError("The values must span from 2 to 1,000 whole numbers.")
        table, fit = smooth(values.to_numpy(int))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    print(table.round(4).to_string())
    print(f"Rate {fit.rate_:.0f}; log Bayes factor over a Dirichlet {fit.log_bayes_factor_:.1f}")
    return table


if __name__ == "__main__":
    main()
