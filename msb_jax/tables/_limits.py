"""The largest table that is read. Each format checks before it takes the table in."""

from pathlib import Path

MAX_BYTES = 10**9
MAX_CELLS = 5 * 10**7
MAX_COLUMNS = 20_000


def require_within(path: Path, *, size: int = 0, cells: int = 0, columns: int = 0) -> None:
    for unit, found, most in [
        ("bytes when uncompressed", size, MAX_BYTES),
        ("cells", cells, MAX_CELLS),
        ("columns", columns, MAX_COLUMNS),
    ]:
        if found > most:
            raise ValueError(f"{path} has {found:,} {unit}, and the limit is {most:,}.")
