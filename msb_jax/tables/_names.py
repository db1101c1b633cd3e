"""The names of columns and sheets."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from msb_jax.tables import _cells

_MOST_NAMES_SHOWN = 30


def find_name(name: str, names: list[str], kind: str) -> int:
    """The place of a name, or else of the only one that is `folded` to the same."""
    if name in names:
        return names.index(name)
    matches = [place for place, other in enumerate(names) if folded(other) == folded(name)]
    if len(matches) != 1:
        shown = ", ".join(map(_cells.quoted, names[:_MOST_NAMES_SHOWN]))
        raise ValueError(
            f"There is {'more than one' if matches else 'no'} {kind} named {name!r}. The {kind}s "
            f"are {shown}{', ..' * (len(names) > _MOST_NAMES_SHOWN)}."
        )
    return matches[0]


def folded(text: str) -> str:
    """The same for spellings that a reader would take for one word."""
    text = unicodedata.normalize("NFKC", text).casefold()
    text = re.sub(r"^(-?\d+)\.0$", r"\1", text)  # as pandas writes whole numbers beside a gap
    return re.sub(r"[\s_]+|(?<!\d)\.|\.(?!\d)", "", text) or text


def distinct_names(names: Sequence[str]) -> list[str]:
    counts = Counter(names)
    found = [
        name if name and counts[name] == 1 else f"{name} column {number}".lstrip()
        for number, name in enumerate(names, 1)
    ]
    return found if len(set(found)) == len(found) else distinct_names(found)
