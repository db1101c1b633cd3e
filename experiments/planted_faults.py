"""Can the tests fail? Plant one plausible fault at a time in a copy of the source, and run them.

A fault counts as caught only if an assertion fails. A crash would not show that a test can tell a
wrong law from the right one.

    python experiments/planted_faults.py [--only WORD ...]
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FAULTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))


def planted(fault):
    """The text of the fault's file, with the fault in it."""
    text = (ROOT / "msb_jax" / fault["file"]).read_text("utf-8")
    if text.count(fault["right"]) != 1:
        raise ValueError(f"{fault['file']} must hold {fault['right']!r} exactly once.")
    return text.replace(fault["right"], fault["wrong"])


def catcher(fault):
    """The first test whose assertion fails, or None."""
    with tempfile.TemporaryDirectory() as copy:
        for name in ("msb_jax", "tests"):
            shutil.copytree(ROOT / name, Path(copy, name))
        shutil.copy(ROOT / "pyproject.toml", copy)
        Path(copy, "msb_jax", fault["file"]).write_text(planted(fault), "utf-8")
        command = [
            sys.executable,
            "-m",
            "pytest",
            "-x",
            "-vv",
            "--tb=no",
            f"tests/{fault['tests']}",
        ]
        run = subprocess.run(command, cwd=copy, capture_output=True, text=True, timeout=1800)
    found = re.search(r"^FAILED \S+::(\w+).* - (assert|AssertionError)", run.stdout, re.MULTILINE)
    return found and found[1]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD", help="in a fault's name")
    words, missed = parser.parse_args().only, False
    print("| Fault | Caught by |\n|---|---|")
    for name, fault in FAULTS.items():
        if any(word in name for word in words):
            test = catcher(fault)
            print(f"| {name} | {f'`{test}`' if test else '**missed**'} |", flush=True)
            missed |= not test
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
