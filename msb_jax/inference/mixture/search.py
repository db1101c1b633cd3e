"""Finding the number of clusters: variational steps, with births and mergers between them.

The search runs on a sample of the rows first, and then on ever more of them. On each sample it
settles, then splits every cluster in two, gives the worst-fitted rows clusters of their own, and
settles again, which merges whatever was not worth having. It keeps the outcome if the bound rose.
At the end it tries forced mergers in the same way.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from msb_jax.inference.mixture import births, seeding, variational
from msb_jax.inference.mixture.responsibilities import Rows
from msb_jax.inference.mixture.table import Table, block_length, shuffle
from msb_jax.inference.mixture.tallies import features, most_gaps
from msb_jax.inference.mixture.variational import Fit, Prior, Step
from msb_jax.inference.workers import one_blas_thread

_FIRST_ROWS = 4096
_FEW_ROWS = 2000
_GROWTH = 8
_SEEDS = 16
_LEAST_GAIN = 0.02  # of the bound in a step, however few the rows
_ROUGH = 10  # times the tolerance, until the clusters are chosen
_ROUGH_STEPS = 30
_TRIAL_STEPS = 8
_TRIAL_WORK = 3e7  # rows * features, over the steps that a birth gets before it can be undone
_FEW_CLUSTERS = 15  # up to which a second try cuts each in four
_BLURRED = 0.3  # entropy shared with a partner, for each row


class Options(NamedTuple):
    tol: float = 1e-5  # of the bound's rise in a step, for each row
    max_iter: int = 500
    num_seeds: int | None = None
    batch_size: int | None = None
    learning_rate: float | Callable[[int], float] = lambda count: (count + 2) ** -0.6


class Result(NamedTuple):
    fit: Fit
    labels: np.ndarray
    certainties: np.ndarray
    history: list[tuple[float, int]]  # the bound and the clusters, in steps on all the rows
    converged: bool


class Search:
    """One search, over rows (columns, rows) whose weights are positive."""

    def __init__(
        self,
        rng: np.random.Generator,
        rows: np.ndarray,
        weights: np.ndarray,
        prior: Prior,
        options: Options,
        on_step: Callable[[], object] = lambda: None,
    ) -> None:
        self._rng, self._prior, self._options, self._on_step = rng, prior, options, on_step
        family, length = prior.family, block_length(prior.family, rows)
        self._order = shuffle(rng, family, rows, length)
        self._rows, self._weights = rows[:, self._order], weights[self._order]
        table = Table.of(self._rows, self._weights, family, length)
        self._device = Rows(table, most_gaps(family, rows))
        self._num_features = len(features(family, rows[:, :1]))
        self._count, self._minibatches = 0, 0  # rows in the present sample; steps of the schedule
        self._history: list[tuple[float, int]] = []

    def run(self, past: np.ndarray | None = None) -> Result:
        """``past`` holds the sums of earlier batches."""
        with one_blas_thread():
            return self._run(past)

    def _run(self, past: np.ndarray | None) -> Result:
        first, *later = self._sample_sizes()
        self._count = first
        seeds = [self._options.num_seeds or int(np.clip(math.sqrt(first) / 2, 1, _SEEDS))]
        if first <= _FEW_ROWS and past is None and not self._options.num_seeds:
            seeds.append(1)  # splitting from the top finds other optima than merging does
        outcomes = [(self._improve(self._start(count, past)), self._history) for count in seeds]
        last, self._history = max(outcomes, key=lambda outcome: outcome[0].fit.bound)
        for count in later:
            scale = self._weights[:count].sum() / self._weights[: self._count].sum()
            self._count = count
            last = self._improve(last.fit._replace(sums=scale * last.fit.sums, bound=-np.inf))
        last = self._prune(last)
        last, converged = self._settle(last.fit, self._options.tol, self._options.max_iter)
        places = np.empty_like(self._order)
        places[self._order] = np.arange(self._count)
        labels, certainties = last.visit.labels[places], last.visit.certainties[places]
        return Result(last.fit, labels, certainties, self._history, converged)

    def _sample_sizes(self) -> list[int]:
        total, length, sizes = len(self._weights), self._device.block_length, []
        size = -(-max(_FIRST_ROWS, 24 * self._num_features) // length) * length
        while 2 * size < total:
            sizes.append(size)
            size *= _GROWTH
        return [*sizes, total]

    def _start(self, num_seeds: int, past: np.ndarray | None) -> Fit:
        family, count = self._prior.family, min(self._count, _FIRST_ROWS)
        rows, weights = self._rows[:, :count], self._weights[:count]
        labels = seeding.scatter(self._rng, seeding.points(family, rows), num_seeds, count)
        sums = seeding.sums(family, rows, weights, labels)
        sums *= self._weights[: self._count].sum() / weights.sum()
        past = sums[:, :0] if past is None else past
        return Fit(self._prior, np.hstack([0 * past, sums]), np.hstack([past, 0 * sums]))

    def _improve(self, fit: Fit) -> Step:
        """The last step of the best fit that births find on the present sample."""
        self._history, tol = [], _ROUGH * self._options.tol
        best, _ = self._settle(fit, tol, _ROUGH_STEPS)
        most = _TRIAL_STEPS if self._count == len(self._weights) else _TRIAL_STEPS // 2
        num_steps = int(np.clip(_TRIAL_WORK / (self._count * self._num_features), 2, most))
        failures, patience = 0, 2 if len(self._sample_sizes()) == 1 and num_steps > 2 else 1
        while failures < patience:
            halvings = 2 if failures and len(best.partners) <= _FEW_CLUSTERS else 1
            sample = self._rows[:, : self._count], self._weights[: self._count]
            trial, history = (
                births.propose(self._rng, best, *sample, halvings),
                self._history.copy(),
            )
            trial = variational.with_better_family(trial, self._prior.family)
            for _ in range(num_steps):
                trial = self._step(trial, partner_rank=None).fit
            last, _ = self._settle(trial, tol, _ROUGH_STEPS)
            gain, grew = last.fit.bound - best.fit.bound, len(last.partners) > len(best.partners)
            failures = (
                0 if gain > 1 and (grew or gain > self._least(_ROUGH * tol)) else failures + 1
            )
            best = last if gain > 0 else best
            self._history = [*history, (best.fit.bound, len(best.partners))]
        return best

    def _prune(self, best: Step) -> Step:
        """Force the least distinct cluster into its partner, for as long as the rest then gain."""
        while len(best.partners) > 1:
            history, probe = self._history.copy(), self._step(best.fit)
            blur = probe.visit.overlaps / np.maximum(probe.fit.totals[0], 1)
            if blur.max() < _BLURRED:
                break
            trial = variational.absorb(probe, [int(blur.argmax())])
            last, _ = self._settle(trial, _ROUGH * self._options.tol, _ROUGH_STEPS)
            if last.fit.bound <= probe.fit.bound:
                self._history = history
                break
            best, self._history = last, [*history, (last.fit.bound, len(last.partners))]
        return best

    def _settle(self, fit: Fit, tol: float, max_steps: int) -> tuple[Step, bool]:
        """Step and merge until neither helps. Returns the last step, and whether that was why."""
        fit, calm = self._stochastic_epoch(fit), 0
        for _ in range(max_steps):
            last = self._step(fit, partner_rank=calm % 2)
            gain, fit = last.fit.bound - fit.bound, variational.merge(last)
            self._history.append((last.fit.bound, len(last.partners)))
            calm = calm + 1 if fit is last.fit else 0
            if calm >= 2 and gain < self._least(tol):
                return last, True
        return last, False

    def _stochastic_epoch(self, fit: Fit) -> Fit:
        """One pass in minibatches, if the sample is larger than one."""
        size, length = self._options.batch_size, self._device.block_length
        if size is None or size >= self._count or np.isfinite(fit.bound):
            return fit
        width, blocks = -(-size // length), self._blocks()
        total = self._weights[: self._count].sum()
        for first in self._rng.permutation(blocks[: max(len(blocks) - width, 1) : width]):
            share = self._weights[first * length : (first + width) * length].sum() / total
            schedule = self._options.learning_rate
            rate = float(schedule(self._minibatches) if callable(schedule) else schedule)
            if not 0 <= rate <= 1:
                raise ValueError(f"learning_rate must stay in [0, 1], but it reached {rate:g}.")
            batch = blocks[first : first + width]
            fit = variational.stochastic_step(fit, self._device, batch, share, rate)
            self._minibatches += 1
        return fit

    def _step(self, fit: Fit, partner_rank: int | None = 0) -> Step:
        self._on_step()
        return variational.step(fit, self._device, self._blocks(), partner_rank)

    def _blocks(self) -> range:
        return range(-(-self._count // self._device.block_length))

    def _least(self, tol: float) -> float:
        return max(tol * self._weights[: self._count].sum(), _LEAST_GAIN)
