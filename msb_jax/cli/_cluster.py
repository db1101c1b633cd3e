"""``msb-jax cluster``: fit a table, and write its labels, the model, a summary and a figure."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from msb_jax import plots
from msb_jax.cli import _input, _output
from msb_jax.cli._columns import choose
from msb_jax.cli._report import abridge, describe_fit, device, provenance
from msb_jax.cli._rows import MODEL_FILE, usable_rows
from msb_jax.estimators import DPMixture
from msb_jax.estimators.mixture.units import FarValueError
from msb_jax.tables._cells import where

_FILES = ("labels.csv", "clusters.png", "summary.json", MODEL_FILE)
_MOST_SAMPLED_ROWS = 50_000
_MOST_SAMPLED_CELLS = 500_000


def run(options: Namespace) -> dict[str, Any]:
    if options.sweeps and options.method == "variational":
        raise ValueError("--sweeps is for --method mcmc.")
    out = options.out or _output.unused_name("cluster")
    with _output.results(out, _FILES, options.force, [options.file]) as folder:
        table = _input.read(options.file, options)
        chosen, left_out = choose(table, options.columns, options.exclude, options.categorical)
        print(_input.describe(options.file, table))
        names = [name + " (categories)" * (x.dtype != float) for name, x in chosen.items()]
        print(f"Columns used: {abridge(names)}")
        if reasons := [f"{name} ({reason})" for name, reason in left_out.items()]:
            print(f"Columns left out: {abridge(reasons)}")
        data, gaps = usable_rows(chosen)

        fit = _fit(data, options)
        print(describe_fit(fit))
        found = {"cluster": pd.array(fit.labels_), "probability": (1 - fit.uncertainty_).round(4)}
        labels = _output.beside_input(pd.DataFrame(found, data.index), table.cells, chosen)
        _output.write_csv(labels, folder / "labels.csv")
        _figure(fit, data).savefig(folder / "clusters.png", dpi=130)
        fit.set_params(progress_bar=False).save(folder / MODEL_FILE)
        summary = {
            "file": options.file.name,
            "columns": list(data.columns),
            "columns_left_out": left_out,
            **gaps,
            **_summary(fit, data),
            **provenance(options.seed, [out / name for name in _FILES]),
        }
        _output.write_json(summary, folder / "summary.json")
    return summary


def _fit(data: pd.DataFrame, options: Namespace) -> DPMixture:
    is_small = len(data) <= _MOST_SAMPLED_ROWS and data.size <= _MOST_SAMPLED_CELLS
    method = options.method or ("mcmc" if is_small or options.sweeps else "variational")
    print(f"Clustering {len(data):,} rows on the {device()} (--method {method})")
    given = {
        "num_warmup": options.sweeps,
        "num_samples": options.sweeps,
        "join_modes": options.join_modes,
    }
    mixture = DPMixture(method=method, random_state=options.seed, progress_bar=True, **given)
    # The estimator would take text that looks like numbers for numbers.
    typed = data.astype({name: "category" for name, x in data.items() if x.dtype != float})
    try:
        return mixture.fit(typed)
    except FarValueError as error:
        place = where(data.iloc[:, error.column], data.index[error.row])
        raise ValueError(error.describe(f"{place},")) from None


def _figure(fit: DPMixture, data: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(11, 7.5) if fit.rhat_ else (7, 5.5), layout="constrained")
    layout: Any = [["rows", "count"], ["pairs", "trace"]] if fit.rhat_ else [["rows"]]
    axes = figure.subplot_mosaic(layout)
    if data.shape[1] == 1 and fit.categories_[data.columns[0]] is None:
        plots.density(axes["rows"], fit, data)
    else:
        plots.clusters(axes["rows"], data, fit.labels_, fit.uncertainty_)
    if fit.rhat_:
        plots.num_clusters(axes["count"], fit.n_clusters_probs_)
        plots.coclustering(axes["pairs"], fit.partitions_, fit.labels_)
        plots.trace(axes["trace"], fit.trace_["log_evidence"], "log evidence of the partition")
    return figure


def _summary(fit: DPMixture, data: pd.DataFrame) -> dict[str, Any]:
    num_chains, num_sweeps = fit.trace_["num_clusters"].shape
    sampled = {
        "n_clusters_posterior": {k: p for k, p in enumerate(fit.n_clusters_probs_.tolist()) if p},
        "rhat": {name: _plain(value) for name, value in fit.rhat_.items()},
        "ess": {name: _plain(value) for name, value in fit.ess_.items()},
        "chains": num_chains,
        "sweeps": num_sweeps,
    }
    return {
        "method": fit.method,
        "n_clusters": fit.n_clusters_,
        "clusters": [_profile(rows) for _, rows in data.groupby(fit.labels_)],
        "concentration": fit.concentration_,
        "converged": bool(fit.converged_),
        **(sampled if fit.rhat_ else {}),
    }


def _profile(rows: pd.DataFrame) -> dict[str, Any]:
    numbers, words = rows.select_dtypes(float), rows.select_dtypes(exclude=float)
    return {
        "size": len(rows),
        "mean": {name: _plain(value) for name, value in numbers.mean().items()},
        "sd": {name: _plain(value) for name, value in numbers.std(ddof=0).items()},
        "commonest": {name: next(iter(cells.mode()), None) for name, cells in words.items()},
    }


def _plain(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
