"""Each study draws its figure, and its simulations agree with the exact values."""

import importlib

import pytest
from matplotlib.image import imread

pytestmark = pytest.mark.slow


@pytest.fixture
def run(monkeypatch, pytestconfig, tmp_path):
    monkeypatch.syspath_prepend(pytestconfig.rootpath / "experiments/studies")

    def run(name):
        module, path = importlib.import_module(name), tmp_path / "figure.png"
        table = module.harness.run(getattr(module, name), ["--quick", "--out", str(path)])
        assert imread(path).std() > 0
        return table.assign(z=(table["simulated"] - table["exact"]).abs() / table["error"])

    return run


@pytest.mark.parametrize(
    "name", ["theta_invariance", "clumping", "truncation", "finite_dirichlet", "nine_points"]
)
def test_a_study(run, name):
    table = run(name)
    assert table["z"].max() < 4.5
    if name == "nine_points":
        assert table["exact"][0] == pytest.approx(4.471451)


def test_the_occupation_limit_runs_backwards(run):
    worst = run("occupation").groupby("limit")["z"].max()
    assert worst["MSB(reverse(G))"] < 4.5
    assert worst["MSB(G)"] > 20
