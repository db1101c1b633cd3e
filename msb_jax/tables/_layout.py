"""A file's rows as a table of named columns."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from msb_jax.tables._cells import is_number, trimmed, where
from msb_jax.tables._header import (
    Row,
    count_titles,
    infer_header,
    lacks_corner,
)
from msb_jax.tables._limits import require_within
from msb_jax.tables._names import distinct_names

HEAD = 200  # rows, from which the layout is judged

_CELLS_AT_ONCE = 2**20
_TOTAL = re.compile(
    r"(grand |overall |column )?(totals?|sum|summe|gesamt|(?P<mean>mean|average))( \(.*\))?:?",
    re.IGNORECASE,
)
_FOOT = 5  # rows, among which one of totals is sought


def arrange(path: Path, rows: Iterator[Row], unit: str, header: bool | None) -> pd.DataFrame:
    """The cells under their names, indexed by the number of their ``unit``, a line or a row."""
    rows = itertools.dropwhile(lambda row: not "".join(row[1]).strip(), rows)
    head = [(n, [cell.strip() for cell in cells]) for n, cells in itertools.islice(rows, HEAD)]
    if not head:
        raise ValueError(f"{path} is empty.")
    width = Counter(len(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    titles = count_titles([cells for _, cells in head], width)
    above, head = head[:titles], head[titles:]
    if (top := head[0][1])[0] == "#" and len(top) == width + 1:  # as NumPy marks a header
        del top[0]
    if lacks_corner([cells for _, cells in head], width):
        top.insert(0, "")
        header = header is not False
    width = max(width, len(head[0][1]))
    require_within(path, columns=width)
    head = [_padded(row, width) for row in head]
    if header is None:
        header = infer_header(head, above, unit)

    names = head.pop(0)[1] if header else [""] * width
    table = _frame(itertools.chain(head, rows), width).rename_axis(unit)
    if table.empty:
        raise ValueError(f"{path} has no rows below its header.")
    is_used = [bool(name) or (table[place] != "").any() for place, name in enumerate(names)]
    return table.set_axis(distinct_names(names), axis=1).loc[:, is_used]


def refuse_totals(table: pd.DataFrame) -> None:
    """A row of totals would pass for an observation."""
    foot = table.tail(HEAD)
    written = [row for row in zip(foot.index, foot.to_numpy(), strict=True) if any(row[1])]
    for number, cells in written[-_FOOT:]:
        for name, cell in zip(table.columns, cells, strict=True):
            if not (found := _TOTAL.fullmatch(cell)) or (table[name] == cell).sum() > 1:
                continue
            if not found["mean"] or cell == next(filter(None, cells)):  # or it may be a rating
                raise ValueError(
                    f"{cell!r} {where(table[name], number)}, marks a row of totals. Delete that "
                    "row, or move it to the top if it is an observation."
                )


def _frame(rows: Iterator[Row], width: int) -> pd.DataFrame:
    numbers, parts = list[np.ndarray](), list[pa.Array]()
    while True:
        lines, cells = [], []  # flat, as a list for each row would keep the collector busy
        for row in itertools.islice(rows, _CELLS_AT_ONCE // width + 1):
            lines.append(row[0])
            cells += row[1] if len(row[1]) == width else _padded(row, width)[1]
        numbers.append(np.array(lines, int))
        by_column = np.arange(len(cells)).reshape(-1, width).T.ravel()
        parts.append(trimmed(pa.array(cells, pa.large_string()).take(by_column)))
        if not lines:
            break

    def column(place: int) -> pd.api.extensions.ExtensionArray:
        pieces = (part.slice(place * len(part) // width, len(part) // width) for part in parts)
        return pd.arrays.ArrowStringArray(pa.chunked_array(pieces))

    return pd.DataFrame({place: column(place) for place in range(width)}, np.concatenate(numbers))


def _padded(row: Row, width: int) -> Row:
    """Only a note may be short. In a row with numbers, there is no telling which cell is absent."""
    line, cells = row
    if "".join(cells[width:]).strip() or (len(cells) < width and any(map(is_number, cells))):
        raise ValueError(f"Line {line} has {len(cells)} cells, but the table has {width} columns.")
    return line, (cells + [""] * width)[:width]
