"""What the first rows of a file are: titles, column names or data."""

import itertools

import numpy as np

from msb_jax.tables._cells import is_missing, is_number, is_numeric, roughly

Row = tuple[int, list[str]]  # its number in the file, and its cells

_FEWEST_COMPARED = 4
_YEARS = range(1900, 2101)


def count_titles(rows: list[list[str]], width: int) -> int:
    """The rows above the table: they have fewer cells than a header would."""
    num_used = min(width, len({place for cells in rows for place, x in enumerate(cells) if x}))
    written = [(index, cells) for index, cells in enumerate(rows) if any(cells)]
    first_with_number, has_data = None, any(sum(map(is_number, cells)) > 1 for cells in rows)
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
    rest = [cells for cells in rest if len(cells) == width]
    if not (filled := sum(bool(cells[-1]) for cells in rest)):  # each row ends with a separator
        return False
    if 2 * filled > len(rest) == len({cells[0] for cells in rest}):
        return True
    raise ValueError(
        f"The header has {width - 1} names, but there are {width} columns below it. Name them all."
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
    numeric = [cells for cells in titled if is_numeric(cells[1:])]
    words = [cells for cells in titled if not is_numeric(cells[1:])]
    recurs = [cells[0] in cells[1:] for cells in titled]
    if not numeric:
        if any(is_number(cells[0]) for cells in words) and len(columns[0]) == 1:
            return False
        return None if all(recurs) else True
    names = [cells for cells in numeric if not is_number(cells[0]) and not is_missing(cells[0])]
    numbers = [cells for cells in numeric if is_number(cells[0])]
    if 2 * len(names) > len(numeric) and all(map(_stands_out, numbers)):
        return True
    corner, *row_names = columns[0]
    has_corner = not corner and all(row_names) and len(set(row_names)) == len(row_names)
    given = [cells[0] for cells in titled]
    if len(given) + has_corner > 1 and given == list(map(str, range(len(given)))):  # as by pandas
        return None if any(recurs) and corner else True
    # Over a text column, a word that recurs below is a value rather than a name.
    is_value = not words or any(cells[0] in cells[1:] for cells in words)
    is_apart = bool(numbers) and all(map(_stands_out, numbers))
    may_name = names or has_corner or is_apart or _is_scale([cells[0] for cells in numeric])
    return False if is_value and not may_name else None


def _stands_out(cells: list[str]) -> bool:
    """Whether the first number is whole among fractions, or far from the rest."""
    first, *rest = roughly(cells)
    if len(below := np.array(rest)[np.isfinite(rest)]) < _FEWEST_COMPARED:
        return False
    is_far = abs(first - np.median(below)) > 3 * np.ptp(below)
    return bool(is_far or (cells[0].isdecimal() and np.mean(below % 1 != 0) > 0.8))


def _is_scale(cells: list[str]) -> bool:
    """Years, and evenly spaced numbers such as wavelengths, often serve as names."""
    steps = np.diff(numbers := roughly(cells))
    are_years = len(steps) > 0 and all(steps > 0) and all(np.isin(numbers, _YEARS))
    return are_years or (len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0]))
