"""The error of msb_posterior's normal approximation, where Monte Carlo can still run.

python experiments/approximation.py [--quick]
"""

import argparse
import warnings

import jax
import numpy as np

from msb_jax import generators
from msb_jax.infer import msb_posterior

# States on a cycle, the rate, the sample size, and the ratio of the true peak to the true trough.
CASES = [
    (36, 1000, 200, 5),
    (36, 1000, 20_000, 5),
    (36, 1000, 1_000_000, 5),
    (36, 3000, 200, 5),
    (36, 3000, 65_000, 5),
    (120, 3000, 100_000, 2),
    (36, 300, 2000, 5),
    (36, 1000, 2000, 1000),
]


def compare(size, rate, total, contrast, tol):
    shape = contrast ** (np.cos(2 * np.pi * np.arange(size) / size) / 2)
    counts = np.random.default_rng(0).multinomial(total, shape / shape.sum())
    arguments = jax.random.key(0), generators.cycle(size, rate), counts
    exact = msb_posterior(*arguments, method="monte_carlo", tol=tol, budget=200)
    normal = msb_posterior(*arguments, method="normal", num_draws=50_000)
    sd = exact.draws.std(0)

    def root_mean_square(errors):
        return f"{np.sqrt(np.mean((errors / sd) ** 2)):.3f}"

    return [
        "yes" if normal.converged else "no",
        f"{normal.log_moment - exact.log_moment:+.2f} ± {exact.log_moment_error:.2f}",
        f"{root_mean_square(normal.mean - exact.mean)} ({root_mean_square(exact.mean_error)})",
        f"{np.mean(normal.draws.std(0) / sd):.2f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true")
    cases, tol = (CASES[:1], 0.2) if parser.parse_args().quick else (CASES, 0.08)
    warnings.simplefilter("ignore", RuntimeWarning)  # the table says when it is not trusted

    print("| States | Rate | n | Peak / trough | Trusted | Log evidence | Means | Ratio of sd |")
    print("|---" * 8 + "|")
    for case in cases:
        cells = [f"{number:,}" for number in case] + compare(*case, tol)
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
