"""The model for a table: a family for each group of columns, with priors that suit the data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from msb_jax import families
from msb_jax.estimators.mixture import measurements
from msb_jax.estimators.mixture.columns import Columns, places_of
from msb_jax.estimators.mixture.units import Units
from msb_jax.families import Family

NAMES = ("auto", "gaussian", "diagonal", "bernoulli", "categorical", "poisson", "multinomial")
MAX_FULL_COLUMNS = 256
_AUTO_FULL_COLUMNS = 64
_ROWS_PER_FULL_COLUMN = 4

Choice = tuple[str | Family, list[int]]  # a family, or its name, and the places of its columns


class Adapted(NamedTuple):
    family: Family
    units: Units
    weights: np.ndarray


def may_take_text(family: Any) -> bool:
    """Whether an array, which unlike a data frame has no types for its columns, may hold text."""
    return isinstance(family, Mapping) or (isinstance(family, str) and family == "categorical")


def choices(family: Any, names: list[Any]) -> list[Choice]:
    """Check the estimator's ``family``, and spell it out. Columns left unnamed are "auto"."""
    if isinstance(family, Mapping):
        found = [(kind, places_of(key, names)) for key, kind in family.items()]
    else:
        found = [(family, list(range(len(names))))]
    for kind, _ in found:
        if not isinstance(kind, Family) and not (isinstance(kind, str) and kind in NAMES):
            raise ValueError(
                f"family must be one of {', '.join(map(repr, NAMES))}, a families.Family, or a "
                f"dict from columns to those; not {kind!r}."
            )
    uses = np.bincount([place for _, places in found for place in places], minlength=len(names))
    if uses.max() > 1:
        raise ValueError(f"family names column {names[uses.argmax()]!r} more than once.")
    return [*found, ("auto", np.flatnonzero(uses == 0).tolist())]


def places_named(chosen: list[Choice], name: str) -> list[int]:
    return [place for kind, places in chosen if kind == name for place in places]


def adapt(
    chosen: list[Choice],
    columns: Columns,
    cells: np.ndarray,
    weights: np.ndarray,
    resolution: Any,
    *,
    is_stream: bool,
) -> Adapted:
    counted = cells if weights.all() else cells[:, weights > 0]
    groups, given = (
        _resolve(chosen, columns, counted),
        measurements.given_steps(resolution, columns.names),
    )
    found, weights = measurements.survey(cells, weights, groups, given, is_stream=is_stream)
    groups = [(kind, [p for p in places if p not in found.implied]) for kind, places in groups]
    groups = [(kind, places) for kind, places in groups if places]

    rows, widths = found.inward(counted), [len(places) for _, places in groups]
    steps = found.steps / found.scale
    parts = [
        _prior(kind, part, steps[places], [columns.categories[place] for place in places])
        for (kind, places), part in zip(groups, np.split(rows, np.cumsum(widths)[:-1]), strict=True)
    ]
    family = parts[0] if len(parts) == 1 else families.Product(parts, widths)
    return Adapted(family.for_data(rows), found, weights)


def _resolve(chosen: list[Choice], columns: Columns, cells: np.ndarray) -> list[Choice]:
    """Decide the "auto" columns, and gather those that one named family can take together."""
    groups: list[Choice] = []
    gathered: dict[str, list[int]] = {}
    for kind, places in chosen:
        for place in places:
            name, is_text = columns.names[place], columns.categories[place] is not None
            if np.isnan(cells[place]).all() and (is_text or isinstance(kind, str)):
                raise ValueError(f"Column {name!r} has no values. Leave it out.")
            if is_text and not isinstance(kind, families.Categorical):
                if kind not in ("auto", "categorical"):
                    raise ValueError(f"Column {name!r} holds categories, so it cannot be {kind!r}.")
                gathered.setdefault("categorical", []).append(place)
            elif isinstance(kind, str) and kind != "multinomial":
                gathered.setdefault(kind, []).append(place)
        if not isinstance(kind, str) or kind == "multinomial":
            groups.append((kind, places))

    numbers = gathered.pop("auto", [])
    most = min(max(cells.shape[1] // _ROWS_PER_FULL_COLUMN, 4), _AUTO_FULL_COLUMNS)
    gathered.setdefault("gaussian" if len(numbers) <= most else "diagonal", []).extend(numbers)
    groups += [(kind, sorted(places)) for kind, places in gathered.items()]
    for kind, places in groups:
        is_full = kind == "gaussian" or isinstance(kind, families.Gaussian)
        if is_full and len(places) > MAX_FULL_COLUMNS:
            raise ValueError(
                f"{len(places):,} columns are too many for full covariances; the limit is "
                f"{MAX_FULL_COLUMNS}. Use family='diagonal'."
            )
    return groups


def _prior(kind: str | Family, rows: np.ndarray, steps: np.ndarray, categories: list) -> Family:
    if isinstance(kind, Family):
        return kind
    if kind in measurements.FAMILIES:
        # Clusters start a third as wide as the data, and their centres can reach every row.
        cls, df = (
            (families.Gaussian, len(rows) + 3)
            if kind == "gaussian"
            else (families.DiagonalGaussian, 4)
        )
        reach = max(10, np.nanmax(rows) ** 2, np.nanmin(rows) ** 2)
        return cls(0.0, 1 / reach, df, 0.1 * df, resolution=steps, learn_prior=True)

    # The others are as vague as a uniform prior, but centred on the whole table.
    totals, counts = np.nansum(rows, axis=1).clip(0), np.sum(~np.isnan(rows), axis=1)
    if kind == "poisson":
        return families.Poisson(1.0, (counts + 1) / (totals + 1))
    if kind == "multinomial":
        return families.Multinomial(_shares(totals))
    if kind == "bernoulli":
        return families.Bernoulli(*_shares(np.array([totals, (counts - totals).clip(0)])))
    lengths = [len(known) for known in categories]
    tallies = (
        np.bincount(x[x >= 0].astype(int), None, n) for x, n in zip(rows, lengths, strict=True)
    )
    return families.Categorical(np.concatenate([_shares(tally) for tally in tallies]), lengths)


def _shares(counts: np.ndarray) -> np.ndarray:
    """In proportion to the counts on the first axis, with a mean of one."""
    return (counts + 1) / (counts + 1).mean(0)
