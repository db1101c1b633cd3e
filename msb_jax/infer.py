"""Inference tools for users."""

from msb_jax.distributions._gem_reparam import GEMReparam
from msb_jax.inference.crp_fit import CRPFit, fit_crp
from msb_jax.inference.mixture.distributed import MixtureDraws, sample_mixture
from msb_jax.inference.msb.estimates import MSBPosterior
from msb_jax.inference.msb.posterior import msb_posterior
from msb_jax.kernel._agreement import Agreement, diagnose
from msb_jax.kernel._kernel import GibbsNUTS
from msb_jax.kernel._new_rows import Seating, predict_seating

__all__ = [
    "Agreement",
    "CRPFit",
    "GEMReparam",
    "GibbsNUTS",
    "MSBPosterior",
    "MixtureDraws",
    "Seating",
    "diagnose",
    "fit_crp",
    "msb_posterior",
    "predict_seating",
    "sample_mixture",
]
