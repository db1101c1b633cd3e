"""The promoter models and their experiment, run as a user would run them."""

import os
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.exact_promoters import beta_poisson

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def test_nuts_recovers_one_gene(load, tmp_path):
    rng, truth = np.random.default_rng(0), {"kon": 0.8, "koff": 1.5, "ksyn": 12.0}
    counts = rng.poisson(truth["ksyn"] * rng.beta(truth["kon"], truth["koff"], 200))
    path = tmp_path / "cells.csv"
    path.write_text("cell,Abc\nblank,\n" + "".join(f"c{i},{n}\n" for i, n in enumerate(counts)))
    samples = load("promoter_nuts").main([str(path), "--column", "Abc"])
    for name, value in truth.items():
        logs = np.log(samples[name])
        assert abs(logs.mean() - np.log(value)) < 4.5 * logs.std()
        assert logs.std() < 1  # the priors' is at least 2


def test_optax_fits_and_the_experiment(load, tmp_path, capsys, monkeypatch):
    """Both get a table of one shape, and so share a compilation."""
    rng = np.random.default_rng(0)
    truth = pd.DataFrame(rng.lognormal([0, 1, 3], 0.5, (12, 3)), columns=["kon", "koff", "ksyn"])
    counts = rng.poisson(truth.ksyn, (40, 12)).T
    counts = rng.binomial(counts, rng.beta(truth.kon, truth.koff, (40, 12)).T).astype(float)
    counts[rng.random(counts.shape) < 0.1] = np.nan
    counts[0], counts[1] = np.nan, 0
    source, output, published = (str(tmp_path / f"{name}.csv") for name in ("in", "out", "truth"))
    pd.DataFrame(counts).to_csv(source)
    truth.rename_axis("gene").to_csv(published)

    load("promoter_optax").main([source, "--output", output])
    fits = pd.read_csv(output, index_col="gene")
    assert fits.loc[0].isna().all()
    assert fits.at_bound[1]
    for gene in range(1, 12):
        seen = counts[gene][~np.isnan(counts[gene])]
        found = beta_poisson(*fits.loc[gene, truth.columns], seen).sum()
        assert found == pytest.approx(fits.log_likelihood[gene], abs=1e-3)
        assert found > beta_poisson(*truth.loc[gene], seen).sum()

    monkeypatch.delattr(os, "sched_setaffinity", raising=False)  # leave this process's cores alone
    runpy.run_path(ROOT / "experiments/promoter_fits.py")["main"]([source, published, "--quick"])
    report = capsys.readouterr().out
    assert re.search(r"compilation included .*\| \d+\.\d× \|", report)
    assert "| SciPy's fits | 10 | 100.00% |" in report
    assert "| The published fits | 11 | 100.00% |" in report


@pytest.mark.parametrize(
    ("row", "message"),
    [
        *((f"b,1,{x}", f"'{x}' on line 3, in column 'y'") for x in ("-1", "2.5", "inf", "few")),
        ("b,1", "Line 3 has 2 cells"),
    ],
)
def test_bad_counts_are_named(load, tmp_path, capsys, row, message):
    path = tmp_path / "genes.csv"
    path.write_text(f"gene,x,y\na,0,\n{row}\n")
    for name, options in [("optax", []), ("nuts", ["--row", "b"]), ("nuts", ["--column", "y"])]:
        with pytest.raises(SystemExit):
            load(f"promoter_{name}").main([str(path), *options])
        assert message in capsys.readouterr().err


def test_no_file_is_overwritten(load, tmp_path, capsys):
    path = tmp_path / "genes.csv"
    path.write_text("gene,x\na,1\n")
    with pytest.raises(SystemExit):
        load("promoter_optax").main([str(path), "--output", str(path)])
    assert "must be a new file" in capsys.readouterr().err
    assert path.read_text() == "gene,x\na,1\n"
