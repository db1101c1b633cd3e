"""Each family's formulas agree with the textbook's, and with each other."""

import jax
import numpy as np
import pytest
from scipy import special, stats

from msb_jax._core import series
from msb_jax._core.noise import HostNoise
from msb_jax.families import _hyperprior
from msb_jax.inference.mixture.tallies import coefficients, log_likelihoods, most_gaps
from tests.exact import assert_mean
from tests.exact_mixtures import CASES


@pytest.fixture(params=CASES)
def case(request):
    """The family, its rows, the sums of two complete ones, and those as a table."""
    family, data, marginal = CASES[request.param]
    family, complete = family.for_data(data.T), data[~np.isnan(data).any(1)][:2]
    return family, data, family.statistics(complete.T).sum(1, keepdims=True), complete, marginal


def test_evidence_and_predictive(case):
    family, data, sums, complete, marginal = case
    found = family.log_evidence(sums)[0] + family.log_base(complete.T).sum()
    assert found == pytest.approx(marginal(complete))
    exact = [marginal(np.vstack([complete, row])) - marginal(complete) for row in data]
    np.testing.assert_allclose(family.log_predictive(sums, data.T)[0], exact, atol=1e-5)


def test_draws_have_the_expected_mean_and_average_to_the_predictive(case):
    family, data, sums, _, _ = case
    natural = family.draw(HostNoise(np.random.default_rng(0)), sums.repeat(20_000, 1))
    assert_mean(natural.T, family.expected(sums)[:, 0])
    logs = log_likelihoods(family, coefficients(natural), data.T, most_gaps(family, data.T))[0]
    densities = np.exp(logs + family.log_base(data.T))
    assert_mean(densities, np.exp(family.log_predictive(sums, data.T)[0]))


def test_samples_have_the_predictive_mean(case):
    family, data, sums, _, _ = case
    rng, unknown = np.random.default_rng(0), np.full((data.shape[1], 1), np.nan)
    rows = family.sample(rng, family.draw(HostNoise(rng), sums.repeat(20_000, 1)))
    assert family.supports(rows).all()
    assert_mean(family.coordinates(rows).T, family.predictive_mean(sums, unknown).ravel())


def test_learning_the_prior_from_its_own_clusters_leaves_its_law_alone():
    rng, count = np.random.default_rng(0), 20_000
    df, root = (
        rng.choice(_hyperprior.TAIL_GRID, count) + 1,
        _hyperprior.precision_grid(count) ** 0.5,
    )
    scale = df[:, None, None] * stats.wishart.rvs(3, np.eye(2) / 3, count, rng)
    mean_precision = rng.choice(root**2, count, p=root / root.sum())
    # Two clusters' precision matrices, by Bartlett's decomposition.
    lower = np.tril(rng.normal(size=(2, count, 2, 2)), -1)
    lower += np.eye(2) * np.sqrt(rng.chisquare(df[:, None] - [0, 1], (2, count, 2)))[..., None]
    lower = np.linalg.cholesky(np.linalg.inv(scale)) @ lower
    precisions, distance = lower @ lower.mT, rng.chisquare(4, count) / mean_precision
    sums = precisions.sum(0).T, np.linalg.slogdet(precisions)[1].sum(0), distance
    new = _hyperprior.update(*sums, 2, HostNoise(rng))

    def statistics(mean_precision, df, scale):
        logs = np.log([mean_precision, df, np.linalg.det(scale.T)])
        return np.vstack([logs, logs**2, *(scale / df)]).T

    assert_mean(statistics(*new) - statistics(mean_precision, df, scale.T), 0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(series.log, np.log), (series.gammaln, special.gammaln), (series.digamma, special.digamma)],
)
def test_the_series(x64, ours, theirs):
    x = np.append(np.geomspace(1e-30, 1e30, 2001), np.linspace(0.01, 20, 2000))
    np.testing.assert_allclose(jax.jit(ours)(x), theirs(x), rtol=1e-13, atol=1e-13)


def test_a_diagonal_row_costs_in_proportion_to_its_columns():
    def numbers(size):
        rows = np.zeros((size, 1))
        return len(CASES["diagonal"].family.for_data(rows).statistics(rows))

    assert numbers(300) == 300 * numbers(1)
