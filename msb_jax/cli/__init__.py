"""The ``msb-jax`` command. Each subcommand is imported only when it runs, so help is instant.

A subcommand's ``run`` prints its report and returns the same facts as a summary.
"""

import gc
import io
import json
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from msb_jax.cli._arguments import parser

_CACHE_BYTES = 500_000_000


def main(argv: Sequence[str] | None = None) -> int:
    options = parser().parse_args(argv)
    try:
        command = import_module(f"msb_jax.cli._{options.command}")
        report = io.StringIO() if options.json else sys.stdout
        with warnings.catch_warnings(), redirect_stdout(report):
            warnings.showwarning = _show_warning
            warnings.filterwarnings("ignore", "Glyph .* missing from")  # once for each letter
            summary = command.run(options)
        if options.json:
            print(json.dumps(summary, indent=2))
    except (ValueError, OSError, MemoryError) as error:
        _show("error", _explain(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def program() -> int:
    """`main`, in a process that is ours to set up. The user's own variables come first."""
    with suppress(RuntimeError):  # with no home folder, there is no cache
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "msb-jax")
        if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(_CACHE_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if not sys.stderr.isatty():
        os.environ.setdefault("TQDM_MININTERVAL", "10")  # a log keeps every update
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that scratch files are removed
    gc.set_threshold(100_000)  # imports and tracing make millions of objects that are not garbage
    return main()


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return f"Out of memory. {error}" if isinstance(error, MemoryError) else str(error)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    if "persistent compilation cache" in str(message):
        message = f"{message}. Delete {os.environ.get('JAX_COMPILATION_CACHE_DIR')} to mend that."
    _show("warning", str(message))


def _show(kind: str, message: str) -> None:
    from tqdm import tqdm  # which keeps the line clear of any progress bar

    tqdm.write(f"msb-jax: {kind}: {' '.join(message.splitlines())}", sys.stderr)
