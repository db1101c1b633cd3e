import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from msb_jax import DPMixture, generators, plots

AWKWARD = r"$\oops$"  # matplotlib would fail to typeset it


@pytest.fixture
def ax():
    axis = Figure().subplots()
    yield axis
    axis.figure.savefig(io.BytesIO(), dpi=30)


def test_sticks(ax):
    assert plots.sticks(ax, [[0.5, 0.3, 0.2], [0.7, 0.1, 0.2]]) is ax
    assert [bar.get_height() for bar in ax.patches] == pytest.approx([0.6, 0.2, 0.2])


def test_measures(ax):
    assert plots.measures(ax, [[0.5, 0.5], [0.1, 0.9]], ["a", AWKWARD]) is ax
    assert ax.lines[-1].get_ydata() == pytest.approx([0.3, 0.7])


def test_msb_draws_are_smoother_than_dirichlet_draws_of_equal_variance(ax, key):
    assert plots.against_dirichlet(ax, key, generators.cycle(12, 20.0), 200) is ax
    steps = [patch.get_data() for patch in ax.patches]
    draws = np.reshape([step.values - step.baseline for step in steps], (2, 200, 12))
    squares = np.square(draws - 1 / 12).mean(2)
    assert abs(np.diff(squares.mean(1))) < 4.5 * np.sqrt(squares.var(1).sum() / 200)
    roughness = np.square(np.diff(draws)).mean((1, 2))
    assert roughness[0] < 0.6 * roughness[1]


def test_smoothed(ax):
    assert plots.smoothed(ax, [3, 1], [[0.6, 0.4], [0.8, 0.2]], [AWKWARD, "b"], AWKWARD) is ax
    assert [bar.get_height() for bar in ax.patches] == [0.75, 0.25]
    assert ax.get_xlabel() == AWKWARD


def test_clusters_are_shown_on_the_columns_that_part_them(ax):
    labels = np.repeat([0, 1, 2], 30)
    noise = np.random.default_rng(0).normal(size=(2, 90))
    kinds = np.where(labels == 1, AWKWARD, "other")
    table = pd.DataFrame(
        {"a": noise[0], "flat": 1, AWKWARD: noise[1] + 9 * (labels == 2), "k": kinds}
    )
    assert plots.clusters(ax, table, labels, np.arange(90) < 4) is ax
    assert (ax.get_xlabel(), ax.get_ylabel()) == (AWKWARD, "k")
    assert [len(points.get_offsets()) for points in ax.collections] == [30, 30, 30, 4]


@pytest.mark.parametrize("data", [[[1.0]], [1.0, np.nan, 3.0], np.ones((3, 2)), [["a"], ["b"]]])
def test_clusters_of_the_smallest_tables(ax, data):
    assert plots.clusters(ax, data, np.zeros(len(data), int)).get_title() == "1 cluster"


def test_the_density_of_one_column_integrates_to_one(ax):
    rows = np.random.default_rng(0).normal([0, 50], [1, 10], size=(200, 2))
    table = pd.DataFrame(rows, columns=["a", AWKWARD])
    assert plots.density(ax, DPMixture(method="variational").fit(table), table, AWKWARD) is ax
    grid, density = ax.lines[0].get_data()
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(grid * density, grid) == pytest.approx(rows[:, 1].mean(), abs=0.5)


def test_num_clusters(ax):
    assert plots.num_clusters(ax, [0, 0, 0.25, 0.75]) is ax
    assert {bar.get_center()[0]: bar.get_height() for bar in ax.patches} == {2: 0.25, 3: 0.75}


def test_coclustering_is_ordered_by_cluster_and_bounded(ax):
    labels = np.arange(30_000) % 2
    assert plots.coclustering(ax, [labels, 0 * labels], labels) is ax
    expected = np.kron([[1, 0.5], [0.5, 1]], np.ones((300, 300)))
    np.testing.assert_array_equal(ax.images[0].get_array(), expected)


def test_trace(ax):
    values = np.random.default_rng(0).normal(size=(6, 100))
    assert plots.trace(ax, values, AWKWARD) is ax
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], values[:4])
