"""How a mixture's chains are started, how long they run, and which of their states are kept."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from msb_jax import diagnostics
from msb_jax._core.fusion import on_cpu
from msb_jax.estimators.mixture.settings import Settings
from msb_jax.inference.mixture import chains, seeding, shards, tallies
from msb_jax.inference.mixture.chains import ROUND, Team
from msb_jax.inference.mixture.gibbs import Info
from msb_jax.inference.mixture.search import Options, Search
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import Table, block_length, round_up, shuffle
from msb_jax.inference.mixture.variational import Prior
from msb_jax.inference.workers import devices, map_in_float64, num_cores, one_blas_thread

MAX_RHAT = 1.05
MAX_COLLAPSED_NUMBERS = 2**25  # rows * features, all of which collapsed Gibbs stores

_COLLAPSED_WORK = 2500  # rows * features, up to which "mcmc" is collapsed
_ROOMY_WORK = 200_000
_SEARCH_ROWS = 1000  # from which the chains start where variational searches end
_MOST_SAMPLES = 12_800
_SAMPLING_BUDGET = 4e10  # the work of all kept sweeps, beyond which a run is not extended
_KEPT_STATES = 256
_KEPT_NUMBERS = 2**24


class Run(NamedTuple):
    """All that it takes to go on."""

    table: Table
    order: np.ndarray  # the row at each place of the table
    model: Model
    teams: list[Team]  # each has a thread
    info: Info | None  # of the sweeps after warm-up, as (chain, sweep)
    kept: dict[int, State]  # the states of all chains, after every stride-th sweep
    stride: int

    @property
    def num_sweeps(self) -> int:
        return self.teams[0].num_sweeps

    @property
    def num_chains(self) -> int:
        return sum(len(team.seeds) for team in self.teams)

    @property
    def state(self) -> State:
        """Of all chains, with no latent cells or spare slots."""
        used = max(team.slots_in_use for team in self.teams)
        states = (chains.with_slots(team.state, used)._replace(filled=None) for team in self.teams)
        state = _joined(list(states), 0)
        labels = state.labels.reshape(self.num_chains, -1)[:, : len(self.order)]
        return state._replace(labels=labels.astype(np.int16))

    @property
    def trace(self) -> dict[str, np.ndarray]:
        assert self.info is not None
        return self.info.trace(self.model)

    @property
    def work(self) -> float:
        """Of a sweep of all chains: roughly, nanoseconds on one core."""
        num_features, num_slots = self.teams[0].state.sums.shape[1:]
        per_slot = (num_features + 15) / 4 * (10 if self.model.collapsed else 1)
        per_slot += 15 * self.model.most_gaps**2 * self.table.has_gaps.mean()
        overhead = 50 if self.model.collapsed else 800
        return self.num_chains * num_slots * (len(self.order) + overhead) * per_slot


def start(
    rng: np.random.Generator,
    rows: np.ndarray,
    weights: np.ndarray,
    prior: Prior,
    settings: Settings,
) -> Run:
    family, num_rows = prior.family, len(weights)
    numbers = num_rows * len(tallies.features(family, rows[:, :1]))
    collapsed = settings.method == "collapsed" or (
        settings.method == "mcmc" and numbers <= _COLLAPSED_WORK
    )
    if collapsed and numbers > MAX_COLLAPSED_NUMBERS:
        raise ValueError(f"{num_rows:,} rows are too many for collapsed Gibbs. Use method='mcmc'.")
    model = Model(
        collapsed,
        prior.discount,
        prior.learn_concentration,
        weighted=bool(np.any(weights != 1)),
        most_gaps=tallies.most_gaps(family, rows),
    )
    length = min(block_length(family, rows), round_up(num_rows, 96))
    order = shuffle(rng, family, rows, length)
    rows, weights = rows[:, order], weights[order]
    table = Table.of(rows, weights, family, length)

    num_chains = settings.num_chains or (16 if collapsed else 4)
    counts = np.resize(settings.init_clusters or [0], num_chains).tolist()
    starts = list(_starts(rng, rows, weights, prior, counts))
    labels = np.array([labels for labels, _ in starts])
    priors = [(found.family, found.concentration) for _, found in starts]
    num_slots = _first_capacity(model, int(labels.max()) + 1, numbers)
    seeds = rng.integers(2**32, size=(num_chains, 2), dtype=np.uint32)
    size = num_chains // _num_teams(num_chains, collapsed)
    cuts = [slice(first, first + size) for first in range(0, num_chains, size)]
    teams = [chains.start(seeds[c], labels[c], table, priors[c], model, num_slots) for c in cuts]
    return Run(table, order, model, teams, None, {}, ROUND)


def lengths(run: Run, settings: Settings) -> tuple[int, int]:
    """Of warm-up and of the first kept stretch."""
    samples = ROUND * int(np.clip(_SAMPLING_BUDGET / 3 / run.work / ROUND, 8, 40))
    warmup = samples * 3 // 4 if len(run.order) <= _SEARCH_ROWS else samples // 4
    if settings.num_warmup is not None:
        warmup = settings.num_warmup
    return warmup, settings.num_samples or samples


def review(run: Run) -> tuple[Run, int]:
    """A default run after a kept stretch, and how many sweeps it should go on for.

    Its draws double while its chains disagree and that is affordable. Chains that mix so slowly
    were also slow to leave their start, so the first half of the old draws becomes warm-up.
    """
    assert run.info is not None
    done = run.info.entropy.shape[1]
    is_affordable = 2 * done <= _MOST_SAMPLES and 2 * done <= _SAMPLING_BUDGET / run.work
    if not is_affordable or all(diagnostics.rhat(x) < MAX_RHAT for x in run.trace.values()):
        return run, 0
    staying = done // 2
    kept = {sweep: state for sweep, state in run.kept.items() if sweep > run.num_sweeps - staying}
    info = Info(*(values[:, -staying:] for values in run.info))
    return run._replace(info=info, kept=kept), 2 * done - staying


def advance(run: Run, num_sweeps: int, *, keep: bool) -> Iterator[Run]:
    """The run after each short stretch."""
    end = run.num_sweeps + num_sweeps
    by_rows = len(devices()) > 1 and not run.model.collapsed
    with jax.enable_x64(True):
        table = shards.spread(run.table, devices()) if by_rows else jax.device_put(run.table)
        if by_rows or not devices():
            chains.prepare(run.teams[0], table, run.model)
    most = ROUND if run.work > 5e7 else chains.ROUNDS_AT_ONCE * ROUND
    while run.num_sweeps < end:
        step = min(run.stride, most) if keep else most
        length = min(end - run.num_sweeps, step - run.num_sweeps % step)
        task = partial(chains.advance, table=table, model=run.model, num_sweeps=length)
        with one_blas_thread(), jax.enable_x64(True):
            # Teams that share devices take turns, lest they wait on each other's exchanges.
            done = map(task, run.teams) if by_rows else map_in_float64(task, run.teams)
            teams, infos = zip(*done, strict=True)
        run = run._replace(teams=list(teams))
        if keep:
            info = _joined(list(infos), 0)
            run = _remember(run._replace(info=_joined([run.info, info], 1) if run.info else info))
        yield run


def _num_teams(num_chains: int, collapsed: bool) -> int:
    """Equal teams, which share one compilation: one for each device or core, as far as can be."""
    if len(devices()) > 1:
        most = len(devices()) if collapsed else 1
    else:  # fewer than four collapsed chains would leave the vector unit idle
        most = min(num_cores() if on_cpu() else 1, max(num_chains // (4 if collapsed else 1), 1))
    return max(count for count in range(1, most + 1) if num_chains % count == 0)


def _first_capacity(model: Model, num_clusters: int, numbers: int) -> int:
    """For all but large tables, spare slots cost less than compiling again for more."""
    if model.collapsed and not (model.most_gaps or model.learn_concentration or model.discount):
        return round_up(num_clusters + 6, 16)
    if numbers < _ROOMY_WORK:
        return round_up(num_clusters + min(num_clusters + 12, 40), 32)
    return round_up(num_clusters * 9 // 8 + 10, 16)


def _starts(
    rng: np.random.Generator, rows: np.ndarray, weights: np.ndarray, prior: Prior, counts: list[int]
) -> Iterator[tuple[np.ndarray, Prior]]:
    """A different start for each chain, from that many clusters; 0 leaves the number open."""
    if len(weights) > _SEARCH_ROWS:
        for count in counts:
            options = Options(tol=1e-4, max_iter=2, num_seeds=count or None)
            found = Search(rng, rows, weights, prior, options).run()
            yield found.labels, found.fit.prior
    else:
        points, usual = seeding.points(prior.family, rows), math.ceil(math.sqrt(len(weights)) / 2)
        for count in counts:
            yield seeding.scatter(rng, points, count or min(usual, 10), len(weights)), prior


def _remember(run: Run) -> Run:
    if run.num_sweeps % run.stride:
        return run
    state = run.state
    kept, stride = run.kept | {run.num_sweeps: state}, run.stride
    numbers = max(state.labels.size, state.sums.size)
    if len(kept) > max(min(_KEPT_STATES // run.num_chains, _KEPT_NUMBERS // numbers), 8):
        stride *= 2
        kept = {sweep: state for sweep, state in kept.items() if sweep % stride == 0}
    return run._replace(kept=kept, stride=stride)


def _joined(trees: list[Any], axis: int) -> Any:
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis), *trees)
