import json
import os
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from sklearn.metrics import adjusted_rand_score

from msb_jax import DPMixture, datasets
from msb_jax.cli import main


@pytest.mark.slow
def test_penguins_with_default_settings(tmp_path, capsys):
    birds = datasets.penguins()
    species = birds.pop("species")
    birds.iloc[9, 1] = None
    birds.rename(columns={"bill_length_mm": r"$\oops$"}).to_csv(tmp_path / "birds.csv", index=False)
    assert main(["cluster", str(tmp_path / "birds.csv"), "--out", str(tmp_path / "out")]) == 0
    report, progress = capsys.readouterr()
    assert "Rows with no values, given an empty cluster: 4, 272" in report
    assert "on the CPU" in report
    assert "sweeps" in progress

    labels = pd.read_csv(tmp_path / "out/labels.csv")
    np.testing.assert_array_equal(labels.iloc[:, 3:], birds)
    labels = labels["cluster"]
    assert labels.isna().tolist() == birds.isna().all(axis=1).tolist()
    assert adjusted_rand_score(species[labels.notna()], labels.dropna()) > 0.9
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert sum(cluster["size"] > 2 for cluster in summary["clusters"]) == 3
    assert summary["empty_rows"] == [4, 272]
    assert summary["incomplete_rows"] == [10]
    assert imread(tmp_path / "out/clusters.png").std() > 0
    assert len(list((tmp_path / "out").iterdir())) == 4


@pytest.fixture
def two_groups(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sizes = np.random.default_rng(0).normal(np.repeat([0, 20], [40, 20]))
    return pd.DataFrame({"Size": sizes, "kind": np.repeat(["=low", "höch"], [40, 20])})


def test_a_saved_model_places_rows_saved_another_way(two_groups, tmp_path, capsys):
    two_groups.assign(**{"@cluster": "x", "cluster": "-"}).to_parquet("in.parquet")
    assert main("cluster in.parquet --categorical kind --method variational --json".split()) == 0
    summary = json.loads(capsys.readouterr().out)
    assert summary == json.loads((tmp_path / "msb-jax-cluster-1/summary.json").read_text())
    assert [found["commonest"]["kind"] for found in summary["clusters"]] == ["=low", "höch"]
    labels = pd.read_csv("msb-jax-cluster-1/labels.csv")
    assert list(labels)[-2:] == ["'@cluster", "cluster (input)"]
    assert set(labels["kind"]) == {"'=low", "höch"}

    rows = "KIND;id;size\nHöch;a;\n\n;b;\nNA;c;-0,5\n=low;d;900\n"
    (tmp_path / "new.csv").write_text(rows, "utf-8")
    assert main("predict msb-jax-cluster-1 new.csv --out msb-jax-cluster-1".split()) == 0
    found = pd.read_csv("msb-jax-cluster-1/predictions.csv", index_col="id")
    np.testing.assert_array_equal(found["cluster"], [1, np.nan, 0, -1])
    new = pd.DataFrame({"Size": [-0.5], "kind": [None]})
    expected = DPMixture.load("msb-jax-cluster-1/model.npz").score_samples(new)[0]
    assert found.loc["c", "log_density"] == pytest.approx(expected, abs=1e-4)

    (tmp_path / "short.csv").write_text("size\n1\n")
    assert main("predict msb-jax-cluster-1 short.csv".split()) == 1
    assert "no column named 'kind'" in capsys.readouterr().err


def test_a_model_of_an_array_takes_the_measurements_in_order(two_groups, capsys):
    DPMixture(method="variational").fit(two_groups[["Size"]].to_numpy()).save("model.npz")
    two_groups.to_csv("in.csv")
    assert main("predict model.npz in.csv --json".split()) == 0
    assert json.loads(capsys.readouterr().out)["cluster_sizes"] == [40, 20]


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
        ("absent.csv --out new/deep", "absent.csv: No such file"),
        (". --out new", "is a folder"),
        ("far.csv --sheet 1", "has no sheets"),
        ("labels.csv --out . --force", "is an input"),
        ("far.csv --out .", "pass --force"),
        ("labels.csv --out far.csv", "need a folder"),
        ("far.csv --out new", "1e+30 on line 7, in column 'x'"),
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
    assert {path.name: path.read_text() for path in tmp_path.rglob("*")} == files


def test_a_wrong_option_gives_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main("sample gem --draws many".split())
    (line,) = capsys.readouterr().err.splitlines()
    assert "'many' is not a whole number" in line


@pytest.mark.slow
def test_a_stopped_run_leaves_nothing(tmp_path):
    command = [sys.executable, "-m", "msb_jax", "sample", "msb", "--generator", "dice"]
    command += ["--rate", "1e3", "-n", "1e6"]
    settings = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    with subprocess.Popen(command, cwd=tmp_path, env=settings, stderr=subprocess.PIPE) as process:
        process.stderr.read(1)  # the progress bar
        was_writing = bool(list(tmp_path.iterdir()))
        process.send_signal(signal.SIGTERM)
        assert b"Traceback" not in process.communicate(timeout=120)[1]
    assert (was_writing, process.returncode) == (True, 130)
    assert not list(tmp_path.iterdir())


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
