"""``msb-jax cluster``: fit a table, and write its labels, a summary and a figure."""

import json
import sys
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from msb_jax import __version__, plots
from msb_jax.cli._columns import measurements
from msb_jax.cli._output import results
from msb_jax.cli._report import abridge, describe_fit
from msb_jax.cli._table import read_table
from msb_jax.estimators import DPMixture
from msb_jax.estimators.mixture.units import FarValueError

_FILES = ("labels.csv", "summary.json", "clusters.png")


def run(
    file: Path,
    out: Path,
    columns: list[str] | None,
    header: bool | None,
    sweeps: int | None,
    seed: int,
    force: bool,
) -> None:
    if sweeps is not None and sweeps < 4:
        raise ValueError("--sweeps must be at least 4.")
    table, left_out = measurements(*read_table(file, header), columns)
    has_values = table.notna().any(axis=1).to_numpy()
    data, empty = table[has_values], (np.flatnonzero(~has_values) + 1).tolist()
    incomplete = (np.flatnonzero(has_values & table.isna().any(axis=1)) + 1).tolist()

    with results(out, _FILES, force=force, source=file) as folder:
        print(f"Columns used: {abridge(list(data.columns))}")
        if reasons := [f"{name} ({reason})" for name, reason in left_out.items()]:
            print(f"Columns left out: {abridge(reasons)}")
        device = jax.default_backend().upper()
        print(f"Rows clustered: {len(data):,} of {len(table):,}, on the {device}")
        if incomplete:
            print(f"Incomplete rows, clustered on the cells that they have: {abridge(incomplete)}")
        if empty:
            print(f"Rows with no values, given an empty cluster: {abridge(empty)}")
        sys.stdout.flush()

        fit = _fit(data, sweeps, seed)
        _labels(fit, data, has_values).to_csv(
            folder / "labels.csv", index=False, float_format="%.4f"
        )
        summary = {
            "file": file.name,
            "columns": list(data.columns),
            "columns_left_out": left_out,
            "rows": len(table),
            "incomplete_rows": incomplete,
            "empty_rows": empty,
            **_summary(fit, data),
        }
        (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
        figure = Figure(figsize=(11, 4.5), layout="constrained")
        left, right = figure.subplots(1, 2, width_ratios=[3, 2])
        plots.clusters(left, fit.impute(data), fit.labels_, list(data.columns))
        plots.num_clusters(right, fit.n_clusters_probs_)
        figure.savefig(folder / "clusters.png", dpi=130)
    print(describe_fit(fit))
    print(f"Wrote {', '.join(_FILES)} to {out}")


def _fit(data: pd.DataFrame, sweeps: int | None, seed: int) -> DPMixture:
    mixture = DPMixture(random_state=seed, progress_bar=sys.stderr.isatty())
    if sweeps is not None:
        mixture.set_params(num_warmup=sweeps, num_samples=sweeps)
    try:
        return mixture.fit(data)
    except FarValueError as error:
        place = f"line {data.index[error.row]}, column {data.columns[error.column]!r},"
        raise ValueError(error.describe(place)) from None


def _labels(fit: DPMixture, data: pd.DataFrame, has_values: np.ndarray) -> pd.DataFrame:
    """One line for each row of the input, in its order."""
    own = fit.predict_proba(data)[np.arange(len(data)), fit.labels_]
    found = pd.DataFrame({"cluster": pd.array(fit.labels_, "Int64"), "probability": own})
    rows = np.arange(1, len(has_values) + 1)
    return found.set_axis(rows[has_values]).reindex(rows).rename_axis("row").reset_index()


def _listed(values: pd.Series) -> list[float | None]:
    return [None if np.isnan(value) else value for value in values.tolist()]


def _summary(fit: DPMixture, data: pd.DataFrame) -> dict[str, Any]:
    members = [data[fit.labels_ == label] for label in range(fit.n_clusters_)]
    num_chains, num_sweeps = fit.trace_["num_clusters"].shape
    return {
        "n_clusters": fit.n_clusters_,
        "clusters": [
            {"size": len(rows), "mean": _listed(rows.mean()), "sd": _listed(rows.std(ddof=0))}
            for rows in members
        ],
        "n_clusters_posterior": {k: p for k, p in enumerate(fit.n_clusters_probs_.tolist()) if p},
        "concentration": fit.concentration_,
        "converged": fit.converged_,
        "rhat": {name: value if np.isfinite(value) else None for name, value in fit.rhat_.items()},
        "ess": fit.ess_,
        "chains": num_chains,
        "sweeps": num_sweeps,
        "seed": fit.random_state,
        "version": __version__,
    }
