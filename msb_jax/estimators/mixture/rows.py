"""From a table's cells to the rows that its family takes."""

import numpy as np

from msb_jax import families
from msb_jax._core import checks
from msb_jax.estimators.mixture import ties
from msb_jax.estimators.mixture.columns import Columns
from msb_jax.estimators.mixture.units import Units, require_near
from msb_jax.families import Family

_MOST_SQUARABLE = 1e100


def training_rows(
    rng: np.random.Generator, cells: np.ndarray, family: Family, columns: Columns, units: Units
) -> np.ndarray:
    """The cells as the family sees them, checked, and with uneven rounding evened out."""
    require_near(cells, units)
    rows = units.inward(cells)
    require_supported(family, rows, columns, units)
    for column, place in enumerate(units.modelled):
        if place in units.heaped:
            ties.spread_heaps(rng, rows[column], units.steps[place] / units.scale[place])
    return rows


def require_supported(family: Family, rows: np.ndarray, columns: Columns, units: Units) -> None:
    """Refuse a value that the family cannot produce, or whose density would overflow."""
    if np.any(refused := ~family.supports(rows) & ~np.isnan(rows)):
        column, row = checks.first_index(refused)
        part = family.part_of(column) if isinstance(family, families.Product) else family
        raise ValueError(
            f"{type(part).__name__} components take {part.support}, but column "
            f"{columns.names[units.modelled[column]]!r} has {rows[column, row]:g} in row {row}."
        )
    if np.any(huge := np.abs(rows) > _MOST_SQUARABLE):
        column, row = checks.first_index(huge)
        raise ValueError(
            f"Column {columns.names[units.modelled[column]]!r} has a value in row {row} that is "
            "too large to compute with. Make it NaN if it stands for a missing value."
        )
