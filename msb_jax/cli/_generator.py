"""The generator that ``sample msb`` is given: by name, or as a table of rates."""

import math
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

from msb_jax import generators
from msb_jax.cli import _input
from msb_jax.cli._arguments import BUILDERS
from msb_jax.tables import Table
from msb_jax.tables._cells import is_missing, is_number, where
from msb_jax.tables._names import find_name

MAX_STATES = 4096
_NEEDS = {"path": "states", "cycle": "states", "grid": "states", "dirichlet": "concentration"}


def generator_of(options: Namespace) -> tuple[np.ndarray, list[str]]:
    """The checked matrix, and the names of its states."""
    name, labels = options.generator.lower(), None
    for option in ("states", "concentration"):
        if (is_given := getattr(options, option) is not None) != (_NEEDS.get(name) == option):
            verb = "takes no" if is_given else "needs"
            raise ValueError(f"--generator {options.generator} {verb} --{option}.")
    if name in BUILDERS:
        matrix = _build(name, options.states or [], options.concentration or [])
    elif Path(options.generator).exists():
        matrix, labels = _from_table(
            _input.read(Path(options.generator), options, is_matrix=True), options.header
        )
    else:
        raise ValueError(f"{options.generator!r} is not a file, or one of {', '.join(BUILDERS)}.")
    matrix = np.asarray(generators.check(np.asarray(matrix, float) * (options.rate or 1)))
    return matrix, labels or [f"state_{state}" for state in range(len(matrix))]


def _build(name: str, shape: list[int], concentration: list[float]) -> np.ndarray:
    _require_few(max(math.prod(shape), len(concentration)))
    if name == "dice":
        return np.asarray(generators.from_rates(np.abs(np.arange(6)[:, None] - np.arange(6))))
    if name == "dirichlet":
        return np.asarray(generators.dirichlet(concentration))
    if name != "grid" and len(shape) > 1:
        raise ValueError(f"A {name} takes one number of --states.")
    return np.asarray(
        generators.cycle(shape[0], 1) if name == "cycle" else generators.grid(shape, 1)
    )


def _from_table(table: Table, header: bool | None) -> tuple[np.ndarray, list[str] | None]:
    """Rows are the states left. The diagonal is filled in if it is all blank or all zero."""
    cells = table.cells[(table.cells != "").any(axis=1)]
    if _has_names(cells) if header is None else header:
        names, cells = cells.iloc[0].tolist(), cells.iloc[1:]
    else:
        names = None
    _require_few(len(cells))
    if cells.shape[1] == len(cells) + 1 and _are_names(sources := cells.iloc[:, 0].tolist()):
        cells, names = cells.iloc[:, 1:], names[1:] if names else sources
        if not all(map(is_number, sources)) or set(sources) == set(names):
            cells = cells.iloc[[find_name(name, sources, "row") for name in names]]
    if cells.empty or cells.shape[0] != cells.shape[1]:
        raise ValueError(
            f"A generator is square, but this has {len(cells)} rows of {cells.shape[1]}."
        )

    rates = Table(cells, table.separator, decimal=table.decimal).numbers(list(cells)).to_numpy()
    is_blank = np.isnan(rates.diagonal()).all()
    gaps = np.isnan(rates) & ~(is_blank & np.eye(len(rates), dtype=bool))
    for row, column in np.argwhere(gaps)[:1]:
        place = where(cells.iloc[:, column], cells.index[row])
        raise ValueError(f"The rate {place}, is missing. Write 0 if there is no such jump.")
    is_stochastic = np.allclose(rates.sum(1), 1, atol=1e-4)
    if is_blank or not (rates.diagonal().any() or is_stochastic):
        return np.asarray(generators.from_rates(np.nan_to_num(rates))), names
    return rates, names


def _has_names(cells: pd.DataFrame) -> bool:
    corner, *rest = cells.iloc[0].tolist()
    if any(not is_number(cell) and not is_missing(cell) for cell in rest):
        return True
    if len(cells) == cells.shape[1] + 1:
        return _are_names([corner, *rest])
    if len(cells) != cells.shape[1] or is_number(corner) or not _are_names(rest):
        return False
    if is_missing(corner) and all(map(is_missing, cells.to_numpy().diagonal())):
        raise ValueError("The first row may hold names or rates. Pass --header or --no-header.")
    return True


def _are_names(cells: list[str]) -> bool:
    """Words, or numbers that count the states."""
    counting = [[str(first + place) for place in range(len(cells))] for first in (0, 1)]
    return cells in counting or not any(is_number(cell) or not cell for cell in cells)


def _require_few(num_states: int) -> None:
    if num_states > MAX_STATES:
        raise ValueError(f"There are {num_states:,} states, and the limit is {MAX_STATES:,}.")
