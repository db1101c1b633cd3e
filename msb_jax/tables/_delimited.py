"""The rows of a delimited text file.

The standard reader splits them, as that of pandas pads a row that was cut short and loses count of
the lines.
"""

import csv
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msb_jax.tables._cells import is_number
from msb_jax.tables._header import Row
from msb_jax.tables._layout import HEAD
from msb_jax.tables._limits import require_within

# Commas come last, as they also occur inside the numbers of files with another separator.
_SEPARATORS = "\t;|,"
_BLOCK = 2**22


def separator_of(path: Path, encoding: str) -> str:
    with path.open(encoding=encoding) as file:
        lines = [line.strip(" ") for line in file.read(_BLOCK).split("\n", HEAD)[:HEAD]]

    def split(separator: str) -> list[list[str]]:
        reader = csv.reader(filter(None, lines), delimiter=separator, skipinitialspace=True)
        try:
            return list(reader)
        except csv.Error:  # the lines of a wide table, as one cell each, are too long
            return []

    for separator in _SEPARATORS:
        rows = split(separator)
        if 2 * sum(len(cells) > 1 for cells in rows) > len(rows):
            return separator
    rows = split(" ")
    is_spaced = all(len(cells) > 1 for cells in rows) and any(
        sum(map(is_number, cells)) > 1 for cells in rows
    )
    return " " if is_spaced else ","


def rows_of(path: Path, encoding: str, separator: str) -> Iterator[Row]:
    """Blank lines are left out."""
    with path.open("rb") as raw:
        blocks = iter(partial(raw.read, _BLOCK), b"")
        count = sum(block.count(separator.encode()) + block.count(b"\n") for block in blocks)
    require_within(path, cells=count)
    with path.open(encoding=encoding) as file:
        padding = " \n" if separator == " " else "\n"
        lines = (line.strip(padding) + "\n" if line.strip(" \n") else "\n" for line in file)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for cells in reader:
                if cells:
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            raise ValueError(
                f"The quotation marks from line {line} are amiss, or a cell is huge: {error}."
            ) from None
