"""The coordinates in which a model sees a table, whatever its units."""

from typing import NamedTuple

import numpy as np

FLAT = 1e-5  # with less spread than this, in standard units, a column counts as constant
_MAX_DISTANCE = 1e7  # beyond it, sums of squares lose the other rows in float64


class Units(NamedTuple):
    """Standard units. Columns that are constant, or follow from others, are not modelled."""

    centre: np.ndarray
    scale: np.ndarray
    steps: np.ndarray  # of rounding
    measured: np.ndarray  # the columns whose centre and scale come from the data
    heaped: np.ndarray  # those that may be rounded unevenly
    modelled: np.ndarray  # the columns, in the order in which the family takes them
    implied: np.ndarray  # the other columns
    slopes: np.ndarray  # (implied, modelled and then a constant)
    copies: float  # that count as one row

    def inward(self, cells: np.ndarray) -> np.ndarray:
        """From (columns, rows) to what the family sees."""
        return self._recover(cells)[0]

    def outward(self, rows: np.ndarray) -> np.ndarray:
        standard = np.vstack([rows, self._imply(rows)])
        standard = standard[np.argsort(np.append(self.modelled, self.implied))]
        return self.centre[:, None] + self.scale[:, None] * standard

    def log_density_shift(self, cells: np.ndarray) -> np.ndarray:
        """The Jacobian, and a thin normal law for each implied cell to keep densities proper."""
        shift = np.zeros(cells.shape[1])
        for column in np.intersect1d(self.measured, self.modelled):
            shift -= np.log(self.scale[column]) * ~np.isnan(cells[column])
        if len(self.implied):
            rows, log_slopes = self._recover(cells)
            stray = (self._standard(cells, self.implied) - self._imply(rows)) / FLAT
            thin = np.log(np.sqrt(2 * np.pi) * FLAT) + stray**2 / 2
            own = np.where(np.isnan(log_slopes), thin, log_slopes)
            shift -= np.nansum(own + np.log(self.scale[self.implied, None]), axis=0)
        return shift

    def _recover(self, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The modelled cells, with any that an implied cell gives away; the log slopes of those."""
        rows, given = (self._standard(cells, columns) for columns in (self.modelled, self.implied))
        log_slopes = np.full(given.shape, np.nan)
        for slopes, values, logs in zip(self.slopes, given, log_slopes, strict=True):
            if len(sources := np.flatnonzero(slopes[:-1])):
                gaps = np.isnan(rows[sources])
                solved = np.flatnonzero((gaps.sum(0) == 1) & ~np.isnan(values))
                source = sources[gaps[:, solved].argmax(0)]
                rest = slopes[:-1] @ np.nan_to_num(rows[:, solved]) + slopes[-1]
                rows[source, solved] = (values[solved] - rest) / slopes[source]
                logs[solved] = np.log(np.abs(slopes[source]))
        return rows, log_slopes

    def _standard(self, cells: np.ndarray, columns: np.ndarray) -> np.ndarray:
        standard = cells[columns]
        standard -= self.centre[columns, None]
        standard /= self.scale[columns, None]
        return standard

    def _imply(self, rows: np.ndarray) -> np.ndarray:
        slopes, constant = self.slopes[:, :-1], self.slopes[:, -1:]
        unknown = (slopes != 0) @ np.isnan(rows)
        return np.where(unknown, np.nan, slopes @ np.nan_to_num(rows) + constant)


def require_near(cells: np.ndarray, units: Units) -> None:
    for column in units.measured.tolist():
        distances = np.abs(cells[column] - units.centre[column])
        if np.any(far := distances > _MAX_DISTANCE * units.scale[column]):
            raise FarValueError(int(far.argmax()), column, float(cells[column, far.argmax()]))


class FarValueError(ValueError):
    """A value too far from the rest of its column to be modelled with them."""

    def __init__(self, row: int, column: int, value: float) -> None:
        super().__init__(row, column, value)
        self.row, self.column, self.value = row, column, value

    def describe(self, place: str) -> str:
        return (
            f"The value {self.value:g} {place} is over {_MAX_DISTANCE:.0e} standard deviations "
            "from the rest of its column. Make it NaN if it stands for a missing value."
        )

    def __str__(self) -> str:
        return self.describe(f"at X[{self.row}, {self.column}]")
