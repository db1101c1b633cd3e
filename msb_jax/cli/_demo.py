"""``msb-jax demo``: a tour that needs no file and no network."""

from argparse import Namespace
from typing import Any

import jax
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score

from msb_jax import datasets, generators, msb, plots
from msb_jax.cli._output import results, unused_name
from msb_jax.cli._report import describe_fit, device, provenance
from msb_jax.estimators import DPMixture

_NEW_BIRDS = [[39, 18.5, 190, 3700], [47, 15, 217, 5100], [44, 18, 194, 3700], [75, 24, 280, 14000]]
_ROLLS = np.array([1, 1, 6, 3, 1, 6])
_NUM_DRAWS = 200_000


def run(options: Namespace) -> dict[str, Any]:
    out = options.out or unused_name("demo")
    with results(out, ["demo.png"], options.force) as folder:
        figure = Figure(figsize=(14, 4.2), layout="constrained")
        left, middle, right = figure.subplots(1, 3)
        print(f"Running on the {device()}\n")
        summary = _penguins(options.seed, left) | _dice(options.seed, right)
        plots.against_dirichlet(middle, jax.random.key(0), generators.path(24, 20.0))
        figure.savefig(folder / "demo.png", dpi=100)
        print()
    return summary | provenance(options.seed, [out / "demo.png"])


def _penguins(seed: int, axis: Axes) -> dict[str, Any]:
    birds = datasets.penguins().dropna()
    species = birds.pop("species")
    print(f"1. A Dirichlet-process mixture for {len(birds)} Palmer penguins")
    print("   (data: Gorman, Williams and Fraser 2014)\n")
    fit = DPMixture(random_state=seed, progress_bar=True).fit(birds)
    print(describe_fit(fit))
    agreement = adjusted_rand_score(species, fit.labels_)
    print(f"Adjusted Rand index with the species: {agreement:.2f}\n")
    print(pd.crosstab(species.to_numpy(), fit.labels_, rownames=["species"], colnames=["cluster"]))

    print("\n2. New birds, seated by the Chinese restaurant's rule\n")
    new = pd.DataFrame(_NEW_BIRDS, columns=birds.columns)
    seats = pd.DataFrame(fit.predict_proba(new), columns=[*range(fit.n_clusters_), "new"])
    print(pd.concat([new, seats.round(2)], axis=1).to_string(index=False))
    plots.clusters(axis, birds, fit.labels_, fit.uncertainty_).set_title("Clusters of penguins")
    found = {"n_clusters": fit.n_clusters_, "converged": bool(fit.converged_)}
    return found | {"adjusted_rand_index": agreement}


def _dice(seed: int, axis: Axes) -> dict[str, Any]:
    faces = np.arange(1, 7)
    generator = generators.from_rates(np.abs(faces[:, None] - faces))
    print(f"\n3. {_NUM_DRAWS:,} random dice from MSB(G), with G[x, y] = |x - y|\n")
    key = jax.random.key(np.random.default_rng(seed).integers(2**31))
    draws = np.asarray(msb.sample(key, generator, sample_shape=(_NUM_DRAWS,)).measure, float)
    _print_by_face(
        {
            "mean of draws": draws.mean(0),
            "exact mean": msb.mean(generator),
            "sd of draws": draws.std(0),
            "exact sd": np.sqrt(msb.covariance(generator).diagonal()),
        }
    )

    print(f"\n4. The chance of each face after the rolls {', '.join(map(str, _ROLLS))}\n")
    counts = np.bincount(_ROLLS - 1, minlength=6)
    posterior = msb.predictive(generator, counts)
    weighted = np.average(draws, axis=0, weights=np.prod(draws**counts, axis=1))
    _print_by_face({"exact": posterior, "draws, weighted by likelihood": weighted})
    plots.measures(axis, draws, faces).plot(
        faces, posterior, "s-", c="C3", label="exact mean after the rolls"
    )
    axis.set(title="An MSB prior for a die", xlabel="face", ylabel="probability")
    axis.legend(fontsize="small")
    return {"die_after_the_rolls": posterior.tolist()}


def _print_by_face(rows: dict[str, np.ndarray | jax.Array]) -> None:
    table = pd.DataFrame(np.array(list(rows.values())), index=list(rows), columns=range(1, 7))
    print(table.rename_axis(columns="face").to_string(float_format="{:.4f}".format))
