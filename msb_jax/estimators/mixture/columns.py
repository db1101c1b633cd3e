"""From the table that a user passes to an array of numbers (columns, rows), and back."""

import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.utils import check_array

from msb_jax.families._categories import MAX_CATEGORIES

_MANY_VALUES = 20


class Columns(NamedTuple):
    names: list[Any]
    categories: list[list[Any] | None]  # None for a column of numbers

    @classmethod
    def of(cls, table: pd.DataFrame, categorical: Collection[int]) -> "Columns":
        """``categorical`` are the places of columns to treat so even if they hold numbers."""
        categories = [
            _categories(cells) if place in categorical or _is_text(cells) else None
            for place, (_, cells) in enumerate(table.items())
        ]
        return cls([_plain(name) for name in table.columns], categories)

    def encode(self, table: pd.DataFrame) -> np.ndarray:
        """Categories become their places in the list, and missing cells NaN."""
        encoded = np.empty(table.shape[::-1])
        for place, (_, cells) in enumerate(table.items()):
            known = self.categories[place]
            encoded[place] = _numbers(cells) if known is None else _codes(cells, known)
        return encoded

    def decode(self, cells: np.ndarray, is_frame: bool) -> Any:
        """A data frame, or an array, which holds objects if any category is not a number."""
        columns = {
            place: values if known is None else pd.Series(known).to_numpy()[values.astype(int)]
            for place, (values, known) in enumerate(zip(cells, self.categories, strict=True))
        }
        table = pd.DataFrame(columns).set_axis(self.names, axis=1)
        return table if is_frame else table.to_numpy()

    def fill(self, table: pd.DataFrame, cells: np.ndarray) -> pd.DataFrame:
        """A copy with its missing cells taken from ``cells``. Only integer types change."""
        table, decoded = table.copy(), self.decode(cells, is_frame=True)
        for place in np.flatnonzero(table.isna().any()):
            old, new = table.iloc[:, place], decoded.iloc[:, place].to_numpy()
            if isinstance(old.dtype, pd.CategoricalDtype):
                own = {_plain(value): value for value in old.cat.categories.tolist()}
                new = np.array([own.get(_plain(value), value) for value in new], object)
                old = old.cat.add_categories([x for x in pd.unique(new) if _plain(x) not in own])
            elif old.dtype.kind in "iuf":
                old = old.astype(float if self.categories[place] is None else object)
            elif old.dtype.kind == "b":
                new = new.astype(bool)
            old = old.copy()
            old[old.isna().to_numpy()] = new[old.isna().to_numpy()]
            table.isetitem(place, old)
        return table


def as_table(X: Any, may_be_text: bool) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame):
        kind = None if may_be_text else np.float64
        X = np.array(X, object) if may_be_text and isinstance(X, list) else X
        return pd.DataFrame(check_array(X, dtype=kind, ensure_all_finite=False), copy=False)
    if 0 in X.shape:
        raise ValueError(f"X needs at least one row and one column, but its shape is {X.shape}.")
    return X


def _is_text(cells: pd.Series) -> bool:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return True
    if not (types.is_object_dtype(cells) or types.is_string_dtype(cells)):
        return False
    distinct = pd.Series(cells.dropna().unique(), dtype=object)
    is_number = pd.to_numeric(distinct, errors="coerce").notna()
    # Many numbers and a stray word are numbers, and the word is reported.
    return not is_number.all() and is_number.sum() < max(_MANY_VALUES // 2, len(distinct) / 2)


def _categories(cells: pd.Series) -> list[Any]:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        values = cells.cat.categories.tolist()
    else:
        values = pd.factorize(cells, sort=True)[1].tolist()
    if len(values) > min(MAX_CATEGORIES, max(len(cells) // 2, _MANY_VALUES)):
        raise ValueError(
            f"Column {cells.name!r} has {len(values):,} categories in {len(cells):,} rows, so it "
            f"seems to hold names or free text. Leave it out; the limit is {MAX_CATEGORIES:,}, or "
            "half the rows."
        )
    return [_plain(value) for value in values]


def _codes(cells: pd.Series, known: list[Any]) -> np.ndarray:
    codes, values = pd.factorize(cells)
    places = {value: place for place, value in enumerate(known)}
    found = [_plain(value) for value in values.tolist()]
    if unknown := [value for value in found if value not in places]:
        warnings.warn(
            f"Column {cells.name!r} has {len(unknown):,} categories that the fit did not see, such "
            f"as {unknown[0]!r}. They count as missing.",
            stacklevel=5,
        )
    return np.array([places.get(value, np.nan) for value in found] + [np.nan], float)[codes]


def _numbers(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind in "mMc" or isinstance(cells.dtype, pd.PeriodDtype | pd.IntervalDtype):
        raise ValueError(
            f"Column {cells.name!r} holds {cells.dtype} values. Make them numbers or categories."
        )
    if cells.dtype.kind not in "fiub":
        numbers = pd.to_numeric(cells.astype(object), errors="coerce")
        if (stray := (numbers.isna() & cells.notna()).to_numpy()).any():
            raise ValueError(
                f"Column {cells.name!r} holds numbers, but row {stray.argmax()} has "
                f"{cells.iloc[stray.argmax()]!r}. Make it NaN if it stands for a missing value."
            )
        cells = numbers
    values = cells.to_numpy(float, na_value=np.nan)
    if (infinite := np.isinf(values)).any():
        raise ValueError(
            f"Column {cells.name!r} holds an infinity, in row {infinite.argmax()}. Make it NaN if "
            "it stands for a missing value."
        )
    return values


def _plain(value: Any) -> Any:
    """The value if JSON can hold it, and otherwise its text."""
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)
