"""Result files, which never replace an input or appear half written."""

import itertools
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


def unused_folder(stem: str) -> Path:
    folders = (Path(f"{stem}-{number}") for number in itertools.count(1))
    return next(folder for folder in folders if not folder.exists())


@contextmanager
def results(
    folder: Path, names: Sequence[str], *, force: bool, source: Path | None = None
) -> Iterator[Path]:
    """A scratch folder whose named files move into ``folder`` if the block succeeds."""
    for target in (folder / name for name in names):
        if target.is_dir():
            raise ValueError(f"{target} is a folder. Choose another --out.")
        if target.exists() and source is not None and target.samefile(source):
            raise ValueError(f"{target} is the input file. Choose another --out.")
        if target.exists() and not force:
            raise ValueError(
                f"{target} exists. Choose another --out, or pass --force to replace it."
            )
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"--out must be a folder, but {folder} is a file.")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as scratch:
        yield Path(scratch)
        for name in names:
            Path(scratch, name).replace(folder / name)
