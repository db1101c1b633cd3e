"""Estimators in the style of scikit-learn."""

from msb_jax.estimators._mixture import DPMixture
from msb_jax.estimators._smoother import MSBSmoother

__all__ = ["DPMixture", "MSBSmoother"]
