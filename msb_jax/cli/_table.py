"""A delimited text file as a table of strings."""

import csv
import io
import itertools
from collections import Counter
from pathlib import Path

import pandas as pd

from msb_jax.cli._numbers import is_missing, is_number, is_numeric

MAX_BYTES = 200_000_000
# Commas come last, as they also occur inside the numbers of files with another separator.
_SEPARATORS = "\t;|,"
_SNIFFED_LINES = 200
_TOTALS = {"total", "totals", "grand total"}

Row = tuple[int, list[str]]  # the line on which it ends, and its cells


def read_table(path: Path, header: bool | None) -> tuple[pd.DataFrame, str]:
    """The cells, indexed by line number, and the separator. Blank lines and titles are skipped."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than the limit of {MAX_BYTES // 10**6} MB.")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    separator = _separator(text)
    rows = _parse(text, separator)
    if not any(any(cells) for _, cells in rows):
        raise ValueError(f"{path} is empty.")
    width = _usual_width([cells for _, cells in rows])
    titles = _count_titles(rows, width)
    rows, above = rows[titles:], rows[:titles]
    width = max(width, len(rows[0][1]))
    for line, cells in rows:
        if any(cells[width:]) or (len(cells) < width and any(map(is_number, cells))):
            raise ValueError(
                f"Line {line} has {len(cells)} cells, but the table has {width} columns."
            )
    cells_by_line = {line: (cells + [""] * width)[:width] for line, cells in rows}
    table = pd.DataFrame.from_dict(cells_by_line, orient="index", dtype=str)

    if (
        header is None
        and width == 1
        and above
        and any(above[-1][1])
        and above[-1][0] == rows[0][0] - 1
    ):
        raise ValueError(
            f"{rows[0][1][0]!r} on line {rows[0][0]} may be the column's name or a faulty value. "
            "Pass --header if it is the name."
        )
    if header is None and not (header := _has_header(table)) and above:
        raise ValueError(
            f"Line {above[-1][0]} does not name the {width} columns below it. If it is a title, "
            "pass --no-header. If the numbers have decimal commas, save them with decimal points."
        )
    names = table.iloc[0] if header else [""] * width
    repeated = {name for name, count in Counter(names).items() if count > 1}
    table.columns = [
        f"{name} column {number}".lstrip() if not name or name in repeated else name
        for number, name in enumerate(names, 1)
    ]
    body = table.iloc[1:] if header else table
    if body.empty:
        raise ValueError(f"{path} has no rows below its header.")
    _refuse_total(body)
    return body, separator


def _refuse_total(body: pd.DataFrame) -> None:
    """A last row of totals would pass for an observation."""
    written = body[(body != "").any(axis=1)]
    for _, cells in written.items():
        last = cells.iloc[-1] if len(cells) else ""
        if last.casefold().rstrip(":") in _TOTALS and (cells == last).sum() == 1:
            raise ValueError(
                f"{last!r} on line {cells.index[-1]} marks a row of totals. Delete that row."
            )


def _parse(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [
            (reader.line_num, [cell.strip() for cell in cells])
            for cells in reader
            if len(cells) > 1 or (cells and not cells[0].isspace())
        ]
    except csv.Error as error:
        raise ValueError(
            f"The quotation marks up to line {reader.line_num} are amiss: {error}."
        ) from None


def _separator(text: str) -> str:
    lines = [line for line in text.split("\n", _SNIFFED_LINES)[:_SNIFFED_LINES] if line.strip()]

    def splits_most_lines(separator: str) -> bool:
        return 2 * sum(len(cells) > 1 for cells in csv.reader(lines, delimiter=separator)) > len(
            lines
        )

    return next(filter(splits_most_lines, _SEPARATORS), ",")


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(len(cells) for cells in reversed(rows)).most_common(1)[0][0]


def _count_titles(rows: list[Row], width: int) -> int:
    """The rows above the table: they hold no number, and fewer cells than a header would."""
    used = {place for _, cells in rows for place, cell in enumerate(cells) if cell}
    written = [(index, cells) for index, (_, cells) in enumerate(rows) if any(cells)]
    for (index, cells), (_, below) in itertools.pairwise(written):
        filled = sum(map(bool, cells))
        if any(map(is_number, cells)) or (filled > 1 and 2 * filled > min(width, len(used))):
            return index
        # A single name is a header if values follow, and nothing else needs naming.
        is_last_text = any(is_number(cell) or is_missing(cell) for cell in below if cell)
        unnamed_index = len(cells) == 2 and not cells[0]
        if filled == 1 and is_last_text and (len(used) == 1 or unnamed_index):
            return index
    return 0


def _has_header(table: pd.DataFrame) -> bool:
    columns = [cells.tolist() for _, cells in table.head(_SNIFFED_LINES).items()]
    numeric = [is_numeric(cells[1:]) for cells in columns]
    above_numbers = [
        cells[0] for cells, flag in zip(columns, numeric, strict=True) if flag and cells[0]
    ]
    names = [cell for cell in above_numbers if not is_number(cell) and not is_missing(cell)]
    if not any(numeric):
        return len(table) > 1 or not any(is_number(cells[0]) for cells in columns)
    given = [cells[0] for cells in columns if cells[0]]
    is_pandas_default = len(given) > 1 and given == [str(number) for number in range(len(given))]
    if 2 * len(names) > len(above_numbers) or is_pandas_default:
        return True
    # Over a text column, a word that recurs below is a value rather than a name.
    words = [cells for cells, flag in zip(columns, numeric, strict=True) if not flag and cells[0]]
    if not names and (not words or any(cells[0] in cells[1:] for cells in words)):
        return False
    raise ValueError(
        f"Line {table.index[0]} may be column names or data. Pass --header or --no-header."
    )
