"""Columns of numbers with so few values that they are modelled as categories."""

import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

_LEAST_ROWS = 20


def find(table: pd.DataFrame, places: Collection[int], *, is_stream: bool) -> dict[int, list[Any]]:
    """The values of each such column among ``places``."""
    found = {place: _few_values(table.iloc[:, place], is_stream) for place in places}
    # Three values, such as years, are a coarse measurement, unless nothing finer is measured.
    most = 3 if all(found.values()) and table.shape[1] > 1 else 2
    return {place: values for place, values in found.items() if 1 < len(values) <= most}


def nearest(cells: pd.Series, known: list[float], *, is_training: bool) -> pd.Series:
    """Each number at the nearest value that the fit saw. Only rounding passes unremarked."""
    known, numbers = sorted(known), cells.to_numpy()
    found = np.array(known)[np.searchsorted(np.convolve(known, [0.5, 0.5], "valid"), numbers)]
    if (unseen := numbers[np.abs(found - numbers) > 1e-6 * np.abs(found)]).size:
        fault = (
            f"Column {cells.name!r} had only the values {known} in the fit, but now has "
            f"{unseen[0]:g}. For a measurement, use family={{{cells.name!r}: 'gaussian'}}."
        )
        if is_training:
            raise ValueError(fault)
        warnings.warn(f"{fault} It counts as the nearest of those.", stacklevel=5)
    return pd.Series(np.where(np.isnan(numbers), np.nan, found), name=cells.name)


def _few_values(cells: pd.Series, is_stream: bool) -> list[Any]:
    """The values of flags, or of a long column with up to three at even steps; or else none."""
    if types.infer_dtype(cells) == "boolean":
        return [False, True]
    if len(cells) < _LEAST_ROWS or cells.iloc[:_LEAST_ROWS].nunique() > 3:
        return []
    distinct = cells.dropna().drop_duplicates().astype(object)
    values = pd.to_numeric(distinct, errors="coerce").to_numpy(float)
    if len(values) > is_stream and set(values) <= {0, 1}:  # a first batch of zeros proves nothing
        return [0.0, 1.0]
    if len(values) > 3 or cells.dtype.kind not in "fiu" or not np.isfinite(values).all():
        return []
    is_even = len(values) < 3 or np.isclose(values.mean(), np.median(values), rtol=1e-9, atol=0)
    return sorted(values.tolist()) if is_even else []
