"""The processes as NumPyro distributions."""

from msb_jax.distributions._crp import ChineseRestaurant
from msb_jax.distributions._gem import GEM
from msb_jax.distributions._markov import MarkovChain
from msb_jax.distributions._msb import MarkovStickBreaking, MSBMultinomial, MSBPoisson

__all__ = [
    "GEM",
    "ChineseRestaurant",
    "MSBMultinomial",
    "MSBPoisson",
    "MarkovChain",
    "MarkovStickBreaking",
]
