"""Cells as numbers."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", "-"}
# Anything written as an amount, so that a column of them is never mistaken for text.
_AMOUNT = re.compile(r"[-+−(]?[$€£]?\s?[-−]?[.,]?\d[\d.,\s'’]*([eE][-+]?\d+)?\s?[%$€£]?\)?")
_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.\d{2,4}")
GROUPED = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # 1,234 or 1.234


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    return bool(_AMOUNT.fullmatch(cell)) and not _DATE.fullmatch(cell)


def is_numeric(cells: Iterable[str]) -> bool:
    present = [cell for cell in cells if not is_missing(cell)]
    return 2 * sum(map(is_number, present)) > len(present)


def decimal_mark(columns: list[pd.Series], separator: str) -> str:
    """The one mark that the numeric columns use."""
    cells = pd.concat(columns)
    with_commas = cells[cells.str.contains(",") & cells.map(is_number)]
    if with_commas.empty:
        return "."
    if separator == ";" or not with_commas.str.fullmatch(GROUPED).all():
        return "." if with_commas.str.contains(r",.*[.,]").any() else ","
    raise ValueError(
        f"{with_commas.iloc[0]!r} on line {with_commas.index[0]} may hold a decimal comma or a "
        "thousands separator. Save the numbers with decimal points and no separators."
    )


def to_numbers(cells: pd.Series, mark: str, remedy: str = "") -> pd.Series:
    """Floats, with NaN for missing cells. Any other cell that is not a number is an error."""
    plain = cells.str.replace("−", "-")
    if mark == ",":
        plain = plain.str.translate(str.maketrans(",.", ".,"))
    numbers = pd.to_numeric(plain, errors="coerce").astype(float)
    fault = f"is not a plain finite number{' with a decimal comma' * (mark == ',')}"
    require_cells(cells, np.isfinite(numbers) | cells.map(is_missing), fault + remedy)
    return numbers


def require_cells(cells: pd.Series, is_sound: pd.Series, fault: str) -> None:
    if not is_sound.all():
        line = is_sound.idxmin()
        raise ValueError(f"{cells[line]!r} on line {line}, in column {cells.name!r}, {fault}.")
