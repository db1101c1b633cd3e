import numpy as np
import pytest
from msb_jax.cli._table import read_table

from msb_jax.cli._columns import measurements

CLEAN = "kind,length,mass\na,1.5,30\nb,2.25,41\na,,\nb,-3.5,18\na,4.0,25\nb,0.5,33\n"
VALUES = [[1.5, 30], [2.25, 41], [np.nan, np.nan], [-3.5, 18], [4, 25], [0.5, 33]]
LINES = CLEAN.splitlines()
VARIANTS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n"),
    "title": "Survey of 2026\n\n" + CLEAN,
    "padded title": "Survey of 2026,,\n,,\n" + CLEAN,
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
    def read(text, columns=None, header=None):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return measurements(*read_table(path, header), columns)

    return read


@pytest.mark.parametrize("name", VARIANTS)
def test_files_as_they_are_saved(read, name):
    np.testing.assert_array_equal(read(VARIANTS[name])[0], VALUES)


@pytest.mark.parametrize("top", ["", "x\n", "My data\n\nx\n", 'My data\n""\nx\n'])
def test_one_column(read, top):
    np.testing.assert_array_equal(read(top + "1.5\nNA\n7\n")[0], [[1.5], [np.nan], [7]])


def test_columns_are_chosen_and_the_rest_explained(read):
    assert read(VARIANTS["row names"])[1] == {"column 1": "row numbers", "kind": "text"}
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
        ("x\n3 mm\n4 mm\n", "numbers followed by text"),
        ("a,b\nx,y\n", "No column holds measurements"),
        ("a,b\n", "no rows"),
        ("\n\n", "empty"),
        ("größe\n1\n".encode("cp1252"), "UTF-8"),
    ],
)
def test_ambiguous_and_faulty_files_are_named(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_repeated_names_are_told_apart(read):
    assert list(read("x,x\n1,2\n5,3\n")[0]) == ["x column 1", "x column 2"]


def test_the_header_can_be_stated(read):
    assert list(read("country,2019,2020\nChad,1,2\nPeru,5,3\n", header=True)[0]) == ["2019", "2020"]
