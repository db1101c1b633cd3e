"""How a mixture's chains are started, how long they run, and which of their states are kept."""

import math
from typing import NamedTuple

import jax
import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin
from tqdm.auto import tqdm

from msb_jax import diagnostics
from msb_jax.families import Gaussian
from msb_jax.inference import collapsed
from msb_jax.inference.chains import Chains, round_up
from msb_jax.inference.collapsed import Info, Model, State

MAX_RHAT = 1.05
MAX_WORK = 5e6  # of a sweep: rows * (16 + columns^2)

_FIRST_SAMPLES = 400
_MOST_SAMPLES = 12_800
_SAMPLING_BUDGET = 1.5e8  # the work of all kept sweeps, beyond which a run is not extended
_KEPT_STATES = 256
_ROWS_PER_SEED = 20
_WARMUP_STAGES = 10


class Settings(NamedTuple):
    num_chains: int | None
    num_warmup: int
    num_samples: int | None
    progress_bar: bool


class Run(NamedTuple):
    trace: dict[str, np.ndarray]  # each (chain, draw)
    states: State  # evenly spaced states of all chains, side by side on the last axis


def sweep_work(num_rows: int, num_columns: int) -> int:
    return num_rows * (16 + num_columns**2)


def run(
    rng: np.random.Generator,
    data: np.ndarray,
    family: Gaussian,
    concentration: float,
    model: Model,
    settings: Settings,
) -> Run:
    """Sample the posterior. ``model.num_slots`` is chosen here."""
    num_rows, size = data.shape
    # Small problems leave the vector unit idle unless there are many chains.
    num_chains = settings.num_chains or 2 ** int(
        np.clip(round(math.log2(2400 / (num_rows * size**2))), 2, 5)
    )
    order = rng.permutation(num_rows)
    num_seeds = int(np.clip(math.sqrt(num_rows) / 2, 1, 40))
    first_rows = min(num_rows, max(_ROWS_PER_SEED * num_seeds, 400))
    labels = np.full((num_rows, num_chains), -1, np.int32)
    labels[:first_rows] = _scattered_labels(rng, data[order[:first_rows]], num_seeds, num_chains)
    model = model._replace(num_slots=round_up(num_seeds + 6, 16))
    state = collapsed.init(labels, concentration, family, model)

    num_samples = settings.num_samples or _FIRST_SAMPLES
    total = settings.num_warmup + num_samples
    with tqdm(total=total, unit=" sweeps", disable=not settings.progress_bar, leave=False) as bar:
        chains = Chains(jax.random.key(rng.integers(2**63)), state, data[order], model, bar.update)
        _warm_up(chains, settings.num_warmup, first_rows, num_rows)
        infos, states = _sample(chains, num_samples, num_chains)
        # By default, double the run while the chains disagree and that is affordable.
        while settings.num_samples is None and not has_converged(_trace(infos, model)):
            if 2 * num_samples > min(_MOST_SAMPLES, _SAMPLING_BUDGET / sweep_work(num_rows, size)):
                break
            bar.total += num_samples
            more_infos, more_states = _sample(chains, num_samples, num_chains)
            infos, states = infos + more_infos, states[1::2] + more_states[1::2]
            num_samples *= 2

    labels, concentrations, families = jax.tree.map(lambda *xs: np.concatenate(xs, -1), *states)
    kept = State(
        labels[np.argsort(order)],
        concentrations,
        families if model.resample_family else state.family,
    )
    return Run(_trace(infos, model), kept)


def has_converged(trace: dict[str, np.ndarray]) -> bool:
    return all(diagnostics.rhat(values) < MAX_RHAT for values in trace.values())


def _scattered_labels(
    rng: np.random.Generator, data: np.ndarray, num_seeds: int, num_chains: int
) -> np.ndarray:
    """Different starts with too many clusters, as Gibbs merges more readily than it splits."""
    centred, seeds = data - np.median(data, axis=0), rng.integers(2**32, size=num_chains)
    centres = (kmeans_plusplus(centred, num_seeds, random_state=seed)[0] for seed in seeds)
    return np.column_stack([pairwise_distances_argmin(centred, points) for points in centres])


def _warm_up(chains: Chains, num_sweeps: int, first_rows: int, num_rows: int) -> None:
    """Begin on a subsample, where spare clusters dissolve quickly, and add the rows gradually."""
    lengths = np.diff(np.linspace(0, num_sweeps, _WARMUP_STAGES + 1).astype(int))
    progress = np.interp(np.arange(_WARMUP_STAGES), [3, _WARMUP_STAGES - 2], [0, 1])
    for length, power in zip(lengths.tolist(), progress, strict=True):
        if length:
            chains.advance(length, round(first_rows * (num_rows / first_rows) ** power))


def _sample(chains: Chains, num_sweeps: int, num_chains: int) -> tuple[list[Info], list[State]]:
    num_stops = min(num_sweeps, max(_KEPT_STATES // num_chains, 2))
    infos, states = [], []
    for length in np.diff(np.linspace(0, num_sweeps, num_stops + 1).astype(int)).tolist():
        infos.append(chains.advance(length))
        states.append(chains.state)
    return infos, states


def _trace(infos: list[Info], model: Model) -> dict[str, np.ndarray]:
    names = ["num_clusters", "entropy", "log_score"] + ["concentration"] * model.learn_concentration
    return {name: np.concatenate([getattr(info, name) for info in infos]).T for name in names}
