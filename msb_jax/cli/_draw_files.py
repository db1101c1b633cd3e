"""Files of draws, which are written a batch at a time."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import compute

from msb_jax.cli._output import inert
from msb_jax.tables._cells import TEXT

SUFFIXES = (".csv", ".npy")


def require_room(path: Path, shape: tuple[int, int]) -> None:
    """Refuse a file that cannot fit. A number in a CSV takes at least two bytes."""
    least = shape[0] * shape[1] * (4 if path.suffix.lower() == ".npy" else 2)
    if least > (free := shutil.disk_usage(path.parent).free):
        raise ValueError(
            f"The draws need at least {least / 1e9:,.1f} GB, but {free / 1e9:,.1f} are free."
        )


@contextmanager
def writer(
    path: Path, shape: tuple[int, int], name: Callable[[int], str]
) -> Iterator[Callable[[np.ndarray], None]]:
    """A function that appends rows. ``name`` gives the heading of each column of a CSV."""
    with path.open("wb") as file:
        if path.suffix.lower() == ".npy":
            yield partial(_append_array, file, shape)
        else:
            names = inert(pd.Series(map(name, range(shape[1])), dtype=TEXT))
            is_plain = names.str.fullmatch(r"\w*")
            heading = names.where(is_plain, '"' + names.str.replace('"', '""') + '"').str.cat(
                sep=","
            )
            file.write(f"{heading}\n".encode("ascii" if heading.isascii() else "utf-8-sig"))
            yield partial(_append_text, file)


def _append_array(file: BinaryIO, shape: tuple[int, int], rows: np.ndarray) -> None:
    if not file.tell():
        header = np.lib.format.header_data_from_array_1_0(rows)
        np.lib.format.write_array_header_1_0(
            file, header | {"shape": shape, "fortran_order": False}
        )
    file.write(rows.tobytes())


def _append_text(file: BinaryIO, rows: np.ndarray) -> None:
    """The shortest digits that read back exactly. Arrow's own writer is slow for wide rows."""
    cells = pa.array(rows.ravel()).cast(pa.string())
    lines = compute.binary_join(
        pa.ListArray.from_arrays(range(0, rows.size + 1, rows.shape[1]), cells), ","
    )
    whole = compute.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")
    file.write(whole[0].as_buffer())
    file.write(b"\n")
