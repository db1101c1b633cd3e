"""``msb-jax smooth``: fit a histogram, and write its probabilities, a summary and a figure."""

import json
import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from msb_jax import __version__, plots
from msb_jax.cli._categories import Categories, categorise
from msb_jax.cli._observations import read_observations
from msb_jax.cli._output import results, unused_folder
from msb_jax.cli._report import abridge, describe_smoothing
from msb_jax.estimators import MSBSmoother

_FILES = ("probabilities.csv", "summary.json", "smoothed.png")
_MOST_PRINTED = 40


def run(
    file: Path,
    column: str,
    counts: str | None,
    period: float | None,
    width: float | None,
    rate: float | None,
    header: bool | None,
    out: Path | None,
    seed: int,
    force: bool,
) -> None:
    values, weights, origin, missing = read_observations(file, header, column, counts)
    unit = "" if origin is None else {"M": " months", "D": " days"}[origin.freqstr]
    if unit and width and width % 1:
        raise ValueError(f"--width must be a whole number of{unit}.")
    categories = categorise(values, period, width, is_counted=counts is not None)
    totals = np.bincount(categories.members, weights, len(categories.values)).astype(int)
    table = _label(categories, origin).assign(count=totals)
    out = out or unused_folder("msb-jax-smooth")
    with results(out, _FILES, force=force, source=file) as folder:
        kind = "bins" if categories.are_bins else "categories"
        print(
            f"{values.name}: {totals.sum():,} observations in {len(totals)} {kind}, "
            f"{categories.step:g}{unit} apart on a {'cycle' if period else 'line'}, "
            f"on the {jax.default_backend().upper()}",
            flush=True,
        )
        if missing:
            print(f"Lines left out, as they have no value: {abridge(missing)}", flush=True)
        _warn_of_surprises(values, totals, period if origin is None else None)
        fit = MSBSmoother("cycle" if period else "path", rate, seed).fit(totals)
        low, high = fit.interval(0.9)
        table = table.assign(probability=fit.probabilities_, lower_90=low, upper_90=high)
        table.to_csv(folder / "probabilities.csv", index=False)
        reading = {"file": file.name, "column": values.name, "lines_left_out": missing}
        layout = {"categories": len(totals), "step": categories.step, "period": period}
        summary = {**reading, "observations": int(totals.sum()), **layout, **_summary(fit)}
        (folder / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")

        figure = Figure(figsize=(9, 4.5), layout="constrained")
        centres = _as_read(categories.values + categories.are_bins * categories.step / 2, origin)
        centres = centres if origin is None else centres.to_timestamp()
        axis = plots.smoothed(figure.subplots(), totals, fit.draws_, centres)
        axis.set_xlabel(str(values.name), parse_math=False)
        figure.savefig(folder / "smoothed.png", dpi=130)
    if len(table) <= _MOST_PRINTED:
        digits = dict.fromkeys(table.columns[-3:], "{:.4g}".format)
        print(table.to_string(index=False, formatters=digits))
    print(describe_smoothing(fit))
    print(f"Wrote {', '.join(_FILES)} to {out}")


def _warn_of_surprises(values: pd.Series, totals: np.ndarray, period: float | None) -> None:
    if period and (outside := values[values.abs() > period]).size:
        warnings.warn(
            f"Values beyond one period were wrapped: {outside.size:,} in all, of which the "
            f"first is {outside.iloc[0]:g}, on line {outside.index[0]}.",
            stacklevel=1,
        )
    if (totals == 0).mean() > 0.6 and totals.sum() > 10 * len(totals):
        warnings.warn(
            f"{(totals == 0).sum()} of the {len(totals)} categories never occur. If they cannot, "
            "pass --width, or number the real categories 1, 2, 3, ...",
            stacklevel=1,
        )


def _label(categories: Categories, origin: Any) -> pd.DataFrame:
    starts = categories.values
    if not categories.are_bins:
        return pd.DataFrame({"value": _as_read(starts, origin)})
    ends = np.append(starts[1:], float(f"{starts[-1] + categories.step:.15g}"))
    return pd.DataFrame({"from": _as_read(starts, origin), "below": _as_read(ends, origin)})


def _as_read(values: np.ndarray, origin: Any) -> Any:
    """Dates, whole numbers or fractions."""
    if origin is not None:
        ordinals = origin.ordinal + np.floor(values + 0.5).astype(int)
        return pd.PeriodIndex.from_ordinals(ordinals, freq=origin.freq)
    return values.astype(int) if np.all((values % 1 == 0) & (abs(values) < 1e15)) else values


def _summary(fit: MSBSmoother) -> dict[str, Any]:
    error = fit.log_evidence_error_
    return {
        "rate": fit.rate_,
        "rate_90": fit.rate_interval(0.9).tolist(),
        "log_evidence": fit.log_evidence_,
        "log_evidence_error": error if np.isfinite(error) else None,
        "log_bayes_factor": fit.log_bayes_factor_,
        "methods": fit.methods_,
        "converged": fit.converged_,
        "seed": fit.random_state,
        "version": __version__,
    }
