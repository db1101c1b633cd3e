"""The Markovian stick-breaking measure MSB(G) of Dietz, Lippitt and Sethuraman.

The measure nu puts GEM(theta) weights on the path T of the stationary chain with kernel
I + G / theta. Its law does not depend on theta. Generators may carry leading batch axes.
"""

from msb_jax.msb._counts import sample_counts
from msb_jax.msb._draws import Draw, sample
from msb_jax.msb._moments import counts_log_prob, covariance, log_moment, mean, predictive
from msb_jax.msb._poisson import poisson_log_prob, sample_poisson
from msb_jax.msb._sticks import sample_sticks, simulate_sticks

__all__ = [
    "Draw",
    "counts_log_prob",
    "covariance",
    "log_moment",
    "mean",
    "poisson_log_prob",
    "predictive",
    "sample",
    "sample_counts",
    "sample_poisson",
    "sample_sticks",
    "simulate_sticks",
]
