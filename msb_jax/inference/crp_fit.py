"""Maximum-likelihood parameters of the Chinese restaurant, in float64 on the host."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from msb_jax._core import checks
from msb_jax._core.checks import Numeric

_LOG_RANGE = (-30.0, 60.0)  # of concentration + discount


class CRPFit(NamedTuple):
    concentration: float
    discount: float
    log_likelihood: float  # of one partition with these table sizes, as in `crp.log_prob`


def fit_crp(counts: Numeric, *, discount: float | None = None) -> CRPFit:
    """The concentration and discount under which tables of these sizes are likeliest.

    Args:
        counts: the size of each table, such as the abundance of each species. Zeros are ignored.
        discount: hold the discount at this value; 0 gives the Dirichlet process.

    >>> round(fit_crp([2, 1], discount=0.0).concentration, 4)  # the square root of 2
    1.4142
    """
    counts = np.asarray(checks.counts("counts", counts), float)
    if counts.ndim != 1:
        raise ValueError(f"counts must be one vector, but its shape is {counts.shape}.")
    sizes, tables = np.unique(counts[counts > 0], return_counts=True)
    if tables.sum() < 2:
        raise ValueError("With fewer than two tables the likelihood has no maximum.")
    if sizes.max() == 1:
        raise ValueError("With one customer at every table the likelihood has no maximum.")
    total, later_tables = sizes @ tables, np.arange(tables.sum() - 1)

    def best_for(sigma: float) -> CRPFit:
        def loss(log_first: float) -> float:
            first = np.exp(log_first)  # concentration + discount, the weight of a second table
            opened = np.log(first + sigma * later_tables).sum()
            # With Gamma(total - 1) below, the beta function is the normalising rising factorial.
            return -special.betaln(first + 1 - sigma, total - 1) - opened

        found = _minimise(loss, _LOG_RANGE)
        joined = tables @ (special.gammaln(sizes - sigma) - special.gammaln(1 - sigma))
        log_likelihood = joined - special.gammaln(total - 1) - found.fun
        return CRPFit(float(np.exp(found.x) - sigma), float(sigma), float(log_likelihood))

    if discount is not None:
        checks.pitman_yor(1.0, discount)
        return best_for(discount)
    interior = best_for(_minimise(lambda sigma: -best_for(sigma).log_likelihood, (0, 1)).x)
    return max(best_for(0.0), interior, key=lambda fit: fit.log_likelihood)


def _minimise(
    loss: Callable[[float], float], bounds: tuple[float, float]
) -> optimize.OptimizeResult:
    return optimize.minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 1e-9})
