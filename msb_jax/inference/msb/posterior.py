"""The posterior for one generator."""

import warnings
from typing import Any, Literal

import jax
import numpy as np

from msb_jax._core import checks, rates
from msb_jax._core.checks import Numeric
from msb_jax._core.seeds import from_key
from msb_jax.inference.msb import exact, limits
from msb_jax.inference.msb.estimates import NUM_RUNS, Method, MSBPosterior
from msb_jax.inference.msb.methods import choose
from msb_jax.inference.msb.normal import Normal
from msb_jax.inference.msb.prior import Prior
from msb_jax.inference.msb.rounds import Aim, converge, least_draws
from msb_jax.inference.msb.smc import SequentialMonteCarlo
from msb_jax.inference.workers import sharing_the_mesh


@sharing_the_mesh()
def msb_posterior(
    key: jax.Array,
    generator: Numeric,
    counts: Numeric,
    *,
    num_draws: int = 1000,
    method: Literal["auto", "monte_carlo", "normal"] = "auto",
    tol: float = 0.1,
    budget: float = 100.0,
) -> MSBPosterior:
    """The posterior of nu ~ MSB(generator), given the counts of observations from nu.

    The answer is exact where that is cheap, and otherwise from sequential Monte Carlo, which adds
    particles until independent runs agree. At rates too high to follow, a normal approximation
    stands in. A result that falls short has ``converged=False``, and a warning says why.

    The work depends on the values, so this cannot be called under ``jit``, ``vmap`` or ``grad``.

    Args:
        generator: (d, d), for up to 1,000 states.
        counts: (d,), with a sum of up to 1e9.
        method: force Monte Carlo or the approximation.
        tol: the error allowed in each mean, in posterior standard deviations. The log moment is
            allowed 1.5 times as much.
        budget: the most work to do, in seconds of one CPU core. It is predicted, not timed, so
            a key gives the same result however busy the machine is.

    >>> posterior = msb_posterior(jax.random.key(0), [[-1, 1], [1, -1]], [3, 1])
    >>> print(posterior.mean, posterior.method)
    [0.6667 0.3333] dirichlet
    """
    if any(map(checks.is_traced, jax.tree.leaves((key, generator, counts)))):
        raise TypeError(
            "msb_posterior adapts its work to its arguments, so it cannot be traced. For a few "
            "dozen observations, msb.predictive and msb.log_moment can."
        )
    prior = Prior(_one_generator(generator))
    counts = limits.counts(counts, prior.num_states)
    aim = limits.aim(num_draws, tol, budget, prior.num_states)
    rng = from_key(key)

    posterior = solve(rng, prior, counts, aim, method)
    if posterior.shortfall:
        warnings.warn(posterior.shortfall, RuntimeWarning, stacklevel=3)
    return posterior


def solve(
    rng: np.random.Generator, prior: Prior, counts: np.ndarray, aim: Aim, method: str = "auto"
) -> MSBPosterior:
    """`msb_posterior` for checked arguments, with no warning."""
    sampler = _sampler(method, prior, counts, max(aim.num_draws, least_draws(aim.tol)), aim.budget)
    pooled = converge(rng, [sampler], np.zeros(1), np.zeros((1, NUM_RUNS)), aim)
    if isinstance(sampler, exact.Dirichlet):
        name, mean, log_moment = sampler.name, sampler.mean, sampler.log_moment
    elif method == "auto" and exact.is_lattice_cheap(counts):
        name, (mean, log_moment) = "lattice", exact.lattice(prior, counts)
    else:
        return pooled.result(sampler.name, aim.tol)
    # Knowing the answer also shows whether the runs behind the draws all missed something.
    error = max(pooled.log_moment_error, abs(pooled.log_moment - log_moment) / 2)
    shortfall = pooled._replace(log_moment_error=error).shortfall(aim.tol)
    shortfall = shortfall and f"The mean and the evidence are exact, but not the draws. {shortfall}"
    no_error = np.zeros_like(mean)
    return MSBPosterior(
        mean, no_error, pooled.draws, log_moment, 0.0, name, sampler.name, shortfall
    )


def _one_generator(generator: Any) -> np.ndarray:
    generator = np.array(generator, float)
    if generator.ndim > 2:
        raise ValueError(f"generator must be one matrix, but its shape is {generator.shape}.")
    limits.states(max(generator.shape, default=0))
    with jax.enable_x64(True):
        return rates.checked_generator(generator)


def _sampler(name: str, prior: Prior, counts: np.ndarray, num_draws: int, budget: float) -> Method:
    if name == "auto":
        return choose(prior, counts, num_draws, budget)
    if name == "normal":
        return Normal(prior, counts)
    if name != "monte_carlo":
        raise ValueError(f"method must be 'auto', 'monte_carlo' or 'normal', not {name!r}.")
    particles = SequentialMonteCarlo(prior, counts)
    if (cost := particles.cost(1, num_draws)) == np.inf:
        raise ValueError("Monte Carlo would need over 1 GB at these rates. Use method='normal'.")
    if cost > budget:
        raise ValueError(f"Monte Carlo needs a budget of at least {cost:.2g}, not {budget:g}.")
    return particles
