"""Fits in words."""

from collections.abc import Sequence

import numpy as np

from msb_jax.estimators import DPMixture, MSBSmoother


def describe_fit(fit: DPMixture) -> str:
    num_chains, num_sweeps = fit.trace_["num_clusters"].shape
    low, high = np.quantile(fit.trace_["num_clusters"], [0.05, 0.95], method="nearest")
    return (
        f"Clusters: {fit.n_clusters_}, of sizes {abridge(np.bincount(fit.labels_).tolist())}\n"
        f"Posterior draws hold {low} to {high} components (90%), strays of a few rows included\n"
        f"{'Converged' if fit.converged_ else 'NOT converged'}: largest R-hat "
        f"{max(fit.rhat_.values()):.3f}, least effective sample size "
        f"{min(fit.ess_.values()):.0f} ({num_chains} chains of {num_sweeps:,} sweeps)"
    )


def describe_smoothing(fit: MSBSmoother) -> str:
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
    shown = ", ".join(map(str, items[:most]))
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"
