"""What the default model reads from its Gaussian columns: units, rounding and redundancy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from msb_jax._core import checks
from msb_jax.estimators.mixture import ties
from msb_jax.estimators.mixture.columns import places_of
from msb_jax.estimators.mixture.ties import Grid
from msb_jax.estimators.mixture.units import FLAT, Units

FAMILIES = ("gaussian", "diagonal")
_SAMPLE = 2048


def survey(
    cells: np.ndarray,
    weights: np.ndarray,
    groups: list[tuple[Any, list[int]]],
    resolution: np.ndarray,
    *,
    is_stream: bool,
) -> tuple[Units, np.ndarray]:
    """The units for columns in their families' groups, and the weights with repeats discounted.

    ``resolution`` is NaN where the data must tell. A stream keeps every column, as one that is
    redundant now may not be so later.
    """
    size, counted = len(cells), cells if weights.all() else cells[:, weights > 0]
    measured = [p for kind, places in groups if kind in FAMILIES for p in places]
    centre, scale, grids = np.zeros(size), np.ones(size), {}
    for place in measured:
        ordered = np.sort(counted[place][~np.isnan(counted[place])])
        centre[place], scale[place], varies = _centre_and_scale(ordered)
        if varies:
            grids[place] = Grid.of(ordered, scale[place])

    discounted, copies = ties.discount_repeats(cells, grids, weights)
    steps, is_heavy = np.nan_to_num(resolution), np.median(weights[weights > 0]) >= 2
    unknown = [place for place in grids if np.isnan(resolution[place])]
    rounded = [place for place in unknown if is_heavy or grids[place].counts.max() > 1]
    steps[rounded] = [grids[place].step() for place in rounded]
    if all(len(grid.values) == 3 and grid.is_erratic() for grid in grids.values()):
        steps[rounded] /= 100  # these gaps are no grid's, and they are all there is to go on
    heaped = [place for place in rounded if copies == 1 and grids[place].heap_steps().any()]

    implied: dict[int, np.ndarray] = {
        place: np.zeros(size + 1) for place in measured if place not in grids
    }
    if is_stream:
        implied = {}
    elif len(implied) == size:  # something must be modelled
        del implied[0]
        scale[0] = steps[0] = FLAT * scale[0]
    for kind, places in groups:
        places = [place for place in places if place not in implied]
        if kind == "gaussian" and len(places) > 1 and not is_stream:
            standard = (counted[places] - centre[places, None]) / scale[places, None]
            for column, slopes in _relations(standard).items():
                implied[places[column]] = np.bincount([*places, size], slopes, size + 1)
    modelled = [place for _, places in groups for place in places if place not in implied]
    slopes = np.reshape(list(implied.values()), (-1, size + 1))[:, [*modelled, size]]
    kinds = {"measured": measured, "heaped": heaped, "modelled": modelled, "implied": list(implied)}
    arrays = {name: np.array(places, int) for name, places in kinds.items()}
    units = Units(
        centre, scale, np.maximum(steps, FLAT * scale), slopes=slopes, copies=copies, **arrays
    )
    return units, discounted


def given_steps(resolution: Any, names: list[Any]) -> np.ndarray:
    """The estimator's ``resolution`` for each column, with NaN where it is left open."""
    steps = np.full(len(names), np.nan)
    if isinstance(resolution, Mapping | pd.Series):
        for key, step in resolution.items():
            steps[places_of(key, names)] = step
    elif resolution is not None:
        if isinstance(resolution, str) or np.shape(resolution) not in ((), steps.shape):
            raise ValueError(
                "resolution must be None, a number, one for each column, or a dict from columns to "
                f"numbers; not {resolution!r}."
            )
        steps[:] = resolution
    known = np.where(np.isnan(steps), 0, steps)
    checks.require("resolution", known, checks.is_non_negative, "finite, and zero or more")
    return steps


def _centre_and_scale(ordered: np.ndarray) -> tuple[float, float, bool]:
    """Of a column's sorted values, and whether they vary. A few wild ones do not set the scale."""
    low, centre, high = ordered[
        (np.array([0.25, 0.5, 0.75]) * (len(ordered) - 1)).round().astype(int)
    ]
    reach = 10 * (high - low) if high > low else np.inf
    spread = (ordered - centre).clip(-reach, reach)
    largest = max(-spread[0], spread[-1])
    if largest <= 4 * np.finfo(float).eps * abs(centre):
        return centre, abs(centre) or 1.0, False
    return centre, largest * (spread / largest).std(), True


def _relations(standard: np.ndarray) -> dict[int, np.ndarray]:
    """For each column that earlier ones determine, its slopes on all columns and a constant."""
    present = ~np.isnan(standard)
    complete = np.flatnonzero(present.all(0))
    if len(complete) < 2 * len(standard) + 4:
        return {}
    some = standard[:, complete[:: max(len(complete) // _SAMPLE, 1)]]
    design = np.vstack([np.ones(some.shape[1]), some]).T
    residuals = np.abs(np.diagonal(np.linalg.qr(design, mode="r"))[1:]) / np.sqrt(len(design))
    found: dict[int, np.ndarray] = {}
    for column in np.flatnonzero(residuals < FLAT).tolist():
        earlier = [other for other in range(column) if other not in found]
        slopes = np.zeros(len(standard) + 1)
        inputs = design[:, [other + 1 for other in earlier] + [0]]
        slopes[[*earlier, -1]] = np.linalg.lstsq(inputs, some[column])[0]
        slopes[:-1][np.abs(slopes[:-1]) < FLAT / 100] = 0
        used = np.flatnonzero(slopes[:-1])
        errors = slopes[used] @ standard[used] + slopes[-1] - standard[column]
        if np.all(np.abs(errors[present[column]]) < 10 * FLAT):
            found[column] = slopes
    return found
