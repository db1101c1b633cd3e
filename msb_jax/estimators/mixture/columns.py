"""From the table that a user passes to an array of numbers (columns, rows), and back."""

import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from msb_jax.estimators.mixture import flags
from msb_jax.families._categories import MAX_CATEGORIES

_MANY_VALUES = 20


class Columns(NamedTuple):
    names: list[Any]
    categories: list[list[Any] | None]  # None for a column of numbers

    @classmethod
    def of(
        cls,
        table: pd.DataFrame,
        categorical: Collection[int],
        auto: Collection[int],
        *,
        is_stream: bool,
    ) -> "Columns":
        """The columns at the places ``categorical`` are so, and those at ``auto`` may prove so."""
        categories = [
            _categories(cells) if place in categorical or _is_text(cells) else None
            for place, (_, cells) in enumerate(table.items())
        ]
        numeric = [place for place in auto if categories[place] is None]
        for place, values in flags.find(table, numeric, is_stream=is_stream).items():
            categories[place] = values
        return cls([_plain(name) for name in table.columns], categories)

    def encode(
        self, table: pd.DataFrame, auto: Collection[int], *, is_training: bool
    ) -> np.ndarray:
        """Categories become their places in the list, and missing cells NaN."""
        encoded = np.empty(table.shape[::-1])
        for place, (_, cells) in enumerate(table.items()):
            known = self.categories[place]
            is_flag = place in auto and list(map(type, known or [])) in ([float] * 2, [float] * 3)
            if known and is_flag and cells.infer_objects().dtype.kind in "fiu":
                cells = flags.nearest(
                    pd.Series(_numbers(cells), name=cells.name), known, is_training=is_training
                )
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
        """A copy with its missing cells taken from ``cells``. Types stay where they can."""
        table = table.copy()
        for place in np.flatnonzero(table.isna().any()):
            old, known = table.iloc[:, place], self.categories[place]
            gaps = old.isna().to_numpy()
            if known is None:
                filled = pd.Series(cells[place], old.index)
                keeps_type = old.dtype.kind == "f" or (
                    old.dtype.kind in "iu" and not any(cells[place] % 1)
                )
            else:
                is_category = isinstance(old.dtype, pd.CategoricalDtype)
                values = (
                    old.cat.categories.tolist() if is_category else old.dropna().unique().tolist()
                )
                own = {_plain(value): value for value in values}
                new = [known[int(code)] for code in cells[place, gaps]]
                filled = old.astype(object)
                filled[gaps] = [own.get(value, value) for value in new]
                keeps_type = all(value in own for value in new)
            table.isetitem(
                place, filled.astype(old.dtype) if keeps_type else filled.infer_objects()
            )
        return table


def as_table(X: Any, may_be_text: bool) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        if 0 in X.shape:
            raise ValueError(
                f"X needs at least one row and one column, but its shape is {X.shape}."
            )
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(np.ma.getmaskarray(X), np.nan, X.data)
    elif isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object):
        X = np.where(pd.isna(X := np.array(X, object)), np.nan, X)
        may_be_text |= any(isinstance(cell, str) for cell in X.flat)
    kind = None if may_be_text else np.float64
    return pd.DataFrame(check_array(X, dtype=kind, ensure_all_finite=False), copy=False)


def places_of(key: Any, names: list[Any]) -> list[int]:
    places = []
    for name in key if isinstance(key, tuple | range) else [key]:
        if name in names:
            places.append(names.index(name))
        elif isinstance(name, int | np.integer) and 0 <= name < len(names):
            places.append(int(name))
        else:
            raise ValueError(f"There is no column {name!r}. The columns are {names}.")
    return places


def _is_text(cells: pd.Series) -> bool:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        return True
    if cells.dtype.kind not in "OSU":
        return False
    distinct = pd.Series(cells.dropna().unique(), dtype=object)
    is_number = pd.to_numeric(distinct, errors="coerce").notna()
    # Many numbers and a stray word are numbers, and the word is reported.
    has_text = not is_number.all() or any(isinstance(value, str) for value in distinct)
    return has_text and is_number.sum() < max(_MANY_VALUES // 2, len(distinct) / 2)


def _categories(cells: pd.Series) -> list[Any]:
    if isinstance(cells.dtype, pd.CategoricalDtype):
        values = cells.cat.categories.tolist()
    else:
        values = pd.factorize(cells, sort=True)[1].tolist()
    if len(values) > MAX_CATEGORIES or cells.nunique() > max(len(cells) // 2, _MANY_VALUES):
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
