"""Conjugate priors for the components of a mixture, and what it takes to write another."""

from msb_jax._core.arrays import digamma, gammaln, namespace
from msb_jax.families._categories import Bernoulli, Categorical, Multinomial
from msb_jax.families._family import Family
from msb_jax.families._gaussian import DiagonalGaussian, Gaussian
from msb_jax.families._known_variance import KnownVarianceGaussian
from msb_jax.families._poisson import Poisson
from msb_jax.families._product import Product

__all__ = [
    "Bernoulli",
    "Categorical",
    "DiagonalGaussian",
    "Family",
    "Gaussian",
    "KnownVarianceGaussian",
    "Multinomial",
    "Poisson",
    "Product",
    "digamma",
    "gammaln",
    "namespace",
]
