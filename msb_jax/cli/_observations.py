"""One column of a table as observations, with their counts if another column holds them."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from msb_jax._core.checks import is_count
from msb_jax.cli._columns import find_column
from msb_jax.cli._numbers import (
    GROUPED,
    decimal_mark,
    is_missing,
    is_numeric,
    require_cells,
    to_numbers,
)
from msb_jax.cli._table import read_table
from msb_jax.inference.msb.limits import MAX_TOTAL_COUNT

_DATE = r"\d{4}-\d\d-\d\d"


class Observations(NamedTuple):
    values: pd.Series  # by line number
    counts: pd.Series | None
    origin: pd.Period | None  # for dates, the day or month from which the values count
    missing: list[int]  # the lines that have no value


def read_observations(
    file: Path, header: bool | None, column: str, counts: str | None
) -> Observations:
    table, separator = read_table(file, header)
    names = [column] if counts is None else [column, counts]
    places = [find_column(name, list(table.columns)) for name in names]
    if len(set(places)) < len(places):
        raise ValueError("--column and --counts must name different columns.")
    absent = table.iloc[:, places[0]].map(is_missing)
    missing = table.index[absent & (table != "").any(axis=1)].tolist()
    cells, *others = (table.iloc[:, place][~absent] for place in places)
    if cells.empty:
        raise ValueError(f"Column {cells.name!r} has no values.")

    are_dates = cells.str.fullmatch(_DATE).mean() > 0.5
    if not are_dates and not is_numeric(cells):
        raise ValueError(
            f"Column {cells.name!r} holds text, such as {cells.iloc[0]!r}, which has no order. "
            "Use plain numbers, or dates written as 2024-12-31."
        )
    mark = decimal_mark([cells, *others], separator)
    values, origin = _dates(cells) if are_dates else (to_numbers(cells, mark), None)
    return Observations(values, _counts(others[0], mark) if others else None, origin, missing)


def _dates(cells: pd.Series) -> tuple[pd.Series, pd.Period]:
    """Days since the first date, or months if all fall on one day of their months."""
    dates = pd.to_datetime(cells, format="%Y-%m-%d", errors="coerce")
    require_cells(cells, dates.notna(), "is not a date written as 2024-12-31")
    are_months = dates.dt.day.nunique() == 1 or dates.dt.is_month_end.all()
    periods = dates.dt.to_period("M" if are_months else "D")
    return (periods.astype("int64") - periods.min().ordinal).astype(float), periods.min()


def _counts(cells: pd.Series, mark: str) -> pd.Series:
    require_cells(cells, ~cells.map(is_missing), "is a missing count. Write 0 if none was seen")
    require_cells(cells, ~cells.str.fullmatch(GROUPED), "has a separator. Write only its digits")
    counts = to_numbers(cells, mark)
    require_cells(cells, is_count(counts), "is not a count: whole and not negative")
    require_cells(cells, counts <= MAX_TOTAL_COUNT, f"is above the limit of {MAX_TOTAL_COUNT:.0e}")
    return counts
