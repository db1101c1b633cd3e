"""A mixture of normals with truncated GEM weights, fitted by SVI with optax on minibatches.

The labels are summed out. The data are the bill and flipper lengths of the Palmer penguins.

    python models/gem_svi.py [FIGURE.png]
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
from matplotlib.figure import Figure
from numpyro.infer import SVI, Trace_ELBO, autoguide, init_to_value
from sklearn.cluster import KMeans

from msb_jax import datasets
from msb_jax.distributions import GEM
from msb_jax.infer import GEMReparam

STICKS, BATCH, STEPS = 10, 64, 30_000


def log_joint(rows, weights, mean, spread, slope):
    """log p(row, stick). Within a stick, the second column is a regression on the first."""
    gap = rows[:, None] - mean
    residual = jnp.stack([gap[..., 0], gap[..., 1] - slope * gap[..., 0]], -1)
    return jnp.log(weights) + dist.Normal(0, spread).log_prob(residual).sum(-1)


@numpyro.handlers.reparam(config={"weights": GEMReparam()})
def model(data):
    """The priors suit standardised data."""
    concentration = numpyro.sample("concentration", dist.Gamma(1.0, 1.0))
    weights = numpyro.sample("weights", GEM(concentration, STICKS))
    with numpyro.plate("sticks", STICKS):
        mean = numpyro.sample("mean", dist.Normal(0, 1).expand([2]).to_event(1))
        spread = numpyro.sample("spread", dist.LogNormal(-0.7, 0.4).expand([2]).to_event(1))
        slope = numpyro.sample("slope", dist.Normal(0, 1))
    with numpyro.plate("rows", len(data), subsample_size=BATCH):
        terms = log_joint(numpyro.subsample(data, 1), weights, mean, spread, slope)
        numpyro.factor("data", jax.nn.logsumexp(terms, -1))


def main(path="gem_svi.png"):
    lengths = datasets.penguins()[["bill_length_mm", "flipper_length_mm"]].dropna().to_numpy()
    data = jnp.asarray((lengths - lengths.mean(0)) / lengths.std(0))
    # SVI cannot reorder sticks, so start them on k-means clusters, the largest first.
    clusters = KMeans(STICKS, random_state=0).fit(data)
    start = {
        "concentration": 1.0,
        "weights_base": np.zeros(STICKS - 1),
        "mean": clusters.cluster_centers_[np.argsort(-np.bincount(clusters.labels_))],
        "spread": np.full((STICKS, 2), 0.5),
        "slope": np.zeros(STICKS),
    }
    guide = autoguide.AutoNormal(model, init_loc_fn=init_to_value(values=start))
    svi = SVI(model, guide, optax.adam(optax.cosine_decay_schedule(0.1, STEPS)), Trace_ELBO())
    result = svi.run(jax.random.key(0), STEPS, data, progress_bar=False)
    draws = guide.sample_posterior(jax.random.key(1), result.params, data, sample_shape=(500,))
    weights, *rest = (draws[name].mean(0) for name in ("weights", "mean", "spread", "slope"))
    labels = log_joint(data, weights, *rest).argmax(-1)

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
