"""Figures. Each function draws on a matplotlib axis and returns it."""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

__all__ = ["clusters", "measures", "num_clusters", "smoothed"]

_MARKERS = "o^sDvP"
_MOST_IN_LEGEND = 10
_COLUMNS_SEARCHED = 8


def clusters(ax: Axes, data: ArrayLike, labels: ArrayLike, names: Sequence[str]) -> Axes:
    """Rows by cluster: a histogram of one column, or the two columns that separate them best."""
    data, labels = np.asarray(data, float), np.asarray(labels)
    groups = {label: data[labels == label] for label in np.unique(labels)}
    captions = [f"cluster {label} ({len(rows):,})" for label, rows in groups.items()]
    if data.shape[1] == 1:
        across, vertical = 0, "rows"
        bins = int(np.clip(3 * np.sqrt(len(data)), 10, 80))
        ax.hist([rows[:, 0] for rows in groups.values()], bins, stacked=True, label=captions)
    else:
        across, up = _best_pair(data, list(groups.values()))
        vertical, area = names[up], np.clip(6000 / len(data), 3, 24)
        for index, (rows, caption) in enumerate(zip(groups.values(), captions, strict=True)):
            marker = _MARKERS[index // 10 % len(_MARKERS)]
            ax.scatter(rows[:, across], rows[:, up], area, marker=marker, lw=0, label=caption)
    ax.set_xlabel(names[across], parse_math=False)
    ax.set_ylabel(vertical, parse_math=False)
    ax.set_title("Clusters")
    if len(groups) <= _MOST_IN_LEGEND:
        ax.legend(fontsize="small")
    return ax


def num_clusters(ax: Axes, probs: ArrayLike) -> Axes:
    """The posterior of the number of clusters; entry k of ``probs`` is the probability of k."""
    probs = np.asarray(probs)
    seen = np.flatnonzero(probs)
    ax.bar(seen, probs[seen], color="0.45")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="occupied components, strays included", ylabel="probability")
    ax.set_title("Posterior of the number of clusters")
    return ax


def measures(ax: Axes, draws: ArrayLike, states: ArrayLike) -> Axes:
    """Draws (count, d) of a random measure: a few of them, their mean and their central 90%."""
    draws, states = np.asarray(draws), np.asarray(states)
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    ax.fill_between(states, low, high, color="0.9", label="90% of draws")
    ax.plot(states, draws[:6].T, color="0.65", lw=0.7)
    ax.plot(states, draws.mean(0), "o-", color="0.2", label="mean of draws")
    ax.set(xlabel="state", ylabel="mass", ylim=(0, None))
    ax.legend(fontsize="small")
    return ax


def smoothed(ax: Axes, counts: ArrayLike, draws: ArrayLike, states: ArrayLike) -> Axes:
    """Counts at evenly spaced states, under the mean and the central 90% of posterior draws."""
    draws, states = np.asarray(draws), np.asarray(states)
    total, is_short = max(np.sum(counts), 1), len(states) <= 100
    width = np.diff(states)[0] * (0.85 if is_short else 1)
    ax.bar(states, np.divide(counts, total), width, color="0.82", lw=0, label="counts")
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    ax.fill_between(states, low, high, color="C0", alpha=0.3, lw=0, label="90% interval")
    style = ".-" if is_short else "-"
    ax.plot(states, draws.mean(0), style, color="C0", lw=1.5 if is_short else 0.8, label="estimate")
    right = ax.secondary_yaxis(
        "right", functions=(partial(np.multiply, total), partial(np.multiply, 1 / total))
    )
    right.set_ylabel("count")
    right.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(ylabel="probability", ylim=(0, None))
    ax.legend(fontsize="small", ncols=3, loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    return ax


def _best_pair(data: np.ndarray, groups: list[np.ndarray]) -> tuple[int, int]:
    """The columns with the least scatter within clusters, relative to their whole scatter."""
    scale = np.where(np.ptp(data, axis=0) > 0, np.ptp(data, axis=0), 1)
    within = np.vstack([rows - rows.mean(0) for rows in groups]) / scale
    whole = (data - data.mean(0)) / scale

    def share_within(columns: Sequence[int]) -> float:
        parts = (x[:, list(columns)] for x in (within, whole))
        inner, total = (np.linalg.det(x.T @ x + 1e-9 * np.eye(len(columns))) for x in parts)
        return inner / total

    best = sorted(range(data.shape[1]), key=lambda column: share_within([column]))
    return min(itertools.combinations(sorted(best[:_COLUMNS_SEARCHED]), 2), key=share_within)
