"""The error of stopping after a number of sticks.

The mean remainder falls geometrically for GEM, but only as a power under a Pitman-Yor discount. A
truncated MSB measure gives the remainder to its last atom, so it is off by less than that.
"""

import harness
import jax
import numpy as np

from msb_jax import gem, generators, msb

PROCESSES = [(1, 0), (5, 0), (20, 0), (5, 0.25), (5, 0.5)]
NUM_STICKS = 200
CUTS = np.arange(10, NUM_STICKS + 1, 10)
CHECKED = 2  # the cut that goes in the table; at later ones, rare draws make the mean


def remainders(weights):
    """At each cut: the last weight of that many sticks."""
    return np.cumsum(np.asarray(weights, float)[:, ::-1], axis=1)[:, ::-1][:, CUTS - 1]


def truncation(key, axes, quick):
    (left, right), num_draws, rows = axes, 4000 if quick else 100_000, []
    msb_key, *keys = jax.random.split(key, 1 + len(PROCESSES))
    for own_key, (theta, discount) in zip(keys, PROCESSES, strict=True):
        weights = gem.sample(own_key, theta, NUM_STICKS, discount=discount, sample_shape=num_draws)
        exact = remainders(gem.mean(theta, NUM_STICKS, discount=discount)[None])[0]
        name, found = f"θ = {theta}" + f", σ = {discount}" * (discount > 0), remainders(weights)
        (line,) = left.plot(CUTS, exact, label=name)
        left.plot(CUTS, found.mean(0), ".", color=line.get_color())
        needed = {"sticks for 1e-3": gem.num_sticks(theta, 1e-3, discount=discount)}
        cut = 0 if theta == 1 else CHECKED
        about = {"process": name, "of": f"last of {CUTS[cut]} weights"}
        rows.append(about | harness.estimate(found[:, cut], exact[cut]) | needed)
    left.set(title="Exact (lines) and simulated (dots)", ylabel="mean remainder")

    generator = generators.path(10, 3.0)
    for theta in (6, 12):
        sticks = msb.sample_sticks(
            msb_key, generator, NUM_STICKS + 150, concentration=theta, sample_shape=num_draws // 10
        )
        weights, atoms = np.asarray(sticks.weights, float), np.asarray(sticks.atoms)
        # The total variation is the later mass that belongs to other states than the last atom's.
        gaps = [(weights * (atoms != atoms[:, [cut - 1]]))[:, cut:].sum(1).mean() for cut in CUTS]
        (line,) = right.plot(CUTS, gaps, ".", label=f"θ = {theta}")
        right.plot(CUTS, (theta / (theta + 1)) ** (CUTS - 1), color=line.get_color())
    right.set(
        title="MSB on a path (dots), and the remainder (lines)", ylabel="mean total variation"
    )
    for axis in axes:
        axis.set(yscale="log", ylim=(1e-7, 1), xlabel="sticks")
        axis.legend(fontsize="small", loc="lower right" if axis is left else "upper right")
    return rows


if __name__ == "__main__":
    harness.run(truncation)
