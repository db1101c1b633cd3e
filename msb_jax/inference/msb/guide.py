"""Approximations that steer the particles. Their errors cost time, but bias nothing.

Given the counts r still to come, the next observation is y with probability near r_y / m. That is
exact for a Dirichlet prior, and true to first order for any reversible generator.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core.lanes import in_lanes, lookup
from msb_jax._core.numerics import matmul
from msb_jax.inference.msb.particles import Particles
from msb_jax.inference.msb.prior import Prior, Table

_NODE_RATIO = 3
_MAX_NODES = 12
TINY = 1e-290


class Guide(NamedTuple):
    """Tables for particles with about m observations left."""

    law: Table  # (d, 1)
    exits: Table
    resolvent: Table
    estimate: Table
    lean: Table | None

    @staticmethod
    def at(prior: Prior, level: float) -> "Guide":
        resolvent = prior.resolvent(level)
        estimate = resolvent if prior.is_reversible else prior.linear_estimate(level).clip(0)
        tables = prior.law[:, None], prior.exits, resolvent, estimate, prior.lean(level)
        return jax.device_put(Guide(*tables))

    def appeal(self, left: Array) -> Array:
        """Times the counts left, this is in proportion to the chance of the rest after each y."""
        if self.lean is None:
            return 1 / self.law
        density = left / self.law
        shift = matmul(self.lean, density) / (matmul(self.estimate, density) + TINY)
        return jnp.exp(jnp.arcsinh(jnp.clip(shift, -10, 10))) / self.law

    def hedge(self, odds: Array, state: Array, here: Array, level: Array) -> Array:
        """Safer odds of leaving a state in which ``here`` of the observations are still to come.

        Where the chain seldom passes, first order all but rules out both leaving a few observations
        behind and clearing a small pile. Either can be the likelier, and runs that never tried it
        would agree on a wrong answer.
        """
        share = here / level
        most = 1 + 3 * lookup(self.exits, state) * (lookup(self.law[:, 0], state) + share)
        return jnp.minimum(odds, most / here) + (1 - share) / (2 * here * (here + 5))


class Ray(NamedTuple):
    """Linear estimates at sample sizes from 0 up, for the integral in `outlook`."""

    levels: Table  # (nodes,)
    estimates: Table  # (nodes, d, d)

    @staticmethod
    def up_to(prior: Prior, total: float) -> "Ray":
        ratio = max(_NODE_RATIO, (total + 1) ** (1 / _MAX_NODES))
        levels = ratio ** np.arange(_MAX_NODES) - 1
        estimates = np.zeros((_MAX_NODES, prior.num_states, prior.num_states))
        for node in range(min(math.ceil(math.log(total + 1, ratio)), _MAX_NODES)):
            estimates[node] = prior.linear_estimate(levels[node]).clip(0)
        return jax.device_put(Ray(levels, estimates))


@jax.jit
def outlook(particles: Particles, level: Array, guide: Guide, ray: Ray) -> Array:
    """The log probability of the counts left, given each particle's state, up to a constant.

    Let the observations arrive evenly mixed, and predict each from the linear estimate given those
    before it. The sum of the log predictions is close to an integral over the sample size.
    """
    left = particles.left
    density, scale = left / guide.law, 1 / jnp.maximum(left, 1)

    def predictions(estimate: Array) -> Array:
        return guide.law * matmul(estimate, density) - jnp.diagonal(estimate)[:, None]

    num_below = (ray.levels < level).sum()
    sizes = jnp.append(jnp.minimum(ray.levels, level), level) + 1
    gaps = jnp.diff(jnp.log(sizes))
    widths = (jnp.pad(gaps, (0, 1)) + jnp.pad(gaps, (1, 0))) * sizes  # trapezoids in the logarithm

    def add_node(node: Array, total: Array) -> Array:
        return total + widths[node] * _rough_log(predictions(ray.estimates[node]) * scale)

    top = predictions(guide.estimate)
    integral = lax.fori_loop(0, num_below, add_node, widths[num_below] * _rough_log(top * scale))
    pseudo_counts = top / jnp.diagonal(guide.estimate)[:, None] + 1 - left
    terms = left * integral / widths.sum() + _sum_less_integral(left, pseudo_counts, level)
    following = guide.appeal(left) * left
    start = in_lanes(matmul(guide.resolvent, following), particles.state)
    ones = jnp.ones(len(left))
    return matmul(ones, terms) + jnp.log(start / matmul(guide.law[:, 0], following) + TINY)


def _rough_log(ratio: Array) -> Array:
    """Several times faster than a float64 logarithm, and as good when times a large count."""
    excess = ratio - 1
    series = excess * (1 - excess * (1 / 2 - excess / 3))
    rough = jnp.log(jnp.maximum(ratio, 1e-15).astype(jnp.float32))
    return jnp.where(jnp.abs(excess) < 0.01, series, rough)


def _sum_less_integral(left: Array, pseudo_counts: Array, level: Array) -> Array:
    """What the integral and the orderings lack for a Dirichlet prior, by Stirling's series.

    A state with nearly all the counts gets no pseudo-count from the others, so it has a floor.
    """
    prior = (jnp.maximum(pseudo_counts, 0) + 0.1 * (left / level) ** 4 + 1e-25).astype(jnp.float32)
    left = left.astype(jnp.float32)
    ratio = jnp.maximum((left - 1) / prior, 0.01)
    repeats = jnp.where(left > 1, 1 - jnp.log(1 + ratio) * (1 / 2 + 1 / ratio), 0)
    return repeats - jnp.log((left + 1 / 6) * jnp.where(left > 1, 1 + 0.18 / prior, 1)) / 2
