import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from msb_jax import MSBSmoother, generators, msb
from tests.exact import assert_mean
from tests.inference.test_msb_posterior import BOUND, lattice

COUNTS = np.array([14, 9, 1])
MEAN = np.array([0.5, 0.2, 0.3])


def over_roughness(log_moments_at, counts):
    """The evidence and the weights of a fine grid, under the half-Cauchy prior."""
    grid, step = np.linspace(-10, 8, 181, retstep=True)
    log_joint = log_moments_at(np.exp(grid), counts) - np.log(np.pi * np.cosh(grid) / step)
    return special.logsumexp(log_joint), special.softmax(log_joint), np.exp(grid)


@pytest.mark.slow
def test_a_learned_rate_matches_the_lattice_integrated_over_rates():
    line = np.eye(3, k=1) + np.eye(3, k=-1)
    unit = np.array(generators.from_graph(line, 1.0, stationary=MEAN), float)
    kemeny = (1 / np.sort(np.linalg.eigvals(-unit).real)[1:]).sum()

    def with_graph(roughness, counts):
        with jax.enable_x64(True):
            return np.array(msb.log_moment(unit * kemeny / roughness[:, None, None] ** 2, counts))

    def without(roughness, counts):
        each = 2 / roughness[:, None] ** 2 * MEAN
        rising = special.gammaln(each + counts) - special.gammaln(each)
        return rising.sum(1) - special.gammaln(24 + each.sum(1)) + special.gammaln(each.sum(1))

    log_evidence, weights, roughness = over_roughness(with_graph, COUNTS)

    def moments(power):
        rows = COUNTS + power * np.eye(3)
        return np.exp([over_roughness(with_graph, row)[0] - log_evidence for row in rows])

    fit = MSBSmoother(prior_mean=10 * MEAN, num_draws=8000).fit(COUNTS)
    assert fit.converged_
    # The ends of the grid leave out about a thousandth of the weight.
    slack = BOUND * fit.log_evidence_error_ + 2e-3
    assert fit.log_evidence_ == pytest.approx(log_evidence, abs=slack)
    log_factor = log_evidence - over_roughness(without, COUNTS)[0]
    assert fit.log_bayes_factor_ == pytest.approx(log_factor, abs=slack)
    assert np.all(np.abs(fit.probabilities_ - moments(1)) < BOUND * fit.probabilities_error_)
    assert_mean((fit.draws_ - moments(1)) ** 2, moments(2) - moments(1) ** 2)
    above = weights.cumsum() - weights / 2
    ends = np.exp(np.interp([0.9, 0.5, 0.1], above, np.log(kemeny / roughness**2)))
    np.testing.assert_allclose(np.sort([fit.rate_, *fit.rate_interval(0.8)]), ends, rtol=0.05)


def test_a_count_where_the_prior_mean_is_tiny_rules_out_high_rates():
    fit = MSBSmoother(prior_mean=[1, 1e-6, 1e-18], budget=5).fit([14, 0, 1])
    assert fit.converged_
    assert fit.methods_["monte_carlo"] > 0.98


def test_a_given_rate_on_a_directed_graph():
    graph = np.array([[0, 2, 0], [0.3, 0, 1.5], [1, 0.2, 0]])
    fit = MSBSmoother(graph, rate=4.0).fit(COUNTS)
    log_moment, mean, _ = lattice(generators.from_rates(4 * graph), COUNTS)
    np.testing.assert_allclose([fit.log_evidence_, *fit.probabilities_], [log_moment, *mean], 1e-6)
    assert_mean(fit.draws_, mean)
    assert (fit.rate_, fit.methods_) == (4, {"lattice": 1})
    low, high = fit.interval(0.5)
    np.testing.assert_allclose(((low < fit.draws_) & (fit.draws_ < high)).mean(0), 0.5, atol=0.002)
    np.testing.assert_array_equal(clone(fit).fit(COUNTS).draws_, fit.draws_)


