"""What a sampler's draws show."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from msb_jax import diagnostics, partitions
from msb_jax.plots import _labels

_MOST_ROWS = 600
_MOST_CHAINS = 4
_MOST_POINTS = 1000


def num_clusters(ax: Axes, probs: ArrayLike) -> Axes:
    """The posterior of the number of components, such as `DPMixture.n_clusters_probs_`."""
    probs = np.asarray(probs)
    seen = np.flatnonzero(probs)
    ax.bar(seen, probs[seen], color="0.45")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="occupied components, strays included", ylabel="probability")
    ax.set(title="Posterior of the number of components", xlim=(seen[0] - 1, seen[-1] + 1))
    return ax


def coclustering(ax: Axes, draws: ArrayLike, labels: ArrayLike) -> Axes:
    """How often two rows are together in partitions (draws, rows), in the order of ``labels``.

    Of more than 600 rows it shows that many, spread over the clusters by their sizes.
    """
    draws, labels = np.asarray(draws), np.asarray(labels)
    order = np.lexsort((partitions.uncertainty(labels, draws), labels))
    shown = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_ROWS)).astype(int)]
    extent = (0, len(order), len(order), 0)
    together = partitions.coclustering(draws[:, shown])
    image = ax.imshow(together, cmap="Blues", vmin=0, vmax=1, extent=extent, aspect="auto")
    ax.figure.colorbar(image, ax.inset_axes((1.02, 0, 0.03, 1)), label="probability of one cluster")
    ax.set(title="Co-clustering", xlabel="rows, by cluster", ylabel="rows, by cluster")
    return ax


def trace(ax: Axes, values: ArrayLike, name: str = "value") -> Axes:
    """Up to four chains of a trace (chains, draws), with the R-hat and sample size of all."""
    values = np.atleast_2d(np.asarray(values, float))
    steps = np.arange(0, values.shape[1], values.shape[1] // _MOST_POINTS + 1)
    ax.plot(steps, values[:_MOST_CHAINS, steps].T, lw=0.6, alpha=0.75)
    _labels.name(ax.yaxis, name)
    ax.set_xlabel(f"draw, in {min(len(values), _MOST_CHAINS)} of {len(values)} chains")
    ax.set_title(
        f"R-hat {diagnostics.rhat(values):.3f}, effective size {diagnostics.ess(values):,.0f}"
    )
    return ax
