"""The rows of a delimited text file.

The standard reader splits them, as that of pandas pads a row that was cut short and loses count of
the lines.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from msb_jax.tables._cells import is_missing, is_number, quoted
from msb_jax.tables._header import Row
from msb_jax.tables._layout import HEAD
from msb_jax.tables._limits import require_within

# Commas come last, as they also occur inside the numbers of files with another separator.
_SEPARATORS = "\t;|,"
_BLOCK = 2**22
_COMMA_NUMBER = re.compile("-?[0-9]+(,[0-9]+)?")


def separator_of(path: Path, encoding: str, decimal: str | None) -> str:
    with path.open(encoding=encoding) as file:
        head = file.read(_BLOCK).split("\n", HEAD)[:HEAD]
    if "\0" in head[0][:2]:
        raise UnicodeError  # it is UTF-16 with no byte-order mark
    lines = [line.strip(" ") for line in head if line.strip(" ")]
    if _has_only_decimal_commas(lines, decimal):
        return ";"
    best, most_even, most_numbers = None, 0, 0
    for separator in _SEPARATORS:
        rows = _split(lines, separator)
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if 2 * widths.total() > len(rows):
            even = max(widths.values())
            numbers = sum(is_number(cell.strip()) for cells in rows for cell in cells[:HEAD])
            if even > most_even and numbers >= most_numbers:
                best, most_even, most_numbers = separator, even, numbers
    rows = [] if best else _split(lines, " ")
    is_spaced = all(len(cells) > 1 for cells in rows) and any(
        sum(map(is_number, cells)) > 1 for cells in rows
    )
    return best or (" " if is_spaced else ",")


def _split(lines: list[str], separator: str) -> list[list[str]]:
    try:
        return list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:  # the lines of a wide table, as one cell each, are too long
        return []


def _has_only_decimal_commas(lines: list[str], decimal: str | None) -> bool:
    """One column of them looks like two columns of whole numbers."""
    name, *values = [line for line in lines if not is_missing(line)] or [""]
    if not all(map(_COMMA_NUMBER.fullmatch, values)) or "," not in "".join(values):
        return False
    if decimal is None and ("," not in name or ", " in name) and not is_number(name):
        raise ValueError(
            f"{quoted(name)} may name one column of numbers with decimal commas. Pass --decimal "
            "comma if it does, and otherwise --decimal point."
        )
    return decimal == ","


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
