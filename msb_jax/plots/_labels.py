"""Labels that show a user's text as it is."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axis import Axis

_LONGEST = 50
_MOST_TICKS = 24


def name(axis: Axis, text: object) -> None:
    axis.set_label_text(_short(text), parse_math=False)


def name_ticks(axis: Axis, texts: Sequence[object]) -> None:
    """At 0, 1, 2, ..."""
    places = range(0, len(texts), (len(texts) - 1) // _MOST_TICKS + 1)
    labels = [_short(texts[place], _LONGEST // 2) for place in places]
    is_crowded = axis is axis.axes.xaxis and sum(map(len, labels)) > 60
    slant: dict[str, Any] = (
        {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
    )
    axis.set_ticks(places, labels, parse_math=False, **slant)


def _short(item: object, most: int = _LONGEST) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in str(item))
    return text if len(text) <= most else text[: most - 1] + "…"
