"""Estimators in the style of scikit-learn."""

from msb_jax.estimators._smoother import MSBSmoother
from msb_jax.estimators.mixture.estimator import DPMixture

__all__ = ["DPMixture", "MSBSmoother"]
