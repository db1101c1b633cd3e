"""What the kernel asks of each kind of site that it updates itself."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax.numpy as jnp
from jax import Array, lax

from msb_jax.inference.moves import metropolis
from msb_jax.kernel._rows import Rows
from msb_jax.kernel._target import Point, Run, Target, change

_REJECTION_LIMIT = 0.9


@dataclass(frozen=True)
class Site:
    """The static facts about a site. Its latent state has one flat batch axis."""

    name: str
    shape: tuple[int, ...]  # of its value
    sweeps: ClassVar[int] = 1  # how often it should alternate with NUTS for each draw

    @property
    def count(self) -> int:
        return math.prod(self.shape[:-1])

    def batch(self, parameter: Any, event_dim: int = 0) -> Array:
        """A parameter with the flat batch axis."""
        event = jnp.shape(parameter)[jnp.ndim(parameter) - event_dim :]
        return jnp.broadcast_to(parameter, self.shape[:-1] + event).reshape(self.count, *event)

    def start(self, key: Array, law: Any) -> tuple[Any, Array]:
        """A state to start from, and a value for the site."""
        raise NotImplementedError

    def evaluate(self, latent: Any, law: Any) -> tuple[Array, Array]:
        """The site's value, and the log density of its state up to a constant."""
        raise NotImplementedError

    def update(self, key: Array, target: Target, point: Point) -> Point:
        raise NotImplementedError

    def diagnose(self, target: Target, point: Point, run: Run) -> dict[str, Array]:
        """Quantities that do not depend on how labels are named."""
        raise NotImplementedError

    def strains(self, point: Point, diagnostics: dict[str, Array]) -> dict[str, Array]:
        """Warnings, and how far a draw calls for each. One is given if its average is above 1."""
        raise NotImplementedError


@dataclass(frozen=True)
class Integers(Site):
    """A site of labels or states, each one of ``num_values``."""

    num_values: int = 0
    rows: Rows | None = None  # None unless the likelihood is a sum over rows

    def value(self, latent: Array) -> Array:
        return latent

    def likelihood(self, target: Target, point: Point, latent: Array) -> dict[str, Array]:
        return target.likelihood(point, self.name, self.value(latent.reshape(self.count, -1)))

    def table(self, target: Target, point: Point) -> Array:
        assert self.rows
        table = self.rows.table(lambda x: self.likelihood(target, point, x), self.num_values)
        return table.reshape(self.count, -1, self.num_values)

    def in_turn(
        self, target: Target, point: Point, sweep: Callable[..., Array], *own: Any
    ) -> Point:
        """Update one member at a time, by ``sweep(values, log_likelihood, *its own arguments)``."""
        old = point.discrete[self.name]
        before = self.likelihood(target, point, old)

        def update(latent: Array, member: tuple[Any, ...]) -> tuple[Array, None]:
            index, *arguments = member

            def log_likelihood(values: Array) -> Array:
                return change(self.likelihood(target, point, latent.at[index].set(values)), before)

            return latent.at[index].set(sweep(latent[index], log_likelihood, *arguments)), None

        return point.with_site(self.name, lax.scan(update, old, (jnp.arange(self.count), *own))[0])

    def confirm(
        self, uniform: Array, target: Target, point: Point, table: Array, new: Array
    ) -> Point:
        """Accept a reversible move that trusted the table, by what the table got wrong.

        That is nothing, unless rows interact at this point although they did not when probed.
        """
        old = point.discrete[self.name]
        expected = jnp.diff(jnp.take_along_axis(table, jnp.stack([old, new], -1), -1)).sum()
        actual = change(*(self.likelihood(target, point, each) for each in (new, old)))
        accepted = metropolis.accepts(uniform, actual - expected)
        return point.with_site(self.name, metropolis.select(accepted, new, old), ~accepted)

    def strains(self, point: Point, diagnostics: dict[str, Array]) -> dict[str, Array]:
        stuck = (
            f"Site {self.name!r} hardly moves: the likelihood seemed to be a sum over its rows, "
            "but is not one where the chain is. Centre and scale the data, so that the model is "
            "sensible when its unconstrained latents are near 0."
        )
        return {stuck: point.flags[self.name] / _REJECTION_LIMIT}
