"""A table under its fitted mixture."""

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from numpy.typing import ArrayLike

from msb_jax.plots import _labels

if TYPE_CHECKING:
    from msb_jax.estimators import DPMixture

_MARKERS = "o^sDvP"
_MOST_IN_LEGEND = 10
_MOST_POINTS = 20_000
_COLUMNS_SEARCHED = 8
_DOUBTFUL = 0.1


def clusters(ax: Axes, data: Any, labels: ArrayLike, uncertainty: ArrayLike | None = None) -> Axes:
    """Rows by cluster, on the two columns that separate them best, or on the only one.

    A row whose ``uncertainty`` is above 0.1 gets a ring, which grows with it. Categories are
    jittered, and a row that lacks one of the two cells is not drawn. Of a large table it draws
    some 20,000 rows, with a few of every cluster.
    """
    table, labels = _frame(data), np.asarray(labels)
    if labels.shape != table.shape[:1]:
        raise ValueError(f"data has {len(table)} rows, but labels has the shape {labels.shape}.")
    found, members, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    rng = np.random.default_rng(0)
    shown = rng.random(len(labels)) < np.maximum(_MOST_POINTS / len(labels), 20 / sizes[members])
    table, members = table[shown], members[shown]
    if table.shape[1] == 1:
        own = pd.Series(found[members], table.index, "category", "cluster")
        table = pd.concat([table, own], axis=1)
    points = np.column_stack([_coordinates(rng, cells) for _, cells in table.items()])
    pair = _best_pair(points, members)
    points, area = points[:, pair], np.clip(6000 / len(points), 3, 24)

    for index, (label, size) in enumerate(zip(found, sizes, strict=True)):
        marker, (x, y) = _MARKERS[index // 10 % len(_MARKERS)], points[members == index].T
        caption = f"cluster {label} ({size:,})" if len(found) <= _MOST_IN_LEGEND else None
        ax.scatter(x, y, area, f"C{index % 10}", marker=marker, lw=0, label=caption)
    if uncertainty is not None:
        doubt = np.asarray(uncertainty)[shown]
        if (ringed := doubt > _DOUBTFUL).any():
            (x, y), areas = points[ringed].T, area * (1 + 10 * doubt[ringed])
            ax.scatter(x, y, areas, "none", edgecolor="0.15", lw=area / 30, label="uncertain")
    for axis, place in zip((ax.xaxis, ax.yaxis), pair, strict=True):
        _describe(axis, table.iloc[:, place])
    ax.set_title(f"{len(found):,} cluster{'s' * (len(found) > 1)}")
    if entries := len(ax.get_legend_handles_labels()[0]):
        low, high = ax.get_ylim()
        ax.set_ylim(low, high + (high - low) * 0.07 * -(-entries // 3))  # room for the legend
        style: dict[str, Any] = {"columnspacing": 0.5, "handletextpad": 0, "frameon": False}
        for text in ax.legend(fontsize="small", ncols=3, loc="upper center", **style).get_texts():
            text.set_parse_math(False)
    return ax


def density(ax: Axes, fit: "DPMixture", data: Any, column: Any = 0, level: float = 0.9) -> Axes:
    """The predictive density of one column, given by name or place, over its histogram.

    The band is a central posterior interval. The other columns are integrated out.
    """
    table, kinds = _frame(data), fit.categories_
    names = list(kinds)
    if column not in names and column not in range(len(names)):
        raise ValueError(f"There is no column {column!r}. The columns are {names}.")
    place = names.index(column) if column in names else column
    if kinds[names[place]] is not None:
        raise ValueError(f"Column {names[place]!r} holds categories, so it has no density.")
    values = table.iloc[:, place].dropna().to_numpy(float)
    margin = 0.1 * (np.ptp(values) or 1)
    even = np.linspace(values.min() - margin, values.max() + margin, 250)
    grid = np.union1d(even, np.quantile(values, np.linspace(0, 1, 150)))  # for narrow peaks
    rows = pd.DataFrame(np.nan, range(len(grid)), names)
    rows.iloc[:, place] = grid

    ax.hist(values, _bin_edges(values).tolist(), density=True, color="0.82", label="rows")
    low, high = fit.density_band(rows, level)
    ax.fill_between(grid, low, high, color="C0", alpha=0.3, lw=0, label=f"{level:.0%} interval")
    ax.plot(grid, np.exp(fit.score_samples(rows)), color="C0", label="estimate")
    _labels.name(ax.xaxis, table.columns[place])
    ax.set(ylabel="density", title="Predictive density", ylim=(0, None))
    ax.legend(fontsize="small")
    return ax


def _frame(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame | pd.Series):
        return pd.DataFrame(data).reset_index(drop=True)
    return pd.DataFrame(np.asarray(data)).infer_objects().add_prefix("column ")


def _bin_edges(values: np.ndarray) -> np.ndarray:
    """Each bin holds equally many of the values that rounding allows."""
    distinct = np.unique(values)
    step = np.diff(distinct).min() if len(distinct) > 1 else 1.0
    wanted = np.ptp(values) / np.clip(2 * np.sqrt(len(values)), 10, 80)
    width = step * max(round(wanted / step), 1)
    return distinct[0] - step / 2 + width * np.arange((np.ptp(values) + step / 2) // width + 2)


def _is_measured(cells: pd.Series) -> bool:
    return cells.dtype.kind in "fiu"


def _coordinates(rng: np.random.Generator, cells: pd.Series) -> np.ndarray:
    if _is_measured(cells):
        return cells.to_numpy(float, na_value=np.nan)
    codes = pd.factorize(cells, sort=True)[0]
    return np.where(codes < 0, np.nan, codes + rng.uniform(-0.3, 0.3, len(codes)))


def _describe(axis: Axis, cells: pd.Series) -> None:
    _labels.name(axis, cells.name)
    if not _is_measured(cells):
        _labels.name_ticks(axis, pd.factorize(cells, sort=True)[1].tolist())


def _best_pair(points: np.ndarray, members: np.ndarray) -> tuple[int, ...]:
    """The columns with the least scatter within clusters, relative to their whole scatter."""
    table = pd.DataFrame(points)
    table = (table - table.mean()) / table.std()
    # A missing cell counts against its column.
    whole = table.fillna(1).to_numpy()
    within = (table - table.groupby(members).transform("mean")).fillna(1).to_numpy()

    def share_within(columns: Sequence[int]) -> float:
        parts = (x[:, list(columns)] for x in (within, whole))
        inner, total = (np.linalg.det(x.T @ x + 1e-9 * np.eye(len(columns))) for x in parts)
        return inner / total

    best = sorted(range(points.shape[1]), key=lambda column: share_within([column]))
    return min(itertools.combinations(sorted(best[:_COLUMNS_SEARCHED]), 2), key=share_within)
