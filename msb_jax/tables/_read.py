"""From a file of any supported kind to a table."""

import csv
import os
from pathlib import Path
from typing import Literal

import pandas as pd
from tqdm.auto import tqdm

from msb_jax.tables import _delimited, _layout
from msb_jax.tables._cells import is_number
from msb_jax.tables._limits import require_within
from msb_jax.tables._parquet import read_parquet
from msb_jax.tables._table import Table
from msb_jax.tables._workbook import read_sheet


def read(
    path: str | os.PathLike,
    *,
    header: bool | None = None,
    sheet: str | None = None,
    decimal: Literal[".", ","] | None = None,
    encoding: str = "utf-8-sig",
    progress_bar: bool = False,
) -> Table:
    """Read an .xlsx or .parquet file, or text split by commas, semicolons, tabs, bars or spaces.

    Blank lines and titles above the table are skipped. Where a file can be read in two ways, a
    ValueError names the place and the option that settles it.

    Args:
        header: whether the table starts with column names.
        sheet: the name of a workbook's sheet. By default it is the only one with numbers.
        decimal: the decimal mark of numbers held as text. The other may separate thousands.
        encoding: that of a text file.
        progress_bar: count the rows of a long text file on standard error.
    """
    path, separator = Path(path), None
    require_within(path, size=path.stat().st_size)
    if not path.is_file():
        raise ValueError(f"{path} is a folder or a pipe, not a file.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', not {decimal!r}.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheet, rows = read_sheet(path, sheet, decimal or ".")
        cells = _layout.arrange(path, rows, "row", header)
    elif sheet is not None:
        raise ValueError(f"{path} is not an Excel workbook, so it has no sheets.")
    elif path.suffix.lower() in (".parquet", ".pq"):
        cells = read_parquet(path, decimal or ".")
    else:
        cells, separator = _read_text(path, header, decimal, encoding, progress_bar)
    if cells.empty:
        raise ValueError(f"{path} has no rows.")
    _layout.refuse_totals(cells)
    return Table(cells, separator, sheet, decimal)


def read_counts(path: str | os.PathLike) -> pd.DataFrame:
    """Counts under a header, indexed by a first column that names the rows. NaN is missing."""
    table = read(path, header=True)
    table = Table(table.cells[(table.cells != "").any(axis=1)], table.separator)
    first, *names = table.cells.columns
    labels = table.cells[first]
    # Numbers serve as names if they rise, as ratings do. Repeated names have been extended.
    leads = pd.to_numeric(pd.Series([name.partition(" column ")[0] for name in names]), "coerce")
    if is_number(first) or (leads.notna().all() and (leads.diff() <= 0).any()):
        raise ValueError(f"{path} needs a header that names its columns.")
    if not names or (labels.duplicated().any() and labels.str.isdecimal().all()):
        raise ValueError(
            f"The first column of {path} must name the rows, and the rest hold counts."
        )
    counts = table.counts(names).set_axis(labels.tolist())
    if counts.isna().all(axis=None):
        raise ValueError(f"Every count in {path} is missing.")
    return counts


def _read_text(
    path: Path, header: bool | None, decimal: str | None, encoding: str, progress_bar: bool
) -> tuple[pd.DataFrame, str]:
    try:
        separator = _delimited.separator_of(path, encoding, decimal)
        rows = _delimited.rows_of(path, encoding, separator)
        with tqdm(
            rows, "Reading", unit=" rows", delay=1, leave=False, disable=not progress_bar
        ) as bar:
            return _layout.arrange(path, iter(bar), "line", header), separator
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig').upper()} text. Save it as 'CSV UTF-8', "
            ".xlsx or .parquet, or pass its --encoding, such as cp1252 or utf-16."
        ) from None
    except csv.Error as error:
        raise ValueError(f"{path} is not a table: {error}.") from None
