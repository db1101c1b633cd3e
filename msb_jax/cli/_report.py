"""Runs and fits in words."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from msb_jax import __version__

if TYPE_CHECKING:  # `sample` has no need of scikit-learn
    from msb_jax.estimators import DPMixture, MSBSmoother


def device() -> str:
    first = jax.devices()[0]
    return "CPU" if first.platform == "cpu" else f"{first.platform.upper()} ({first.device_kind})"


def provenance(seed: int, files: Sequence[Path]) -> dict[str, Any]:
    """What every summary ends with."""
    return {
        "files": list(map(str, files)),
        "device": device(),
        "seed": seed,
        "version": __version__,
    }


def describe_fit(fit: "DPMixture") -> str:
    sizes = f"Clusters: {fit.n_clusters_}, of sizes {abridge(np.bincount(fit.labels_).tolist())}"
    return f"{sizes}\n{describe_convergence(fit)}"


def describe_convergence(fit: "DPMixture") -> str:
    verdict = "Converged" if fit.converged_ else "NOT converged"
    if not fit.rhat_:
        return f"{verdict}: a variational fit of {fit.n_iter_:,} steps on all rows"
    num_chains, num_sweeps = fit.trace_["num_clusters"].shape
    low, high = np.quantile(fit.trace_["num_clusters"], [0.05, 0.95], method="nearest")
    return (
        f"Posterior draws hold {low} to {high} components (90%), strays of a few rows included\n"
        f"{verdict}: largest R-hat "
        f"{max(fit.rhat_.values()):.3f}, least effective sample size "
        f"{min(fit.ess_.values()):.0f} ({num_chains} chains of {num_sweeps:,} sweeps)"
    )


def describe_smoothing(fit: "MSBSmoother") -> str:
    rate, low, high = (f"{float(f'{x:.3g}'):,.10g}" for x in (fit.rate_, *fit.rate_interval(0.9)))
    lines = [
        f"Rate: {rate}" + f" (90%: {low} to {high})" * (fit.rate is None),
        f"Log Bayes factor against a Dirichlet prior: {fit.log_bayes_factor_:.1f} "
        "(above 0, neighbours are alike)",
        f"{'Converged' if fit.converged_ else 'NOT converged'}: the Monte Carlo error of that "
        f"factor is {fit.log_evidence_error_:.2f}",
    ]
    if (share := fit.methods_.get("normal", 0)) > 0.005:
        lines.append(f"A normal approximation stood in at rates with {share:.0%} of the weight")
    return "\n".join(lines)


def abridge(items: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(map(printable, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def printable(item: object) -> str:
    """With line breaks and terminal codes spelled out."""
    return str(item) if str(item).isprintable() else repr(item)
