"""Each family's formulas agree with the textbook's, and with each other."""

import jax
import numpy as np
import pytest
from scipy import special

from msb_jax._core import series
from msb_jax._core.noise import HostNoise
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


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [(series.log, np.log), (series.gammaln, special.gammaln), (series.digamma, special.digamma)],
)
def test_the_series(x64, ours, theirs):
    x = np.append(np.geomspace(1e-30, 1e30, 2001), np.linspace(0.01, 20, 2000))
    np.testing.assert_allclose(jax.jit(ours)(x), theirs(x), rtol=1e-13, atol=1e-13)
