"""How the particles will get through the counts, and what that will cost."""

import math
from collections.abc import Iterator

import numpy as np

from msb_jax.inference.msb.estimates import NUM_RUNS
from msb_jax.inference.msb.particles import STEPS
from msb_jax.inference.msb.prior import Prior
from msb_jax.inference.msb.visits import LOWEST_LEVEL

PARTICLES_AT_ONCE = 33 * NUM_RUNS  # and for each unit of effort
DRAWS_AT_ONCE = 112
# The share of the observations that a stage leaves. Visits are the less well guided.
_LEFT_BY_VISITS, _LEFT_BY_LEVELS = 0.9, 0.8
_MAX_TABLE_BYTES = 2e8
_MAX_RECORD_BYTES = 1e9


class Plan:
    """Particles move by visits down to the level ``switch``, and then by levels."""

    def __init__(self, prior: Prior, counts: np.ndarray) -> None:
        self.prior, self.counts, self.total = prior, counts, int(counts.sum())
        # The time spent for an observation's sake is its share, or all that one arrival leads to.
        lingering = np.minimum(1 / max(self.total, 1), prior.law + prior.excess.diagonal())
        self.jump_rate = max(prior.jump_rate, counts * lingering @ prior.exits)
        size, degree = prior.num_states, len(prior.edges.rates)
        # The measured seconds for one lane's step.
        self._level_cost = 1e-9 * (40 + 3 * size + size**2 / 110)
        self._visit_cost = 1e-9 * (140 + 8 * degree + size**2 / 500)
        self._jump_cost = 1e-9 * (30 + 4 * degree)
        # Visits while the level falls by a factor of e, waiting for slower lanes included.
        self._visit_rate = 1.3 * self.jump_rate + 6 * STEPS
        cheapest = self._visit_rate * self._visit_cost / self._level_cost
        fitting = _MAX_TABLE_BYTES / 8 / size**2
        self.switch = int(min(self.total, max(min(cheapest, fitting), LOWEST_LEVEL)))
        # A draw's last mass goes to its expected place. At high rates that is safe sooner.
        self.duration = math.log1p(self.total) + min(3 + 2000 / (1 + self.jump_rate), 30)

    def stages(self) -> Iterator[tuple[int, int]]:
        """The observations left before and after each stage."""
        top = self.total
        while top:
            if top > self.switch:
                floor = max(int(top * _LEFT_BY_VISITS), self.switch)
            else:
                # The outlook predicts each observation from the others, so it needs two.
                floor = int(top * _LEFT_BY_LEVELS) if top > 2 else 0
            yield top, floor
            top = floor

    def cost(self, effort: int, num_draws: int) -> float:
        size, num_stages = self.prior.num_states, len(list(self.stages()))
        num_visits = self._visit_rate * math.log((1 + self.total) / (1 + self.switch))
        particles = effort * PARTICLES_AT_ONCE
        record = self.switch * 2 + num_visits * 7 + num_stages * 12 + size * 32
        if particles * record > _MAX_RECORD_BYTES:
            return math.inf
        outlooks = num_stages * 1e-9 * size * (35 + size / 3)
        walking = self.switch * self._level_cost + num_visits * self._visit_cost + outlooks
        lanes = math.ceil(num_draws / DRAWS_AT_ONCE) * DRAWS_AT_ONCE
        drawing = (self.jump_rate * self.duration + self.switch) * self._jump_cost
        tables = (self.switch + 2 * num_stages) * 1e-10 * size**2 * (150 + size)
        return particles * walking + lanes * drawing + tables

    def calls(self, steps_in_a_call: int) -> Iterator[None]:
        """The most compiled calls that one walk may take: far more than it is expected to need."""
        yield from [None] * math.ceil((1e6 + 30 * self.jump_rate * self.duration) / steps_in_a_call)
        raise ValueError(
            "The generator is too stiff to follow: the chain seldom reaches some states, but then "
            "jumps among them far more often than it does elsewhere. Merge those states."
        )
