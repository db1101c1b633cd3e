import io

import numpy as np
import openpyxl
import pandas as pd
import pytest

from msb_jax import tables
from msb_jax.cli._columns import choose
from msb_jax.tables import _limits

CLEAN = "kind,length,mass\na,1.5,30\nb,2.25,41\na,,\nb,-3.5,18\na,4.0,25\nb,0.5,33\n"
VALUES = [[1.5, 30], [2.25, 41], [np.nan, np.nan], [-3.5, 18], [4, 25], [0.5, 33]]
LINES = CLEAN.splitlines()
SPACED = CLEAN.replace("a,,", "a,NA,NA").replace(",", " ").splitlines()
VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "title": "Survey of 2026\n\n" + CLEAN,
    "padded title": "Survey of 2026,,\n,,\n" + CLEAN,
    "title with a number": "Year,2026,\n" + CLEAN,
    "group names": "Who,Sizes,\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "R's write.table": "\n".join(f'"{n}" ' * bool(n) + x for n, x in enumerate(SPACED)),
    "write.table with gaps": "\n".join(f"{n}," * bool(n) + x for n, x in enumerate(LINES)),
    "NumPy's header": "# " + "\n".join(line.partition(" ")[2] for line in SPACED),
    "lists in cells": CLEAN.replace("a,", "a;b|c,").replace("b,", "b;c|d,"),
    "a rating of average": CLEAN.replace("\n", ",good\n")[:-5] + "average",
    "repeated row names": "\n".join(f"{n % 3 * 70 if n else ''},{x}" for n, x in enumerate(LINES)),
    "exponents": CLEAN.replace("30", "3E+01").replace("-3.5", "−35e-1"),
    "no header": "\n".join(LINES[1:]),
    "NA": CLEAN.replace("a,,", "a,NA,nan"),
    "dates": CLEAN.replace("a,", "02.01.2027,").replace("b,", "3.1.27,"),
    "spaces": CLEAN.replace(",", " , "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "row names": "\n".join(f'"{number or ""}",{line}' for number, line in enumerate(LINES)),
    "identifier": "\n".join(f"{n * n * 7 or 'Bird ID'},{line}" for n, line in enumerate(LINES)),
    "only numbers": "\n".join(line.partition(",")[2] for line in LINES),
    "numbered columns": "0,1\n" + "\n".join(line.partition(",")[2] for line in LINES[1:]),
}


