"""The coordinates in which the default model sees a table, whatever its units."""

from typing import NamedTuple

import numpy as np
from scipy.stats import norm

# Along a direction with less spread than this, in standard units, the rows count as constant.
_FLAT = 1e-5
_MAX_DISTANCE = 1e7  # beyond it a scale matrix cannot be inverted in float64


class Units(NamedTuple):
    """Standard units, turned so that the directions in which the rows do not vary come last."""

    centre: np.ndarray
    scale: np.ndarray
    axes: np.ndarray  # (d, modelled directions), orthonormal
    anchor: np.ndarray  # a point of the subspace that the rows span, in standard units

    @classmethod
    def identity(cls, size: int) -> "Units":
        return cls(np.zeros(size), np.ones(size), np.eye(size), np.zeros(size))

    @classmethod
    def of(cls, data: np.ndarray) -> "Units":
        low, centre, high = np.quantile(data, [0.25, 0.5, 0.75], axis=0)
        # A few wild values should not set the scale.
        reach = np.where(high > low, 10 * (high - low), np.inf)
        spread = np.clip(data - centre, -reach, reach)
        largest = np.abs(spread).max(0)
        varies = largest > 4 * np.finfo(float).eps * np.abs(centre)
        scale = largest * (spread / np.where(varies, largest, 1)).std(0)
        scale = np.where(varies, scale, np.where(centre == 0, 1, np.abs(centre)))
        if not varies.any():
            return cls.identity(len(centre))._replace(centre=centre, scale=_FLAT * scale)

        standard = (data - centre) / scale
        if (distance := np.abs(standard)).max() > _MAX_DISTANCE:
            row, column = np.unravel_index(distance.argmax(), distance.shape)
            raise FarValueError(int(row), int(column), float(data[row, column]))
        anchor = standard.mean(0)
        _, singular, axes = np.linalg.svd(standard - anchor, full_matrices=False)
        axes = axes[singular > _FLAT * np.sqrt(len(data))].T
        return cls(centre, scale, np.eye(len(centre)) if len(axes.T) == len(axes) else axes, anchor)

    def inward(self, data: np.ndarray) -> np.ndarray:
        return (data - self.centre) / self.scale @ self.axes

    def outward(self, modelled: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * (modelled @ self.axes.T + self._flat_part(self.anchor))

    def log_density_shift(self, data: np.ndarray) -> np.ndarray:
        """The Jacobian, and a thin normal law in each flat direction to keep densities proper."""
        shift = np.full(len(data), -np.log(self.scale).sum())
        if num_flat := len(self.axes) - len(self.axes.T):
            stray = self._flat_part((data - self.centre) / self.scale - self.anchor)
            shift += num_flat * norm.logpdf(0, scale=_FLAT) - np.square(stray / _FLAT).sum(1) / 2
        return shift

    def _flat_part(self, standard: np.ndarray) -> np.ndarray:
        return standard - standard @ self.axes @ self.axes.T


class FarValueError(ValueError):
    """A value too far from the rest of its column to be modelled with them."""

    def __init__(self, row: int, column: int, value: float) -> None:
        super().__init__(row, column, value)
        self.row, self.column, self.value = row, column, value

    def describe(self, place: str) -> str:
        return (
            f"The value {self.value:g} at {place} is over {_MAX_DISTANCE:.0e} standard deviations "
            "from the rest of its column. Remove it if it stands for a missing value."
        )

    def __str__(self) -> str:
        return self.describe(f"X[{self.row}, {self.column}]")
