"""Dates, times of day, and the names of days and months."""

import calendar

import pandas as pd

from msb_jax.tables._cells import require_cells

_TIME = r"(\d{1,2}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([AaPp][Mm])?"
_STAMP = rf"^(.*?)(?:(?:^|[ T])({_TIME})(?:Z| ?[-+]\d\d:?\d\d| UTC)?)?$"
_FORMATS = [
    "%Y-%m-%d", "%Y/%m/%d", "%Y-%m", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", "%d %B %Y",
    "%d-%b-%Y", "%d-%m-%Y", "%m-%d-%Y", "%b %d, %Y", "%B %d, %Y",
]  # fmt: skip
_CYCLES = [
    list(filter(None, names))
    for names in (calendar.day_abbr, calendar.day_name, calendar.month_abbr, calendar.month_name)
]


def named_cycle(cells: pd.Series) -> list[str] | None:
    """The days of the week or the months, if most cells name one."""
    titled = cells.str.title()
    names = max(_CYCLES, key=lambda names: titled.isin(names).sum())
    return names if titled.isin(names).mean() > 0.5 else None


def fold(dates: pd.Series, period: float) -> tuple[pd.Series, list[str]]:
    """Each date's place among the weekdays or the months, and their names."""
    if period == 7:
        return dates.dt.day_of_week.astype(float), _CYCLES[0]
    if period == 12:
        return dates.dt.month - 1.0, _CYCLES[2]
    raise ValueError(
        "Dates take --period 7 for weekdays or 12 for months, and 24 if they have times of day."
    )


def split_stamps(cells: pd.Series) -> tuple[pd.Series | None, pd.Series | None]:
    """The dates and the hours of the day as they are written, each None if few cells have one."""
    day, clock, hours, minutes, seconds, half = (
        part for _, part in cells.astype(object).str.extract(_STAMP).items()
    )
    if clock.notna().mean() <= 0.5:
        return _dates(cells, day), None
    require_cells(cells, clock.notna(), "has no time of day")
    hours, is_pm = hours.astype(float), half.isin(["PM", "pm", "Pm", "pM"])
    require_cells(cells, hours <= half.isna().map({True: 24, False: 12}), "is not a time of day")
    hours = hours.where(half.isna(), hours % 12 + 12 * is_pm)
    hours += minutes.astype(float) / 60 + seconds.astype(float).fillna(0) / 3600
    return _dates(cells, day), hours.rename(cells.name)


def count_periods(dates: pd.Series) -> tuple[pd.Series, pd.Period]:
    """Days since the first date, or months if all fall on one day of their months."""
    if dates.nunique() == 1:
        raise ValueError("Every date is the same. For the times of day, pass --period 24.")
    are_months = dates.dt.day.nunique() == 1 or dates.dt.is_month_end.all()
    periods = dates.dt.to_period("M" if are_months else "D")
    return (periods.astype("int64") - periods.min().ordinal).astype(float), periods.min()


def _dates(cells: pd.Series, days: pd.Series) -> pd.Series | None:
    distinct = days.drop_duplicates()
    readings = {form: pd.to_datetime(distinct, format=form, errors="coerce") for form in _FORMATS}
    best, second = sorted(readings.values(), key=lambda dates: -dates.count())[:2]
    if 2 * best.count() < len(distinct):
        return None
    dates = days.map(best.set_axis(distinct)).rename(cells.name)
    require_cells(cells, dates.notna(), "is not a date like the others")
    if second.notna().all():
        fault = "may have its day or its month first. Write dates as 2024-12-31"
        require_cells(cells, second == best, fault)
    return dates
