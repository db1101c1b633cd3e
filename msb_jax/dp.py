"""The Dirichlet process over any base measure.

A base measure is a function ``base(key, shape)`` that returns a pytree of independent draws, each
leaf with the leading axes ``shape``. The ``sample`` method of a NumPyro distribution is one.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from msb_jax import gem
from msb_jax._core import checks
from msb_jax._core.checks import Numeric, Shape

__all__ = ["Process", "Sticks", "posterior", "sample"]

Base = Callable[[Array, tuple[int, ...]], Any]


class Sticks(NamedTuple):
    """The measure that puts ``weights[..., j]`` on atom j. The last weight is the remainder."""

    weights: Array
    atoms: Any


class Process(NamedTuple):
    """The parameters of a Dirichlet process, in the order that `sample` takes them."""

    concentration: Array
    base: Base


def sample(
    key: Array, concentration: Numeric, base: Base, num_sticks: int, *, sample_shape: Shape = ()
) -> Sticks:
    """Draw GEM weights and independent atoms, with axes sample_shape + batch shape + (num_sticks,).

    >>> weights, atoms = sample(jax.random.key(0), 2.0, jax.random.normal, 40, sample_shape=(3,))
    >>> weights.shape, atoms.shape
    ((3, 40), (3, 40))
    """
    weights_key, atoms_key = jax.random.split(key)
    weights = gem.sample(weights_key, concentration, num_sticks, sample_shape=sample_shape)
    atoms = base(atoms_key, weights.shape)
    for leaf in jax.tree.leaves(atoms):
        if jnp.shape(leaf)[: weights.ndim] != weights.shape:
            raise ValueError(
                f"base(key, {weights.shape}) must return arrays with those leading axes, "
                f"but one has shape {jnp.shape(leaf)}."
            )
    return Sticks(weights, atoms)


def posterior(concentration: Numeric, base: Base, observations: Any) -> Process:
    """The process given n draws from its measure: concentration + n, and a mixed base measure.

    The new base measure, which is also the predictive law of the next observation, is ``base``
    with probability concentration / (concentration + n) and otherwise one of the observations.
    ``observations`` is a pytree like a draw ``base(key, (n,))``. The posterior needs
    ``gem.num_sticks(concentration + n)`` sticks, far more than the prior.

    >>> process = posterior(2.0, jax.random.normal, jnp.array([0.5, 0.5, 3.0]))
    >>> float(process.concentration), sample(jax.random.key(0), *process, 80).atoms.shape
    (5.0, (80,))
    """
    concentration = checks.positive("concentration", concentration)
    structure: Any = jax.tree.structure(jax.eval_shape(lambda: base(jax.random.key(0), (1,))))
    leaves = [jnp.asarray(leaf) for leaf in structure.flatten_up_to(observations)]
    lengths = {leaf.shape[:1] for leaf in leaves}
    if len(lengths) != 1 or lengths == {()}:
        shapes = [leaf.shape for leaf in leaves]
        raise ValueError(f"observations must share one leading axis, but have shapes {shapes}.")
    count = len(leaves[0])

    def mixed_base(key: Array, shape: tuple[int, ...]) -> Any:
        base_key, coin_key, pick_key = jax.random.split(key, 3)
        # Within `sample` the batch axes come before the axis of sticks.
        chance = concentration / (concentration + count)
        chance = chance[..., None] if chance.ndim else chance
        is_fresh = jax.random.bernoulli(coin_key, chance, shape, mode="high")
        picks = jax.random.randint(pick_key, shape, 0, count)

        def choose(fresh: Array, seen: Array) -> Array:
            if fresh.shape[len(shape) :] != seen.shape[1:]:
                raise ValueError(
                    f"An observation has shape {seen.shape[1:]}, "
                    f"but a draw from base has shape {fresh.shape[len(shape) :]}."
                )
            return jnp.where(is_fresh.reshape(shape + (1,) * (seen.ndim - 1)), fresh, seen[picks])

        return jax.tree.map(choose, base(base_key, shape), structure.unflatten(leaves))

    return Process(jnp.asarray(concentration + count), mixed_base if count else base)
