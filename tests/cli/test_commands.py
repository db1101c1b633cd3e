import json
import subprocess
import sys

import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn.metrics import adjusted_rand_score

from msb_jax import datasets
from msb_jax.cli import main


def test_penguins_with_default_settings(tmp_path, capsys):
    birds = datasets.penguins()
    species = birds.pop("species")
    birds.iloc[9, 1] = None
    birds.rename(columns={"bill_length_mm": r"$\oops$"}).to_csv(tmp_path / "birds.csv", index=False)
    assert main(["cluster", str(tmp_path / "birds.csv"), "--out", str(tmp_path / "out")]) == 0
    assert "Rows with no values, given an empty cluster: 4, 272" in capsys.readouterr().out

    labels = pd.read_csv(tmp_path / "out/labels.csv")["cluster"]
    assert labels.isna().tolist() == birds.isna().all(axis=1).tolist()
    assert adjusted_rand_score(species[labels.notna()], labels.dropna()) > 0.9
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert sum(cluster["size"] > 2 for cluster in summary["clusters"]) == 3
    assert summary["empty_rows"] == [4, 272]
    assert summary["incomplete_rows"] == [10]
    assert imread(tmp_path / "out/clusters.png").std() > 0
    assert len(list((tmp_path / "out").iterdir())) == 3


@pytest.mark.slow
def test_demo(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "msb-jax-demo-1").mkdir()
    assert main(["demo"]) == 0
    assert "0.2571 0.1117 0.1775 0.1140 0.1194 0.2204" in capsys.readouterr().out
    assert imread(tmp_path / "msb-jax-demo-2/demo.png").std() > 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.csv --out new", "No such file"),
        ("labels.csv --out . --force", "is the input file"),
        ("far.csv --out .", "pass --force"),
        ("labels.csv --out far.csv", "must be a folder"),
        ("far.csv --out new", "1e+30 at line 7, column 'x'"),
    ],
)
def test_a_mistake_gives_one_line_and_loses_nothing(
    tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    files = {"labels.csv": "x\n1\n5\n", "far.csv": "x\n1\n5\n2\n7\n3\n1e30\n"}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert main(["cluster", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path.name: path.read_text() for path in tmp_path.rglob("*") if path.is_file()} == files


def test_importing_changes_no_setting_and_loads_only_what_is_used():
    program = """
import sys
import msb_jax.cli
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
from msb_jax import crp, dp, gem, generators, markov, msb
assert not {"numpyro", "sklearn", "pandas", "matplotlib"} & set(sys.modules)
from msb_jax import distributions, infer
assert not {"sklearn", "pandas", "matplotlib"} & set(sys.modules)
from msb_jax import *
assert before.items() <= jax.config.values.items()
assert not jax.live_arrays()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
