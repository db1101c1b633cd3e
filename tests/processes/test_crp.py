import jax
import numpy as np
import pytest
from scipy import special

from msb_jax import crp
from tests.exact import assert_frequencies, assert_mean, seating_probability, set_partitions

PARAMETERS = [(1.3, 0.0), (0.8, 0.4), (-0.3, 0.6)]


@pytest.mark.parametrize(("alpha", "sigma"), PARAMETERS)
def test_partitions_follow_the_seating_rule(key, dtype, alpha, sigma):
    partitions = set_partitions(6)
    probs = np.array([seating_probability(labels, alpha, sigma) for labels in partitions])
    draws = crp.sample(key, alpha, 6, discount=sigma, sample_shape=(200_000,))
    assert draws.dtype == np.int32
    assert_frequencies(draws, partitions, probs)
    np.testing.assert_allclose(np.exp(crp.log_prob(partitions, alpha, discount=sigma)), probs, 1e-5)
    by_tables = np.bincount(partitions.max(1) + 1, probs)
    found = np.exp(crp.num_tables_log_probs(alpha, 6, discount=sigma))
    np.testing.assert_allclose(found, by_tables, rtol=1e-5)


@pytest.mark.parametrize(("alpha", "sigma"), PARAMETERS)
def test_large_restaurants(key, alpha, sigma):
    labels = np.asarray(crp.sample(key, alpha, 2000, discount=sigma, sample_shape=(4000,)))
    assert np.diff(np.maximum.accumulate(labels, 1)).max() == 1
    law = np.exp(np.asarray(crp.num_tables_log_probs(alpha, 2000, discount=sigma), float))
    assert_frequencies(labels.max(1) + 1, range(2001), law)
    mean = crp.expected_num_tables(alpha, 2000, discount=sigma)
    np.testing.assert_allclose(mean, law @ np.arange(2001), rtol=1e-4)
    assert_mean(labels[:, -1] == labels[:, 700], (1 - sigma) / (1 + alpha))  # exchangeable


def test_three_customers():
    probs = np.exp(crp.log_prob(set_partitions(3), 1.0))
    np.testing.assert_allclose(probs, [1 / 3] + [1 / 6] * 4, rtol=1e-6)


def test_normaliser_at_a_huge_concentration():
    # One table: alpha * 9! over the rising factorial.
    normaliser = np.log(1e6) + special.gammaln(10) - crp.log_prob([0] * 10, 1e6)
    np.testing.assert_allclose(normaliser, 138.155, atol=5e-4)


def test_log_prob_ignores_names_and_order():
    values = crp.log_prob([[0, 0, 1, 2, 1, 0], [9, 40, 3, 3, 9, 3]], 2.0, discount=0.1)
    assert values[0] == pytest.approx(float(values[1]))
    assert crp.log_prob([0, -1], 1.0) == -np.inf


def test_numbers_too_large_for_int32():
    np.testing.assert_allclose(crp.log_prob([2**62, 0, 2**62 + 1], 1.0), np.log(1 / 6), rtol=1e-6)
    np.testing.assert_allclose(crp.predictive([2**32 + 5, 5], 1.0)[1], 5 / 2**32, rtol=1e-6)


def test_gradients():
    slope = jax.grad(lambda alpha: crp.log_prob([0, 0, 1], alpha))(2.0)
    np.testing.assert_allclose(slope, 1 / 2 - 1 / 3 - 1 / 4, rtol=1e-5)
    slope = jax.grad(lambda alpha: crp.num_tables_log_probs(alpha, 3)[2])(2.0)
    np.testing.assert_allclose(slope, 1 / 2 - 1 / 3 - 1 / 4, rtol=1e-5)


def test_predictive():
    found = crp.predictive([[3, 0, 1], [0, 0, 0]], 2.0, discount=0.5)
    np.testing.assert_allclose(found, [[2.5 / 6, 0, 0.5 / 6, 3 / 6], [0, 0, 0, 1]], rtol=1e-6)


def test_finite_rule_is_the_dirichlet_multinomial_and_tends_to_the_restaurant():
    def log_marginal(counts):  # with Gamma(alpha / D + n), not Gamma(alpha + n)
        return special.gammaln(2 / 3 + counts).sum(-1) - special.gammaln(2 + counts.sum(-1))

    counts = np.array([4, 0, 1])
    expected = np.exp(log_marginal(counts + np.eye(3)) - log_marginal(counts))
    np.testing.assert_allclose(crp.finite_predictive(counts, 2.0), expected, rtol=1e-6)
    finite = crp.finite_predictive(np.pad([4, 1], (0, 10**5)), 2.0)
    np.testing.assert_allclose([*finite[:2], finite[2:].sum()], crp.predictive([4, 1], 2.0), 1e-4)


def test_edges_and_bad_input(key):
    assert crp.sample(key, [1.0, 2.0], 1).tolist() == [[0], [0]]
    assert crp.sample(key, [1e-9, 1e9], 3).tolist() == [[0, 0, 0], [0, 1, 2]]
    assert crp.log_prob([4], 1.0) == 0
    np.testing.assert_array_equal(
        crp.num_tables_log_probs(2.0, 50, max_tables=4), crp.num_tables_log_probs(2.0, 50)[:5]
    )
    with pytest.raises(ValueError, match="Lower max_tables"):
        crp.num_tables_log_probs(1.0, 10**6)
    with pytest.raises(ValueError, match=r"counts\[1\] is -1"):
        crp.predictive([1, -1], 1.0)
    assert (jax.jit(lambda alpha: crp.sample(key, alpha, 4))(-1.0) == -1).all()
