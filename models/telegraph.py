"""What the promoter models share: the two-state law, and tables of transcript counts.

A promoter turns on at rate kon and off at rate koff, and transcribes at rate ksyn while it is on.
The unit of time is a transcript's mean life.
"""

import csv
import math

import jax.numpy as jnp
import pandas as pd

from msb_jax import generators
from msb_jax.distributions import MSBPoisson


def law(kon, koff, ksyn):
    """The law of a cell's count. A chain of two states is its own reversal."""
    switching = generators.dirichlet(jnp.stack([koff, kon], -1))
    return MSBPoisson(switching, jnp.stack([jnp.zeros_like(ksyn), ksyn], -1))


def read_genes(path):
    """A table of genes by cells, from a CSV whose first column names the genes."""
    header, rows = _read(path)
    if len(header) < 2:
        raise ValueError(f"{path} needs a column of gene names, and then one for each cell.")
    counts = [
        [_count(text, line, cell) for text, cell in zip(row[1:], header[1:], strict=True)]
        for line, row in rows.items()
    ]
    genes = pd.Index([row[0] for row in rows.values()], name="gene")
    table = pd.DataFrame(counts, genes, header[1:])
    if table.isna().all(axis=None):
        raise ValueError(f"Every count in {path} is missing.")
    return table


def read_column(path, name):
    """One gene's counts, from a CSV with a row for each cell."""
    header, rows = _read(path)
    if header.count(name) != 1:
        raise ValueError(f"{path} has {header.count(name)} columns named {name!r}.")
    column = header.index(name)
    return pd.Series([_count(row[column], line, name) for line, row in rows.items()])


def _read(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        rows = {line: row for line, row in enumerate(csv.reader(file), 1) if row}
    if len(rows) < 2:
        raise ValueError(f"{path} needs a header and at least one row.")
    header = rows.pop(min(rows))
    for line, row in rows.items():
        if len(row) != len(header):
            raise ValueError(
                f"Line {line} has {len(row)} fields, but the header has {len(header)}."
            )
    return header, rows


def _count(text, line, column):
    """A blank is a missing count, and becomes NaN."""
    if not text.strip():
        return math.nan
    try:
        count = float(text)
    except ValueError:
        count = math.nan
    if not (0 <= count <= 1e6 and count.is_integer()):
        raise ValueError(
            f"Line {line}, column {column!r} holds {text!r}. "
            "A count is a whole number from 0 to 1,000,000, or blank if it is missing."
        )
    return count
