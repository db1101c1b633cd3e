"""What the posterior methods need to know of one generator, in float64 on the host."""

from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from msb_jax._core import rates

Table = Any  # an array that passes between NumPy on the host and compiled code


class Edges(NamedTuple):
    """Column x lists the jumps out of x, padded with rates of zero."""

    targets: Table  # (largest degree, d)
    rates: Table  # (largest degree, d)
    exits: Table  # (d,)


class Prior:
    """MSB(G) for a checked generator. Its matrices act on densities with respect to the law mu."""

    def __init__(self, generator: np.ndarray, law: np.ndarray | None = None) -> None:
        self.num_states = len(generator)
        self.identity = np.eye(self.num_states)
        self.moves = np.asarray(generator, float) * (1 - self.identity)
        self.exits = self.moves.sum(1)
        self.generator = self.moves - np.diag(self.exits)
        if law is None:
            with jax.enable_x64(True):
                law = np.exp(np.asarray(rates.log_stationary(self.generator.copy())))
        self.law = law
        if self.law.min() < 1e-100:
            raise ValueError(
                f"The prior mean of state {self.law.argmin()} is below 1e-100. "
                "Leave that state out, or raise the rates into it."
            )
        self.jump_rate = float(self.law @ self.exits)
        flows = self.law[:, None] * self.moves
        self.is_reversible = np.allclose(flows, flows.T, rtol=1e-5, atol=0)

    def scaled(self, factor: float) -> "Prior":
        return Prior(factor * self.generator, self.law)

    def kemeny_constant(self) -> float:
        """The sum of the reciprocals of the eigenvalues of -G, but for the zero."""
        return float(np.trace(self._fluctuation(0)))

    def _fluctuation(self, decay: float) -> np.ndarray:
        """(decay - G)^-1 on the functions of mean zero, well conditioned however high the rates."""
        system = decay * self.identity - self.generator + self.jump_rate * self.law
        return np.linalg.solve(system, self.identity - self.law)

    @cached_property
    def excess(self) -> np.ndarray:
        """Cov(nu_x, nu_y) / mu_x: the average of R_1 and its time reversal, less mu."""
        return self._with_reversal(self._fluctuation(1))

    def _with_reversal(self, kernel: np.ndarray) -> np.ndarray:
        return (kernel + kernel.T * self.law / self.law[:, None]) / 2

    @cached_property
    def edges(self) -> Edges:
        degree = max(np.count_nonzero(self.moves, axis=1).max(), 1)
        targets = np.argsort(-self.moves, axis=1, kind="stable")[:, :degree]
        edge_rates = np.take_along_axis(self.moves, targets, axis=1)
        return Edges(targets.T.astype(np.int32), edge_rates.T.copy(), self.exits)

    def resolvent(self, level: float | np.ndarray) -> np.ndarray:
        """R_m = (I - G / m)^-1: where the chain is when the next of m observations arrives."""
        system = self.identity - self.generator / np.asarray(level)[..., None, None]
        # Its transpose needs no pivoting, so even the smallest entries are accurate.
        return np.linalg.inv(system.mT).mT

    def linear_estimate(self, level: float) -> np.ndarray:
        """The best linear estimate of the measure from the frequencies of m observations."""
        if level == 0:
            return np.tile(self.law, (self.num_states, 1))
        if self.is_reversible:
            return self.resolvent(level)
        moments = self._with_reversal(self.resolvent(1))
        return np.linalg.solve(self.identity + (level - 1) * moments, level * moments)

    def lean(self, level: float) -> np.ndarray | None:
        """How the first of m observations departs from their frequencies, to first order.

        It does not depart if the chain is reversible.
        """
        if self.is_reversible:
            return None
        residual = level * self.identity - (level - 1) * self.linear_estimate(level)
        start = self.resolvent(1) @ residual
        return start - self.generator @ start / level - self.identity
