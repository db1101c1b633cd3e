"""Running the kernel on many chains, whose means are independent estimates."""

import jax
import numpy as np
from numpyro.infer import MCMC

from msb_jax.infer import GibbsNUTS


def run(model, *args, chains=32, warmup=150, draws=300, **options):
    """The MCMC object, and its samples by chain."""
    sizes = {"num_warmup": warmup, "num_samples": draws, "num_chains": chains}
    mcmc = MCMC(GibbsNUTS(model, **options), **sizes, chain_method="vectorized", progress_bar=False)
    mcmc.run(jax.random.key(0), *args)
    return mcmc, jax.tree.map(np.asarray, mcmc.get_samples(group_by_chain=True))


def traces(mcmc, site):
    return jax.device_get(mcmc.get_extra_fields(group_by_chain=True)["diagnostics"][site])
