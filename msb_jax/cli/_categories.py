"""Values as evenly spaced categories, among which those that never occur keep their place."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from msb_jax.inference.msb.limits import MAX_STATES
from msb_jax.tables._cells import where

_MOST_UNASKED = 400  # more categories than this are binned, unless the file has binned them
_USUAL_BINS = 40
_ODDS_AGAINST_CHANCE = 64
_SLACK = 0.02  # of a step, for steps such as 1/3 that a file must round


class Categories(NamedTuple):
    values: np.ndarray  # of each category, or the lower end of each bin
    step: float
    are_bins: bool
    members: np.ndarray  # the category of each row


def categorise(
    values: pd.Series, period: float | None, width: float | None, is_counted: bool
) -> Categories:
    """Use the values' own spacing if it makes few enough categories, and bins if not."""
    numbers = values.to_numpy()
    if width is None:
        step = _spacing(numbers, period, MAX_STATES if is_counted else _MOST_UNASKED, is_counted)
        if step is not None:
            return points(numbers, period, step)
        if is_counted:
            raise ValueError(
                f"The values of {values.name!r}, from {numbers.min():g} to {numbers.max():g}, do "
                f"not fall on {MAX_STATES:,} or fewer even steps. Correct them, or pass --width."
            )
        width = _usual_width(values, period)
    return _bins(numbers, period, width)


def _spacing(
    numbers: np.ndarray, period: float | None, most: int, is_counted: bool = False
) -> float | None:
    distinct = np.unique(numbers)
    offsets = distinct - distinct[0]
    if period:
        offsets = np.append(offsets % period, period)
    extent = offsets.max()
    if extent == 0:
        raise ValueError(f"Every value is {distinct[0]:g}, so there is nothing to smooth.")
    if unit := _last_digit(np.append(distinct, period or 0)):
        whole = np.unique(np.rint(offsets / unit).astype(int))
        gaps = np.diff(whole)
        if period and 5 <= len(gaps) <= most and gaps.min() >= 5 and np.ptp(gaps) == 1:
            return extent / len(gaps)  # as with compass points in whole degrees
        # A common factor counts only if it is no coincidence: 1, 3 and 5 leave room for 2 and 4.
        factor = int(np.gcd.reduce(whole))
        trials = min(2 * (len(gaps) - bool(period)), 10 if is_counted else len(numbers) - 1, 10)
        is_meant = factor**trials >= _ODDS_AGAINST_CHANCE
        if extent / unit <= most and not is_meant:
            return unit
        if extent / unit / factor <= most:
            return unit * factor
    if unit == 1 and not period:
        return None
    return _rounded_step(offsets, unit, most)


def _rounded_step(offsets: np.ndarray, unit: float | None, most: int) -> float | None:
    """A step such as 1/3, whose multiples the file gives to the nearest ``unit``."""
    gaps, extent = np.diff(np.unique(offsets)), offsets.max()
    num_steps = round(extent / gaps[gaps > extent * 1e-9].min(initial=extent))
    step = extent / num_steps
    error = np.abs(offsets - step * np.rint(offsets / step)).max()
    return step if error < min(_SLACK * step, unit or step) and 3 < num_steps <= most else None


def _last_digit(numbers: np.ndarray) -> float | None:
    """The power of ten, from 1 down, of which all are multiples."""
    for digits in range(16):
        scaled = numbers * 10**digits
        largest = np.abs(scaled).max()
        if largest < 1e13 and np.allclose(scaled, np.rint(scaled), 0, 1e-14 * largest):
            return 10.0**-digits
    return None


def points(numbers: np.ndarray, period: float | None, step: float) -> Categories:
    first = numbers.min()
    if period:
        is_from_one = first > 0 and (numbers.max() == period or (period, step) == (12, 1))  # months
        first = step if is_from_one else first - step * math.floor(first / step + _SLACK)
    members = np.rint((numbers - first) / step).astype(int)
    size = round(period / step) if period else members.max() + 1
    return Categories(_labels(first, step, size), step, False, members % size)


def _bins(numbers: np.ndarray, period: float | None, width: float) -> Categories:
    places = np.floor(numbers / width + 1e-9)
    first, size = (0, period / width) if period else (places.min(), np.ptp(places) + 1)
    if size > MAX_STATES:
        raise ValueError(
            f"A width of {width:g} makes {size:,.0f} bins, and the limit is {MAX_STATES:,}."
        )
    if abs(size - round(size)) > 1e-6:
        raise ValueError(f"--period {period:g} is not a multiple of --width {width:g}.")
    size = round(size)
    members = ((places - first) % size).astype(int)
    return Categories(_labels(first * width, width, size), width, True, members)


def _usual_width(values: pd.Series, period: float | None) -> float:
    """A round width that holds equally many of the values that the file could have recorded."""
    distinct = np.unique(values)
    step = _spacing(values.to_numpy(), period, 10**6)
    if period:
        steps = round(period / step) if step else 0
        fitting = [size for size in (36, 24, 48, 40, *range(20, 100)) if steps % size == 0]
        return period / (fitting[0] if fitting else 36)
    rough, unit = np.ptp(distinct) / _USUAL_BINS, step or 1.0
    power = unit * 10.0 ** math.floor(math.log10(rough / unit))
    width = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    is_crowded = np.ptp(np.quantile(distinct, [0.2, 0.8])) < width
    if is_crowded and np.diff(distinct).max() > np.ptp(distinct) / 2:
        line = (values - values.median()).abs().idxmax()
        raise ValueError(
            f"{values[line]:g} {where(values, line)}, is so far from the "
            "rest that they would share a bin or two. Correct it, or pass --width."
        )
    return width


def _labels(first: float, step: float, size: int) -> np.ndarray:
    """Rounded, so that three steps of 0.1 print as 0.3."""
    return np.round(first + step * np.arange(size), 6 - math.floor(math.log10(step))) + 0.0
