"""A latent `MarkovChain` site."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from msb_jax import markov
from msb_jax._core.numerics import safe_log
from msb_jax.inference.moves import paths
from msb_jax.kernel._site import Integers
from msb_jax.kernel._target import Point, Run, Target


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

        def sweep(path: Array, log_likelihood: Any, key: Array, logs: tuple[Array, Array]) -> Array:
            return paths.sweep(key, path, *logs, log_likelihood)

        return self.in_turn(
            target, point, sweep, jax.random.split(key, self.count), self._logs(law)
        )

    def diagnose(self, target: Target, point: Point, run: Run) -> dict[str, Array]:
        path = run.trace[self.name]["value"]
        return {"num_switches": jnp.sum(path[..., 1:] != path[..., :-1], -1)}

    def _logs(self, law: Any) -> tuple[Array, Array]:
        log_initial = markov.log_first_state(law.transition, law.initial_probs)
        return self.batch(log_initial, 1), self.batch(safe_log(law.transition), 2)

    def _draw(self, key: Array, law: Any, table: Array) -> Array:
        return jax.vmap(paths.draw)(jax.random.split(key, self.count), *self._logs(law), table)
