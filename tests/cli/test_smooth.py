import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from msb_jax import tables
from msb_jax.cli import main
from msb_jax.cli._categories import categorise
from msb_jax.cli._observations import observations
from msb_jax.cli._smooth import _categories


@pytest.mark.parametrize(
    ("values", "period", "width", "labels", "members"),
    [
        ([1, 5, 3], None, None, range(1, 6), [0, 4, 2]),
        ([0, 2, 4, 6] * 2, None, None, [0, 2, 4, 6], [0, 1, 2, 3] * 2),
        ([1, 3, 5] * 9, None, None, range(1, 6), [0, 2, 4] * 9),
        ([1e-10, 3e-10, 4e-10], None, None, np.arange(1, 5) * 1e-10, [0, 2, 3]),
        (np.rint(np.arange(16) * 22.5), 360, None, np.arange(16) * 22.5, list(range(16))),
        ([-20, 0, 10, 40], None, None, range(-20, 50, 10), [0, 2, 3, 6]),
        ([0.1, 0.4, 0.3], None, None, [0.1, 0.2, 0.3, 0.4], [0, 3, 2]),
        ([0, 360, 350, 20], 360, None, range(0, 360, 10), [0, 0, 35, 2]),
        ([24, 0, 7, -1], 24, None, range(24), [0, 0, 7, 23]),
        ([1, 7, 2], 12, None, range(1, 13), [0, 6, 1]),
        (
            [1990, 1995, 2000, 2005, 2010, 2016],
            None,
            None,
            range(1990, 2017),
            [0, 5, 10, 15, 20, 26],
        ),
        (
            [0, 1, 5000, 10000, 15000, 20000],
            None,
            None,
            range(0, 20001, 500),
            [0, 0, 10, 20, 30, 40],
        ),
        ([6, 18], 24, None, range(24), [6, 18]),
        ([12, 3, 1], 12, None, range(1, 13), [11, 2, 0]),
        ([45, 22.5, 315], 360, None, np.arange(16) * 22.5, [2, 1, 14]),
        ([5, 15, 355, 45], 360, None, range(5, 360, 10), [0, 1, 35, 4]),
        ([0, 0.333, 1, 1.667], None, None, np.arange(6) * 0.3334, [0, 1, 3, 5]),
        ([0.3, 0.59, -0.01], None, 0.3, [-0.3, 0, 0.3], [2, 2, 0]),
        ([23.99, 24, 6.5], 24, 6, [0, 6, 12, 18], [3, 0, 1]),
        ([0.4137, 1.92, 3.771, 2.5], None, None, np.arange(4, 38) / 10, [0, 15, 33, 21]),
        ([0.4137, 23.92, 3.771], 24, None, np.arange(24), [0, 23, 3]),
    ],
)
def test_categories(values, period, width, labels, members):
    found = categorise(pd.Series(values, dtype=float), period, width, is_counted=False)
    np.testing.assert_allclose(found.values, labels, rtol=1e-6)
    assert found.members.tolist() == members


@pytest.mark.parametrize(
    ("cells", "period", "size", "members"),
    [
        (["09:30", "10:00"], None, 48, [19, 20]),
        (["2027-01-05", "2027-03-07"], 7, 7, [1, 6]),
        (["13-01-2024", "14-12-2025"], 12, 12, [0, 11]),
        (["May", "May", "January"], None, 12, [4, 4, 0]),
    ],
)
def test_the_calendar(tmp_path, cells, period, size, members):
    (tmp_path / "in.csv").write_text("\n".join(["x", *cells]))
    seen = observations(tables.read(tmp_path / "in.csv"), "x", None, None, period)
    found = _categories(seen, None)
    assert (len(found.values), found.members.tolist()) == (size, members)


def smooth(tmp_path, text, arguments):
    (tmp_path / "in.csv").write_text(text)
    return main(["smooth", str(tmp_path / "in.csv"), *arguments.split(), "--out", str(tmp_path)])


