"""One column of a table as observations, with their counts if another column holds them."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from msb_jax.cli import _calendar
from msb_jax.inference.msb.limits import MAX_TOTAL_COUNT
from msb_jax.tables import Table, _cells
from msb_jax.tables._names import folded

_MOST_CODES = 3  # such as 999. More values than this beyond a period are meant to be wrapped


class Observations(NamedTuple):
    values: pd.Series  # by line number
    counts: pd.Series | None
    missing: list[int]  # the lines that have no value
    period: float | None
    origin: pd.Period | None = None  # for dates, the day or month from which the values count
    levels: Sequence[str] | None = None  # for text, the categories that the values number
    are_hours: bool = False


def observations(
    table: Table, column: str, counts: str | None, order: Sequence[str] | None, period: float | None
) -> Observations:
    cells = table.column(column)
    absent = _cells.missing(cells) & ~cells.str.lower().isin([x.lower() for x in order or []])
    missing = cells.index[absent & (table.cells != "").any(axis=1)].tolist()
    table, cells = (
        Table(table.cells[~absent], table.separator, decimal=table.decimal),
        cells[~absent],
    )
    if cells.empty:
        raise ValueError(f"Column {cells.name!r} has no values.")
    found = Observations(
        cells, _counts(table, counts, cells.name) if counts else None, missing, period
    )

    if order is None and _cells.is_numeric(_cells.sample(cells)):
        values = table.numbers([cells.name])[cells.name]
        if period and values[is_far := values.abs() > 1.5 * period].nunique() <= _MOST_CODES:
            fault = f"is far beyond --period {period:g}. Empty it if it stands for a missing value"
            _cells.require_cells(cells, ~is_far, fault)
        return found._replace(values=values)
    if levels := order or _calendar.named_cycle(cells):
        if period not in (None, len(levels)):
            raise ValueError(f"There are {len(levels)} categories, so --period must be that.")
        period = period if order else len(levels)
        return found._replace(values=_numbered(cells, levels), period=period, levels=levels)
    dates, hours = _calendar.split_stamps(cells)
    if hours is not None and (dates is None or (period == 24 and hours.any())):
        if period not in (None, 24):
            raise ValueError("Times of day are counted in hours, so --period must be 24.")
        return found._replace(values=hours, period=24, are_hours=True)
    if dates is None:
        raise ValueError(
            f"Column {cells.name!r} holds text, such as {_cells.quoted(cells.iloc[0])}. List its "
            "categories in --order, or use plain numbers, or dates written as 2024-12-31."
        )
    if period is not None:
        values, levels = _calendar.fold(dates, period)
        return found._replace(values=values, levels=levels)
    values, origin = _calendar.count_periods(dates)
    return found._replace(values=values, origin=origin)


def _numbered(cells: pd.Series, levels: Sequence[str]) -> pd.Series:
    if len(set(levels)) < len(levels):
        raise ValueError("--order names a category twice.")
    loose = [folded(level) for level in levels]
    places = {name: place for place, name in enumerate(loose) if loose.count(name) == 1}
    found = {x: levels.index(x) if x in levels else places.get(folded(x)) for x in cells.unique()}
    values = cells.map(found).astype(float)
    _cells.require_cells(cells, values.notna(), f"is not one of {', '.join(levels)}")
    return values


def _counts(table: Table, name: str, values_name: str) -> pd.Series:
    cells = table.column(name)
    if cells.name == values_name:
        raise ValueError("--column and --counts must name different columns.")
    _cells.require_cells(
        cells, ~_cells.missing(cells), "is a missing count. Write 0 if none was seen"
    )
    counts = table.counts([cells.name])[cells.name]
    fault = f"is above the limit of {MAX_TOTAL_COUNT:.0e}"
    _cells.require_cells(cells, counts <= MAX_TOTAL_COUNT, fault)
    return counts
