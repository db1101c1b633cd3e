"""Simulation-based calibration of every method of inference, in JAX's default float32.

Each trial draws the unknowns from the prior, draws data from them, and ranks the truth among the
posterior's draws. If the posterior is right, those ranks are uniform.

    python experiments/calibration.py [--quick] [--only WORD ...] [--seed N]
"""

import argparse
import sys
import warnings
import zlib

import numpy as np
from calibrations import measures, mixtures, models
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

LEVEL = 1e-4  # of each row's test, so a sound table fails about once in 250 seeds
CASES = mixtures.CASES | measures.CASES | models.CASES


def ranks(rng, truths, draws):
    """Of truths (trials, quantities) among draws (trials, draws, quantities), from 0 to 1."""
    truths, draws = np.asarray(truths, float)[:, None], np.asarray(draws, float)
    if not (np.isfinite(truths).all() and np.isfinite(draws).all()):
        raise FloatingPointError("A trial has a value that is not finite.")
    tied = np.isclose(draws, truths, rtol=1e-9, atol=0)
    below, ties = np.sum((draws < truths) & ~tied, 1), tied.sum(1)
    return (below + rng.random(below.shape) * (ties + 1)) / (draws.shape[1] + 1)


def p_value(ranks):
    """Neyman's smooth test for a shift or a wrong spread, with Bonferroni's correction."""
    terms = [np.sqrt(12) * (ranks - 0.5), np.sqrt(180) * ((ranks - 0.5) ** 2 - 1 / 12)]
    score = len(ranks) * np.square(np.mean(terms, axis=1)).sum(0)
    return min(stats.chi2.sf(score.max(), 2) * len(score), 1)


def calibrate(name, num_trials, seed=0):
    """The ranks (trials, quantities) of one case. Its runs are short, so R-hat may complain."""
    rng = np.random.default_rng([seed, zlib.crc32(repr(name).encode())])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        warnings.filterwarnings("ignore", ".*a normal approximation stands in")  # as asked
        return ranks(rng, *CASES[name](rng, num_trials))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="in a row's name")
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--quick", action="store_const", dest="trials", const=40)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    print("| Method | Model | In the central 50% | In the 90% | p |")
    print("|---" * 5 + "|")
    failed = False
    for name in CASES:
        if any(word in " ".join(name) for word in options.only):
            found = calibrate(name, options.trials, options.seed)
            inside = [f"{np.mean(abs(found - 0.5) < level / 2):.1%}" for level in (0.5, 0.9)]
            fails = bool((p := p_value(found)) < LEVEL)
            print(
                "|",
                " | ".join([*name, *inside, f"{p:.2g}" + " **fails**" * fails]),
                "|",
                flush=True,
            )
            failed |= fails
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
