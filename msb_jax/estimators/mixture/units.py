"""The coordinates in which a model sees a table, whatever its units."""

from typing import NamedTuple

import numpy as np

FLAT = 1e-5  # with less spread than this, in standard units, a column counts as constant
_MAX_DISTANCE = 1e7  # beyond it, sums of squares lose the other rows in float64
_SAMPLE = 2048


class Units(NamedTuple):
    """Standard units. Columns that are constant, or follow from others, are not modelled."""

    centre: np.ndarray
    scale: np.ndarray
    measured: np.ndarray  # the columns whose centre and scale come from the data
    modelled: np.ndarray  # the columns, in the order in which the family takes them
    implied: np.ndarray  # the other columns
    slopes: np.ndarray  # (implied, modelled and then a constant)

    def inward(self, cells: np.ndarray) -> np.ndarray:
        """From (columns, rows) to what the family sees."""
        return self._standard(cells, self.modelled)

    def outward(self, rows: np.ndarray) -> np.ndarray:
        standard = np.vstack([rows, self._imply(rows)])
        standard = standard[np.argsort(np.append(self.modelled, self.implied))]
        return self.centre[:, None] + self.scale[:, None] * standard

    def log_density_shift(self, cells: np.ndarray) -> np.ndarray:
        """The Jacobian, and a thin normal law for each implied cell to keep densities proper."""
        shift = -np.log(self.scale[self.modelled]) @ ~np.isnan(cells[self.modelled])
        if len(self.implied):
            stray = (self._standard(cells, self.implied) - self._imply(self.inward(cells))) / FLAT
            widths = np.sqrt(2 * np.pi) * FLAT * self.scale[self.implied, None]
            shift -= np.nansum(np.log(widths) + stray**2 / 2, axis=0)
        return shift

    def _standard(self, cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
        standard = cells[columns]
        standard -= self.centre[columns, None]
        standard /= self.scale[columns, None]
        return standard

    def _imply(self, rows: np.ndarray) -> np.ndarray:
        slopes, constant = self.slopes[:, :-1], self.slopes[:, -1:]
        unknown = (slopes != 0) @ np.isnan(rows)
        return np.where(unknown, np.nan, slopes @ np.nan_to_num(rows) + constant)


def centre_and_scale(ordered: np.ndarray) -> tuple[float, float, bool]:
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


def require_near(cells: np.ndarray, units: Units) -> None:
    for column in units.measured.tolist():
        distances = np.abs(cells[column] - units.centre[column])
        if np.any(far := distances > _MAX_DISTANCE * units.scale[column]):
            raise FarValueError(int(far.argmax()), column, float(cells[column, far.argmax()]))


def relations(standard: np.ndarray) -> dict[int, np.ndarray]:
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


class FarValueError(ValueError):
    """A value too far from the rest of its column to be modelled with them."""

    def __init__(self, row: int, column: int, value: float) -> None:
        super().__init__(row, column, value)
        self.row, self.column, self.value = row, column, value

    def describe(self, place: str) -> str:
        return (
            f"The value {self.value:g} at {place} is over {_MAX_DISTANCE:.0e} standard deviations "
            "from the rest of its column. Make it NaN if it stands for a missing value."
        )

    def __str__(self) -> str:
        return self.describe(f"X[{self.row}, {self.column}]")