@pytest.fixture
def read(tmp_path):
    def read(text, columns=None, excluded=None, categorical=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return choose(tables.read(path, **options), columns, excluded, categorical)

    return read


@pytest.mark.parametrize("name", VARIANTS)
def test_files_as_they_are_saved(read, name):
    np.testing.assert_array_equal(read(VARIANTS[name])[0], VALUES)


@pytest.mark.parametrize("top", ["", "x\n", "My data\n\nx\n", 'My data\n""\nx\n'])
def test_one_column(read, top):
    np.testing.assert_array_equal(read(top + "1.5\nNA\n7\n")[0], [[1.5], [np.nan], [7]])


def test_columns_are_chosen_and_the_rest_explained(read):
    assert read(VARIANTS["row names"])[1] == {"column 1": "row names", "kind": "text"}
    for wanted in (["MASS"], ["mass,mass"]):
        table, left_out = read(CLEAN, wanted)
        assert (list(table), left_out["length"]) == (["mass"], "not chosen")
    with pytest.raises(ValueError, match="no column named 'size'"):
        read(CLEAN, ["size"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("41", "heavy"), "'heavy' on line 3, in column 'mass'"),
        (CLEAN.replace("41", "inf"), "'inf' on line 3"),
        (CLEAN.replace("41", '"4,100"'), "thousands separator"),
        (CLEAN.replace("41", "41,7"), "Line 3 has 4 cells"),
        (CLEAN.replace(",41", ""), "Line 3 has 2 cells"),
        (CLEAN.replace("b,2", '"b,2'), "quotation marks"),
        ("x\n1,5\n2,5\n7,25\n", "decimal commas"),
        ("x;y\n1,5;1.200\n2,5;3\n", "'1.200' on line 2"),
        ("country,2019,2020\nChad,1,2\nPeru,5,3\n", "--header or --no-header"),
        ("x\nabout 3\n4\n5\n", "'about 3' on line 2 may be the column's name"),
        ("x,y\n3 mm,1\n4 mm,7\n", "'3 mm' on line 2"),
        ("x;y\n950;1\n1.200;7\n", "--decimal"),
        (CLEAN.replace("41", "1e999"), "'1e999' on line 3"),
        ("400,410,420\n.3,.1,.5\n.2,.9,.4\n", "--header or --no-header"),
        ("400,450,700\n" + ".3,.1,.5\n.2,.9,.4\n" * 2, "--header or --no-header"),
        ("2019,2020\n2500,1800\n1700,2100\n", "--header or --no-header"),
        (",7,9\nChad,1,2\nPeru,5,3\n", "--header or --no-header"),
        ("0\n1.5\n.2\n-.7\n3.1\n", "--header or --no-header"),
        ("1.5,oops,lost\n" + "1.2,3,4\n2.5,1,7\n" * 2, "--header or --no-header"),
        ("x,k,\noops,a,e\n2,b,e\n5,c,f\n3,d,f\n", "'oops' on line 2"),
        ("x,y\n1,2,\n4,1,odd\n7,7,\n", "2 names, but there are 3 columns"),
        ("mass, kg\n1,5\n2,25\n", "--decimal comma"),
        (CLEAN + "Total (all),4.75,147\n", "marks a row of totals"),
        (CLEAN + "Overall mean,1,29\n", "marks a row of totals"),
        (CLEAN.encode("utf-16-le"), "--encoding"),
        ("0,1\n1,1\n0,0\n", "--header or --no-header"),
        (CLEAN + "Mean,1,29\nSource: a survey\n", "'Mean' on line 8"),
        ("x\n" + "1\n4\n2\n" * 10 + "70\n", "Line 32 holds the sums"),
        ("x,y\n" + "".join(f"{n % 7},{n % 9 or ''}\n" for n in range(3000)) + "1,?!", "line 3002"),
        ("x,y\n" + "ND,1\n" * 20 + "1,1\n4,3\n2,1\n8,1\n5,3\n", "'ND' on line 2"),
        ("a,b\nx,y\n", "No column holds measurements"),
        ("a,b\n", "no rows"),
        ("\n\n", "empty"),
        ("größe\n1\n".encode("cp1252"), "UTF-8"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_ambiguous_and_faulty_files_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_repeated_names_are_told_apart(read):
    assert list(read("x,x\n1,2\n5,3\n")[0]) == ["x column 1", "x column 2"]


def test_the_header_can_be_stated(read):
    assert list(read("country,2019,2020\nChad,1,2\nPeru,5,3\n", header=True)[0]) == ["2019", "2020"]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('x\n"1,234.0"\n950\n', {}),
        ("x;y\n1.234,0;a\n950;b\n", {}),
        ("x;y\n1\u202f234;a\n950;b\n", {}),
        ('x\n"1,234"\n950\n', {"decimal": "."}),
        ("x\n1.234\n950\n", {"decimal": ","}),
        ("mass, kg\n1234,0\n950\n", {"decimal": ","}),
        ("x, y\n1234,5\n950,3\n", {"decimal": "."}),
        (",0\n0,1234\n1,950\n", {}),
        ("größe\n1234\n950\n".encode("utf-16"), {"encoding": "utf-16"}),
    ],
)
def test_thousands_and_stated_options(read, text, options):
    assert read(text, **options)[0].iloc[:, 0].tolist() == [1234, 950]


def test_r_row_names_do_not_shift_the_header(read):
    assert list(read(VARIANTS["R's write.table"])[0]) == ["length", "mass"]


def test_names_may_be_spelled_loosely(read):
    assert list(read(" Body Mass ,x\n1,2\n5,3\n", ["body_mass"])[0]) == ["Body Mass"]


@pytest.mark.parametrize(
    ("name", "values", "is_used"),
    [
        ("n", np.random.default_rng(0).permutation(30), False),
        ("n", np.arange(30.0) + 1, False),
        ("time", 45_000 + np.arange(30) / 24, False),
        ("Sample Number", np.arange(30) % 11, False),
        ("tag", [f"{n**2:04}" for n in range(30)], False),
        *(
            (name, np.arange(30) ** 2, False)
            for name in ("EmployeeNumber", "bird_no", "Bird #", "id2", "pid", "SEQN")
        ),
        ("index", np.sqrt(np.arange(30)), True),
        ("egg number", np.arange(30) % 11, True),
        ("velocity", np.arange(30) ** 2, True),
        ("NO", np.arange(30) % 11, True),
        ("humid", np.arange(30) % 11, True),
    ],
)
def test_identifiers_are_not_measurements(read, name, values, is_used):
    table = pd.DataFrame({"x": np.sin(np.arange(30)), name: values})
    assert (name in read(table.to_csv(index=False))[0]) == is_used


def test_words_are_used_on_request_or_when_there_is_nothing_else(read):
    assert read(CLEAN, ["kind"])[0]["kind"].tolist() == list("ababab")
    answers = read("q,r\nnone,no\nsome,NA\nnone,yes\nsome,no\n")[0]
    assert answers.notna().sum().tolist() == [4, 3]
    with pytest.raises(ValueError, match="'A' on line 6, in column 'kind', is spelled 'a'"):
        read(CLEAN.replace("a,4", "A,4"), ["kind"])
    literal = read(CLEAN.replace("a,4", "A,4"), excluded=["mass"], categorical=["kind"])[0]
    assert literal.nunique().to_dict() == {"kind": 3, "length": 5}


def test_a_wide_table(tmp_path):
    values = np.random.default_rng(0).normal(size=(2, 8000))
    pd.DataFrame(values).add_prefix("x").to_csv(tmp_path / "wide.csv", index=False)
    found = tables.read(tmp_path / "wide.csv").numbers(["x7999"])
    assert found["x7999"].tolist() == values[:, -1].tolist()


def test_parquet(tmp_path):
    table = pd.read_csv(io.StringIO(CLEAN)).set_axis([7, 3, 90, 4, 11, 50])
    table.assign(lists=[[1, 2]] * 6, day=pd.Timestamp("2026-01-01")).to_parquet(tmp_path / "t.pq")
    np.testing.assert_array_equal(choose(tables.read(tmp_path / "t.pq"))[0], VALUES)


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_a_decimal_comma_leaves_typed_numbers_alone(tmp_path, suffix):
    table = pd.DataFrame({"typed": [1.234, 7.5], "text": ["1,5", "1.200"]})
    getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(tmp_path / f"t.{suffix}", index=False)
    found = tables.read(tmp_path / f"t.{suffix}", decimal=",").numbers(["typed", "text"])
    np.testing.assert_array_equal(found, [[1.234, 1.5], [7.5, 1200]])


def test_workbooks(tmp_path):
    path, book = tmp_path / "table.XLSX", openpyxl.Workbook()
    book.active.append(["Notes on the survey"])
    sheet = book.create_sheet("Data")
    rows = [["a", *(None if np.isnan(x) else x for x in row)] for row in VALUES]
    for row in [["Survey"], [], ["kind", "length", "mass"], *rows]:
        sheet.append([None, *row])
    book.save(path)
    np.testing.assert_array_equal(choose(tables.read(path))[0], VALUES)

    book.copy_worksheet(sheet)["D5"] = "#DIV/0!"
    book.save(path)
    with pytest.raises(ValueError, match="Choose a sheet with --sheet"):
        tables.read(path)
    with pytest.raises(ValueError, match="'#DIV/0!' on row 5, in column 'mass'"):
        choose(tables.read(path, sheet="data copy"))


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_limits_and_damage(tmp_path, monkeypatch, suffix):
    path, table = tmp_path / f"table.{suffix}", pd.read_csv(io.StringIO(CLEAN))
    getattr(table, f"to_{suffix.replace('xlsx', 'excel')}")(path)
    for unit in ("bytes", "cells", "columns"):
        with monkeypatch.context() as patch:
            patch.setattr(_limits, f"MAX_{unit.upper()}", 2)
            with pytest.raises(ValueError, match=f"{unit}.*the limit is 2"):
                tables.read(path)
    path.write_bytes(path.read_bytes()[:-20] + b"\xff")
    with pytest.raises(ValueError, match=r"damaged|not UTF-8"):
        tables.read(path)
