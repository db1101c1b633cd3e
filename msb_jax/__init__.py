"""Bayesian nonparametrics in JAX.

The public names load on first use, so importing the package costs nothing, and a program that
only draws samples never imports NumPyro, scikit-learn, pandas or matplotlib.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from msb_jax import (
        crp,
        datasets,
        diagnostics,
        distributions,
        dp,
        families,
        gem,
        generators,
        infer,
        markov,
        msb,
        partitions,
        plots,
        tables,
    )
    from msb_jax.estimators import DPMixture, MSBSmoother

__version__ = "0.1.0"
__all__ = [
    "DPMixture",
    "MSBSmoother",
    "crp",
    "datasets",
    "diagnostics",
    "distributions",
    "dp",
    "families",
    "gem",
    "generators",
    "infer",
    "markov",
    "msb",
    "partitions",
    "plots",
    "tables",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'msb_jax' has no attribute {name!r}")
    if name[0].isupper():
        return getattr(import_module("msb_jax.estimators"), name)
    return import_module(f"msb_jax.{name}")


def __dir__() -> list[str]:
    return __all__
