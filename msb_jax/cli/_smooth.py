"""``msb-jax smooth``: fit a histogram, and write its probabilities, a summary and a figure."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from msb_jax import plots
from msb_jax.cli import _input, _output
from msb_jax.cli._categories import Categories, categorise, points
from msb_jax.cli._observations import Observations, observations
from msb_jax.cli._report import abridge, describe_smoothing, device, printable, provenance
from msb_jax.estimators import MSBSmoother
from msb_jax.tables._cells import TEXT, where

_FILES = ("probabilities.csv", "smoothed.png", "summary.json")
_MOST_PRINTED = 40
_UNITS = {"M": " months", "D": " days"}


def run(options: Namespace) -> dict[str, Any]:
    out = options.out or _output.unused_name("smooth")
    with _output.results(out, _FILES, options.force, [options.file]) as folder:
        source = _input.read(options.file, options)
        seen = observations(source, options.column, options.counts, options.order, options.period)
        categories = _categories(seen, options.width)
        totals = np.bincount(categories.members, seen.counts, len(categories.values)).astype(int)
        print(_input.describe(options.file, source))
        print(_layout(seen, categories, totals.sum()))
        if seen.missing:
            unit = f"{seen.values.index.name.title()}s"
            print(f"{unit} left out, as they have no value: {abridge(seen.missing)}")
        _warn_of_surprises(seen.values, totals, seen.period)

        print(f"Smoothing on the {device()}")
        graph = "cycle" if seen.period else "path"
        fit = MSBSmoother(graph, options.rate, options.seed, progress_bar=True).fit(totals)
        low, high = fit.interval(0.9)
        table = _label(categories, seen).assign(
            count=totals, probability=fit.probabilities_, lower_90=low, upper_90=high
        )
        if len(table) <= _MOST_PRINTED:
            digits = dict.fromkeys(table.columns[-3:], "{:.4g}".format)
            print(table.to_string(index=False, formatters=digits))
        print(describe_smoothing(fit))

        _output.write_csv(table, folder / "probabilities.csv")
        _figure(fit, totals, categories, seen).savefig(folder / "smoothed.png", dpi=130)
        summary = {
            "file": options.file.name,
            "column": seen.values.name,
            "lines_left_out": seen.missing,
            "observations": int(totals.sum()),
            "categories": len(totals),
            "step": float(categories.step),
            "period": seen.period,
            **_summary(fit),
            **provenance(options.seed, [out / name for name in _FILES]),
        }
        _output.write_json(summary, folder / "summary.json")
    return summary


def _categories(seen: Observations, width: float | None) -> Categories:
    if seen.levels is not None:
        if width is not None:
            raise ValueError("Named categories cannot be binned, so leave out --width.")
        return Categories(np.arange(len(seen.levels)), 1, False, seen.values.to_numpy(int))
    if seen.origin is not None and width and width % 1:
        raise ValueError(f"--width must be a whole number of{_UNITS[seen.origin.freqstr]}.")
    if seen.are_hours and width is None and (seen.values % 1).any():
        for step in (0.5, 0.25):
            if not (seen.values % step).any():
                return points(seen.values.to_numpy(), seen.period, step)
        width = 1
    return categorise(seen.values, seen.period, width, is_counted=seen.counts is not None)


def _layout(seen: Observations, categories: Categories, total: int) -> str:
    unit = " h" * seen.are_hours if seen.origin is None else _UNITS[seen.origin.freqstr]
    return (
        f"{printable(seen.values.name)}: {total:,} observations in {len(categories.values)} "
        f"{'bins' if categories.are_bins else 'categories'}"
        + f", {categories.step:g}{unit} apart" * (seen.levels is None)
        + f" on a {'cycle' if seen.period else 'line'}"
    )


def _figure(
    fit: MSBSmoother, totals: np.ndarray, categories: Categories, seen: Observations
) -> Figure:
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    centres = _as_read(categories.values + categories.are_bins * categories.step / 2, seen.origin)
    states = seen.levels or (centres if seen.origin is None else centres.to_timestamp())
    plots.smoothed(figure.subplots(), totals, fit.draws_, states, name=seen.values.name)
    return figure


def _warn_of_surprises(values: pd.Series, totals: np.ndarray, period: float | None) -> None:
    if period and (outside := values[values.abs() > period]).size:
        warnings.warn(
            f"Values beyond one period were wrapped: {outside.size:,} in all, of which the "
            f"first is {outside.iloc[0]:g}, {where(values, outside.index[0])}.",
            stacklevel=1,
        )
    if (totals == 0).mean() > 0.6 and totals.sum() > 10 * len(totals):
        warnings.warn(
            f"{(totals == 0).sum()} of the {len(totals)} categories never occur. If they cannot, "
            "pass --width, or number the real categories 1, 2, 3, ...",
            stacklevel=1,
        )


def _label(categories: Categories, seen: Observations) -> pd.DataFrame:
    if seen.levels is not None:
        return pd.DataFrame({"value": seen.levels}, dtype=TEXT)
    starts = categories.values
    ends = np.append(starts[1:], float(f"{starts[-1] + categories.step:.15g}"))
    edges = {"from": starts, "below": ends} if categories.are_bins else {"value": starts}
    table = pd.DataFrame({name: _as_read(values, seen.origin) for name, values in edges.items()})
    return table if seen.origin is None else table.astype(str).astype(TEXT)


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
        "converged": bool(fit.converged_),
    }
