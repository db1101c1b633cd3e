"""The table that a command's options name."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from msb_jax import tables


def read(path: Path, options: Namespace, *, is_matrix: bool = False) -> tables.Table:
    """The names of a matrix are left among its cells."""
    marks: dict[str, Any] = {"point": ".", "comma": ","}
    return tables.read(
        path,
        header=False if is_matrix else options.header,
        sheet=options.sheet,
        decimal=marks.get(options.decimal),
        encoding=options.encoding,
        progress_bar=True,
    )


def describe(path: Path, table: tables.Table) -> str:
    sheet = f", sheet {table.sheet!r}" * (table.sheet is not None)
    return f"Read {len(table.cells):,} rows from {path.name}{sheet}"
