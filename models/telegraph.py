"""The two-state law that the promoter models share.

A promoter turns on at rate kon and off at rate koff, and transcribes at rate ksyn while it is on.
The unit of time is a transcript's mean life.
"""

import jax.numpy as jnp

from msb_jax import generators
from msb_jax.distributions import MSBPoisson


def law(kon, koff, ksyn):
    """The law of a cell's count. A chain of two states is its own reversal."""
    switching = generators.dirichlet(jnp.stack([koff, kon], -1))
    return MSBPoisson(switching, jnp.stack([jnp.zeros_like(ksyn), ksyn], -1))
