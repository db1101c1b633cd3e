"""The chain of distinct states that a generator visits, and the limit on how far it is followed."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from msb_jax._core import alias, checks, rates
from msb_jax._core.fusion import stored
from msb_jax._core.lanes import lookup
from msb_jax._core.series import log_of_positive

MAX_JUMPS_PER_DRAW = 1e8
MAX_JUMPS_PER_CALL = 2e11
# A walk that far outlasts its expected length is abandoned, and its draw marked as failed.
JUMPS_BEFORE_GIVING_UP = 2 * 10**9


class JumpChain(NamedTuple):
    """Tables for a flat batch of generators. Row b * d + x belongs to state x of generator b."""

    table: Array  # alias rows for the jumps, then one for each stationary law
    mean_holding: Array  # (batch shape, d) one over the exit rate
    usable: Array  # (batch shape) valid, and slow enough to follow

    @staticmethod
    def build(generator: Array, duration: Any, num_draws: int) -> "JumpChain":
        """Tables for ``num_draws`` walks that last ``duration`` units of time."""
        log_law = rates.log_stationary(generator)
        return _build(generator, log_law, duration / _jump_budget(num_draws))

    @property
    def num_states(self) -> int:
        return self.mean_holding.shape[-1]

    @property
    def dtype(self) -> np.dtype:
        return self.mean_holding.dtype

    def start(self, owner: Array, words: Array) -> Array:
        return alias.draw(self.table, self.mean_holding.size + owner, words)

    def jump(self, row: Array, words: Array) -> Array:
        return alias.draw(self.table, row, words)

    def log_rest(self, row: Array, words: Array, turn: Array) -> Array:
        """log(1 - X) for the share X ~ Beta(1, exit rate) that a visit takes.

        The words may be those that `jump` gets.
        """
        logs = stored(lambda: log_of_positive(alias.spare_uniform(self.table, words)), turn)
        return stored(lambda: logs * lookup(self.mean_holding.ravel(), row), turn)


@jax.jit
def _build(generator: Array, log_law: Array, time_per_jump: Array) -> JumpChain:
    moves = jnp.vectorize(rates.valid_rates, signature="(d,d)->(d,d)")(generator)
    exit_rates, law = moves.sum(-1), jnp.exp(log_law)
    rows = [jnp.where(exit_rates[..., None] > 0, moves, 1), law]
    return JumpChain(
        alias.build(jnp.concatenate([part.reshape(-1, law.shape[-1]) for part in rows])),
        1 / jnp.maximum(exit_rates, 1e-20),
        (law * exit_rates).sum(-1) * time_per_jump <= 1,
    )


def require_affordable(generator: Any, duration: float, num_draws: int) -> None:
    """Refuse a concrete generator whose draws would take too many jumps."""
    budget = _jump_budget(num_draws)
    if checks.is_traced(generator) or np.all(
        rates.largest_exit_rate(generator) * duration <= budget
    ):
        return
    with jax.ensure_compile_time_eval():
        stationary = np.exp(rates.log_stationary(generator))
    mean_rate = float(np.max(-(stationary * generator.diagonal(0, -2, -1)).sum(-1)))
    if (jumps := mean_rate * duration) > budget:
        raise ValueError(
            f"At a mean exit rate of {mean_rate:.3g}, each of the {num_draws:,} draws needs about "
            f"{jumps:.2g} jumps; the limits are {MAX_JUMPS_PER_DRAW:.0e} a draw and "
            f"{MAX_JUMPS_PER_CALL:.0e} a call. Lower the rates or draw fewer at a time. At such "
            "rates the measure is close to a normal law with msb.mean and msb.covariance."
        )


def _jump_budget(num_draws: int) -> float:
    return min(MAX_JUMPS_PER_DRAW, MAX_JUMPS_PER_CALL / max(num_draws, 1))
