"""Where the table lies among a file's rows: below any titles, with or without a header."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from msb_jax.tables._cells import is_missing, is_number, is_numeric, where
from msb_jax.tables._limits import require_within

HEAD = 200  # rows, from which the layout is judged
Row = tuple[int, list[str]]  # its number in the file, and its cells

_CELLS_AT_ONCE = 2**20
_TOTAL = re.compile(r"(grand )?totals?|sum|mean|average|summe|gesamt", re.IGNORECASE)
_FOOT = 5  # rows, among which one of totals is sought


def arrange(path: Path, rows: Iterator[Row], unit: str, header: bool | None) -> pd.DataFrame:
    """The cells under their names, indexed by the number of their ``unit``, a line or a row."""
    rows = itertools.dropwhile(lambda row: not "".join(row[1]).strip(), rows)
    head = [(n, [cell.strip() for cell in cells]) for n, cells in itertools.islice(rows, HEAD)]
    if not head:
        raise ValueError(f"{path} is empty.")
    width = Counter(len(cells) for _, cells in reversed(head)).most_common(1)[0][0]
    titles = _count_titles([cells for _, cells in head], width)
    above, head = head[:titles], head[titles:]
    if header is not False and _lacks_corner([cells for _, cells in head], width):
        head[0], header = (head[0][0], ["", *head[0][1]]), True
    width = max(width, len(head[0][1]))
    require_within(path, columns=width)
    head = [_padded(row, width) for row in head]
    if header is None:
        header = _infer_header(head, above, unit)

    names = head.pop(0)[1] if header else [""] * width
    table = _frame(itertools.chain(head, rows), width).rename_axis(unit)
    if table.empty:
        raise ValueError(f"{path} has no rows below its header.")
    is_used = [bool(name) or (table[place] != "").any() for place, name in enumerate(names)]
    return table.set_axis(distinct_names(names), axis=1).loc[:, is_used]


def distinct_names(names: Sequence[str]) -> list[str]:
    counts = Counter(names)
    found = [
        name if name and counts[name] == 1 else f"{name} column {number}".lstrip()
        for number, name in enumerate(names, 1)
    ]
    return found if len(set(found)) == len(found) else distinct_names(found)


def trimmed(cells: pa.Array) -> pa.Array:
    return compute.utf8_trim(compute.utf8_trim_whitespace(cells), "\0")


def refuse_totals(table: pd.DataFrame) -> None:
    """A row of totals would pass for an observation."""
    foot = table.tail(HEAD)
    written = [row for row in zip(foot.index, foot.to_numpy(), strict=True) if any(row[1])]
    for number, cells in written[-_FOOT:]:
        for name, cell in zip(table.columns, cells, strict=True):
            if _TOTAL.fullmatch(cell.rstrip(":")) and (table[name] == cell).sum() == 1:
                raise ValueError(
                    f"{cell!r} {where(table[name], number)}, marks a row of totals. Delete it."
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


def _count_titles(rows: list[list[str]], width: int) -> int:
    """The rows above the table: they have fewer cells than a header would."""
    num_used = min(width, len({place for cells in rows for place, x in enumerate(cells) if x}))
    written = [(index, cells) for index, cells in enumerate(rows) if any(cells)]
    first_with_number, has_data = None, any(map(is_number, itertools.chain(*rows)))
    for (index, cells), (_, below) in itertools.pairwise([*written, (0, [])]):
        filled, has_number = sum(map(bool, cells)), any(map(is_number, cells))
        # The names of groups of columns leave gaps, over a row that names every column.
        is_grouping = has_data and filled < num_used and not all(cells[1:]) and _are_names(below)
        is_full = filled > 1 and 2 * filled > num_used and not is_grouping
        # A single name is a header if values follow, and nothing else needs naming.
        is_last_text = any(is_number(cell) or is_missing(cell) for cell in below if cell)
        is_alone = num_used == 1 or (len(cells) <= 2 == width and not any(cells[:-1]))
        if has_number and first_with_number is None:
            first_with_number = index
        # Above a plain header, even a row with a number is a title, such as "Year, 2024".
        if is_full and not has_number and is_last_text:
            return index
        if is_full or (is_alone and (has_number or is_last_text)):
            return index if first_with_number is None else first_with_number
    return first_with_number or 0


def _are_names(cells: list[str]) -> bool:
    return len(cells) > 1 and not any(is_number(cell) or is_missing(cell) for cell in cells)


def _lacks_corner(rows: list[list[str]], width: int) -> bool:
    """R's write.table gives the column of row names no cell in the header."""
    first, *rest = rows
    if len(first) != width - 1 or not all(first) or any(map(is_number, first)):
        return False
    if width == 2 and all("".join(cells).lstrip("-").isdecimal() for cells in rest):
        raise ValueError(
            f"{first[0]!r} names one column, but there are two below it. If the numbers have "
            "decimal commas, save them with decimal points. Otherwise name both columns."
        )
    return all(len(cells) == width and cells[-1] for cells in rest) and (
        len({cells[0] for cells in rest}) == len(rest)
    )


def _infer_header(head: list[Row], above: list[Row], unit: str) -> bool:
    number, first = head[0]
    if len(first) == 1 and above and any(above[-1][1]) and above[-1][0] == number - 1:
        raise ValueError(
            f"{first[0]!r} on {unit} {number} may be the column's name or a faulty value. "
            "Pass --header if it is the name."
        )
    header = _has_header([list(cells) for cells in zip(*(row for _, row in head), strict=True)])
    if header is None:
        raise ValueError(
            f"{unit.title()} {number} may be column names or data. Pass --header or --no-header."
        )
    if above and not header:
        raise ValueError(
            f"{unit.title()} {above[0][0]} does not name the {len(first)} columns below it. If it "
            "is a title, pass --no-header."
        )
    return header


def _has_header(columns: list[list[str]]) -> bool | None:
    """None if the first row could be either."""
    titled = [cells for cells in columns if cells[0]]
    numeric = [cells[0] for cells in titled if is_numeric(cells[1:])]
    words = [cells for cells in titled if not is_numeric(cells[1:])]
    recurs = [cells[0] in cells[1:] for cells in titled]
    if not numeric:
        if any(is_number(cells[0]) for cells in words) and len(columns[0]) == 1:
            return False
        return None if all(recurs) else True
    names = [cell for cell in numeric if not is_number(cell) and not is_missing(cell)]
    if 2 * len(names) > len(numeric):
        return True
    given = [cells[0] for cells in titled]
    if len(given) > 1 and given == [str(number) for number in range(len(given))]:  # as by pandas
        return None if any(recurs) and columns[0][0] else True
    # Over a text column, a word that recurs below is a value rather than a name.
    is_value = not words or any(cells[0] in cells[1:] for cells in words)
    return False if is_value and not names and not _is_scale(numeric) else None


def _is_scale(cells: list[str]) -> bool:
    """Evenly spaced numbers, such as years or wavelengths, often serve as names."""
    steps = np.diff(pd.to_numeric([cell.replace(",", ".") for cell in cells], errors="coerce"))
    return len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0])
