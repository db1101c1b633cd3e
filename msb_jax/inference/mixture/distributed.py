"""A mixture's posterior for a table that no one process holds."""

import zlib
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh

from msb_jax import diagnostics
from msb_jax._core import checks
from msb_jax._core.seeds import host_generator
from msb_jax.families import Family
from msb_jax.inference.mixture import chains, predictive, shards
from msb_jax.inference.mixture.predictive import Predictive
from msb_jax.inference.mixture.search import Options, Search
from msb_jax.inference.mixture.state import Model
from msb_jax.inference.mixture.table import Table, block_length, round_up, shuffle
from msb_jax.inference.mixture.tallies import most_gaps
from msb_jax.inference.mixture.variational import Prior

_START_ROWS = 20_000
_START_CLUSTERS = 128
_MAX_ROWS = 2**31 - 1


class MixtureDraws(NamedTuple):
    """The same in every process, but for the labels."""

    labels: np.ndarray  # (chains, this process's rows) at the last sweep, from the largest cluster
    sizes: list[np.ndarray]  # of each chain's clusters then, over all processes
    trace: dict[str, np.ndarray]  # (chain, sweep), as in DPMixture.trace_
    rhat: dict[str, float]
    laws: list[Predictive]

    def score_samples(self, X: Any) -> np.ndarray:
        """The log predictive density of new rows, averaged over the chains' last states."""
        return predictive.log_density(self.laws, _rows(X))


def sample_mixture(
    mesh: Mesh,
    X: Any,
    family: Family,
    concentration: float | None = None,
    *,
    discount: float = 0.0,
    num_chains: int = 4,
    num_warmup: int = 100,
    num_samples: int = 200,
    seed: int = 0,
) -> MixtureDraws:
    """Run the conditional sampler on rows that are spread over the devices of a mesh.

    Under ``jax.distributed`` every process makes this call, with its own rows and otherwise the
    same arguments, and the mesh holds all the devices. In one process, `DPMixture` does more.

    Args:
        X: (rows, columns) of numbers, with NaN for a missing cell. Processes may differ in rows.
        family: a `families.Family`, used as it stands.
        concentration: None to learn it under a Gamma(1, 1) prior.
    """
    num_chains, num_warmup = (
        checks.size("num_chains", num_chains),
        checks.size("num_warmup", num_warmup, 0),
    )
    num_samples = checks.size("num_samples", num_samples)
    checks.positive("concentration", 1.0 if concentration is None else concentration)
    checks.pitman_yor(1.0, discount)
    if not isinstance(family, Family):
        raise TypeError(f"family must be a families.Family, not {family!r}: a name needs all rows.")
    options = (concentration, discount, num_chains, num_warmup, num_samples)
    with jax.set_mesh(None), jax.enable_x64(True):
        rows, family = _agreed(mesh, X, family, options)
        prior = Prior(family, concentration or 1.0, float(discount), concentration is None)
        gaps = int(shards.of_all(mesh, most_gaps(family, rows)).max())
        length = int(shards.of_all(mesh, block_length(family, rows)).min())
        model = Model(False, prior.discount, prior.learn_concentration, False, gaps)
        rng = host_generator(seed)
        seeds = rng.integers(2**32, size=(num_chains, 2), dtype=np.uint32)
        order = shuffle(rng, family, rows, length)
        rows = rows[:, order]
        table = Table.of(rows, np.ones(len(order)), family, length)

        labels = np.array([_start(mesh, rng, rows, prior, chain) for chain in range(num_chains)])
        num_slots = round_up(int(shards.of_all(mesh, labels.max()).max()) + 13, 32)
        priors = [(family, prior.concentration)] * num_chains
        team = chains.start(shards.of_all(mesh, seeds)[0], labels, table, priors, model, num_slots)
        sums = shards.of_all(mesh, team.state.sums).sum(0)
        team = team._replace(state=team.state._replace(sums=sums))
        spread = shards.spread(table, list(mesh.devices.flat))
        chains.prepare(team, spread, model)
        team, info = chains.advance(team, spread, model, num_warmup + num_samples)
        constant = shards.of_all(mesh, predictive.in_pieces(family.log_base, rows, len(rows)).sum())

    trace = {name: values[:, num_warmup:] for name, values in info.trace(model).items()}
    trace["log_evidence"] = trace["log_evidence"] + constant.sum()
    sizes, laws = [], []
    for chain in range(num_chains):
        state = jax.tree.map(itemgetter(chain), team.state)
        ranked = np.argsort(-state.sums[0], kind="stable")
        labels[chain, order] = np.argsort(ranked)[state.labels.ravel()[: len(order)]]
        sums = state.sums[:, ranked[: np.count_nonzero(state.sums[0])]]
        sizes.append(sums[0].astype(int))
        laws.append(Predictive.given(state.family, sums, state.concentration, model.discount))
    rhat = {name: diagnostics.rhat(values) for name, values in trace.items()}
    return MixtureDraws(labels, sizes, trace, rhat, laws)


