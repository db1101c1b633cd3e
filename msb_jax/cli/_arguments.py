"""The commands and their options."""

import argparse
import codecs
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from msb_jax import __version__

BUILDERS = ("path", "cycle", "grid", "dirichlet", "dice")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"msb-jax: error: {message}. See `{self.prog} --help`.\n")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="msb-jax", description="Bayesian nonparametrics in JAX.")
    top.add_argument("--version", action="version", version=__version__)
    commands = top.add_subparsers(dest="command", required=True)
    _command(commands, "demo", "cluster the Palmer penguins, and draw from an MSB prior for a die")
    _cluster(
        _command(commands, "cluster", "cluster a table's rows with a Dirichlet-process mixture")
    )
    _predict(_command(commands, "predict", "place new rows in the clusters of a saved model"))
    _smooth(_command(commands, "smooth", "estimate the probabilities of ordered or cyclic values"))
    about = "write draws of GEM weights, restaurant labels or MSB measures to a file"
    _sample(commands.add_parser("sample", help=about, description=about))
    return top


def _command(commands: Any, name: str, about: str, out: str = "DIR") -> argparse.ArgumentParser:
    command = commands.add_parser(name, help=about, description=about)
    add = command.add_argument_group("shared options").add_argument
    add("--out", type=Path, metavar=out, help="where the results go (default: a new name)")
    add("--force", action="store_true", help="replace earlier results")
    add("--seed", type=_whole(0), default=0, help="the random seed (default 0)")
    add("--json", action="store_true", help="print the summary as JSON, and nothing else")
    return command


def _reading(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("reading the file, where it leaves these open").add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="whether it has column names")
    add("--decimal", choices=["point", "comma"], help="its decimal mark")
    add("--sheet", metavar="NAME", help="the sheet of a workbook")
    add("--encoding", type=_encoding, default="utf-8-sig", metavar="NAME", help="if not UTF-8")


def _table(command: argparse.ArgumentParser) -> None:
    command.add_argument("file", type=Path, metavar="FILE", help="a CSV, .xlsx or .parquet file")
    _reading(command)


def _cluster(command: argparse.ArgumentParser) -> None:
    _table(command)
    for name, about in {
        "columns": "the columns to use (default: every measurement)",
        "exclude": "columns to leave out",
        "categorical": "more columns to use, whose values are categories just as they are written",
    }.items():
        command.add_argument(f"--{name}", nargs="+", action="extend", metavar="NAME", help=about)
    command.add_argument(
        "--method", choices=["mcmc", "variational"], help="default: mcmc, but for large tables"
    )
    command.add_argument(
        "--no-join-modes",
        action="store_false",
        dest="join_modes",
        help="make every Gaussian component a cluster, even where no dip in density parts them",
    )
    command.add_argument(
        "--sweeps", type=_whole(4), metavar="N", help="run N warm-up and N kept sweeps of MCMC"
    )


def _predict(command: argparse.ArgumentParser) -> None:
    about = "a folder from `msb-jax cluster`, or a file from DPMixture.save"
    command.add_argument("model", type=Path, metavar="MODEL", help=about)
    _table(command)


def _smooth(command: argparse.ArgumentParser) -> None:
    _table(command)
    add = command.add_argument
    add("--column", metavar="NAME", required=True, help="numbers, dates, times or categories")
    add("--counts", metavar="COLUMN", help="how often each row's value was seen")
    add("--order", nargs="+", metavar="VALUE", help="the categories of a text column, in order")
    for name, about in {
        "period": "the values are cyclic, and P is the same as 0",
        "width": "put the values in bins of this width (default: their own spacing)",
        "rate": "the prior's rate; higher is smoother (default: learned)",
    }.items():
        add(f"--{name}", type=_positive, metavar=name[0].upper(), help=about)


def _sample(command: argparse.ArgumentParser) -> None:
    processes = command.add_subparsers(dest="process", required=True)
    gem, crp, msb = (
        _command(processes, name, about, out="FILE.csv|FILE.npy")
        for name, about in {
            "gem": "stick-breaking weights",
            "crp": "the table of each customer of a Chinese restaurant",
            "msb": "probability vectors from the Markovian stick-breaking measure",
        }.items()
    )
    for process in (gem, crp, msb):
        process.add_argument(
            "-n", "--draws", type=_whole(1), default=1000, metavar="N", help="default 1000"
        )
    for process in (gem, crp):
        add = process.add_argument
        add("--concentration", type=float, default=1.0, metavar="A", help="default 1")
        add("--discount", type=float, default=0.0, metavar="D", help="Pitman-Yor's (default 0)")
    about = "the last is the remainder (default: enough to make that 1e-6 on average)"
    gem.add_argument("--sticks", type=_whole(1), metavar="K", help=about)
    crp.add_argument("--customers", type=_whole(1), metavar="N", required=True)

    add = msb.add_argument
    about = f"a table of rates, or one of {', '.join(BUILDERS)}"
    add("--generator", required=True, metavar="FILE|NAME", help=about)
    add(
        "--states",
        type=_whole(1),
        nargs="+",
        metavar="N",
        help="of a path or cycle; a grid's shape",
    )
    add("--rate", type=_positive, metavar="R", help="multiplies every rate (default 1)")
    add("--concentration", type=_positive, nargs="+", metavar="A", help="dirichlet's, by state")
    _reading(msb)


def _whole(least: int) -> Callable[[str], int]:
    def whole(text: str) -> int:
        number = int(text) if text.isdecimal() else _number(text)
        if not (least <= number < 2**63 and number % 1 == 0):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} to 9e18")
        return int(number)

    return whole


def _positive(text: str) -> float:
    if not 0 < (number := _number(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")
    return number


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a text encoding") from None
    return "utf-8-sig" if codecs.lookup(name).name == "utf-8" else name
