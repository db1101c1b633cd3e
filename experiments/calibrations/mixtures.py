"""`DPMixture`: each method with each family."""

from functools import partial

import numpy as np
from calibrations import priors
from scipy import stats
from scipy.special import entr

from msb_jax import DPMixture, families

NUM_ROWS = 20
VARIATIONAL_ROWS = 300


def gaussian(rng, labels, mean_precision=0.2, df=5.0, scale=((1.0, 0.4), (0.4, 0.8))):
    rows = np.empty((len(labels), len(scale)))
    for label in set(labels):
        spread = np.atleast_2d(stats.invwishart.rvs(df, scale, random_state=rng))
        centre = rng.multivariate_normal(np.zeros(len(scale)), spread / mean_precision)
        rows[labels == label] = rng.multivariate_normal(centre, spread, np.sum(labels == label))
    return rows


def learned_gaussian(rng, labels):
    """The hyperprior of the default model, for two columns."""
    df, roots = rng.choice(np.geomspace(2, 256, 22)) + 1, np.sqrt(0.2 * 0.7 ** np.arange(100))
    shape = stats.wishart.rvs(3, np.eye(2) / 3, random_state=rng)
    return gaussian(rng, labels, rng.choice(roots**2, p=roots / roots.sum()), df, df * shape)


def diagonal(rng, labels):
    return np.hstack([gaussian(rng, labels, 0.2, 4.0, [[0.8]]) for _ in range(2)])


def known_variance(rng, labels):
    return rng.normal(rng.normal(1, 2, (labels.max() + 1, 2))[labels], 0.5)


def bernoulli(rng, labels):
    return rng.binomial(1, rng.beta(0.3, 0.5, (labels.max() + 1, 6))[labels])


def categorical(rng, labels):
    return rng.multinomial(1, rng.dirichlet([0.3] * 3, (labels.max() + 1, 4))[labels]).argmax(-1)


def poisson(rng, labels):
    return rng.poisson(rng.gamma(1.5, 1 / 0.2, (labels.max() + 1, 2))[labels])


def multinomial(rng, labels):
    return rng.multinomial(8, rng.dirichlet([0.5, 1, 2], labels.max() + 1)[labels])


def product(rng, labels):
    return np.hstack([poisson(rng, labels), gaussian(rng, labels)])


FAMILIES = {
    gaussian: families.Gaussian(0.0, 0.2, 5.0, [[1.0, 0.4], [0.4, 0.8]]),
    diagonal: families.DiagonalGaussian(0.0, 0.2, 4.0, 0.8),
    known_variance: families.KnownVarianceGaussian(0.25, 1.0, 4.0),
    bernoulli: families.Bernoulli(0.3, 0.5),
    categorical: families.Categorical(0.3, 3),
    poisson: families.Poisson(1.5, 0.2),
    multinomial: families.Multinomial([0.5, 1, 2], total_count=8),
    learned_gaussian: families.Gaussian(0.0, 0.1, 5.0, 0.5, learn_prior=True),
}
FAMILIES[product] = families.Product([FAMILIES[poisson], FAMILIES[gaussian]], [2, 2])


def table(rng, simulate, num_rows, discount):
    """The concentration, the labels, and rows of which two lack a cell."""
    concentration = rng.exponential()
    labels = priors.restaurant(rng, concentration, num_rows, discount)
    rows = simulate(rng, labels).astype(float)
    rows[0, 0] = rows[1, -1] = np.nan
    if simulate is multinomial:  # this family uses none of a row that lacks a cell
        rows[:2] = np.nan
    return concentration, labels, rows


def describe(labels, concentration, rows):
    """The last of these depends on the data, so draws from the prior would not pass."""
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.eye(len(sizes))[labels].T @ np.nan_to_num(rows)
    between = np.sum(sums**2 / sizes[:, None])
    return [len(sizes), entr(sizes / len(labels)).sum(), sizes[labels[0]], concentration, between]


def sampled(method, simulate, discount, rng, num_trials):
    """Each chain gives its last partition, so the draws are independent."""
    lengths = {"num_chains": 12, "num_warmup": 150, "num_samples": 10}
    mixture = DPMixture(
        FAMILIES[simulate], None, method, discount=discount, join_modes=False, **lengths
    )
    truths, draws = [], []
    for _ in range(num_trials):
        concentration, labels, rows = table(rng, simulate, NUM_ROWS, discount)
        fit = mixture.set_params(random_state=rng).fit(rows)
        last = zip(fit.partitions_, fit.trace_["concentration"][:, -1], strict=True)
        truths.append(describe(labels, concentration, rows))
        draws.append([describe(*pair, rows) for pair in last])
    return truths, draws


def predicted(simulate, rng, num_trials):
    """A variational fit is no posterior over partitions. This ranks a new row among its rows."""
    mixture = DPMixture(FAMILIES[simulate], method="variational", join_modes=False)
    truths, draws = [], []
    for _ in range(num_trials):
        rows = table(rng, simulate, VARIATIONAL_ROWS + 1, 0.0)[2]
        fit = mixture.set_params(random_state=rng).fit(rows[:-1])
        new = np.vstack([rows[-1:], fit.sample(50, random_state=rng)[0]])
        found = np.column_stack([new[:, 0], new[:, -1], fit.score_samples(new)])
        truths.append(found[0])
        draws.append(found[1:])
    return truths, draws


def _name(simulate):
    return simulate.__name__.replace("_", " ")


CASES = {}
for method in ("collapsed", "conditional"):
    CASES |= {(method, _name(each)): partial(sampled, method, each, 0.0) for each in FAMILIES}
    CASES[method, "poisson, discount 0.3"] = partial(sampled, method, poisson, 0.3)
CASES |= {("variational, a new row", _name(each)): partial(predicted, each) for each in FAMILIES}
