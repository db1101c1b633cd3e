"""The law of Poisson(intensities . nu), against the master equation and closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from msb_jax import generators, msb
from tests.exact import LEVEL, A, assert_frequencies, with_diagonal
from tests.exact_promoters import beta_poisson, beta_poisson_slopes, master_equation

# Rates (kon, koff, ksyn), and the float32 errors allowed in log P and in its slopes, relative to
# one plus their size. Rounding builds up over the levels between the modes, or below a sharp one.
TELEGRAPHS = [
    ((0.5, 231.6, 438.7), 1e-5, 2e-4),
    ((1.5, 632.9, 32311.6), 1e-5, 2e-4),
    ((5e4, 1e-3, 3e3), 1e-5, 2e-4),
    ((1e-3, 5e4, 5e4), 1e-5, 2e-4),
    ((1e-3, 1e-3, 1e-3), 1e-5, 2e-4),
    ((0.3, 30.0, 1e-12), 1e-5, 2e-4),
    ((1e-3, 1e-3, 3e3), 1e-4, 1e-3),
    ((5e4, 5e4, 5e4), 1e-5, 5e-3),
    ((0.3, 0.3, 5e4), 1e-3, 5e-3),
]
COUNTS = np.array([0, 1, 5, 15, 16, 300, 2168, 3000, 9000, 25_000])


def telegraph(rates, counts):
    kon, koff, ksyn = rates
    generator = jnp.array([[-kon, kon], [koff, -koff]])
    return msb.poisson_log_prob(generator, jnp.array([0, ksyn]), counts)


@jax.jit
def value_and_slopes(rates, counts):
    """The slopes are in the logarithms of the rates."""
    slopes, value = jax.jacfwd(lambda x: (telegraph(x, counts),) * 2, has_aux=True)(rates)
    return value, slopes * rates


def test_the_published_promoter():
    probs = np.exp(msb.poisson_log_prob(generators.reverse(A), [0, 5, 20], np.arange(100)))
    expected = [0.01055767986, 0.06705812405, 0.06094024805, 0.01680846378]
    np.testing.assert_allclose(probs[[0, 5, 10, 20]], expected, rtol=3e-6)
    n = np.arange(100.0)
    np.testing.assert_allclose(probs @ (n * (n - 1) * (n - 2)), 1666.638347, rtol=3e-6)


def test_two_states_at_the_extremes(dtype):
    for rates, *single in TELEGRAPHS:
        tolerance, slope_tolerance = single if dtype == "float32" else (1e-9, 1e-6)
        rates = np.array(rates, dtype)
        value, slopes = value_and_slopes(rates, COUNTS.astype(dtype))
        assert value.dtype == dtype
        rates = rates.astype(float)
        np.testing.assert_allclose(value, beta_poisson(*rates, COUNTS), tolerance, tolerance)
        expected = beta_poisson_slopes(*rates, COUNTS)
        error = np.abs(slopes - expected) / (1 + np.abs(expected).max(1, keepdims=True))
        assert error.max() < slope_tolerance, rates


def test_the_tail_counts_though_no_count_reaches_it():
    """Half of the mass lies near 3,000, beyond a deep valley."""
    counts = np.arange(len(COUNTS), dtype="float32")
    for rate in [1e-3, 1e-8]:
        value, _ = value_and_slopes(np.array([rate, rate, 3e3], "float32"), counts)
        np.testing.assert_allclose(value, beta_poisson(rate, rate, 3e3, counts), atol=3e-4)


def test_a_promoter_that_never_or_hardly_transcribes():
    counts = np.arange(len(COUNTS), dtype="float32")
    value, _ = value_and_slopes(np.array([1, 3, 0], "float32"), counts)
    np.testing.assert_array_equal(value, np.where(counts == 0, 0, -np.inf))
    _, slopes = value_and_slopes(np.array([1, 3, 1e-6], "float32"), counts)
    np.testing.assert_allclose(slopes[0, 2], -1e-6 / 4, rtol=1e-5)


def test_bad_traced_input_gives_nan():
    counts = np.array([0, 1, -1, 0.5, np.nan, np.inf, 2e6, 2, 3, 4], "float32")
    value, _ = value_and_slopes(np.array([1, 3, 5], "float32"), counts)
    np.testing.assert_array_equal(np.isnan(value), [0, 0, 1, 1, 1, 1, 1, 0, 0, 0])
    for rates in [(-1, 3, 5), (0, 3, 5), (1, 0, 5), (1, 3, -5), (1, 3, 2e6), (1, np.nan, 0)]:
        assert np.isnan(value_and_slopes(np.array(rates, "float32"), counts)[0]).all(), rates


def test_many_states_against_the_master_equation(x64):
    rng = np.random.default_rng(0)
    ring = np.roll(np.eye(6), 1, axis=1)
    for scale in [1e-3, 1.0, 1e3]:
        switching = with_diagonal(scale * (ring + (rng.random((6, 6)) < 0.3) * (1 - np.eye(6))))
        intensities = np.array([0, 0, 3, 40, 40, 11.0])
        found = msb.poisson_log_prob(generators.reverse(switching), intensities, np.arange(60))
        expected = master_equation(switching, intensities, 150)[:60]
        np.testing.assert_allclose(np.exp(found), expected, rtol=1e-7, atol=1e-13)


def test_equal_intensities_or_one_state_give_a_poisson():
    counts = np.arange(100) * 40
    for generator, mean in [(A, 7.0), (1e-3 * A, 2000.0), (2e4 * A, 2000.0), ([[0.0]], 300.0)]:
        found = msb.poisson_log_prob(generator, [mean] * len(generator), counts)
        np.testing.assert_allclose(found, stats.poisson.logpmf(counts, mean), 2e-5, 2e-5)


def test_a_large_batch_keeps_its_order():
    """It spans several blocks, and the parameters' axis lies between two of the counts'."""
    rates = np.random.default_rng(0).lognormal([0, 1, 3], 1, (300, 3))
    generator = np.array([[[-a, a], [b, -b]] for a, b, _ in rates])[:, None]
    counts = np.random.default_rng(1).poisson(8, (2, 300, 3))
    found = msb.poisson_log_prob(generator, rates[:, None, 2:] * [0, 1], counts)
    expected = [[beta_poisson(*r, c) for r, c in zip(rates, row, strict=True)] for row in counts]
    np.testing.assert_allclose(found, expected, 1e-5, 1e-5)


@pytest.mark.slow
def test_forward_derivatives_of_a_large_batch():
    """At this size, jaxlib 0.10 can miscompile a sum of products and repeat the first slope."""
    rates = np.random.default_rng(0).lognormal([0, 1, 2], 0.5, (4000, 3))
    counts = np.random.default_rng(1).poisson(4, (4000, 30))

    def log_prob(scales):
        kon, koff, ksyn = (rates * scales).T[..., None, None]
        generator = kon[..., None] * np.array([[-1, 1], [0, 0]])
        generator += koff[..., None] * np.array([[0, 0], [1, -1]])
        return msb.poisson_log_prob(generator, ksyn * np.array([0, 1]), counts)

    slopes = np.asarray(jax.jit(jax.jacfwd(log_prob))(np.ones(3)))
    for row in range(0, 4000, 400):
        expected = beta_poisson_slopes(*rates[row], counts[row])
        np.testing.assert_allclose(slopes[row], expected, atol=1e-4)


def test_empty_batches_and_strict_ranks(key):
    def both(generator, counts):
        draws = msb.sample_poisson(key, generator, [[0, 5, 20]], sample_shape=counts.shape[:1])
        return msb.poisson_log_prob(generator, [[0, 5, 20]], counts), draws

    for genes, cells in [(0, 2), (4, 0), (4, 2)]:
        with jax.numpy_rank_promotion("raise"):
            results = jax.eval_shape(both, np.tile(A, (genes, 1, 1)), np.zeros((cells, 1)))
        assert [result.shape for result in results] == [(cells, genes)] * 2


def test_a_stationary_law_beyond_the_type_is_refused():
    generator = with_diagonal([[0, 1e-25, 0], [1, 0, 1e-25], [0, 1, 0]])
    with pytest.raises(ValueError, match="span more than float32 can hold"):
        msb.poisson_log_prob(generator, [0, 5, 20], np.arange(100))


def test_draws_follow_the_master_equation(key):
    generator = generators.reverse(A)
    draws = msb.sample_poisson(key, generator, [0, 5, 20], sample_shape=(100_000,))
    assert draws.dtype == np.int32
    assert_frequencies(draws, range(100), master_equation(A, [0, 5, 20], 100))
    assert not msb.sample_poisson(key, generator, [0, 0, 0], sample_shape=(100_000,)).any()


def test_draws_at_high_rates_and_across_a_valley(key):
    draw = jax.jit(lambda g, b: msb.sample_poisson(key, g, b, sample_shape=(10_000,)))
    for kon, koff, ksyn in [(5e4, 5e4, 5e4), (1.5, 632.9, 32311.6), (1e-3, 3e-3, 500.0)]:
        generator = np.array([[-kon, kon], [koff, -koff]])
        draws = np.asarray(draw(generator, np.array([0, ksyn])))
        # Given its mean, a count's distribution function is Poisson's; average that over the Beta.
        means = ksyn * stats.beta.ppf((np.arange(4000) + 0.5) / 4000, kon, koff)
        points = np.unique(np.quantile(draws, np.linspace(0.02, 0.98, 25)).round())
        gap = (draws[:, None] <= points).mean(0) - stats.poisson.cdf(points, means[:, None]).mean(0)
        assert np.abs(gap).max() < stats.kstwo.isf(LEVEL, len(draws))
    assert (draw(generator, np.array([0, -1.0])) == -1).all()


@pytest.mark.parametrize(
    ("intensities", "counts", "message"),
    [
        ([0, -5, 20], 1, r"intensities\[1\] is -5"),
        ([0, 5, np.nan], 1, r"intensities\[2\] is nan"),
        ([0, 5, 2e6], 1, r"at most 1,000,000, but intensities\[2\]"),
        ([0, 5], 1, "one entry for each of the 3 states"),
        ([0, 5, 20], [1, -2], r"counts\[1\] is -2"),
        ([0, 5, 20], [[1, 2.5]], r"counts\[0, 1\] is 2.5"),
        ([0, 5, 20], [np.nan], r"counts\[0\] is nan"),
        ([0, 5, 20], [0, 2**40], r"at most 1,000,000, but counts\[1\]"),
    ],
)
def test_bad_concrete_input_is_named(intensities, counts, message):
    with pytest.raises(ValueError, match=message):
        msb.poisson_log_prob(A, intensities, counts)
