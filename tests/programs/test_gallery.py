"""The gallery's models run as they stand, draw their figures and find what is in their data."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from msb_jax import crp, datasets
from tests.exact import assert_mean

pytestmark = pytest.mark.slow


@pytest.fixture
def figure(tmp_path):
    yield tmp_path / "figure.png"
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_dp_mixture(load, figure):
    grid, density, agreement = load("dp_mixture").main(figure)
    assert np.trapezoid(density, grid) == pytest.approx(1, abs=0.01)
    assert np.trapezoid(density[grid < 13], grid[grid < 13]) == pytest.approx(7 / 82, abs=0.02)
    assert agreement["labels.num_tables"].rhat < 1.05


def test_dp_regressions(load, figure):
    slopes, agreement = load("dp_regressions").main(figure)
    assert np.quantile(slopes, 0.01) > 0
    assert agreement["labels.num_tables"].rhat < 1.1


def test_gem_svi(load, figure):
    species = datasets.penguins().dropna()["species"]
    assert adjusted_rand_score(species, load("gem_svi").main(figure)) > 0.8


def test_msb_grid(load, figure):
    points, density = load("msb_grid").main(figure)
    lengths = datasets.penguins()["flipper_length_mm"].dropna()
    short = points < 205
    assert np.trapezoid(density[short], points[short]) == pytest.approx(
        np.mean(lengths < 205), abs=0.03
    )


def test_species(load, figure):
    chances = load("species").main(["--figure", str(figure)])[1]
    assert 0 < chances[-1] < chances[0] < 0.02


def test_species_are_expected_as_the_restaurant_finds_them(load, key):
    labels = np.asarray(crp.sample(key, 2.0, 30, discount=0.4, sample_shape=5000))
    gaps = [
        load("species").chances_of_new(np.bincount(row[:10]), 2.0, 0.4, 20).sum()
        - (row.max() - row[:10].max())
        for row in labels
    ]
    assert_mean(gaps, 0)


def test_species_reads_both_layouts(load, tmp_path):
    species, path = load("species"), tmp_path / "finds.csv"
    path.write_text("Count;Many\n0;7\n1;3\n\n4;2\n")
    for many, expected in {None: [1, 4], "many": [1, 1, 1, 4, 4]}.items():
        options = species.argparse.Namespace(file=path, column="count", species=many)
        assert species.read(options).tolist() == expected
