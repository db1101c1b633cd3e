"""Whole processes, on all the cores."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from races.timing import header, row, seconds

from msb_jax import datasets

IMPORTS = "from msb_jax import DPMixture, datasets"
FIT = IMPORTS + "; DPMixture(method={!r}).fit(datasets.penguins().drop(columns='species'))"


def time_processes(quick, cores):
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "penguins.csv")
        datasets.penguins().drop(columns="species").to_csv(table, index=False)
        cluster = ["-m", "msb_jax", "cluster", table, "--force", "--out", Path(folder, "out")]
        jobs = {
            "`msb-jax --help`": ["-m", "msb_jax", "--help"],
            "Importing `jax` and `sklearn.base` alone": ["-c", "import jax, sklearn.base"],
            "Importing `DPMixture`": ["-c", IMPORTS],
            "A variational fit of the penguins": ["-c", FIT.format("variational")],
            "A default fit of the penguins": ["-c", FIT.format("mcmc")],
            "`msb-jax cluster` on them, first run": cluster,
            "The same, second run": cluster,
        }
        settings = os.environ | {"XDG_CACHE_HOME": folder}
        settings.pop("JAX_COMPILATION_CACHE_DIR", None)
        if cores:
            os.sched_setaffinity(0, cores)  # for the children; this is the last job
        run = partial(subprocess.run, env=settings, capture_output=True, check=True)
        header(f"Whole process, {len(cores or range(os.cpu_count()))} cores", "Seconds")
        for name, words in list(jobs.items())[: 1 if quick else None]:
            row(name, f"{seconds(partial(run, [sys.executable, *words])):.2f}")
