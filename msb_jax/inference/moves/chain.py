"""The jump chain of a generator that is traced, and may be differentiated."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.custom_batching import custom_vmap

from msb_jax._core import alias, elimination, rates
from msb_jax._core.lanes import lookup
from msb_jax._core.numerics import matmul

_LONGEST_VISIT = 100.0  # no mass is left after it


class Chain(NamedTuple):
    jumps: Array  # (d, d) probabilities
    exit_rates: Array
    log_stationary: Array

    @staticmethod
    def of(generator: Array) -> "Chain":
        moves = rates.valid_rates(generator) + 1e-20 * (len(generator) == 1)
        exit_rates = moves.sum(-1)
        uniform = jnp.full_like(exit_rates, -math.log(len(moves)))  # if the rates are symmetric
        log_law = lax.cond(
            _most(jnp.any(moves != moves.T)), _log_stationary, lambda _: uniform, moves
        )
        return Chain(moves / exit_rates[:, None], exit_rates, log_law)

    def durations(self, states: Array, noise: Array, used: Array) -> Array:
        lasting = noise * lookup(1 / self.exit_rates, states)
        return jnp.where(used, jnp.minimum(lasting, _LONGEST_VISIT), 0)

    def tables(self) -> Array:
        """Alias rows: d for a jump, d for a jump back in time, and one for the first state."""
        back = _jumps_back(self.jumps * self.exit_rates[:, None], self.log_stationary)
        return alias.build(jnp.vstack([self.jumps, back, jnp.exp(self.log_stationary)]))


def _jumps_back(moves: Array, log_stationary: Array) -> Array:
    return jax.nn.softmax(log_stationary + jnp.log(moves.T))


@jax.custom_jvp
def _log_stationary(moves: Array) -> Array:
    return elimination.log_stationary(moves)


@_log_stationary.defjvp
def _log_stationary_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """One solve, far cheaper than differentiating the elimination. It only steers proposals."""
    (moves,), (change,) = primals, tangents
    log_law = _log_stationary(moves)
    back = _jumps_back(moves, log_law)
    inflow = (back / jnp.where(moves > 0, moves, 1).T * change.T).sum(-1)
    balance = (1 + 1e-6) * jnp.eye(len(moves), dtype=moves.dtype) - back + jnp.exp(log_law)
    slope = matmul(jnp.linalg.inv(balance), inflow - change.sum(-1) / moves.sum(-1))
    return log_law, slope


def follow(words: Array, tables: Array, row: Array, back: Any, needed: Any) -> tuple[Array, Array]:
    """The states and noise of the visits that follow a row of the tables, one for each word.

    Time runs along axis 0, backwards where ``back``. Only the first ``needed`` states are drawn.
    """
    offset = back * jnp.int32(len(tables) // 2)

    def jump(step: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        state = alias.draw(tables, offset + carry[0], lookup(words, step))
        return state, carry[1].at[step].set(
            state, mode="promise_in_bounds", wrap_negative_indices=False
        )

    states = lax.fori_loop(0, _most(needed), jump, (row, jnp.zeros(words.shape, jnp.int32)))[1]
    return states, -jnp.log(alias.spare_uniform(tables, words))


@custom_vmap
def _most(count: Array) -> Array:
    """Under vmap, the largest of the batch, so that its members loop or branch together."""
    return jnp.asarray(count)


_most.def_vmap(lambda size, batched, count: (_most(count.max()), False))
