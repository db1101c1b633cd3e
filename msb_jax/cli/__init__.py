"""The ``msb-jax`` command. Each subcommand is imported only when it runs, so help is instant."""

import argparse
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from msb_jax import __version__


def main(argv: Sequence[str] | None = None) -> int:
    options = vars(_parser().parse_args(argv))
    _keep_compilations()
    gc.set_threshold(100_000)  # imports and tracing make millions of objects that are not garbage
    command = import_module(f"msb_jax.cli._{options.pop('command')}")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            command.run(**options)
    except (ValueError, OSError) as error:
        print(f"msb-jax: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _keep_compilations() -> None:
    """Through JAX's own variables, so that the user's settings come first."""
    with suppress(RuntimeError):  # with no home folder, there is no cache
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "msb-jax")
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    if "persistent compilation cache" in str(message):
        message = f"{message}. Delete {os.environ.get('JAX_COMPILATION_CACHE_DIR')} to mend that."
    print(f"msb-jax: warning: {message}", file=sys.stderr)


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _positive_number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = 0
    if not 0 < number < float("inf"):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return number


def _parser() -> argparse.ArgumentParser:
    shared = argparse.ArgumentParser(add_help=False)
    shared.add_argument("--seed", type=_whole_number, default=0, help="the random seed (default 0)")
    shared.add_argument("--force", action="store_true", help="replace earlier results in DIR")
    reading = argparse.ArgumentParser(add_help=False, parents=[shared])
    reading.add_argument("file", type=Path, metavar="FILE.csv")
    reading.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the table starts with column names",
    )

    parser = argparse.ArgumentParser(prog="msb-jax", description="Bayesian nonparametrics in JAX.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    about = "cluster the Palmer penguins, and draw from an MSB prior for a die"
    demo = commands.add_parser("demo", parents=[shared], help=about, description=about)
    demo.add_argument(
        "--out", type=Path, metavar="DIR", help="for the figure (default: a new folder)"
    )

    about = "cluster the rows of a table with a Dirichlet-process mixture"
    cluster = commands.add_parser("cluster", parents=[reading], help=about, description=about)
    cluster.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        required=True,
        help="for labels.csv, summary.json and clusters.png",
    )
    cluster.add_argument(
        "--columns",
        nargs="+",
        metavar="NAME",
        help="the columns to use (default: every measurement)",
    )
    cluster.add_argument(
        "--sweeps",
        type=_whole_number,
        metavar="N",
        help="run N warm-up and N kept sweeps (default: automatic)",
    )

    about = "estimate the probabilities of ordered or cyclic categories, with credible intervals"
    smooth = commands.add_parser("smooth", parents=[reading], help=about, description=about)
    smooth.add_argument("--column", metavar="NAME", required=True, help="numbers or dates")
    smooth.add_argument("--counts", metavar="COLUMN", help="how often each row's value was seen")
    for name, about in {
        "period": "the values are cyclic, and P is the same as 0",
        "width": "put the values in bins of this width (default: their own spacing)",
        "rate": "the prior's rate; higher is smoother (default: learned)",
    }.items():
        smooth.add_argument(f"--{name}", type=_positive_number, metavar=name[0].upper(), help=about)
    smooth.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="for probabilities.csv, summary.json and smoothed.png (default: a new folder)",
    )
    return parser
