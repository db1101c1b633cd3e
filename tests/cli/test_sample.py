import json

import numpy as np
import pandas as pd
import pytest

from msb_jax import crp, gem
from msb_jax.cli import _sample, main
from msb_jax.cli._arguments import parser
from msb_jax.cli._generator import generator_of
from tests.exact import assert_mean

RATES = [[-2, 2, 0], [0.3, -1.8, 1.5], [1, 0.2, -1.2]]


@pytest.fixture(autouse=True)
def _in_small_batches(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_sample, "_NUMBERS_AT_ONCE", 5000)


def test_both_formats_hold_the_same_independent_draws(capsys):
    for arguments in ("--out a.csv", "--out deep/a.NPY", "--seed 1 --out b.npy"):
        assert main(f"sample gem --concentration 2 --sticks 5 -n 4001 {arguments}".split()) == 0
    draws, table = np.load("deep/a.NPY"), pd.read_csv("a.csv", dtype="float32")
    np.testing.assert_array_equal(table, draws)
    assert list(table)[-2:] == ["stick_3", "remainder"]
    assert len(np.unique(np.vstack([draws, np.load("b.npy")]), axis=0)) == 8002
    assert_mean(draws, gem.mean(2.0, 5))


def test_restaurants(capsys):
    assert (
        main(["sample", "crp", "--customers", "6", "--discount", "0.5", "-n", "3000", "--json"])
        == 0
    )
    summary = json.loads(capsys.readouterr().out)
    tables = pd.read_csv(summary["files"][0]).nunique(axis=1)
    assert_mean(tables, crp.expected_num_tables(1.0, 6, discount=0.5))
    assert summary["check"]["mean"] == pytest.approx(tables.mean())
    assert summary["check"]["standard_error"] == pytest.approx(tables.sem())


def test_measures_from_a_file(tmp_path):
    names = ["=a", "b, c", "é"]
    pd.DataFrame(RATES, names, names).to_csv("g.csv")
    assert main(["sample", "msb", "--generator", "g.csv", "-n", "4000", "--out", "draws.csv"]) == 0
    draws = pd.read_csv("draws.csv")
    assert list(draws) == ["'=a", "b, c", "é"]
    assert_mean(draws, [0.25619835, 0.33057851, 0.41322314])


def generator(arguments):
    return generator_of(parser().parse_args(["sample", "msb", "--generator", *arguments.split()]))[
        0
    ]


@pytest.mark.parametrize(
    "text",
    [
        "-2,2,0\n.3,-1.8,1.5\n1,.2,-1.2",
        "0;2;0\n0,3;0;1,5\n1;0,2;0",
        ",2,0\n.3,,1.5\n1,.2,",
        "Rates\n\na,b,c\n-2,2,0\n.3,-1.8,1.5\n1,.2,-1.2",
        "a,-2,2,0\nb,.3,-1.8,1.5\nc,1,.2,-1.2",
        "from,a,b,c\nC,1,.2,-\nA,-,2,0\nB,.3,-,1.5",
        '"a" "b" "c"\n"a" -2 2 0\n"b" .3 -1.8 1.5\n"c" 1 .2 -1.2',
        pd.DataFrame(RATES).to_csv(),
        pd.DataFrame(RATES).to_csv(index=False),
        pd.DataFrame(RATES).to_csv(header=False),
    ],
)
def test_generators_as_they_are_saved(tmp_path, text):
    (tmp_path / "g.csv").write_text(text)
    np.testing.assert_allclose(generator("g.csv --rate 2"), 2 * np.array(RATES), rtol=1e-6)


@pytest.mark.parametrize(
    ("arguments", "first_row"),
    [
        ("path --states 3 --rate 2", [-2, 2, 0]),
        ("Cycle --states 3", [-2, 1, 1]),
        ("grid --states 2 2", [-2, 1, 1, 0]),
        ("dirichlet --concentration 1 2 3", [-5, 2, 3]),
        ("dice", [-15, 1, 2, 3, 4, 5]),
    ],
)
def test_builders(arguments, first_row):
    assert generator(arguments)[0].tolist() == first_row


@pytest.mark.parametrize(
    ("text", "arguments", "message"),
    [
        (".5,.5\n.1,.9", "msb --generator g.csv", "transition matrix"),
        ("0,1\n1,0", "msb --generator g.csv", "transition matrix"),
        ("-1,2\n1,-2", "msb --generator g.csv", "transpose"),
        ("-3,3\n0,0", "msb --generator g.csv", "absorbing"),
        (
            "-1,1,\n1,-2,1\n0,1,-1",
            "msb --generator g.csv",
            "on line 1, in column 'column 3', is mis",
        ),
        ("-1,1,0\n1,-2,1", "msb --generator g.csv", "2 rows of 3"),
        (",1,2\n1,,1\n2,1,", "msb --generator g.csv", "--header or --no-header"),
        ("-1,1\n1,-1", "msb --generator g.csv --out g.csv --force", "is an input"),
        ("", "msb --generator ring", "is not a file, or one of"),
        ("", "msb --generator path", "needs --states"),
        ("", "msb --generator grid --states 1e6 1e6", "the limit is 4,096"),
        ("", "msb --generator dice --rate 1e12", "jumps"),
        ("", "gem --concentration -1", "concentration"),
        ("", "gem --discount 0.9", "fewer --sticks"),
        ("", "gem -n 1e17", "are free"),
        ("", "gem --out draws", "ends in .csv or .npy"),
        ("", "gem --out g.csv", "--force"),
        ("", "crp --customers 1e9", "up to 10,000,000"),
    ],
)
def test_a_mistake_gives_one_line(tmp_path, capsys, text, arguments, message):
    (tmp_path / "g.csv").write_text(text)
    assert main(["sample", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"g.csv": text}