def _rows(X: Any) -> np.ndarray:
    rows = np.asarray(X, float)
    if rows.ndim != 2 or not rows.size:
        raise ValueError(f"X must be (rows, columns) and not empty, but its shape is {rows.shape}.")
    checks.require("X", rows, lambda x: ~np.isinf(x), "finite or NaN")
    return rows.T


def _agreed(mesh: Mesh, X: Any, family: Family, options: tuple) -> tuple[np.ndarray, Family]:
    """The checked rows, and the first process's family. If one process fails, all of them raise."""
    if mesh.is_multi_process and mesh.size != jax.device_count():
        raise ValueError("A mesh over several processes must hold all of jax.devices().")
    try:
        rows = _rows(X)
        family = family.for_data(rows)
        checks.require("X", rows.T, lambda x: family.supports(x.T).T | np.isnan(x), family.support)
    except (ValueError, TypeError):
        shards.of_all(mesh, np.zeros(2, int))
        raise
    num_columns, num_rows = shards.of_all(mesh, np.array(rows.shape)).T
    if not num_rows.all():
        raise ValueError(f"Process {num_rows.argmin()} refused its rows; its own error says why.")
    if np.ptp(num_columns):
        raise ValueError(
            f"The processes have different numbers of columns: {num_columns.tolist()}."
        )
    if num_rows.sum() > _MAX_ROWS:
        raise ValueError(f"There are {num_rows.sum():,} rows, and the limit is {_MAX_ROWS:,}.")
    leaves, structure = jax.tree.flatten(family)
    outline = repr((structure, [np.shape(leaf) for leaf in leaves], options))
    if np.ptp(shards.of_all(mesh, np.int64(zlib.crc32(outline.encode())))):
        raise ValueError(
            "The processes differ in their options, or in the categories that their rows have. "
            f"Give each Categorical its num_categories. This process has {family} and {options}."
        )
    return rows, jax.tree.map(lambda x: np.asarray(x[0]), shards.of_all(mesh, family))


def _start(
    mesh: Mesh, rng: np.random.Generator, rows: np.ndarray, prior: Prior, chain: int
) -> np.ndarray:
    """Labels from a variational search on some rows of one process, which shares only the sums."""
    turn, family = chain % (jax.process_count() if mesh.is_multi_process else 1), prior.family
    sums = np.zeros((1 + len(family.statistics(rows[:, :1])), _START_CLUSTERS))
    if not mesh.is_multi_process or turn == jax.process_index():
        some = rows[:, rng.choice(rows.shape[1], min(rows.shape[1], _START_ROWS), replace=False)]
        fit = Search(rng, some, np.ones(some.shape[1]), prior, Options(1e-4, 2)).run().fit
        found = fit.totals[:, :_START_CLUSTERS]
        sums[:, : found.shape[1]] = found
    sums = shards.of_all(mesh, sums)[turn]
    law = Predictive.given(family, sums[:, sums[0] > 0], prior.concentration, prior.discount)
    per_row = predictive.numbers_per_row([law], rows)
    return predictive.in_pieces(lambda rows: law.log_joint(rows).argmax(0), rows, per_row)
