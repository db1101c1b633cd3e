"""A Parquet file as text, so that its columns are judged like any others."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
from pyarrow import compute, parquet

from msb_jax.tables._cells import TEXT, trimmed
from msb_jax.tables._limits import require_within
from msb_jax.tables._names import distinct_names


def read_parquet(path: Path, decimal: str) -> pd.DataFrame:
    try:
        with parquet.ParquetFile(path) as file:
            about, columns = file.metadata, file.metadata.num_columns
            size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
            require_within(path, size=size, cells=about.num_rows * columns, columns=columns)
            table = file.read()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{path} is not a Parquet file, or is damaged ({error}).") from None
    cells = pd.DataFrame(
        {place: _text(values, decimal) for place, values in enumerate(table.columns)}
    )
    cells.columns = distinct_names([name.strip() for name in table.column_names])
    return cells.set_axis(pd.RangeIndex(1, len(cells) + 1, name="row"))


def _text(values: pa.ChunkedArray, decimal: str) -> pd.Series:
    try:
        text = values.cast(pa.large_string())
    except pa.ArrowException:  # lists, records and bytes
        text = pa.array([None if x is None else str(x) for x in values.to_pylist()], pa.string())
    if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
        text = compute.replace_substring(text, ".", decimal)
    return pd.Series(trimmed(text.fill_null("")), dtype=TEXT)
