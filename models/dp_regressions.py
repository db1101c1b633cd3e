"""A Dirichlet-process mixture of regressions with Student-t noise. Nothing in it is conjugate.

Over all the Palmer penguins, longer bills are shallower. The mixture finds groups within which they
are deeper.

    python models/dp_regressions.py [FIGURE.png]
"""

import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from matplotlib.figure import Figure
from numpyro.infer import MCMC

from msb_jax import datasets
from msb_jax.distributions import ChineseRestaurant
from msb_jax.infer import GibbsNUTS, diagnose

SLOTS = 25


def model(x, y):
    """Each group has its own range of x and its own line. The priors suit standardised data."""
    labels = numpyro.sample("labels", ChineseRestaurant(0.5, len(y), num_slots=SLOTS))
    with numpyro.plate("slots", SLOTS):
        centre = numpyro.sample("centre", dist.Normal(0, 1))[labels]
        width = numpyro.sample("width", dist.LogNormal(-0.7, 0.3))[labels]
        level = numpyro.sample("level", dist.Normal(0, 1))[labels]
        slope = numpyro.sample("slope", dist.Normal(0, 0.7))[labels]
        noise = numpyro.sample("noise", dist.LogNormal(-1, 0.3))[labels]
    numpyro.deterministic("mean_slope", slope.mean())
    with numpyro.plate("rows", len(y)):
        numpyro.sample("x", dist.Normal(centre, width), obs=x)
        numpyro.sample("y", dist.StudentT(8, level + slope * (x - centre), noise), obs=y)


def main(path="dp_regressions.png"):
    bills = datasets.penguins()[["bill_length_mm", "bill_depth_mm"]].dropna().to_numpy()
    x, y = ((bills - bills.mean(0)) / bills.std(0)).T
    sizes = {"num_warmup": 1000, "num_samples": 2000, "num_chains": 4}
    mcmc = MCMC(GibbsNUTS(model), **sizes, chain_method="vectorized")
    mcmc.run(jax.random.key(0), x, y)
    samples = jax.device_get(mcmc.get_samples())
    print(diagnose(mcmc))
    print(f"Slope: {np.mean(x * y):.2f} overall, {samples['mean_slope'].mean():.2f} within groups")

    figure = Figure((6, 4.5), layout="constrained")
    axis = figure.subplots()
    axis.scatter(x, y, s=10, color="0.6")
    for index in range(0, len(samples["labels"]), 200):
        draw = {name: values[index] for name, values in samples.items()}
        for slot in np.flatnonzero(np.bincount(draw["labels"]) >= 10):
            reach = draw["width"][slot] * np.array([-2, 2])
            line = draw["level"][slot] + draw["slope"][slot] * reach
            axis.plot(draw["centre"][slot] + reach, line, color="C0", alpha=0.25)
    axis.set(xlabel="Bill length (standardised)", ylabel="Bill depth (standardised)")
    axis.set_title("Groups of ten or more, in 40 posterior draws")
    figure.savefig(path)
    return samples["mean_slope"], diagnose(mcmc)


if __name__ == "__main__":
    main(*sys.argv[1:])
