"""A latent `ChineseRestaurant` site."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import entr

from msb_jax import crp
from msb_jax._core import checks
from msb_jax.inference.moves import seating
from msb_jax.kernel import _slots
from msb_jax.kernel._site import Integers
from msb_jax.kernel._target import Point, Run, Target

# With few rows a sweep costs less than a step of NUTS, and new candidates help more.
_ROWS_PER_UPDATE = 400
_MOST_ROUNDS = 4


@dataclass(frozen=True)
class LabelSite(Integers):
    """``num_values`` is the number of slots, which is hidden from a model that did not give it."""

    has_slots: bool = True
    slotted: tuple[_slots.Slotted, ...] = ()

    def start(self, key: Array, law: Any) -> tuple[Array, Array]:
        """As many tables as the prior expects, of about equal size."""
        tables = crp.expected_num_tables(law.concentration, self.shape[-1], discount=law.discount)
        most = jnp.minimum(self.batch(tables), self.num_values)[:, None]
        labels = (most * jax.random.uniform(key, (self.count, self.shape[-1]))).astype(jnp.int32)
        return labels, self.value(labels)

    def value(self, latent: Array) -> Array:
        if self.has_slots:
            return latent
        return jax.vmap(seating.by_first_appearance, (0, None))(latent, self.num_values)

    def evaluate(self, latent: Array, law: Any) -> tuple[Array, Array]:
        if not checks.is_traced(law.concentration) and not checks.is_traced(law.discount):
            return self.value(latent), jnp.zeros(())
        log_prob = jax.vmap(partial(seating.log_prob, num_rows=self.shape[-1]))
        return self.value(latent), log_prob(self.sizes(latent), *self.parameters(law))

    def update(self, key: Array, target: Target, point: Point) -> Point:
        affordable = _ROWS_PER_UPDATE // math.prod(self.shape) if self.rows and self.slotted else 0
        keys = jax.random.split(key, (min(max(affordable, 1), _MOST_ROUNDS), 1 + len(self.slotted)))
        return lax.fori_loop(0, len(keys), lambda i, at: self._round(keys[i], target, at), point)

    def _round(self, keys: Array, target: Target, point: Point) -> Point:
        uniforms = jax.random.uniform(keys[0], (self.count, self.shape[-1] + 3))
        for_slots, for_table, uniforms = uniforms[0, 0], uniforms[0, 1], uniforms[:, 2:]
        if self.slotted:
            free_slots = self.sizes(point.discrete[self.name]).sum(0) == 0
            point = _slots.refresh(keys[1:], for_slots, target, point, self.slotted, free_slots)
        old = point.discrete[self.name]
        parameters = self.parameters(target.run(point).law(self.name))
        if self.rows:
            table = self.table(target, point)
            new = jax.vmap(seating.sweep_table)(uniforms, old, table, *parameters)
            return self.confirm(for_table, target, point, table, new)

        def sweep(
            labels: Array, log_likelihood: Any, uniforms: Array, own: tuple[Array, Array]
        ) -> Array:
            return seating.sweep(uniforms, labels, log_likelihood, *own, self.num_values)

        return self.in_turn(target, point, sweep, uniforms, parameters)

    def diagnose(self, target: Target, point: Point, run: Run) -> dict[str, Array]:
        sizes = self.sizes(point.discrete[self.name]).reshape(*self.shape[:-1], -1)
        return {
            "num_tables": jnp.sum(sizes > 0, -1),
            "entropy": entr(sizes / self.shape[-1]).sum(-1),
        }

    def strains(self, point: Point, diagnostics: dict[str, Array]) -> dict[str, Array]:
        full = jnp.any(diagnostics["num_tables"] == self.num_values) & (
            self.num_values < self.shape[-1]
        )
        capped = (
            f"Site {self.name!r} filled all {self.num_values} of its slots, so the number of "
            "tables was capped. Raise num_slots."
        )
        return super().strains(point, diagnostics) | {capped: jnp.where(full, jnp.inf, 0)}

    def sizes(self, latent: Array) -> Array:
        return jax.vmap(seating.table_sizes, (0, None))(latent, self.num_values)

    def parameters(self, law: Any) -> tuple[Array, Array]:
        return self.batch(law.concentration), self.batch(law.discount)
