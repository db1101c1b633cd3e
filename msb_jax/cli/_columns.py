"""Finding the columns of a table: by name, or as the measurements to cluster on."""

import re
from collections.abc import Sequence

import pandas as pd

from msb_jax.cli._numbers import decimal_mark, is_missing, is_numeric, to_numbers

_IDENTIFIER = re.compile(r"(?i:^(.*[\W_])?id$|^(index|row|rownames|unnamed: \d+)$)|[a-z]I[dD]$")
_SHORTEST_NUMBERING = 5


def measurements(
    table: pd.DataFrame, separator: str, wanted: Sequence[str] | None
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The chosen columns as numbers, and the reason for leaving out each of the others."""
    columns = [cells for _, cells in table.items()]
    if wanted is None:
        reasons = [_reason_to_leave_out(cells, place) for place, cells in enumerate(columns)]
    else:
        places = _find(wanted, list(table.columns))
        reasons = [None if place in places else "not chosen" for place in range(len(columns))]
    used = [cells for cells, reason in zip(columns, reasons, strict=True) if reason is None]
    left_out = {name: reason for name, reason in zip(table.columns, reasons, strict=True) if reason}
    if not used:
        found = "; ".join(f"{name!r}: {reason}" for name, reason in left_out.items())
        raise ValueError(
            f"No column holds measurements ({found}). Cells are separated by commas, semicolons, "
            "tabs or bars."
        )
    mark = decimal_mark(used, separator)
    remedy = ". Correct it, or use --columns"
    return pd.concat([to_numbers(cells, mark, remedy) for cells in used], axis=1), left_out


def _reason_to_leave_out(cells: pd.Series, place: int) -> str | None:
    if (missing := cells.map(is_missing)).all():
        return "empty"
    if not is_numeric(cells):
        has_units = is_numeric(cells.str.replace(r"\s*[^\d\s]+$", "", regex=True))
        return "numbers followed by text" if has_units else "text"
    if _IDENTIFIER.search(str(cells.name)):
        return "an identifier"
    if 2 * missing.sum() > len(cells):
        return "mostly missing"
    present = cells[~missing]
    if len(present) >= _SHORTEST_NUMBERING and present.str.fullmatch(r"\d+").all():
        steps = present.astype(float).diff().dropna()
        is_unnamed_index = place == 0 and cells.name == "column 1" and present.is_unique
        if (steps == 1).all() or (
            is_unnamed_index and present.astype(float).max() < 2 * len(cells)
        ):
            return "row numbers"
    return None


def _find(wanted: Sequence[str], names: list[str]) -> set[int]:
    """The places of the wanted names, which may be joined by commas and in any letter case."""
    return {
        find_column(part, names)
        for item in wanted
        for part in ([item] if item in names else item.split(","))
    }


def find_column(name: str, names: list[str]) -> int:
    name = name.strip()
    exact = [place for place, other in enumerate(names) if other == name]
    matches = exact or [p for p, other in enumerate(names) if other.casefold() == name.casefold()]
    if len(matches) != 1:
        fault = "more than one column" if matches else "no column"
        raise ValueError(
            f"There is {fault} named {name!r}. The columns are {', '.join(map(repr, names))}."
        )
    return matches[0]
