"""Tables as people save them: delimited text, Excel workbooks and Parquet.

A file is read as text, so that nothing is guessed or dropped on the way. Columns become numbers on
request, and a cell that is not one is reported with its place.
"""

from msb_jax.tables._read import read, read_counts
from msb_jax.tables._table import Table

__all__ = ["Table", "read", "read_counts"]
