"""Random weights and measures."""

from functools import partial
from typing import Any

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from msb_jax import generators, msb
from msb_jax._core.checks import Numeric
from msb_jax.plots import _labels

_MOST_BARS = 100


def sticks(ax: Axes, weights: ArrayLike) -> Axes:
    """One draw (sticks,) of weights as bars; or of draws (count, sticks), the mean and 90% range.

    The last weight is the remainder.
    """
    weights = np.atleast_2d(np.asarray(weights, float))
    weights = weights.reshape(-1, weights.shape[-1])
    places = np.arange(1, weights.shape[1] + 1)
    mean = weights.mean(0)
    ax.bar(places[:-1], mean[:-1], lw=0, label="mean weight" if len(weights) > 1 else "weight")
    ax.bar(places[-1:], mean[-1:], color="0.6", lw=0, label="remainder")
    if len(weights) > 1:
        low, high = np.quantile(weights, [0.05, 0.95], axis=0)
        ax.vlines(places, low, high, color="0.2", lw=0.8, label="90% of draws")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="stick", ylabel="weight", title="Stick weights", xlim=(0.3, places[-1] + 0.7))
    ax.legend(fontsize="small")
    return ax


def measures(ax: Axes, draws: ArrayLike, states: Any = None) -> Axes:
    """Draws (count, d) of a random measure: a few of them, their mean and their central 90%."""
    draws = np.atleast_2d(np.asarray(draws))
    places = _place_states(ax, states, draws.shape[1])
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    ax.fill_between(places, low, high, color="0.9", label="90% of draws")
    ax.plot(places, draws[:6].T, color="0.65", lw=0.7)
    ax.plot(places, draws.mean(0), "o-", color="0.2", label="mean of draws")
    ax.set(xlabel="state", ylabel="mass", ylim=(0, None))
    ax.legend(fontsize="small")
    return ax


def against_dirichlet(ax: Axes, key: jax.Array, generator: Numeric, num_draws: int = 5) -> Axes:
    """Draws from MSB(generator), beside draws from the Dirichlet of equal mean and variance.

    The variance is the total over the states, so the two differ in how mass is correlated.
    """
    mean = np.asarray(msb.mean(generator), float)
    if mean.ndim != 1 or len(mean) < 2:
        raise ValueError("generator must be one matrix of at least two states.")
    concentration = mean @ (1 - mean) / float(np.trace(msb.covariance(generator))) - 1
    laws = {"MSB": generator, "Dirichlet": generators.dirichlet(concentration * mean)}
    draws = [
        np.asarray(msb.sample(own, law, sample_shape=(num_draws,)).measure)
        for own, law in zip(jax.random.split(key), laws.values(), strict=True)
    ]
    starts, height = np.array([0, 1.15 * len(mean)]), 1.1 * np.max(draws)
    for colour, start, rows in zip(("C0", "0.55"), starts, draws, strict=True):
        edges = start + np.arange(len(mean) + 1)
        for level, row in zip(height * np.arange(num_draws), rows, strict=True):
            ax.stairs(level + row, edges, baseline=level, fill=True, color=colour)
            ax.hlines(level, edges[0], edges[-1], color=colour, lw=0.6)
    ax.set_xticks(starts + len(mean) / 2, list(laws))
    ax.tick_params(length=0)
    ax.set(yticks=[], ylabel=f"mass on {len(mean)} states, in {num_draws} draws")
    ax.set(title="Equal mean and variance", ylim=(-0.1 * height, num_draws * height))
    return ax


def smoothed(
    ax: Axes, counts: ArrayLike, draws: ArrayLike, states: Any = None, name: str = "category"
) -> Axes:
    """Counts under the mean and central 90% of posterior draws, such as `MSBSmoother.draws_`.

    ``states`` are evenly spaced numbers or dates, or the categories' names.
    """
    draws = np.asarray(draws)
    if draws.shape[1:] != np.shape(counts) or draws.ndim != 2:
        raise ValueError(
            f"counts must be a vector, and draws a row like it for each draw; the shapes are "
            f"{np.shape(counts)} and {draws.shape}."
        )
    places = _place_states(ax, states, draws.shape[1])
    total, is_short = max(np.sum(counts), 1), len(places) <= _MOST_BARS
    width = np.diff(places)[0] * (0.85 if is_short else 1)
    ax.bar(places, np.divide(counts, total), width, color="0.82", lw=0, label="counts")
    low, high = np.quantile(draws, [0.05, 0.95], axis=0)
    ax.fill_between(places, low, high, color="C0", alpha=0.3, lw=0, label="90% interval")
    style = ".-" if is_short else "-"
    ax.plot(places, draws.mean(0), style, color="C0", lw=1.5 if is_short else 0.8, label="estimate")
    right = ax.secondary_yaxis(
        "right", functions=(partial(np.multiply, total), partial(np.multiply, 1 / total))
    )
    right.set_ylabel("count")
    right.yaxis.set_major_locator(MaxNLocator(integer=True))
    _labels.name(ax.xaxis, name)
    ax.set(ylabel="probability", ylim=(0, None))
    ax.legend(fontsize="small", ncols=3, loc="lower left", bbox_to_anchor=(0, 1), frameon=False)
    return ax


def _place_states(ax: Axes, states: Any, count: int) -> np.ndarray:
    places = np.arange(count) if states is None else np.asarray(states)
    if len(places) != count:
        raise ValueError(f"There are {len(places)} states, but a draw has {count} entries.")
    if places.dtype.kind in "iu":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 3, 5, 6, 10]))
    if places.dtype.kind in "iufM":
        return places
    _labels.name_ticks(ax.xaxis, places.tolist())
    return np.arange(count)
