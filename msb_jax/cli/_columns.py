"""Which columns of a table to cluster on, and why not the others."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from msb_jax.cli._report import abridge
from msb_jax.tables import Table, _cells
from msb_jax.tables._names import folded

_IDENTIFIER = re.compile(
    r"(?i:^(.*[\W_])?(id|uuid|guid)$|^id[\W\d_]"
    r"|^(index|idx|rownames|unnamed: \d+|__index_level.*)$)|[a-z]I[dD]$"
)
# These may also name a measurement, so they mark an identifier only above whole numbers.
_NUMBERING = re.compile(
    r"(row|line|obs|observation|record|case|sample|subject|participant|patient|respondent|student"
    r"|customer|user|account|order|invoice|serial|specimen|phone|zip|postal|postcode|seqn?|[epsu]id)"
    r"(id|no|nr|num|number|code|key|#|)"
)
# And these only if the whole numbers also differ in every row.
_MAY_NUMBER = re.compile(r"(?i:(^|[\W_])(no|nr|num|code|key)\.?|number|#)$|[a-z](No|Nr|Num|Code)$")
_UNNAMED = re.compile(r"column \d+")
_UNIT = re.compile(f"(?:{_cells.NUMBER}) ?([^\\d\\s]+)")
_SHORTEST_NUMBERING = 5
_SHORTEST_SHUFFLE = 20
_MOST_CATEGORIES_UNASKED = 20


def choose(
    table: Table,
    wanted: Sequence[str] | None = None,
    excluded: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
) -> tuple[pd.DataFrame, dict[str, str]]:
    """The columns to use, as numbers or categories, and the reason for leaving out each other."""
    named, barred, literal = (
        _find(table, names or []) for names in (wanted, excluded, categorical)
    )
    if both := (named | literal) & barred:
        raise ValueError(f"Column {min(both)!r} is both chosen and excluded.")
    samples = {name: _cells.sample(cells) for name, cells in table.cells.items()}
    numeric = {name for name in samples if name not in literal and _holds_numbers(samples[name])}

    first, *rest = samples

    def reason(name: str) -> str | None:
        if name in named | literal:
            return None
        if name in barred or named:
            return "excluded" if name in barred else "not chosen"
        if name == first and _UNNAMED.fullmatch(first) and not all(map(_UNNAMED.fullmatch, rest)):
            return "row names"  # R and pandas leave their column without a name
        return _unsuited(table.cells[name], samples[name], name in numeric)

    reasons = {name: reason(name) for name in samples}
    if all(reasons.values()):  # as in a survey, whose answers are all words
        most = min(_MOST_CATEGORIES_UNASKED, len(table.cells) // 2)
        words = (name for name, why in reasons.items() if why == "text")
        reasons |= {
            name: None for name in words if 1 < categories(table.cells[name]).nunique() <= most
        }
    used = [name for name, why in reasons.items() if why is None]
    left_out = {name: why for name, why in reasons.items() if why}
    if not used:
        found = abridge([f"{_cells.quoted(name)} ({why})" for name, why in left_out.items()])
        raise ValueError(f"No column holds measurements: {found}. Choose some with --columns.")

    data = table.numbers(
        [name for name in used if name in numeric], ". Correct it, or use --exclude"
    )
    _refuse_sums(data)
    texts = {name: categories(table.cells[name]) for name in used if name not in numeric}
    for name in texts.keys() - literal:
        _require_one_spelling(texts[name])
    return pd.DataFrame(dict(data.items()) | texts)[used], left_out


def categories(cells: pd.Series) -> pd.Series:
    """Text with its gaps marked. Here "none" is an answer."""
    is_missing = _cells.missing(cells) & (cells.str.lower() != "none")
    return cells.str.normalize("NFC").mask(is_missing)


def _find(table: Table, names: Sequence[str]) -> set[str]:
    """The table's own spelling of the names, which may also be joined by commas."""
    parts = (
        part for item in names for part in ([item] if item in table.cells else item.split(","))
    )
    return {table.column(part).name for part in parts if part}


def _holds_numbers(values: list[str]) -> bool:
    """Numbers with one unit count, so that they are reported and not taken for text."""
    if _cells.is_numeric(values):
        return True
    units = Counter(match[1] for match in map(_UNIT.fullmatch, values) if match)
    return 2 * max(units.values(), default=0) > len(values)


def _unsuited(cells: pd.Series, values: list[str], is_numeric: bool) -> str | None:
    if not values:
        return "empty"
    rough = _cells.roughly(values)
    if _IDENTIFIER.search(cells.name) and not (is_numeric and np.mean(rough % 1 > 0) > 0.5):
        return "an identifier"
    if not is_numeric:
        return "text"
    is_missing = _cells.missing(cells)
    if 2 * is_missing.sum() > len(cells):
        return "mostly missing"
    if not np.isfinite(rough).all():
        return None
    steps = np.diff(rough)
    is_even = len(steps) > 1 and steps[0] != 0 and np.allclose(steps, steps[0], rtol=1e-3, atol=0)
    if is_even and len(values) >= (_SHORTEST_NUMBERING if steps[0] == 1 else _SHORTEST_SHUFFLE):
        return "row numbers" if np.all(rough % 1 == 0) else "evenly spaced"
    if not np.all(rough % 1 == 0):
        return None
    if _NUMBERING.fullmatch(folded(cells.name)) or (
        _MAY_NUMBER.search(cells.name) and cells.is_unique
    ):
        return "an identifier"
    return _kind_of_numbering(cells[~is_missing], values, rough)


def _kind_of_numbering(cells: pd.Series, values: list[str], whole: np.ndarray) -> str | None:
    """Whole numbers that are all different, and too dense or too regular to be measured."""
    if len(cells) < _SHORTEST_NUMBERING or not cells.is_unique:
        return None
    # With no header, a subset of the rows still keeps the row numbers that it had.
    if cells.name == "column 1" and whole.min() >= 0 and whole.max() < 2 * len(cells):
        return "row numbers"
    if len(cells) >= _SHORTEST_SHUFFLE and np.ptp(whole) < 1.5 * len(cells):
        return "row numbers"
    (length, *others) = set(map(len, values))
    is_code = length >= 4 and not others and any(value.startswith("0") for value in values)
    return "an identifier" if is_code and "".join(values).isdecimal() else None


def _refuse_sums(data: pd.DataFrame) -> None:
    """A last row of totals, with no label."""
    rows = data.dropna(how="all")
    if len(rows) > _SHORTEST_SHUFFLE:
        last, above = rows.iloc[-1], rows.iloc[:-1]
        is_sum = np.isclose(last, above.sum(), rtol=1e-6, atol=0)
        # Centred columns and rare events can match by chance, but then the last is not far out.
        if np.any(is_sum & (last > 5 * above.abs().max()) & (above.abs().max() > 0)):
            raise ValueError(
                f"{rows.index.name.title()} {last.name} holds the sums of the rows above it. "
                "Delete that row."
            )


def _require_one_spelling(cells: pd.Series) -> None:
    first: dict[str, str] = {}
    for value in cells.value_counts().index:
        if (usual := first.setdefault(folded(value), value)) != value:
            fault = (
                f"is spelled {usual!r} elsewhere. Correct it, or name the column in --categorical "
                "if the two differ"
            )
            _cells.require_cells(cells, (cells != value).fillna(True), fault)
