"""How a generator clumps mass, against the Dirichlet law of the same mean and variance.

On a cycle, the masses of near states rise and fall together, over a distance that grows like the
square root of the rate. Any two masses of a symmetric Dirichlet have the correlation -1/(d - 1).
"""

import harness
import jax
import numpy as np

from msb_jax import generators, msb, plots

NUM_STATES = 36
RATES = [3, 30, 300]


def clumping(key, axes, quick):
    left, right = axes
    picture_key, *keys = jax.random.split(key, 1 + len(RATES))
    plots.against_dirichlet(left, picture_key, generators.cycle(NUM_STATES, RATES[1]))
    left.set_title(f"Equal mean and variance, at rate {RATES[1]}")

    distances, rows = np.arange(1, NUM_STATES // 2 + 1), []
    for own_key, rate in zip(keys, RATES, strict=True):
        generator = generators.cycle(NUM_STATES, rate)
        draws = msb.sample(own_key, generator, sample_shape=1000 if quick else 20_000).measure
        covariance = np.asarray(msb.covariance(generator), float)[0]
        scores = (np.asarray(draws, float) - 1 / NUM_STATES) / np.sqrt(covariance[0])
        products = [(scores * np.roll(scores, distance, 1)).mean(1) for distance in distances]
        exact = covariance[distances] / covariance[0]
        (line,) = right.plot(distances, exact, label=f"MSB, rate {rate}")
        right.plot(distances, np.mean(products, axis=1), ".", color=line.get_color())
        about = {"rate": rate, "of": "correlation of neighbours"}
        rows.append(about | harness.estimate(products[0], exact[0]))
    right.axhline(-1 / (NUM_STATES - 1), color="0.4", ls="--", label="Dirichlet")
    right.set(xlabel="distance round the cycle", ylabel="correlation of masses")
    right.set(title="Exact (lines) and simulated (dots)", xticks=distances[2::3])
    right.legend()
    return rows


if __name__ == "__main__":
    harness.run(clumping)
