"""The literal construction: GEM weights on the path of a Markov chain."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from msb_jax import gem, generators, markov
from msb_jax._core import checks, rates
from msb_jax._core.checks import Numeric, Shape
from msb_jax.dp import Sticks


def sample_sticks(
    key: Array,
    generator: Numeric,
    num_sticks: int,
    *,
    concentration: Numeric = None,
    sample_shape: Shape = (),
) -> Sticks:
    """Draw (weights, atoms), each of shape sample_shape + batch shape + (num_sticks,).

    The concentration must be at least the largest exit rate. That is the default, as it needs the
    fewest sticks: ``gem.num_sticks(concentration)`` of them leave a negligible remainder.

    >>> sample_sticks(jax.random.key(0), [[-1, 1], [2, -2]], 30).atoms.shape
    (30,)
    """
    generator = rates.checked_generator(generator)
    if concentration is None:
        concentration = rates.largest_exit_rate(generator) + (generator.shape[-1] == 1)
    transition = generators.transition(generator, concentration)
    batch_shape = transition.shape[:-2]
    weights_key, atoms_key = jax.random.split(key)
    atoms = markov.sample(atoms_key, transition, num_sticks, sample_shape=sample_shape)
    concentration = jnp.broadcast_to(jnp.asarray(concentration, transition.dtype), batch_shape)
    weights = gem.sample(weights_key, concentration, num_sticks, sample_shape=sample_shape)
    return Sticks(checks.nan_unless(atoms[..., :1] >= 0, weights), atoms)


def simulate_sticks(
    key: Array,
    step: Callable[[Array, Any], Any],
    initial: Callable[[Array], Any],
    concentration: Numeric,
    num_sticks: int,
    *,
    sample_shape: Shape = (),
) -> Sticks:
    """Draw (weights, atoms) on any state space, countably infinite ones included.

    ``initial(key)`` draws from the stationary law, and ``step(key, state)`` from the kernel
    I + G / concentration; see `markov.simulate`. The concentration is a scalar.

    >>> sticks = simulate_sticks(jax.random.key(0), lambda key, x: 1 - x, lambda key: 0, 2.0, 4)
    >>> sticks.atoms.tolist()
    [0, 1, 0, 1]
    """
    if jnp.ndim(concentration):
        raise ValueError("concentration must be a scalar, as it fixes the kernel of step.")
    weights_key, atoms_key = jax.random.split(key)
    return Sticks(
        gem.sample(weights_key, concentration, num_sticks, sample_shape=sample_shape),
        markov.simulate(atoms_key, step, initial, num_sticks, sample_shape=sample_shape),
    )
