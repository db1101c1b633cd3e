"""A latent `MarkovChain` site."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from msb_jax import markov
from msb_jax._core.numerics import safe_log
from msb_jax.inference.moves import paths
from msb_jax.kernel._site import Integers
from msb_jax.kernel._target import Point, Run, Target, change


@dataclass(frozen=True)
class PathSite(Integers):
    def start(self, key: Array, law: Any) -> tuple[Array, Array]:
        drawn = self._draw(key, law, jnp.zeros((self.count, self.shape[-1], self.num_values)))
        return drawn, drawn

    def evaluate(self, latent: Array, law: Any) -> tuple[Array, Array]:
        return latent, law.log_prob(latent.reshape(self.shape))

    def update(self, key: Array, target: Target, point: Point) -> Point:
        law = target.run(point).law(self.name)
        if self.rows:
            move_key, accept_key = jax.random.split(key)
            table = self.table(target, point)
            new = self._draw(move_key, law, table)
            return self.confirm(jax.random.uniform(accept_key), target, point, table, new)

        before = self.likelihood(target, point, point.discrete[self.name])

        def update_one(latent: Array, member: tuple[Array, ...]) -> tuple[Array, None]:
            index, key, *logs = member

            def log_likelihood(path: Array) -> Array:
                return change(self.likelihood(target, point, latent.at[index].set(path)), before)

            path = paths.sweep(key, latent[index], logs[0], logs[1], log_likelihood)
            return latent.at[index].set(path), None

        members = (jnp.arange(self.count), jax.random.split(key, self.count), *self._logs(law))
        return point.with_site(
            self.name, lax.scan(update_one, point.discrete[self.name], members)[0]
        )

    def diagnose(self, target: Target, point: Point, run: Run) -> dict[str, Array]:
        path = run.trace[self.name]["value"]
        return {"num_switches": jnp.sum(path[..., 1:] != path[..., :-1], -1)}

    def _logs(self, law: Any) -> tuple[Array, Array]:
        log_initial = markov.log_first_state(law.transition, law.initial_probs)
        return self.batch(log_initial, 1), self.batch(safe_log(law.transition), 2)

    def _draw(self, key: Array, law: Any, table: Array) -> Array:
        return jax.vmap(paths.draw)(jax.random.split(key, self.count), *self._logs(law), table)
