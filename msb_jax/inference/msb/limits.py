"""Checks of the arguments that every posterior takes."""

from typing import Any

import numpy as np

from msb_jax._core import checks
from msb_jax.inference.msb.rounds import Aim, least_draws

MAX_STATES = 1000
MAX_TOTAL_COUNT = 10**9
_MAX_DRAWN_NUMBERS = 3e7


def states(num_states: int) -> None:
    if num_states > MAX_STATES:
        raise ValueError(
            f"There are {num_states:,} states, and the limit is {MAX_STATES:,}. Use wider bins."
        )


def counts(values: Any, num_states: int) -> np.ndarray:
    values = checks.counts("counts", np.array(values, float))
    if values.ndim > 1:
        raise ValueError(f"counts must be one vector, but its shape is {values.shape}.")
    checks.per_state("counts", values, num_states)
    if values.sum() > MAX_TOTAL_COUNT:
        raise ValueError(
            f"The counts sum to {values.sum():.4g}, and the limit is {MAX_TOTAL_COUNT:.0e}."
        )
    return values


def aim(num_draws: Any, tol: Any, budget: Any, num_states: int) -> Aim:
    num_draws = checks.size("num_draws", num_draws)
    checks.require("tol", tol, lambda t: (t >= 1e-3) & (t <= 0.5), "from 0.001 to 0.5")
    checks.require("budget", budget, lambda seconds: seconds > 0, "positive")
    if (needed := max(num_draws, least_draws(tol))) * num_states > _MAX_DRAWN_NUMBERS:
        raise ValueError(
            f"{needed:,} draws of {num_states:,} states exceed the limit of "
            f"{_MAX_DRAWN_NUMBERS:.0e} numbers. Lower num_draws, or raise tol."
        )
    return Aim(num_draws, float(tol), float(budget))
