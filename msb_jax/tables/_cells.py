"""What the text of a cell means. The patterns suit both Python's and Arrow's expressions."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

TEXT = pd.StringDtype("pyarrow")
MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", ".", "-"]
TWO_WAYS = "[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}"  # 1,234 and 1.234

_GAPS = " '’\u00a0\u202f"  # between thousands
_OTHER_MARK = {".": ",", ",": "."}
_WITH_MARK = {
    mark: f"[-+−]?(?:(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{other}{_GAPS}][0-9]{{3}})+)"
    f"(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    for mark, other in _OTHER_MARK.items()
}
NUMBER = "|".join(_WITH_MARK.values())
# Anything written as an amount, so that a column of them is never mistaken for text.
_AMOUNT = re.compile(f"[-(<>]?[$€£]? ?(?:{NUMBER}) ?[%$€£]?[)]?")
_WHOLE = "-?[0-9]+"
_PLAIN = "-?[0-9]+(?:[.][0-9]+)?"
_SAMPLE = 1000


def is_missing(cell: str) -> bool:
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    return bool(_AMOUNT.fullmatch(cell))


def is_numeric(cells: Iterable[str]) -> bool:
    """Whether these are numbers, perhaps with faults or with a frequent word such as "trace"."""
    present = [cell for cell in cells if not is_missing(cell)]
    numbers = list(filter(is_number, present))
    kinds = len(set(numbers))
    return 2 * len(numbers) >= len(present) > 0 or kinds >= max(5, 2 * (len(set(present)) - kinds))


def roughly(cells: Sequence[str]) -> np.ndarray:
    """Numbers to judge a column by, before its decimal mark is settled. NaN for anything else."""
    numbers = pd.to_numeric([cell.replace(",", ".") for cell in cells], errors="coerce")
    return np.where(np.isfinite(numbers), numbers, np.nan)


def missing(cells: pd.Series) -> pd.Series:
    return cells.str.lower().isin(MISSING).astype(bool)


def sample(cells: pd.Series) -> list[str]:
    """Enough of a column's values, from all of its length, to tell its kind."""
    found = cells.iloc[:: len(cells) // _SAMPLE + 1].tolist()
    if not any(map(is_missing, found)):
        return found
    present = cells[~missing(cells)]
    return present.iloc[:: len(present) // _SAMPLE + 1].tolist()


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark that most of the cells that settle it call for."""
    marked = [cell for cell in cells if "," in cell or "." in cell]
    points, commas = (
        sum(map(bool, map(re.compile(_WITH_MARK[m]).fullmatch, marked))) for m in ".,"
    )
    return None if points == commas else ".,"[commas > points]


def require_one_reading(cells: pd.Series, trusted_mark: str | None) -> None:
    """Refuse 1,234 and 1.234, unless their mark is known to be the decimal one."""
    doubtful = TWO_WAYS.replace("[.,]", f"[{_OTHER_MARK.get(trusted_mark or '', '.,')}]")
    fault = "may have a decimal mark or a thousands separator. Pass --decimal point or comma"
    require_cells(cells, ~cells.str.fullmatch(doubtful), fault)


def to_numbers(cells: pd.Series, mark: str, remedy: str) -> pd.Series:
    """Floats, with NaN for missing cells. Any other cell that is not a number is an error."""
    fault = f"is not a plain finite number{' with a decimal comma' * (mark == ',')}{remedy}"
    plain = cells.where(is_plain := cells.str.fullmatch(_PLAIN if mark == "." else _WHOLE))
    if not is_plain.all():
        rest = cells[~is_plain]
        require_cells(
            rest, (is_written := rest.str.fullmatch(_WITH_MARK[mark])) | missing(rest), fault
        )
        rest = rest[is_written].str.replace(f"[{_OTHER_MARK[mark]}{_GAPS}]", "", regex=True)
        plain = plain.fillna(rest.str.replace(",", ".").str.replace("−", "-"))
    numbers = plain.astype("float64[pyarrow]").astype(float)
    require_cells(cells, ~np.isinf(numbers), fault)
    return numbers


def require_cells(cells: pd.Series, is_sound: pd.Series, fault: str) -> None:
    if not is_sound.all():
        number = is_sound.idxmin()
        raise ValueError(f"{quoted(cells[number])} {where(cells, number)}, {fault}.")


def where(cells: pd.Series, number: int) -> str:
    return f"on {cells.index.name} {number}, in column {quoted(str(cells.name))}"


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def trimmed(cells: pa.Array) -> pa.Array:
    return compute.utf8_trim(compute.utf8_trim_whitespace(cells), "\0")
