"""The rows of an Excel sheet. pandas would turn an error such as #DIV/0! into a missing value."""

import itertools
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from msb_jax.tables._cells import is_number
from msb_jax.tables._header import Row
from msb_jax.tables._layout import HEAD
from msb_jax.tables._limits import require_within
from msb_jax.tables._names import find_name

_DAMAGE = (zipfile.BadZipFile, zlib.error, AttributeError, KeyError, SyntaxError, TypeError)


def read_sheet(path: Path, name: str | None, decimal: str) -> tuple[str, Iterator[Row]]:
    """The sheet's name, and its rows down to the last that has a value, all of one width."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            require_within(path, size=sum(entry.file_size for entry in archive.infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # of the styles and charts that it skips
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book,
        ):
            sheet = _choose(book.worksheets, name)
            rows, width, last = [], 0, 0
            for number, cells in enumerate(_cells(sheet, decimal), 1):
                rows.append(cells)
                width, last = max(width, len(cells)), number if cells else last
                require_within(path, cells=width * last)
    except _DAMAGE as error:
        raise ValueError(
            f"{path} is not an Excel workbook, or is damaged or encrypted ({error})."
        ) from None
    return sheet.title, enumerate((row + [""] * (width - len(row)) for row in rows[:last]), 1)


def _choose(sheets: list[Any], name: str | None) -> Any:
    names = [sheet.title for sheet in sheets]
    if name is not None:
        return sheets[find_name(name, names, "sheet")]
    heads = {
        s: list(itertools.islice(_cells(s), HEAD)) for s in sheets if s.sheet_state == "visible"
    }
    filled = [sheet for sheet, rows in heads.items() if any(rows)] or sheets[:1]
    numeric = [s for s in filled if any(map(is_number, itertools.chain(*heads.get(s, []))))]
    if len(found := numeric or filled) != 1:
        raise ValueError(f"Choose a sheet with --sheet. They are {', '.join(map(repr, names))}.")
    return found[0]


def _cells(sheet: Any, decimal: str = ".") -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state them wrongly
    for values in sheet.iter_rows(values_only=True):
        values = [str(x).replace(".", decimal) if isinstance(x, float) else x for x in values]
        cells = ["" if value is None else str(value) for value in values]
        while cells and not cells[-1]:
            cells.pop()
        yield cells
