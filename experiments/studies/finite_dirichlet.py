"""Labels from Dirichlet(alpha/D) weights approach the Chinese restaurant as D grows.

The distance between the two laws of the number of labels in use falls like 1/D.
"""

import harness
import jax
import jax.numpy as jnp
import numpy as np

from msb_jax import crp

ALPHA, NUM_CUSTOMERS = 3.0, 50
SIZES = [8, 32, 128]


def simulate(key, size, num_draws):
    """How many of the labels each draw uses."""

    def seat(counts, key):
        totals = crp.finite_predictive(counts, ALPHA).cumsum(1)
        labels = (jax.random.uniform(key, (num_draws, 1)) > totals[:, :-1]).sum(1)
        return counts + jax.nn.one_hot(labels, size), None

    keys = jax.random.split(key, NUM_CUSTOMERS)
    return np.count_nonzero(jax.lax.scan(seat, jnp.zeros((num_draws, size)), keys)[0], axis=1)


def exact_law(size):
    """With k labels in use, the next customer takes another with odds in proportion to D - k."""
    used = np.arange(NUM_CUSTOMERS + 1)
    law = (used == 0).astype(float)
    for seated in range(NUM_CUSTOMERS):
        opening = law * ALPHA * (1 - used / size).clip(0) / (ALPHA + seated)
        law += np.roll(opening, 1) - opening
    return law


def finite_dirichlet(key, axes, quick):
    (left, right), used, rows = axes, np.arange(NUM_CUSTOMERS + 1), []
    limit = np.exp(np.asarray(crp.num_tables_log_probs(ALPHA, NUM_CUSTOMERS), float))
    left.bar(used, limit, color="0.85", label="restaurant")

    def distance(size):
        return np.abs(exact_law(size) - limit).sum() / 2

    for own_key, size in zip(jax.random.split(key, len(SIZES)), SIZES, strict=True):
        found, law = simulate(own_key, size, 2000 if quick else 50_000), exact_law(size)
        (line,) = left.plot(used, law, label=f"D = {size}")
        left.plot(used, np.bincount(found, None, len(used)) / len(found), ".", c=line.get_color())
        about, gap = {"D": size, "of": "labels in use"}, {"total variation": distance(size)}
        rows.append(about | harness.estimate(found, law @ used) | gap)
    left.set(xlim=(0, 18), xticks=range(0, 19, 3), ylabel="probability")
    left.set(xlabel=f"labels in use, of {NUM_CUSTOMERS} customers at α = {ALPHA:g}")
    left.set_title("Exact (lines) and simulated (dots)")
    left.legend()

    sizes = 2 ** np.arange(2, 14)
    right.loglog(sizes, [distance(size) for size in sizes], "o-", label="exact")
    right.loglog(
        sizes, distance(sizes[-1]) * sizes[-1] / sizes, "--", c="0.5", label="slope of 1/D"
    )
    right.set(xlabel="D", ylabel="total variation", title="Distance from the restaurant")
    right.legend()
    return rows


if __name__ == "__main__":
    harness.run(finite_dirichlet)