@pytest.mark.parametrize(
    ("graph", "shape", "edges"),
    [
        ("path", 6, ["01", "12", "23", "34", "45"]),
        ("cycle", 6, ["01", "12", "23", "34", "45", "50"]),
        ("grid", (2, 3), ["01", "12", "34", "45", "03", "14", "25"]),
    ],
)
def test_graphs_link_the_right_cells(graph, shape, edges):
    """At a high rate, counts shift the mean by the Green's function of the graph."""
    steps = np.array([np.eye(6)[int(x)] - np.eye(6)[int(y)] for x, y in edges])
    counts = np.array([30, 0, 0, 0, 0, 0])
    fit = MSBSmoother(graph, rate=1e6).fit(counts.reshape(shape))
    expected = np.linalg.pinv(steps.T @ steps) @ counts / 1e6
    np.testing.assert_allclose(fit.probabilities_ - 1 / 6, expected.reshape(shape), atol=1e-8)
    assert fit.interval().shape == (2, *fit.probabilities_.shape)


def test_no_counts_give_the_prior():
    fit = MSBSmoother(prior_mean=MEAN).fit([0, 0, 0])
    assert np.all(np.abs(fit.probabilities_ - MEAN) < BOUND * fit.probabilities_error_)
    np.testing.assert_allclose([fit.log_evidence_, fit.log_bayes_factor_], 0, atol=2e-3)


def test_millions_of_counts_recover_a_high_rate():
    size, rate = 100, 20_000.0
    rng = np.random.default_rng(0)
    with jax.enable_x64(True):
        covariance = np.array(msb.covariance(generators.cycle(size, rate)))
    truth = rng.multivariate_normal(np.full(size, 1 / size), covariance, method="eigh")
    fit = MSBSmoother("cycle").fit(rng.multinomial(3_000_000, truth / truth.sum()))
    assert fit.methods_ == {"normal": pytest.approx(1)}
    low, high = fit.rate_interval(0.999)
    assert rate / 3 < low < rate < high < 3 * rate
    assert fit.log_bayes_factor_ > 20
    low, high = fit.interval(0.9)
    assert 0.75 < np.mean((low < truth) & (truth < high)) < 0.99


@pytest.mark.parametrize(
    ("options", "counts", "message"),
    [
        ({}, [1, -1, 2], r"counts\[1\] is -1"),
        ({"graph": "grid"}, [[1, 2], [0.5, 1]], r"counts\[1, 0\] is 0.5"),
        ({}, [1, 2, np.nan], r"counts\[2\] is nan"),
        ({}, [4], "at least two categories"),
        ({}, np.ones(1001), "the limit is 1,000"),
        ({}, [[1, 2], [3, 4]], "try 'grid'"),
        ({"graph": "ring"}, COUNTS, "graph must be"),
        ({"graph": np.ones((2, 2))}, COUNTS, "counts has 3 entries"),
        ({"graph": [[0, 1, 0], [1, 0, 0], [0, 0, 0]]}, COUNTS, "graph is not irreducible"),
        ({"prior_mean": [1, 0, 1]}, COUNTS, r"prior_mean\[1\] is 0"),
        ({"prior_mean": [1, 1]}, COUNTS, "prior_mean has the shape"),
        ({"rate": -1}, COUNTS, "rate must be from"),
    ],
)
def test_bad_input_is_named(options, counts, message):
    with pytest.raises(ValueError, match=message):
        MSBSmoother(**options).fit(counts)


def test_intervals_need_a_fit_and_a_probability():
    with pytest.raises(NotFittedError):
        MSBSmoother().interval()
    with pytest.raises(ValueError, match="between 0 and 1"):
        MSBSmoother(rate=1.0).fit([1, 2]).interval(90)


@pytest.mark.parametrize("values", [[4, 4, 4, 5, 5, 1], [1, 1, 1, 2, 2, 4], list("cccaab")])
def test_value_counts_are_not_taken_in_the_order_of_frequency(values):
    with pytest.raises(ValueError, match="out of order or have gaps"):
        MSBSmoother().fit(pd.Series(values).value_counts())


def test_a_prior_mean_goes_by_its_labels():
    smoother = MSBSmoother(rate=1.0, prior_mean=pd.Series({"high": 3, "low": 1}))
    found = smoother.fit(pd.Series({"low": 0, "high": 0})).probabilities_
    np.testing.assert_allclose(found, [0.25, 0.75])
