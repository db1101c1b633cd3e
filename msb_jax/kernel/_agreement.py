"""Whether the chains of a run agree about what its samples do not show."""

from typing import Any, NamedTuple

import numpy as np

from msb_jax import diagnostics


class Agreement(NamedTuple):
    """For the worst entry of a quantity."""

    rhat: float
    ess: float


def diagnose(mcmc: Any) -> dict[str, Agreement]:
    """R-hat and effective sample size of the label-free quantities of a `GibbsNUTS` run.

    The keys are ``"<site>.num_tables"`` and ``"<site>.entropy"`` for a restaurant,
    ``"<site>.num_switches"`` for a path, and ``"<site>.arrival"`` for a measure. The last is how
    early each state gets its mass. Chains that pass through the states in different orders differ
    in it, even when their measures look alike. The traces are in
    ``mcmc.get_extra_fields()["diagnostics"]``.
    """
    fields = mcmc.get_extra_fields(group_by_chain=True)
    if "diagnostics" not in fields:
        raise ValueError("diagnose needs an MCMC object that has run the GibbsNUTS kernel.")
    return {
        f"{site}.{name}": _worst(np.asarray(trace))
        for site, traces in fields["diagnostics"].items()
        for name, trace in traces.items()
        if not name.startswith("leftover")
    }


def _worst(trace: np.ndarray) -> Agreement:
    entries = np.moveaxis(trace.reshape(*trace.shape[:2], -1), -1, 0)
    return Agreement(max(map(diagnostics.rhat, entries)), min(map(diagnostics.ess, entries)))
