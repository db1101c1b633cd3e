"""Refusing a latent GEM site whose weights were made with outdated parameters.

An autoguide keeps the map that it built from a site's initial parameters. So gradients in the
parameters are refused when the value came from such a map, as are parameters that follow a
minibatch.
"""

import weakref
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from msb_jax._core import checks

REMEDY = (
    "Wrap the model in numpyro.handlers.reparam(model, config={'<site>': GEMReparam()}), "
    "with GEMReparam from msb_jax.infer."
)
# The support whose map made each live traced value, by the value's id.
_makers: dict[int, Any] = {}


def remember(weights: Array, support: Any) -> None:
    if checks.is_traced(weights):
        _makers[id(weights)] = support
        weakref.finalize(weights, _makers.pop, id(weights), None)


def guard_parameters(concentration: Any, discount: Any, value: Any, *, traceable: bool) -> Any:
    """The parameters, refusing gradients if a map with other parameters may have made the value.

    ``traceable`` is false where a value may have lost its identity, as it does in a scan.
    """
    support = _makers.get(id(value))
    if support is None and (traceable or not checks.is_traced(value)):
        return concentration, discount
    if support and support.concentration is concentration and support.discount is discount:
        return concentration, discount
    if support:
        _require_unchanged(support.concentration, concentration)
        _require_unchanged(support.discount, discount)
    # Concrete parameters are not learned, and should stay concrete so that they can be checked.
    return tuple(
        _guarded(p, value) if checks.is_traced(p) else p for p in (concentration, discount)
    )


def _require_unchanged(kept: Any, current: Any) -> None:
    """Refuse, when the program runs, a batch of parameters that changes with the minibatch."""
    if np.size(current) > 1:
        changed = ~jnp.allclose(kept, jax.lax.stop_gradient(current), rtol=1e-4, atol=0)
        jax.lax.cond(changed, lambda: jax.debug.callback(_refuse_if, changed), lambda: None)


def _refuse_if(changed: Any) -> None:
    if changed:
        raise ValueError(
            "A latent GEM site whose parameters differ between minibatches would give wrong "
            f"results under an autoguide. {REMEDY}"
        )


@jax.custom_jvp
def _guarded(parameter: Array, value: Array) -> Array:
    return parameter


def _guarded_jvp(primals: Any, tangents: Any) -> Any:
    if not any(isinstance(tangent, SymbolicZero) for tangent in tangents):
        raise ValueError(
            "A latent GEM site whose concentration or discount is learned would give wrong "
            f"results under an autoguide or inside scan. {REMEDY}"
        )
    return primals[0], tangents[0]


_guarded.defjvp(_guarded_jvp, symbolic_zeros=True)
