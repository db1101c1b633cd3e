"""A density as a mixture of normals on a grid, with an MSB prior that links neighbouring weights.

The rate, which sets how smooth the weights are, is learned. The data are the flipper lengths of the
Palmer penguins.

    python models/msb_grid.py [FIGURE.png]
"""

import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from matplotlib.figure import Figure
from numpyro.infer import MCMC

from msb_jax import datasets, generators
from msb_jax.distributions import MarkovStickBreaking
from msb_jax.infer import GibbsNUTS, diagnose


def model(grid, spread, y):
    rate = numpyro.sample("rate", dist.LogNormal(2.0, 1.0))
    nu = numpyro.sample("nu", MarkovStickBreaking(generators.path(len(grid), rate)))
    mixture = dist.MixtureSameFamily(dist.Categorical(nu), dist.Normal(grid, spread))
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", mixture, obs=y)


def main(path="msb_grid.png"):
    lengths = datasets.penguins()["flipper_length_mm"].dropna().to_numpy()
    grid, spread = np.arange(175.0, 235, 5), 3.0
    sizes = {"num_warmup": 200, "num_samples": 500, "num_chains": 2}
    mcmc = MCMC(GibbsNUTS(model), **sizes, chain_method="vectorized")
    mcmc.run(jax.random.key(0), grid, spread, lengths)
    mcmc.print_summary()
    print(diagnose(mcmc))

    points = np.linspace(160, 245, 300)
    density = mcmc.get_samples()["nu"] @ np.exp(dist.Normal(grid[:, None], spread).log_prob(points))
    figure = Figure((6, 3.5), layout="constrained")
    axis = figure.subplots()
    axis.hist(lengths, np.arange(169.5, 235, 3), density=True, color="0.8")
    axis.plot(points, density.mean(0))
    axis.fill_between(points, *np.quantile(density, [0.05, 0.95], axis=0), alpha=0.3)
    axis.set(xlabel="Flipper length (mm)", ylabel="Density, with its 90% band")
    figure.savefig(path)
    return points, density.mean(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
