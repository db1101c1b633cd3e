"""Laws that hold for all parameters, however extreme."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import logsumexp

from msb_jax import crp, gem, generators, markov, msb, partitions
from tests.exact import compositions, set_partitions
from tests.properties.strategies import chains, discounts, magnitudes, orders, seeded, seeds


def assert_simplex(weights):
    assert np.all(np.asarray(weights) >= 0)
    np.testing.assert_allclose(np.asarray(weights, float).sum(-1), 1, atol=1e-5)


@seeded
@given(seeds, magnitudes(-12, 12), discounts, st.sampled_from([(1, ()), (2, (0,)), (20, (20,))]))
def test_weights_sum_to_one(seed, concentration, discount, sizes):
    arguments, (num_sticks, shape) = (jax.random.key(seed), concentration), sizes
    weights = gem.sample(*arguments, num_sticks, discount=discount, sample_shape=shape)
    assert weights.shape == (*shape, num_sticks)
    assert_simplex(weights)
    assert_simplex(gem.mean(concentration, num_sticks, discount=discount))
    assert np.all(gem.variance(concentration, num_sticks, discount=discount) >= 0)


@pytest.mark.slow
@seeded
@given(seeds, chains(powers=(-8, 2)), st.sampled_from([0, 1, 7, 2**24]))
def test_measures_sum_to_one_and_counts_to_their_total(seed, generator, total):
    key, shape = jax.random.key(seed), (len(generator),)
    assert_simplex(msb.sample(key, generator, sample_shape=shape).measure)
    counts = np.asarray(msb.sample_counts(key, generator, total, sample_shape=shape))
    assert counts.min() >= 0
    assert counts.sum(-1).tolist() == [total] * len(generator)


@seeded
@given(chains(sizes=(1, 2, 4, 9)))
def test_each_state_balances_its_flows(generator):
    assert_simplex(law := np.asarray(generators.stationary(generator), float))
    flows = law[:, None] * generator
    # Flows that are out of float32's range need not balance.
    assert np.all(np.abs(flows.sum(0)) <= 1e-4 * -flows.diagonal() + 1e-30)


@seeded
@given(seeds, chains(sizes=(4,), powers=(-3, 3)))
def test_a_path_takes_only_possible_steps(seed, generator):
    transition = generators.transition(generator, -generator.min())
    paths = markov.sample(jax.random.key(seed), transition, 4, sample_shape=(4,))
    assert np.isfinite(markov.log_prob(paths, transition)).all()


@seeded
@given(chains(sizes=(4,), powers=(-3, 3)), orders(4), arrays(int, 4, elements=st.integers(0, 2)))
def test_relabelling_the_states_relabels_the_result(generator, order, counts):
    moved, pairs = generator[np.ix_(order, order)], np.ix_(order, order)
    np.testing.assert_allclose(msb.mean(moved), msb.mean(generator)[order], 1e-4)
    spread = np.asarray(msb.covariance(generator))
    scale = np.sqrt(np.outer(spread.diagonal(), spread.diagonal()))[pairs]
    np.testing.assert_allclose(msb.covariance(moved) / scale, spread[pairs] / scale, atol=1e-3)
    predictive = jax.jit(msb.predictive, static_argnames="total_count")
    before = predictive(generator, counts, total_count=8)
    np.testing.assert_allclose(predictive(moved, counts[order], total_count=8), before[order], 1e-3)


@seeded
@given(chains(powers=(-4, 4)), st.sampled_from([0, 1, 4]))
def test_the_probabilities_of_counts_sum_to_one(generator, total):
    assert_simplex(np.exp(msb.counts_log_prob(generator, compositions(total, len(generator)))))


@seeded
@given(magnitudes(-10, 10), discounts, st.sampled_from([1, 2, 6]), st.data())
def test_partitions_sum_to_one_and_ignore_order(concentration, discount, size, data):
    every, options = set_partitions(size), {"concentration": concentration, "discount": discount}
    log_probs = np.asarray(crp.log_prob(every, **options), float)
    assert_simplex(np.exp(log_probs))
    shuffled = data.draw(orders(size))[every[:, data.draw(orders(size))]]
    np.testing.assert_allclose(crp.log_prob(shuffled, **options), log_probs, 1e-5, 1e-5)
    by_tables = [logsumexp(log_probs[every.max(1) == last]) for last in range(size)]
    found = crp.num_tables_log_probs(num_customers=size, **options)
    np.testing.assert_allclose(found[-size:], by_tables, 1e-4, 1e-4)
    expected = np.exp(by_tables) @ np.arange(1, size + 1)
    np.testing.assert_allclose(
        crp.expected_num_tables(num_customers=size, **options), expected, 1e-4
    )


@seeded
@given(seeds, magnitudes(-10, 10), discounts, st.sampled_from([1, 20]))
def test_tables_are_numbered_as_they_open(seed, concentration, discount, size):
    key, shape = jax.random.key(seed), (size,)
    labels = np.asarray(crp.sample(key, concentration, size, discount=discount, sample_shape=shape))
    assert labels.min() == labels[:, 0].max() == 0
    assert np.all(np.diff(np.maximum.accumulate(labels, axis=1)) <= 1)


@seeded
@given(st.data(), st.integers(1, 6), st.integers(1, 9))
def test_summaries_ignore_the_names_of_clusters(data, num_draws, num_rows):
    draws = data.draw(arrays(int, (num_draws, num_rows), elements=st.integers(0, 3)))
    renamed = np.array([data.draw(orders(4))[labels] for labels in draws])
    np.testing.assert_array_equal(*map(partitions.coclustering, (draws, renamed)))
    best = partitions.minimize_vi(draws)
    loss = partitions.expected_vi(best, draws)
    np.testing.assert_allclose(partitions.expected_vi(best, renamed), loss, atol=1e-9)
    assert loss <= min(partitions.expected_vi(labels, draws) for labels in draws) + 1e-9
