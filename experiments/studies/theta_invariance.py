"""The law of an MSB measure does not depend on the concentration that builds it.

A larger theta makes smaller sticks, but a lazier chain I + G/theta keeps them together for longer.
With one kernel for every theta, in contrast, the law changes.
"""

import harness
import jax
import numpy as np
from scipy.stats import ks_2samp

from msb_jax import gem, generators, msb

RATES = [[0, 2, 0], [0.3, 0, 1.5], [1, 0.2, 0]]
THETAS = [2, 6, 20]


def mass_of_first_state(key, generator, theta, num_draws):
    weights, atoms = msb.sample_sticks(
        key, generator, gem.num_sticks(theta), concentration=theta, sample_shape=num_draws
    )
    return np.where(np.asarray(atoms) == 0, weights, 0).sum(-1, dtype=float)


def theta_invariance(key, axes, quick):
    generator, num_draws = generators.from_rates(RATES), 5000 if quick else 200_000
    direct_key, *keys = jax.random.split(key, 1 + len(THETAS))
    direct = np.asarray(msb.sample(direct_key, generator, sample_shape=num_draws).measure[:, 0])
    exact, rows = np.exp(msb.log_moment(generator, [2, 0, 0])), []
    style = {"bins": np.linspace(0, 1, 41), "density": True}
    axes[0].hist(direct, color="0.85", label="jump chain, with no θ", **style)
    for own_key, theta in zip(keys, THETAS, strict=True):
        same = mass_of_first_state(own_key, generator, theta, num_draws)
        other = mass_of_first_state(own_key, generator * theta / THETAS[0], theta, num_draws)
        for axis, masses in zip(axes, (same, other), strict=True):
            axis.hist(masses, histtype="step", label=f"θ = {theta}", **style)
        test = {"KS p-value": ks_2samp(same, direct).pvalue}
        rows.append({"θ": theta, "of": "E[ν₀²]", **harness.estimate(same**2, exact), **test})
    for axis, title in zip(axes, ("Kernel I + G/θ", "Kernel I + G/2 for every θ"), strict=True):
        axis.set(title=title, xlabel="mass of state 0", ylabel="density")
        axis.legend()
    return rows


if __name__ == "__main__":
    harness.run(theta_invariance)
