"""Estimators in the style of scikit-learn."""

from msb_jax.estimators._mixture import DPMixture

__all__ = ["DPMixture"]
