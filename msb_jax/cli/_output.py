"""Result files, which never replace an input or appear half written."""

import codecs
import itertools
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv

from msb_jax.tables._cells import NUMBER, TEXT


def unused_name(stem: str, suffix: str = "") -> Path:
    paths = (Path(f"msb-jax-{stem}-{number}{suffix}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


@contextmanager
def results(
    folder: Path, names: Sequence[str], force: bool, inputs: Sequence[Path] = ()
) -> Iterator[Path]:
    """A scratch folder whose named files move into ``folder`` if the block succeeds."""
    targets = [folder / name for name in names]
    _require_free(targets, force, inputs)
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"The results need a folder, but {folder} is a file.")
    made = [parent for parent in (folder, *folder.parents) if not parent.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
            yield Path(scratch)
            _require_free(targets, force, inputs)  # another run may have finished first
            for target in targets:
                Path(scratch, target.name).replace(target)
    except BaseException:
        with suppress(OSError):
            for parent in made:
                parent.rmdir()
        raise
    print(f"Wrote {targets[0]}" if len(names) == 1 else f"Wrote {', '.join(names)} to {folder}")


def write_json(summary: dict[str, Any], path: Path) -> None:
    path.write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """With no text that a spreadsheet would run, and marked as UTF-8 if Excel would need that."""
    names = inert(pd.Series(table.columns, dtype=TEXT))
    columns = [inert(cells) if cells.dtype == TEXT else cells for _, cells in table.items()]
    texts = [cells for cells in (names, *columns) if cells.dtype == TEXT]
    with path.open("wb") as file:
        if any(cells.str.contains("[^\\x00-\\x7f]").any() for cells in texts):
            file.write(codecs.BOM_UTF8)
        csv.write_csv(pa.table(list(map(pa.Array.from_pandas, columns)), names.tolist()), file)


def beside_input(found: pd.DataFrame, cells: pd.DataFrame, data: pd.DataFrame) -> pd.DataFrame:
    """Every row of the input, in order: its number, what was ``found`` for it, and its cells."""
    own = pd.DataFrame(dict(cells.items()) | dict(data.select_dtypes(float).items()))
    found = found.reindex(cells.index)
    found.insert(0, "row", range(1, len(found) + 1))
    joined = pd.concat([found, own], axis=1)
    repeats = joined.columns.duplicated()  # as when earlier results are the input
    names = [name + " (input)" * int(r) for name, r in zip(joined, repeats, strict=True)]
    return joined.set_axis(names, axis=1)


def inert(cells: pd.Series) -> pd.Series:
    is_formula = cells.str.match("[-=+@\t\r]") & ~cells.str.fullmatch(NUMBER)
    return cells.mask(is_formula.fillna(False), "'" + cells) if is_formula.any() else cells


def _require_free(targets: list[Path], force: bool, inputs: Sequence[Path]) -> None:
    for target in filter(Path.exists, targets):
        if not target.is_file():
            raise ValueError(f"{target} is not a plain file. Choose another --out.")
        if any(source.exists() and target.samefile(source) for source in inputs):
            raise ValueError(f"{target} is an input. Choose another --out.")
        if not force:
            raise ValueError(
                f"{target} exists. Choose another --out, or pass --force to replace it."
            )
