"""Model files: a zip of NumPy arrays, with a JSON description of how they fit together.

Nothing in a file is executed. The names below and their fields are the format, so changing one
needs a new `VERSION` and a migration.
"""

import json
import os
import tempfile
import zipfile
import zlib
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from msb_jax.estimators.mixture.columns import Columns
from msb_jax.estimators.mixture.results import Roster
from msb_jax.estimators.mixture.sampling import Run
from msb_jax.estimators.mixture.summary import Summary
from msb_jax.estimators.mixture.units import Units
from msb_jax.families import Family
from msb_jax.inference.mixture.chains import Team
from msb_jax.inference.mixture.gibbs import Info
from msb_jax.inference.mixture.predictive import Predictive
from msb_jax.inference.mixture.state import Model, State
from msb_jax.inference.mixture.table import Table
from msb_jax.inference.mixture.variational import Prior

FORMAT, VERSION = "msb_jax.DPMixture", 1

_RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (
        Columns,
        Info,
        Model,
        Predictive,
        Prior,
        Roster,
        Run,
        State,
        Summary,
        Table,
        Team,
        Units,
    )
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, NotImplementedError)


def write(path: str | os.PathLike, contents: dict[str, Any]) -> None:
    """The file appears whole or not at all."""
    path, arrays = Path(path).resolve(), dict[str, Any]()
    header = {"format": FORMAT, "version": VERSION, "contents": _encode(contents, arrays)}
    arrays["header"] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {path.parent} to save the model in.")
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as folder:
        with Path(folder, "model").open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            Path(file.name).chmod(path.stat().st_mode)
        os.replace(file.name, path)


def read(path: str | os.PathLike) -> dict[str, Any]:
    with Path(path).open("rb") as file:
        if file.read(2) != b"PK":
            raise ValueError(f"{path} is not a saved DPMixture.")
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                header = json.loads(arrays["header"].tobytes()) if "header" in arrays else {}
                if not isinstance(header, dict) or header.get("format") != FORMAT:
                    raise ValueError(f"{path} is not a saved DPMixture.")
                if header["version"] > VERSION:
                    raise ValueError(
                        f"{path} is in format version {header['version']}, and this release reads "
                        f"up to version {VERSION}. Upgrade msb_jax."
                    )
                return _decode(header["contents"], arrays)
        except (*_DAMAGE, json.JSONDecodeError, UnicodeError) as error:
            raise ValueError(f"{path} is truncated or damaged ({error}).") from error


def _encode(value: Any, arrays: dict[str, Any]) -> Any:
    if isinstance(value, np.generic):
        return {"scalar": value.item(), "type": value.dtype.str}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Family):
        name = next(name for name, cls in Family.by_name.items() if _same(cls, type(value)))
        entries = {entry.name: getattr(value, entry.name) for entry in fields(value)}  # type: ignore[arg-type]
        return {"family": name, "fields": _encode(entries, arrays)}
    if type(value) in _RECORDS.values():
        return {"record": type(value).__name__, "fields": _encode(value._asdict(), arrays)}
    if isinstance(value, dict):
        return {"dict": [[_encode(k, arrays), _encode(v, arrays)] for k, v in value.items()]}
    if isinstance(value, list | tuple | range):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    array = np.asarray(value)
    if array.dtype == object:
        if not array.ndim:
            raise TypeError(f"A model file cannot hold {value!r}.")
        return {"objects": _encode(array.tolist(), arrays)}
    arrays[name := str(len(arrays))] = array
    return {"array": name}


def _same(one: type, other: type) -> bool:
    """A class that was defined again, as in a notebook, is the same."""
    return (one.__module__, one.__qualname__) == (other.__module__, other.__qualname__)


def _decode(node: Any, arrays: Any) -> Any:
    match node:
        case list():
            return [_decode(item, arrays) for item in node]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
        case {"scalar": value, "type": kind}:
            return np.dtype(kind).type(value)
        case {"objects": items}:
            return np.array(_decode(items, arrays), object)
        case {"array": name}:
            return arrays[name]
        case {"record": name, "fields": entries}:
            return _RECORDS[name](**_decode(entries, arrays))
        case {"family": name, "fields": entries}:
            if name not in Family.by_name:
                raise ValueError(
                    f"The model uses the family {name.removeprefix('user.')}. Define or import "
                    "that class before loading it."
                )
            return Family.by_name[name](**_decode(entries, arrays))
    return node
