"""Inference tools for users."""

from msb_jax.distributions._gem_reparam import GEMReparam
from msb_jax.inference.crp_fit import CRPFit, fit_crp
from msb_jax.inference.msb.estimates import MSBPosterior
from msb_jax.inference.msb.posterior import msb_posterior

__all__ = ["CRPFit", "GEMReparam", "MSBPosterior", "fit_crp", "msb_posterior"]
