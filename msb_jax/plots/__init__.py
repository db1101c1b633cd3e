"""Figures. Each function draws on a matplotlib axis and returns it."""

from msb_jax.plots._measures import against_dirichlet, measures, smoothed, sticks
from msb_jax.plots._mixtures import clusters, density
from msb_jax.plots._posterior import coclustering, num_clusters, trace

__all__ = [
    "against_dirichlet",
    "clusters",
    "coclustering",
    "density",
    "measures",
    "num_clusters",
    "smoothed",
    "sticks",
    "trace",
]
