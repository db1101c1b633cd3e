"""Many small groups, each with its own distribution over ordered categories.

Every group's distribution is a draw from one MSB prior on a path, whose rate and mean are learned.
The draws are summed out exactly, so NUTS moves only those few numbers.

    python models/shared_generator.py
"""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS

from msb_jax import generators, msb
from msb_jax.distributions import MSBMultinomial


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


def main():
    data_key, fit_key = jax.random.split(jax.random.key(0))
    rate, mean = 3.0, np.array([0.1, 0.15, 0.2, 0.35, 0.2])
    # Simulated: 300 products, each rated from one to five stars by six customers.
    counts = msb.sample_counts(data_key, path_generator(rate, mean), 6, sample_shape=(300,))

    mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=700, progress_bar=False)
    mcmc.run(fit_key, np.asarray(counts))
    print(f"Simulated with rate {rate} and mean {mean}")
    mcmc.print_summary()

    found = {name: draws.mean(0) for name, draws in mcmc.get_samples().items()}
    ratings = [0, 0, 0, 1, 4]
    print(f"The next rating after the counts {ratings}:")
    print(np.round(msb.predictive(path_generator(**found), ratings), 3))
    return mcmc.get_samples()


if __name__ == "__main__":
    main()