@pytest.mark.parametrize(
    ("text", "arguments", "labels", "missing"),
    [
        (
            "a,$x\n1,0\n1,NA\n1,360\n1,240\n1,0\n",
            "--column $X --period 360 --width 120",
            [0, 120, 240],
            [3],
        ),
        ("Seen\n\nx;n\n1,5;2\n1,7;1\n;\n1,5;1\n", "--column x --counts N", [1.5, 1.6, 1.7], []),
        (
            "month,n\n2024-02-29,1\n2023-12-31,3\n",
            "--column month --counts n",
            ["2023-12", "2024-01", "2024-02"],
            [],
        ),
        (
            "x\nlow\nHigh\nlow\nlow\n",
            "--column x --order low =mid high",
            ["low", "'=mid", "high"],
            [],
        ),
        (
            "day,n\n01/03/2024,1\n28/02/2024,3\n",
            "--column day --counts n",
            ["2024-02-28", "2024-02-29", "2024-03-01"],
            [],
        ),
        ("t\n12:10 AM\n7:59\n4:00 pm\n24:00\n", "--column t --width 8", [0, 8, 16], []),
        (
            "t,n\n2024-03-01T17:00,1\n2024-02-28 01:30:00,3\n",
            "--column t --counts n --period 24 --width 8",
            [0, 8, 16],
            [],
        ),
        ("x\n1.0\n1.0\n3.0\n1.0\n", "--column x --order 1 2 3", [1, 2, 3], []),
        ("x,n\n5,3\n10,0\n15,1\n", "--column x --counts n", [5, 10, 15], []),
        (
            "day,n\n2024-03-01,1\n2024-02-28,3\n",
            "--column day --counts n",
            ["2024-02-28", "2024-02-29", "2024-03-01"],
            [],
        ),
    ],
)
def test_results(tmp_path, capsys, text, arguments, labels, missing):
    assert smooth(tmp_path, text, arguments + " --rate 2") == 0
    assert "4 observations in 3" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "probabilities.csv")
    assert table.iloc[:, 0].tolist() == labels
    assert table["count"].tolist() == [3, 0, 1]
    assert table["probability"].sum() == pytest.approx(1)
    assert table["probability"].idxmax() == 0
    assert table["probability"].between(table["lower_90"], table["upper_90"]).all()
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["rate"], summary["converged"], summary["lines_left_out"]) == (2, True, missing)
    assert imread(tmp_path / "smoothed.png").std() > 0


@pytest.mark.filterwarnings("default:Values beyond")
def test_the_default_learns_the_rate_and_makes_a_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("x\n" + "0\n" * 30 + "1\n" * 9 + "3\n")
    assert main(["smooth", "in.csv", "--column", "x", "--period", "2"]) == 0
    assert "3, on line 41" in capsys.readouterr().err
    summary = json.loads((tmp_path / "msb-jax-smooth-1/summary.json").read_text())
    # On two states the two priors are the same.
    assert summary["log_bayes_factor"] == pytest.approx(0, abs=0.01)
    assert summary["rate_90"][0] < summary["rate"] < summary["rate_90"][1]


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        ("1,2\n2,-1", "--counts n", "'-1' on line 3, in column 'n', is not a count"),
        ("1,2\n2,0.5", "--counts n", "'0.5' on line 3"),
        ("1,2\n2,NaN\n3,1", "--counts n", "'NaN' on line 3, in column 'n', is a missing count"),
        ("1,2.000\n2,1.000", "--counts n", "thousands separator"),
        ("1,2\n2,1\nAll,3", "--counts n", "'All' on line 4"),
        ("1,a\n2,b\n3,Total\n,", "", "'Total' on line 4, in column 'n', marks a row"),
        ("1,2\n2,1\n7001,3", "--counts n", "do not fall on 1,000 or fewer even steps"),
        ("1,2\n2,1", "--counts x", "different columns"),
        ("1,2\n2,1", "--counts m", "no column named 'm'"),
        ("low,1\nhigh,2", "", "holds text"),
        ("2024-02-28,1\n2024-02-30,1", "", "'2024-02-30' on line 3"),
        ("01/02/2024,1\n03/04/2024,1", "", "its day or its month first"),
        ("Mon,1\nTue,1\nFry,1", "", "'Fry' on line 4"),
        ("a,1\nb,1", "--order a b --period 3", "--period must be"),
        ("10,1\n350,1\n999,1", "--period 360", "'999' on line 4, in column 'x', is far beyond"),
        ("2024-02-28,1\n2024-03-30,1", "--period 24", "Dates take --period 7"),
        ("2024-02-28 10:00,1\n2024-02-28 11:00,1", "", "pass --period 24"),
        ("4,1\n4,1", "", "Every value is 4"),
        ("1,1\n2,1\n3,1\n4,1\n5,1\n-9999,1", "", "-9999 on line 7"),
        ("1,1\n2,1", "--period 24 --width 5", "not a multiple"),
        ("1,1\n2,1", "--width 1e-9", "the limit is 1,000"),
    ],
)
def test_a_mistake_gives_one_line(tmp_path, capsys, rows, arguments, message):
    assert smooth(tmp_path, f"x,n\n{rows}\n", f"--column x {arguments}") == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]
