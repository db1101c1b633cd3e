"""A latent `MarkovStickBreaking` site, held as a walk."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core.lanes import add_at
from msb_jax.inference.moves import blocks, tails, walk, zigzags
from msb_jax.inference.moves.chain import Chain
from msb_jax.inference.moves.stretch import Stretch
from msb_jax.inference.moves.walk import Walk
from msb_jax.kernel._rows import dependent, owners_now
from msb_jax.kernel._site import Site
from msb_jax.kernel._target import Point, Run, Target, Terms, change, flatten

_TAIL_TRIES = 12
_ZIGZAG_SWEEPS = 10
_BLOCK_SWEEPS = 2
# The leftover matters if on average it is this large, or halving it moves the log density so far.
_LEFTOVER_LIMIT = 0.005
_EFFECT_LIMIT = 0.1


@dataclass(frozen=True)
class MeasureSite(Site):
    num_sticks: int = 0
    sweeps = 2  # given a walk, its rates can move by only a part of their spread

    def start(self, key: Array, law: Any) -> tuple[Walk, Array]:
        """Empty walks, which the first update draws from the prior, and a stand-in measure."""
        noise, length = jnp.ones((self.count, self.num_sticks)), jnp.zeros(self.count, jnp.int32)
        walks = Walk(jnp.zeros(noise.shape, jnp.int32), noise, length)
        return walks, _random_measures(key, self.shape)

    def evaluate(self, latent: Walk, law: Any) -> tuple[Array, Array]:
        return self.stretch(self.family(latent), jnp.zeros((self.count, self.shape[-1])), law)

    def family(self, walks: Walk) -> Stretch:
        return jax.vmap(Stretch.of, (0, None))(walks, self.shape[-1])

    def stretch(self, family: Stretch, coordinates: Array, law: Any) -> tuple[Array, Array]:
        """`evaluate` at a member of the family."""
        chains = self._chains(law)
        walks = jax.vmap(Stretch.at)(family, coordinates)
        log_prob = jax.vmap(Stretch.log_prob)(family, coordinates, chains)
        return jax.vmap(walk.measure)(walks, chains), log_prob

    def update(self, key: Array, target: Target, point: Point) -> Point:
        """Move all the members of a plate at once, or one at a time if they share a term."""
        run = target.run(point)
        chains, held = self._chains(run.law(self.name)), self._unaffected(target, point, run)
        tables = jax.vmap(Chain.tables)(chains)

        def terms(measures: Array) -> Array:
            return flatten(target.likelihood(point, self.name, measures, held))

        def move(key: Array, walks: Walk, likelihood: walk.Likelihood) -> Walk:
            tails_key, zigzags_key, blocks_key = jax.random.split(key, 3)
            walks = tails.update(tails_key, walks, chains, tables, likelihood, _TAIL_TRIES)
            walks = zigzags.update(zigzags_key, walks, chains, _ZIGZAG_SWEEPS)
            return blocks.update(blocks_key, walks, chains, tables, likelihood, _BLOCK_SWEEPS)

        walks = point.discrete[self.name]
        if self.count == 1:
            return point.with_site(self.name, move(key, walks, lambda x: terms(x).sum()[None]))

        # Other latents may decide which member a term belongs to, so this is asked every time.
        keys = jax.random.split(key, 1 + self.count)
        tried = _random_measures(keys[-1], (2, self.count, self.shape[-1]))
        owner, apart = owners_now(terms, tried)
        owner, apart = jnp.maximum(owner, 0), apart & ~point.flags[self.name]

        def turn(member: Array, walks: Walk) -> Walk:
            moving = apart | (jnp.arange(self.count) == member)
            current = jax.vmap(walk.measure)(walks, chains)

            def likelihood(measures: Array) -> Array:
                found = terms(jnp.where(moving[:, None], measures, current))
                totals = add_at(jnp.zeros(self.count), jnp.where(apart, owner, member), found)
                return jnp.where(moving, totals, jnp.nan)

            return move(keys[member], walks, likelihood)

        moved = lax.fori_loop(0, jnp.where(apart, 1, self.count), turn, walks)
        # A term with steps in it can hide from random measures, but not from a move that it should
        # have judged. After one such surprise the members take turns for good.
        both = jnp.stack([jax.vmap(walk.measure)(each, chains) for each in (walks, moved)])
        found, still_apart = owners_now(terms, both)
        apart &= still_apart & jnp.all((found < 0) | (found == owner))
        return point.with_site(self.name, moved, ~apart)

    def diagnose(self, target: Target, point: Point, run: Run) -> dict[str, Array]:
        walks, chains = point.discrete[self.name], self._chains(run.law(self.name))
        placed, leftover = jax.vmap(walk.place)(walks, chains)
        # The visits can make up for the leftover, except at a state that gets most from it.
        leans = leftover[:, None] * jnp.exp(chains.log_stationary) > placed
        whole, halved = (
            target.likelihood(point, self.name, jax.vmap(walk.complete)(placed, rest, chains))
            for rest in (leftover, leftover[:, None] / (1 + leans))
        )
        return {
            "arrival": jax.vmap(walk.arrival)(walks, chains).reshape(self.shape),
            "leftover": leftover.reshape(self.shape[:-1]),
            "leftover_effect": jnp.abs(change(halved, whole)),
        }

    def strains(self, point: Point, diagnostics: dict[str, Array]) -> dict[str, Array]:
        effect = jnp.fmin(diagnostics["leftover_effect"] / self.count**0.5, 1) / _EFFECT_LIMIT
        short = (
            f"The mass that the {self.num_sticks} sticks of site {self.name!r} leave over is large "
            "enough to affect the result. Pass GibbsNUTS a larger num_sticks."
        )
        return {short: jnp.maximum(diagnostics["leftover"].max() / _LEFTOVER_LIMIT, effect)}

    def _unaffected(self, target: Target, point: Point, run: Run) -> Terms:
        """The other sites whose laws ignore this one, and need not be evaluated for each move."""
        values = {site.name: run.trace[site.name]["value"] for site in target.sites}
        own = values.pop(self.name)
        if not values:
            return values
        affected = dependent(lambda at, value: target.likelihood(at, self.name, value), point, own)
        return {name: value for name, value in values.items() if name not in affected}

    def _chains(self, law: Any) -> Chain:
        """A generator that a plate shares is factorised once."""
        own = jnp.asarray(law.generator)
        chains = jax.vmap(Chain.of)(own.reshape(-1, *own.shape[-2:]))
        return jax.tree.map(
            lambda x: self.batch(x.reshape(own.shape[:-2] + x.shape[1:]), x.ndim - 1), chains
        )


def _random_measures(key: Array, shape: tuple[int, ...]) -> Array:
    weights = 1 - jax.random.uniform(key, shape)
    return weights / weights.sum(-1, keepdims=True)
