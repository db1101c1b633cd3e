"""Time `DPMixture` on large tables beside scikit-learn and bnpy, and score it on real ones.

    python experiments/mixtures.py speed [--bnpy PYTHON] [--quick]
    python experiments/mixtures.py scale [--quick]
    python experiments/mixtures.py tables FILE.csv ...

``speed`` and ``scale`` run each fit in a process of its own. bnpy needs an older Python, so name an
interpreter that has it. ``tables`` compares with a column named label or species if there is one,
and otherwise compares held-out densities; a star marks a fit that did not converge.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import large_tables
import numpy as np
from sklearn.metrics import adjusted_rand_score

HERE = Path(__file__).parent


def estimator(name, num_components):
    if name == "scikit-learn":
        from sklearn.mixture import BayesianGaussianMixture

        return BayesianGaussianMixture(n_components=num_components, random_state=0)
    from msb_jax import DPMixture

    return DPMixture(method=name)


def held_out_density(fit, rows):
    if hasattr(fit, "covariances_"):
        return large_tables.mean_log_density(rows, fit.weights_, fit.means_, fit.covariances_)
    return fit.score(rows)


def timed(call):
    start = time.perf_counter()
    return call(), time.perf_counter() - start


def fit_once(name, shape, options):
    """The body of a child process. It prints its figures."""
    rows, labels, held_out = large_tables.draw(*shape)
    mixture = estimator(name, 2 * shape[2]).set_params(**options)
    _, first = timed(lambda: mixture.fit(rows))
    found = {"ended": time.time(), "first": first, "fit": first}
    found["gigabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    if name == "variational":
        found["fit"] = np.median([timed(lambda: mixture.fit(rows))[1] for _ in range(3)])
    predicted = mixture.predict(rows) if name == "scikit-learn" else mixture.labels_
    found |= quality(labels, predicted, held_out_density(mixture, held_out))
    print(json.dumps(found | {"rhat": max(getattr(mixture, "rhat_", {}).values(), default=None)}))


def quality(labels, predicted, density):
    clusters = int(np.sum(np.bincount(predicted) > 2))
    return {
        "rand": adjusted_rand_score(labels, predicted),
        "clusters": clusters,
        "density": density,
    }


def in_a_process(name, shape, threads=None, **options):
    command, start = (
        [sys.executable, __file__, "child", json.dumps([name, shape, options])],
        time.time(),
    )
    found = json.loads(subprocess.check_output(command, env=environment(threads), timeout=1800))
    return found | {"process": found["ended"] - start}


def environment(threads):
    limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
    return os.environ | (limits if threads else {})


def bnpy(python, shape, threads):
    rows, labels, held_out = large_tables.draw(*shape)
    with tempfile.TemporaryDirectory() as folder:
        given, result = Path(folder, "rows.npy"), Path(folder, "result.npz")
        np.save(given, rows)
        command = [python, HERE / "bnpy_fit.py", given, str(2 * shape[2]), result]
        subprocess.run(command, check=True, env=environment(threads), timeout=1800)
        with np.load(result) as fit:
            parameters = (fit[name] for name in ("weights", "means", "covariances"))
            density = large_tables.mean_log_density(held_out, *parameters)
            return {"fit": float(fit["seconds"])} | quality(labels, fit["labels"], density)


def speed(options):
    print(
        "| Rows × columns, clusters | Program | Fit | Whole process | Clusters | Rand index |",
        end="",
    )
    print(" Held-out density |\n" + "|---" * 7 + "|")
    for shape in [(500, 2, 3, 10)] if options.quick else large_tables.SHAPES:
        results = {"variational": in_a_process("variational", shape)}
        if shape[0] >= 100_000:
            results["mcmc"] = in_a_process("mcmc", shape)
        results["scikit-learn"] = in_a_process("scikit-learn", shape, options.peer_threads)
        if options.bnpy:
            results["bnpy"] = bnpy(options.bnpy, shape, options.peer_threads)
        for name, found in results.items():
            whole = f"{found['process']:.1f} s" if "process" in found else ""
            name += f" (R-hat {found['rhat']:.2f})" if found.get("rhat") else ""
            print(
                f"| {shape[0]:,} × {shape[1]}, {shape[2]} | {name} | {found['fit']:.2f} s | "
                f"{whole} | {found['clusters']} | {found['rand']:.3f} | {found['density']:.3f} |",
                flush=True,
            )
    if not options.bnpy:
        print("Skipped: bnpy; see --bnpy.")


def scale(options):
    print("| Rows × 16 | Method | First fit | Peak memory | Clusters |\n" + "|---" * 5 + "|")
    short = {"num_chains": 2, "num_warmup": 10, "num_samples": 20}
    for name, settings in [("variational", {}), ("mcmc", short)]:
        for num_rows in [300] if options.quick else [100_000, 1_000_000]:
            found = in_a_process(name, (num_rows, 16, 20, 2), **settings)
            print(
                f"| {num_rows:,} | {name} | {found['first']:.0f} s | {found['gigabytes']:.2f} GB | "
                f"{found['clusters']} |",
                flush=True,
            )


def tables(options):
    import pandas as pd

    print("| Table | Measure | MCMC | Variational | scikit-learn |\n" + "|---" * 5 + "|")
    for path in options.files:
        table, cells = pd.read_csv(path).dropna(), []
        truth = next((table.pop(name) for name in ("label", "species") if name in table), None)
        rows = ((table - table.mean()) / table.std()).to_numpy(float)
        held = np.random.default_rng(0).permutation(len(rows)) % 5 == 0
        for name in ("mcmc", "variational", "scikit-learn"):
            fit = estimator(name, 60 if truth is None else 2 * truth.nunique())
            if truth is None:
                cells.append(f"{held_out_density(fit.fit(rows[~held]), rows[held]):.3f}")
            else:
                found = quality(truth, fit.fit_predict(rows), None)
                cells.append(f"{found['rand']:.3f} ({found['clusters']})")
            cells[-1] += "" if fit.converged_ else " *"
        measure = "Held-out density" if truth is None else "Rand index (clusters)"
        print(f"| {path.stem} | {measure} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    if sys.argv[1:2] == ["child"]:
        sys.exit(fit_once(*json.loads(sys.argv[2])))
    jobs = {"speed": speed, "scale": scale, "tables": tables}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=jobs)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--bnpy", metavar="PYTHON", help="an interpreter that can import bnpy")
    parser.add_argument("--peer-threads", type=int, default=1, help="of the peers' BLAS")
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    options = parser.parse_args()
    jobs[options.job](options)
