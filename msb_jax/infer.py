"""Inference tools for users."""

from msb_jax.distributions._gem_reparam import GEMReparam
from msb_jax.inference.crp_fit import CRPFit, fit_crp

__all__ = ["CRPFit", "GEMReparam", "fit_crp"]
