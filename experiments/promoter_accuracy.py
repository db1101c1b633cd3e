"""The rounding error of MSBPoisson over a grid of two-state promoters, and its cost by states.

python experiments/promoter_accuracy.py
"""

import itertools

from promoter_fits import exact_log_probs, timed  # first, as it pins the process to one core

# isort: split
import jax
import jax.numpy as jnp
import numpy as np

from msb_jax import generators
from msb_jax.distributions import MSBPoisson

RATES = [1e-3, 0.3, 30.0, 5e4]


@jax.jit
def value_and_slopes(rates, counts):
    def log_prob(rates):
        kon, koff, ksyn = rates
        law = MSBPoisson(jnp.array([[-kon, kon], [koff, -koff]]), jnp.array([0, ksyn]))
        return law.log_prob(counts)

    return log_prob(rates), jax.jacfwd(log_prob)(rates) * rates


def errors(kon, koff, ksyn):
    rates, mean = np.float32([kon, koff, ksyn]), ksyn * kon / (kon + koff)
    counts = np.round([0, 1, 5, mean / 2, mean, mean + 3 * mean**0.5, ksyn / 2, ksyn, 2000, 5000])
    exact = exact_log_probs(counts, *rates.astype(float))
    single, slopes = map(np.asarray, value_and_slopes(rates, counts.astype("float32")))
    with jax.enable_x64(True):
        double, exact_slopes = map(np.asarray, value_and_slopes(rates.astype(float), counts))
    return [
        np.max(abs(single - exact) / (1 + abs(exact))),
        np.max(abs(slopes - exact_slopes) / (1 + abs(exact_slopes).max(1, keepdims=True))),
        np.max(abs(double - exact) / (1 + abs(exact))),
    ]


def milliseconds(function, *arguments):
    times = [timed(lambda: jax.block_until_ready(function(*arguments)))[1] for _ in range(6)]
    return f"{1e3 * np.median(times[1:]):,.1f} ms"


def main():
    print("| ksyn | log P, float32 | Its slopes, float32 | log P, float64 |\n" + "|---" * 4 + "|")
    for ksyn in [1e-3, 70.0, 3000.0, 5e4]:
        worst = np.max([errors(*pair, ksyn) for pair in itertools.product(RATES, RATES)], 0)
        print(f"| {ksyn:,g} | " + " | ".join(f"{error:.0e}" for error in worst) + " |")

    def total(generator, intensities):
        return MSBPoisson(generator, intensities).log_prob(np.arange(100)).sum()

    def draw(generator, intensities):
        return MSBPoisson(generator, intensities).sample(jax.random.key(0), (10_000,))

    print("\n| States | Largest intensity | log P | With gradient | 10,000 draws |")
    print("|---" * 5 + "|")
    for size, largest in [(2, 100), (2, 50_000), (3, 100), (10, 100), (20, 100)]:
        arguments = generators.cycle(size, 3.0), np.linspace(0, largest, size)
        jobs = total, jax.value_and_grad(total, (0, 1)), draw
        times = [milliseconds(jax.jit(job), *arguments) for job in jobs]
        print(f"| {size} | {largest:,} | " + " | ".join(times) + " |", flush=True)


if __name__ == "__main__":
    main()
