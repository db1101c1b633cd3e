"""The model for a table: a family for each group of columns, with priors that suit the data."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from msb_jax import families
from msb_jax._core import checks
from msb_jax.estimators.mixture import ties, units
from msb_jax.estimators.mixture.columns import Columns
from msb_jax.estimators.mixture.units import FLAT, Units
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
        found = [(kind, _places(key, names)) for key, kind in family.items()]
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


def adapt(
    chosen: list[Choice],
    columns: Columns,
    cells: np.ndarray,
    weights: np.ndarray,
    resolution: Any,
    *,
    is_stream: bool,
) -> Adapted:
    """``is_stream`` keeps every column, as one that is redundant now may not be so later."""
    counted = cells if weights.all() else cells[:, weights > 0]
    groups = _resolve(chosen, columns, counted)
    measured = [place for kind, places in groups if _is_measured(kind) for place in places]
    size = len(cells)
    centre, scale, steps, num_values = np.zeros(size), np.ones(size), np.zeros(size), np.ones(size)
    constant = set()
    for place in measured:
        ordered = np.sort(counted[place][~np.isnan(counted[place])])
        centre[place], scale[place], varies = units.centre_and_scale(ordered)
        steps[place], num_values[place] = ties.rounding_step(ordered)
        if not varies:
            constant.add(place)
    if len(measured) == size and 1 < num_values.max() <= 0.75 * counted.shape[1]:
        weights = ties.discount_repeats(cells, steps, weights)
    if len(measured) == size and num_values.max() <= ties.FEW_VALUES:
        steps /= 100  # the gaps are all there is to go on
    steps = np.maximum(_given_steps(resolution, steps, columns.names) / scale, FLAT)
    if len(constant) == size and not is_stream:  # something must be modelled
        constant.remove(0)
        scale[0], steps[0] = FLAT * scale[0], 1

    implied: dict[int, np.ndarray] = (
        {} if is_stream else {place: np.zeros(size + 1) for place in constant}
    )
    for kind, places in groups:
        places = [place for place in places if place not in implied]
        if kind == "gaussian" and len(places) > 1 and not is_stream:
            standard = (counted[places] - centre[places, None]) / scale[places, None]
            for column, slopes in units.relations(standard).items():
                implied[places[column]] = np.bincount([*places, size], slopes, size + 1)
    groups = [(kind, [p for p in places if p not in implied]) for kind, places in groups]
    groups = [(kind, places) for kind, places in groups if places]
    modelled = np.concatenate([places for _, places in groups])
    slopes = np.reshape(list(implied.values()), (-1, size + 1))[:, [*modelled, size]]
    found = Units(
        centre, scale, np.array(measured, int), modelled, np.array(list(implied), int), slopes
    )

    rows, widths = found.inward(counted), [len(places) for _, places in groups]
    parts = [
        _prior(kind, part, steps[places], [columns.categories[place] for place in places])
        for (kind, places), part in zip(groups, np.split(rows, np.cumsum(widths)[:-1]), strict=True)
    ]
    family = parts[0] if len(parts) == 1 else families.Product(parts, widths)
    return Adapted(family.for_data(rows), found, weights)


def require_supported(family: Family, rows: np.ndarray, columns: Columns, units: Units) -> None:
    """Refuse a value that the family cannot produce."""
    if np.any(refused := ~family.supports(rows) & ~np.isnan(rows)):
        column, row = checks.first_index(refused)
        part = family.part_of(column) if isinstance(family, families.Product) else family
        raise ValueError(
            f"{type(part).__name__} components take {part.support}, but column "
            f"{columns.names[units.modelled[column]]!r} has {rows[column, row]:g} in row {row}."
        )


def _places(key: Any, names: list[Any]) -> list[int]:
    places = []
    for name in key if isinstance(key, tuple | range) else [key]:
        if name in names:
            places.append(names.index(name))
        elif isinstance(name, int | np.integer) and 0 <= name < len(names):
            places.append(int(name))
        else:
            raise ValueError(f"There is no column {name!r}. The columns are {names}.")
    return places


def _is_measured(kind: str | Family) -> bool:
    return kind in ("gaussian", "diagonal")


def _resolve(chosen: list[Choice], columns: Columns, cells: np.ndarray) -> list[Choice]:
    """Decide the "auto" columns, and gather those that one named family can take together."""
    groups: list[Choice] = []
    gathered: dict[str, list[int]] = {}
    for kind, places in chosen:
        for place in places:
            name, is_text = columns.names[place], columns.categories[place] is not None
            if np.isnan(cells[place]).all() and (is_text or isinstance(kind, str)):
                raise ValueError(f"Column {name!r} has no values. Leave it out.")
            if is_text and not isinstance(kind, families.Categorical | families.Product):
                if kind not in ("auto", "categorical"):
                    raise ValueError(f"Column {name!r} holds categories, so it cannot be {kind!r}.")
                gathered.setdefault("categorical", []).append(place)
            elif isinstance(kind, str) and kind != "multinomial":
                is_binary = kind == "auto" and _is_binary(cells[place])
                gathered.setdefault("bernoulli" if is_binary else kind, []).append(place)
        if not isinstance(kind, str) or kind == "multinomial":
            groups.append((kind, places))

    numbers = gathered.pop("auto", [])
    most = min(max(cells.shape[1] // _ROWS_PER_FULL_COLUMN, 4), _AUTO_FULL_COLUMNS)
    gathered.setdefault("gaussian" if len(numbers) <= most else "diagonal", []).extend(numbers)
    groups += [(kind, sorted(places)) for kind, places in gathered.items()]
    for kind, places in groups:
        if (kind == "gaussian" or type(kind) is families.Gaussian) and len(
            places
        ) > MAX_FULL_COLUMNS:
            raise ValueError(
                f"{len(places):,} columns are too many for full covariances; the limit is "
                f"{MAX_FULL_COLUMNS}. Use family='diagonal'."
            )
    return groups


def _is_binary(cells: np.ndarray) -> bool:
    zeros, ones = cells == 0, cells == 1
    return bool(zeros.any() and ones.any() and np.all(zeros | ones | np.isnan(cells)))


def _given_steps(resolution: Any, found: np.ndarray, names: list[Any]) -> np.ndarray:
    steps = found.copy()
    if isinstance(resolution, Mapping):
        for key, step in resolution.items():
            steps[_places(key, names)] = step
    elif resolution is not None:
        if isinstance(resolution, str) or np.shape(resolution) not in ((), found.shape):
            raise ValueError(
                "resolution must be None, a number, one for each column, or a dict from columns to "
                f"numbers; not {resolution!r}."
            )
        steps[:] = resolution
    checks.require("resolution", steps, checks.is_non_negative, "finite, and zero or more")
    return steps


def _prior(kind: str | Family, rows: np.ndarray, steps: np.ndarray, categories: list) -> Family:
    if isinstance(kind, Family):
        return kind
    if _is_measured(kind):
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
