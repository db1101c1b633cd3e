"""Check the exact laws on whatever device is present, and time msb_jax beside its peers.

    python experiments/benchmark.py [--quick] [--only laws gem markov ...]

The peers come with the ``benchmark`` extra, apart from R's bayesm, CuPy and PyTorch. One that is
not installed is skipped by name. Everything but the ``first`` job runs on one core.
"""

import argparse
import os
import platform
from functools import partial
from importlib.metadata import packages_distributions, version
from pathlib import Path

# Before NumPy and JAX size their thread pools. Child processes inherit it.
CORES = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
if CORES:
    os.sched_setaffinity(0, {min(CORES)})

import jax  # noqa: E402
from races import first_calls, interfaces, laws, mixtures, samplers  # noqa: E402

JOBS = {
    "laws": laws.check,
    "gem": samplers.time_gem,
    "markov": samplers.time_markov,
    "msb": samplers.time_msb,
    "crp": samplers.time_crp,
    "distributions": samplers.time_distributions,
    "mixture": mixtures.time_mixing,
    "sweeps": mixtures.time_sweeps,
    "interfaces": interfaces.time_all,
    "first": partial(first_calls.time_processes, cores=CORES),
}


def describe():
    details = Path("/proc/cpuinfo")
    lines = details.read_text().splitlines() if details.exists() else []
    found = dict(map(str.strip, line.split(":", 1)) for line in lines if ":" in line)
    names = ("model name", "cpu family", "model", "cpu MHz")
    print(
        f"Processor: {platform.machine()}",
        *(f"{n} {found[n]}" for n in names if n in found),
        sep=", ",
    )
    print(f"Device: {jax.devices()[0].device_kind}")
    known = packages_distributions()
    modules = ("jax", "numpy", "numpyro", "numba", "quantecon", "cupy", "torch")
    versions = (f"{name} {version(known[name][0])}" for name in modules if name in known)
    print(f"Python {platform.python_version()}", *versions, sep=", ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    describe()
    for job in sorted(options.only, key=list(JOBS).index):
        JOBS[job](options.quick)
