"""Conjugate priors for the components of a mixture."""

from msb_jax.families._gaussian import Gaussian

__all__ = ["Gaussian"]
