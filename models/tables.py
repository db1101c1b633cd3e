"""Tables of counts, as the models read them: a header, then rows. Blank and NA are missing."""

import csv
import math
from pathlib import Path

import pandas as pd


def read_rows(path):
    """A table of counts, from a CSV whose first column names the rows."""
    header, rows = _read(path)
    if len(header) < 2:
        raise ValueError(f"{path} needs a column of names, and then the columns of counts.")
    names = pd.Index([row[0] for row in rows.values()])
    if names.has_duplicates and names.str.isdecimal().all():
        raise ValueError(f"The first column of {path} must name the rows, but it holds counts.")
    counts = [
        [_count(text, line, cell) for text, cell in zip(row[1:], header[1:], strict=True)]
        for line, row in rows.items()
    ]
    table = pd.DataFrame(counts, names, header[1:])
    if table.isna().all(axis=None):
        raise ValueError(f"Every count in {path} is missing.")
    return table


def read_column(path, name):
    """One column of counts, named in any letter case."""
    header, rows = _read(path)
    if name not in header:
        header, name = [cell.casefold() for cell in header], name.casefold()
    if header.count(name) != 1:
        raise ValueError(
            f"{path} has {header.count(name)} columns named {name!r} in its first line."
        )
    column = header.index(name)
    counts = pd.Series([_count(row[column], line, name) for line, row in rows.items()])
    if counts.isna().all():
        raise ValueError(f"Every count in column {name!r} is missing.")
    return counts


def _read(path):
    lines = Path(path).read_text("utf-8-sig").splitlines()
    separator = max(",;\t", key=next(filter(str.strip, lines), "").count)
    cells = ([cell.strip() for cell in row] for row in csv.reader(lines, delimiter=separator))
    rows = {line: row for line, row in enumerate(cells, 1) if any(row)}
    if len(rows) < 2:
        raise ValueError(f"{path} needs a header and at least one row.")
    header = rows.pop(min(rows))
    if header[0].isdecimal():
        raise ValueError(f"{path} needs a header, but it starts with the number {header[0]}.")
    if {cell.casefold().rstrip(":") for cell in rows[max(rows)]} & {
        "total",
        "totals",
        "grand total",
    }:
        raise ValueError(f"Line {max(rows)} is a row of totals. Delete it.")
    for line, row in rows.items():
        if len(row) != len(header):
            raise ValueError(
                f"Line {line} has {len(row)} fields, but the header has {len(header)}. "
                "The header must be the first line."
            )
    return header, rows


def _count(text, line, column):
    if text in ("", "NA"):
        return math.nan
    try:
        count = float(text)
    except ValueError:
        count = math.nan
    if not (0 <= count <= 1e6 and count.is_integer()):
        raise ValueError(
            f"Line {line}, column {column!r} holds {text!r}. "
            "A count is a whole number from 0 to 1,000,000, or blank if it is missing."
        )
    return count
