"""Many small groups, each with its own distribution over ordered categories.

Every group's distribution is a draw from one MSB prior on a path, whose rate and mean are learned.
The draws are summed out exactly, so NUTS moves only those few numbers.

    python models/shared_generator.py           # simulated ratings
    python models/shared_generator.py FILE.csv  # a row of counts for each group, after its name
"""

import argparse

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

from msb_jax import generators, msb, tables
from msb_jax.distributions import MSBMultinomial

MAX_NODES = 50_000


def path_generator(rate, mean):
    size = mean.shape[-1]
    return generators.from_graph(np.eye(size, k=1) + np.eye(size, k=-1), rate, stationary=mean)


def model(counts):
    """``counts`` has one row for each group and one column for each category."""
    rate = numpyro.sample("rate", dist.LogNormal(1.0, 1.5))
    mean = numpyro.sample("mean", dist.Dirichlet(np.ones(counts.shape[1])))
    with numpyro.plate("groups", len(counts)):
        law = MSBMultinomial(path_generator(rate, mean), counts.sum(1))
        numpyro.sample("counts", law, obs=counts)


def read(path):
    table = tables.read_counts(path)
    if table.isna().any(axis=None):
        group, category = table.isna().stack().idxmax()
        raise ValueError(
            f"Group {group!r} has no count for {category!r}. Write 0 if none was seen."
        )
    print(f"{len(table)} groups, and the categories {', '.join(table.columns)}")
    return table.to_numpy(int)


def check_size(counts):
    """NUTS evaluates the lattice thousands of times, so it must be small."""
    if (nodes := np.prod(counts + 1.0, axis=1)).max() > MAX_NODES:
        raise ValueError(
            f"Row {nodes.argmax() + 1} has too many observations to sum out: the product of "
            f"(count + 1) is {nodes.max():.3g}, and the limit is {MAX_NODES:,}. "
            "MSBSmoother fits one such group at a time."
        )


def simulate(key):
    """300 products, each rated from one to five stars by six customers."""
    rate, mean = 3.0, np.array([0.1, 0.15, 0.2, 0.35, 0.2])
    print(f"Simulated with rate {rate} and mean {mean}")
    return np.asarray(msb.sample_counts(key, path_generator(rate, mean), 6, sample_shape=(300,)))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?", help="a CSV of counts; by default they are simulated")
    file = parser.parse_args(arguments).file

    data_key, fit_key = jax.random.split(jax.random.key(0))
    mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=700, progress_bar=False)
    try:
        counts = simulate(data_key) if file is None else read(file)
        check_size(counts)
    except (OSError, ValueError) as error:
        parser.error(str(error))
    mcmc.run(fit_key, counts)
    mcmc.print_summary()

    found = {name: draws.mean(0) for name, draws in mcmc.get_samples().items()}
    print(f"The first group's next observation, after its counts {counts[0]}:")
    print(np.round(msb.predictive(path_generator(**found), counts[0]), 3))
    return mcmc.get_samples()


if __name__ == "__main__":
    main()
