"""A mixture of normals with truncated GEM weights, fitted by SVI with optax on minibatches.

The labels are summed out. The data are the bill and flipper lengths of the Palmer penguins.

    python models/gem_svi.py [FIGURE.png]
"""

import sys

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from matplotlib.figure import Figure
from numpyro.infer import SVI, Trace_ELBO, autoguide, init_to_value

from msb_jax import datasets
from msb_jax.distributions import GEM
from msb_jax.infer import GEMReparam

STICKS, BATCH, STEPS = 10, 64, 6000


def mixture(weights, means, spreads):
    return dist.MixtureSameFamily(
        dist.Categorical(weights), dist.Normal(means, spreads).to_event(1)
    )


@numpyro.handlers.reparam(config={"weights": GEMReparam()})
def model(data):
    """The priors suit standardised data."""
    concentration = numpyro.sample("concentration", dist.Gamma(1.0, 1.0))
    weights = numpyro.sample("weights", GEM(concentration, STICKS))
    with numpyro.plate("sticks", STICKS):
        means = numpyro.sample("means", dist.Normal(0, 1).expand(data.shape[1:]).to_event(1))
        spreads = dist.LogNormal(-0.7, 0.4).expand(data.shape[1:]).to_event(1)
        spreads = numpyro.sample("spreads", spreads)
    with numpyro.plate("rows", len(data), subsample_size=BATCH):
        numpyro.sample("data", mixture(weights, means, spreads), obs=numpyro.subsample(data, 1))


def main(path="gem_svi.png"):
    lengths = datasets.penguins()[["bill_length_mm", "flipper_length_mm"]].dropna().to_numpy()
    data = (lengths - lengths.mean(0)) / lengths.std(0)
    start = {"means": data[np.random.default_rng(0).choice(len(data), STICKS, replace=False)]}
    start |= {"spreads": np.full((STICKS, 2), 0.5), "concentration": 1.0}
    start |= {"weights_base": np.zeros(STICKS - 1)}
    guide = autoguide.AutoNormal(model, init_loc_fn=init_to_value(values=start))
    svi = SVI(model, guide, optax.adam(optax.cosine_decay_schedule(0.05, STEPS)), Trace_ELBO())
    result = svi.run(jax.random.key(0), STEPS, data)
    draws = guide.sample_posterior(jax.random.key(1), result.params, data, sample_shape=(500,))
    weights, means, spreads = (draws[name].mean(0) for name in ("weights", "means", "spreads"))
    labels = mixture(weights, means, spreads).component_log_probs(data).argmax(-1)

    figure = Figure((9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    colours = np.array([f"C{stick}" for stick in range(STICKS)])
    left.scatter(*lengths.T, s=12, c=colours[labels])
    left.set(xlabel="Bill length (mm)", ylabel="Flipper length (mm)")
    right.bar(np.arange(STICKS), weights, color=colours)
    right.set(xlabel="Stick", ylabel="Mean weight")
    figure.savefig(path)
    return labels


if __name__ == "__main__":
    main(*sys.argv[1:])
