"""The models and the benchmarks all run."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def test_the_shared_generator_model_recovers_its_truth(load, tmp_path):
    model, path = load("shared_generator"), tmp_path / "ratings.csv"
    pd.DataFrame(model.simulate(jax.random.key(0))).to_csv(path, sep=";")
    samples = model.main([str(path)])
    for name, truth in {"rate": 3.0, "mean": [0.1, 0.15, 0.2, 0.35, 0.2]}.items():
        assert np.all(np.abs(samples[name].mean(0) - np.array(truth)) < 4.5 * samples[name].std(0))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,a,b\nx,1,\ny,0,2", "Group 'x' has no count for 'b'"),
        ("a,b,c\n1,0,2\n1,3,0", "must name the rows"),
        ("name,a,b\nx,1,2\ny,0,2\nTotal,1,4", "marks a row of totals"),
        ("1,0,2\n4,3,0", "needs a header"),
        ("name,a,b\nx,900,900", "Row 1 has too many"),
    ],
)
def test_the_shared_generator_model_names_a_bad_table(load, tmp_path, capsys, text, message):
    (tmp_path / "in.csv").write_text(text)
    with pytest.raises(SystemExit):
        load("shared_generator").main([str(tmp_path / "in.csv")])
    assert message in capsys.readouterr().err


def test_the_smoothing_model_keeps_unseen_values(load, tmp_path):
    (tmp_path / "in.csv").write_text("id\tSize\na\t4\nb\tNA\n\nc\t6\nd\t6\n")
    table = load("smooth_histogram").main([str(tmp_path / "in.csv"), "--column", "size"])
    assert table["count"].to_dict() == {4: 1, 5: 0, 6: 2}
    assert table["probability"].sum() == pytest.approx(1)


@pytest.mark.parametrize("name", ["approximation", "posterior_errors", "smoothing"])
def test_an_experiment_prints_its_table(monkeypatch, capsys, name):
    monkeypatch.setattr(sys, "argv", [name, "--quick"])
    runpy.run_path(f"{ROOT}/experiments/{name}.py", run_name="__main__")
    header, _, row = capsys.readouterr().out.splitlines()
    assert header.count("|") == row.count("|")
    assert "±" in row
    assert "nan" not in row


def test_the_mixture_experiment_prints_its_table():
    command = [sys.executable, ROOT / "experiments/mixtures.py", "speed", "--quick"]
    output = subprocess.run(command, capture_output=True, check=True, timeout=300, encoding="utf-8")
    assert re.search(r"\| variational \|.* \| 3 \| ", output.stdout)
    assert "Skipped: bnpy" in output.stdout


def test_the_benchmark_checks_the_laws_and_prints_a_ratio():
    command = [
        sys.executable,
        ROOT / "experiments/benchmark.py",
        "--quick",
        "--only",
        "laws",
        "gem",
    ]
    output = subprocess.run(command, capture_output=True, check=True, timeout=300, encoding="utf-8")
    assert re.search(r"\| GEM.*\*\*\d+\.\d+×\*\* tuned NumPy", output.stdout)
    assert "| Mixture, conditional |" in output.stdout
