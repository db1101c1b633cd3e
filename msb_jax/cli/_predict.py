"""``msb-jax predict``: place new rows in the clusters of a saved model."""

from argparse import Namespace
from typing import Any

import numpy as np
import pandas as pd
from tqdm.auto import tqdm

from msb_jax.cli import _input, _output
from msb_jax.cli._columns import categories, choose
from msb_jax.cli._report import abridge, describe_convergence, provenance
from msb_jax.cli._rows import MODEL_FILE, usable_rows
from msb_jax.estimators import DPMixture
from msb_jax.tables import Table
from msb_jax.tables._names import folded

_FILES = ("predictions.csv", "predictions.json")
_ROWS_AT_ONCE = 50_000


def run(options: Namespace) -> dict[str, Any]:
    model = options.model / MODEL_FILE if options.model.is_dir() else options.model
    out = options.out or _output.unused_name("predict")
    with _output.results(out, _FILES, options.force, [model, options.file]) as folder:
        fit, table = DPMixture.load(model), _input.read(options.file, options)
        chosen = _model_columns(fit, table)
        left_out = [name for name in table.cells if name not in chosen]
        print(_input.describe(options.file, table))
        print(f"Columns used: {abridge(list(chosen.columns))}")
        if left_out:
            print(f"Columns left out, as the model does not use them: {abridge(left_out)}")
        data, gaps = usable_rows(chosen)

        print(f"Placing {len(data):,} rows on the CPU")
        parts = []
        with tqdm(total=len(data), unit=" rows", leave=False) as bar:
            for start in range(0, len(data), _ROWS_AT_ONCE):
                parts.append(_place(fit, data.iloc[start : start + _ROWS_AT_ONCE]))
                bar.update(len(parts[-1]))
        found = pd.concat(parts)
        new, *sizes = np.bincount(found["cluster"] + 1, minlength=fit.n_clusters_ + 1).tolist()
        print(f"Rows in each cluster: {abridge(sizes)}; likelier in a new one (-1): {new:,}")
        print(f"The model's fit:\n{describe_convergence(fit)}")

        _output.write_csv(_output.beside_input(found, table.cells, chosen), folder / _FILES[0])
        summary = {
            "model": str(model),
            "file": options.file.name,
            "columns": list(chosen.columns),
            "columns_left_out": dict.fromkeys(left_out, "not in the model"),
            **gaps,
            "cluster_sizes": sizes,
            "rows_in_new_clusters": new,
            "converged": bool(fit.converged_),
            **provenance(options.seed, [out / name for name in _FILES]),
            "device": "CPU",
        }
        _output.write_json(summary, folder / _FILES[1])
    return summary


def _model_columns(fit: DPMixture, table: Table) -> pd.DataFrame:
    """The model's columns in its order, under the file's names."""
    kinds = fit.categories_
    if hasattr(fit, "feature_names_in_"):
        names = [table.column(name).name for name in kinds]
    elif len(names := list(table.cells)) != len(kinds):
        names = list(choose(table)[0].columns)
    if len(set(names)) != len(kinds):
        raise ValueError(
            f"The model takes {len(kinds)} columns, but the file gives {len(set(names))}: "
            f"{abridge(names)}."
        )
    texts = {
        name: _spelled_as(known, categories(table.cells[name]))
        for name, known in zip(names, kinds.values(), strict=True)
        if known and any(isinstance(value, str | bool) for value in known)
    }
    numbers = table.numbers([name for name in names if name not in texts])
    return pd.DataFrame(dict(numbers.items()) | texts)[names]


def _spelled_as(known: list[Any], cells: pd.Series) -> pd.Series:
    """The model's own category for each cell that can mean only one."""
    spellings = {str(value): value for value in known}
    if all(isinstance(value, bool) for value in known):
        spellings |= {"0": False, "1": True}
    loose = pd.Series(list(spellings.values()), map(folded, spellings), object)
    loose = loose[~loose.index.duplicated(keep=False)]
    own = {x: spellings.get(x, loose.get(folded(x), x)) for x in cells.dropna().unique()}
    return cells.astype(object).map(own).astype(object)


def _place(fit: DPMixture, data: pd.DataFrame) -> pd.DataFrame:
    rows = data.set_axis(list(fit.categories_), axis=1)
    chances = fit.predict_proba(rows)
    likeliest = chances.argmax(1)
    found = {
        "cluster": pd.array(np.where(likeliest == fit.n_clusters_, -1, likeliest)),
        "probability": chances.max(1).round(4),
        "probability_new": chances[:, -1].round(4),
        "log_density": fit.score_samples(rows).round(4),
    }
    return pd.DataFrame(found, data.index)
