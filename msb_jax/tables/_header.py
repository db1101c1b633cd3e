"""What the first rows of a file are: titles, column names or data."""

import itertools

import numpy as np
import pandas as pd

from msb_jax.tables._cells import is_missing, is_number, is_numeric

Row = tuple[int, list[str]]  # its number in the file, and its cells


def count_titles(rows: list[list[str]], width: int) -> int:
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


def lacks_corner(rows: list[list[str]], width: int) -> bool:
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


def infer_header(head: list[Row], above: list[Row], unit: str) -> bool:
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
