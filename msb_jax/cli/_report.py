"""A fitted mixture in words."""

from collections.abc import Sequence

import numpy as np

from msb_jax.estimators import DPMixture


def describe_fit(fit: DPMixture) -> str:
    num_chains, num_sweeps = fit.trace_["num_clusters"].shape
    low, high = np.quantile(fit.trace_["num_clusters"], [0.05, 0.95], method="nearest")
    return (
        f"Clusters: {fit.n_clusters_}, of sizes {abridge(np.bincount(fit.labels_).tolist())}\n"
        f"Posterior draws hold {low} to {high} clusters (90%), strays of a few rows included\n"
        f"{'Converged' if fit.converged_ else 'NOT converged'}: largest R-hat "
        f"{max(fit.rhat_.values()):.3f}, least effective sample size "
        f"{min(fit.ess_.values()):.0f} ({num_chains} chains of {num_sweeps:,} sweeps)"
    )


def abridge(items: Sequence[object], most: int = 12) -> str:
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
