"""A table of text, and its columns as numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from msb_jax._core.checks import is_count
from msb_jax.tables import _cells
from msb_jax.tables._names import find_name

_CELLS_JUDGED = 20_000  # for the decimal mark


@dataclass(frozen=True)
class Table:
    """What `read` found in a file.

    Attributes:
        cells: the trimmed text of every cell, indexed by the file's own line or row numbers. A
            column with no name is called "column N".
        separator: that of a delimited file, or else None.
        sheet: that of a workbook, or else None.
        decimal: the decimal mark, if it was given.
    """

    cells: pd.DataFrame
    separator: str | None = None
    sheet: str | None = None
    decimal: str | None = None

    def column(self, name: str) -> pd.Series:
        """A column's text. The name's letter case, spaces, dots and underscores may differ."""
        if name in self.cells:
            return self.cells[name]
        return self.cells.iloc[:, find_name(name, list(self.cells), "column")]

    def numbers(self, names: Sequence[str], remedy: str = "") -> pd.DataFrame:
        """Columns as floats, with NaN for missing cells.

        Any other cell that is not a number raises a ValueError, which ends with ``remedy``.
        """
        columns = [self.column(name) for name in names]
        if (mark := self.decimal) is None:
            chosen = self.cells[[cells.name for cells in columns]]
            usual = "," if self.separator == ";" else "."
            mark = _decimal_mark(chosen) or _decimal_mark(self.cells) or usual
            for cells in columns:
                _cells.require_one_reading(cells, mark)
        numbers = {cells.name: _cells.to_numbers(cells, mark, remedy) for cells in columns}
        return pd.DataFrame(numbers, self.cells.index)

    def counts(self, names: Sequence[str]) -> pd.DataFrame:
        """As `numbers`, for columns that must be whole and not negative."""
        columns = [self.column(name) for name in names]
        for cells in columns if self.decimal is None else []:
            _cells.require_one_reading(cells, None)
        counts = self.numbers(names)
        for name, values in counts.items():
            fault = "is not a count: whole and not negative"
            _cells.require_cells(self.cells[name], is_count(values) | values.isna(), fault)
        return counts


def _decimal_mark(cells: pd.DataFrame) -> str | None:
    rows = cells.iloc[:: cells.size // _CELLS_JUDGED + 1]
    return _cells.decimal_mark(rows.to_numpy().ravel().tolist())
