"""`msb_posterior` by each of its methods, and `MSBSmoother`."""

from functools import partial

import jax
import numpy as np
from calibrations import priors
from scipy.special import xlogy

from msb_jax import MSBSmoother, generators
from msb_jax.infer import msb_posterior

NUM_DRAWS = 50
TOL = 0.3  # the Monte Carlo error counts against the method, but a loose aim keeps it quick


def describe(measures, counts):
    """Two masses, and the log likelihood."""
    fits = xlogy(counts, np.maximum(measures, 1e-300)).sum(-1)
    return np.stack([measures[..., 0], measures[..., 1], fits], -1)


def given_rates(build, total, method, rng, num_trials):
    generator, truths, draws = np.asarray(build(), float), [], []
    asked = method if method in ("monte_carlo", "normal") else "auto"
    for key in jax.random.split(jax.random.key(rng.integers(2**31)), num_trials):
        measure = priors.measure(rng, generator)
        counts = rng.multinomial(total, measure)
        found = msb_posterior(key, generator, counts, num_draws=NUM_DRAWS, method=asked, tol=TOL)
        assert found.method == method
        truths.append(describe(measure, counts))
        draws.append(describe(found.draws, counts))
    return truths, draws


def learned_rate(rng, num_trials):
    """The roughness is half-Cauchy, and its square is the sum of the relaxation times."""
    unit, truths, draws = np.asarray(generators.path(4, 1.0), float), [], []
    times = np.sum(1 / np.linalg.eigvalsh(-unit)[1:])
    for _ in range(num_trials):
        rate = times / max(abs(rng.standard_cauchy()), 2e-3) ** 2  # the floor moves 0.1% of trials
        measure = priors.measure(rng, rate * unit)
        counts = rng.multinomial(40, measure)
        fit = MSBSmoother(random_state=rng, num_draws=NUM_DRAWS, tol=TOL).fit(counts)
        rates = [rng.choice(fit.rate_interval(level)) for level in rng.random(NUM_DRAWS)]
        truths.append([*describe(measure, counts), rate])
        draws.append(np.column_stack([describe(fit.draws_, counts), rates]))
    return truths, draws


CASES = {
    (f"`msb_posterior`, {method}", f"{about}, n = {total:,}"): partial(
        given_rates, build, total, method
    )
    for method, about, build, total in [
        ("dirichlet", "3 states", lambda: generators.dirichlet([0.5, 1, 3]), 30),
        ("lattice", "3 states, not reversible", lambda: priors.LOPSIDED, 20),
        ("monte_carlo", "3 states, not reversible", lambda: 3 * priors.LOPSIDED, 5000),
        ("monte_carlo", "cycle of 12 at rate 30", lambda: generators.cycle(12, 30.0), 200),
        ("normal", "cycle of 12 at rate 300", lambda: generators.cycle(12, 300.0), 500),
    ]
} | {("`MSBSmoother`", "path of 4, learned rate, n = 40"): learned_rate}
