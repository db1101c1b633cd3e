import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg, stats

from msb_jax import generators, msb
from tests.exact import A_STATIONARY, DICE, MISPRINTED_DICE, A, compositions


def close(found, expected, dtype):
    """Published values have about eight digits."""
    assert found.dtype == dtype
    np.testing.assert_allclose(found, expected, rtol=1e-5 if dtype == "float32" else 1e-7)


def test_means(dtype):
    close(msb.mean(A), A_STATIONARY, dtype)
    close(msb.mean(A, first_state=0), [0.44193062, 0.33182504, 0.22624434], dtype)


def test_moments(dtype):
    powers = [(2, 0, 0), (1, 1, 0), (1, 1, 1), (2, 1, 3), (2, 1, 0), (0, 0, 0)]
    values = [0.11322189397, 0.06943145981, 0.01596658596, 0.00059092638788, 0.02563089005, 1]
    close(jnp.exp(msb.log_moment(A, powers)), values, dtype)
    close(jnp.exp(msb.log_moment(generators.reverse(A), (2, 1, 0))), 0.02465368300, dtype)


def test_dice_posterior(dtype):
    counts = (3, 0, 1, 0, 0, 2)
    close(msb.log_moment(DICE, counts), -10.31977306665, dtype)
    posterior = [0.25705603, 0.11170946, 0.17753668, 0.11397080, 0.11936770, 0.22035933]
    close(msb.predictive(DICE, counts), posterior, dtype)
    assert abs(msb.log_moment(MISPRINTED_DICE, counts) + 10.31977306665) > 0.1


def test_path_posterior(dtype):
    path, counts = generators.path(5, 3.0), (4, 0, 7, 2, 9)
    close(msb.log_moment(path, counts), -34.71593263348, dtype)
    posterior = [0.14963370, 0.06511689, 0.26473343, 0.14840804, 0.37210794]
    close(msb.predictive(path, counts), posterior, dtype)


@pytest.mark.parametrize("counts", [(0, 0, 0), (0, 4, 0), (5, 1, 9), (300, 0, 700)])
@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e6])
def test_the_dirichlet_case(counts, scale):
    alpha = scale * np.array([0.5, 2.0, 1.0])
    generator = generators.dirichlet(alpha)
    expected = stats.dirichlet_multinomial.logpmf(counts, alpha, sum(counts))
    np.testing.assert_allclose(msb.counts_log_prob(generator, counts), expected, 2e-5, 2e-5)
    np.testing.assert_allclose(msb.covariance(generator), stats.dirichlet(alpha).cov(), rtol=1e-4)
    if sum(counts) < 100:
        posterior = (alpha + counts) / (alpha + counts).sum()
        np.testing.assert_allclose(msb.predictive(generator, counts), posterior, rtol=1e-4)


@pytest.mark.parametrize("scale", [1.0, 1e5])
def test_covariance(scale):
    law = linalg.null_space(A.T)[:, 0]
    law /= law.sum()
    half = np.diag(law) @ np.linalg.inv(np.eye(3) - scale * A) - np.outer(law, law)
    np.testing.assert_allclose(msb.covariance(scale * A), (half + half.T) / 2, rtol=1e-4)


def test_probabilities_of_counts_sum_to_one_given_each_first_state():
    rows = compositions(6, 3)
    given = np.exp(msb.counts_log_prob(A, rows[:, None], first_state=np.arange(3)))
    np.testing.assert_allclose(given.sum(0), 1, rtol=1e-5)
    np.testing.assert_allclose(given @ A_STATIONARY, np.exp(msb.counts_log_prob(A, rows)), 1e-5)


@pytest.mark.slow
def test_batches_and_traced_counts_agree_with_single_generators(x64):
    batch = np.stack([A, 5 * A, generators.path(3, 2.0)])
    rows = np.array([[4, 0, 1], [0, 0, 0], [1, 2, 0]])
    expected = np.array([msb.log_moment(generator, rows) for generator in batch]).T
    np.testing.assert_allclose(msb.log_moment(batch, rows[:, None]), expected, atol=1e-12)
    np.testing.assert_allclose(msb.log_moment(batch, rows), np.diag(expected), atol=1e-12)
    traced = jax.jit(lambda k: msb.log_moment(batch, k, total_count=5))
    np.testing.assert_allclose(traced(rows[:, None]), expected, atol=1e-12)
    assert np.isnan(traced(np.array([[6, 0, 0], [-1, 2, 0], [3, 3, 0]]))).all()
    mapped = jax.vmap(lambda k: msb.predictive(A, k, total_count=5))(rows)
    np.testing.assert_allclose(mapped, msb.predictive(A, rows))


@pytest.mark.slow
def test_gradients_in_every_rate(x64):
    def values(rates):
        g = generators.from_rates(rates)
        covariances = msb.covariance(jnp.stack([g, 1e4 * g]))[:, 0, 1] * np.array([1, 1e4])
        moments = msb.log_moment(g, [[2, 0, 3], [1, 1, 0]])
        return jnp.hstack([moments, msb.mean(g, first_state=1), covariances])

    both = jax.jit(lambda rates: (values(rates), jax.jacrev(values)(rates)))
    at_a, slopes = both(A.copy())
    expected = [(both(A + step)[0] - at_a) / 1e-7 for step in 1e-7 * np.eye(9).reshape(9, 3, 3)]
    np.testing.assert_allclose(slopes.reshape(-1, 9).T, expected, atol=1e-5)


@pytest.mark.slow
def test_counts_in_states_too_far_apart_for_float32():
    counts = np.zeros(40)
    counts[[0, -1]] = 1
    path = generators.path(40, 0.01)
    resolvent = np.linalg.inv(np.eye(40) - np.asarray(path, float))
    np.testing.assert_allclose(msb.log_moment(path, counts), np.log(resolvent[0, -1] / 40), 1e-6)


@pytest.mark.slow
def test_an_underflow_under_jit_is_not_hidden():
    predictive = jax.jit(lambda g: msb.predictive(g, [1] + [0] * 28 + [1]))
    assert np.isnan(predictive(generators.path(30, 0.05))).all()


@pytest.mark.parametrize("alpha", [[100, 1e-4], [1e4, 1], [1e4, 1e-3], [1e-5, 3]])
def test_covariance_when_one_state_dominates(alpha):
    found = msb.covariance(generators.dirichlet(alpha))
    np.testing.assert_allclose(found, stats.dirichlet(alpha).cov(), rtol=1e-4)


@pytest.mark.parametrize("counts", [[50] * 6, [10**9, 0, 0, 0, 0, 0], [1e30] * 6, [14] * 6])
def test_a_huge_lattice_is_refused(counts):
    with pytest.raises(ValueError, match=r"too large.*Use fewer observations"):
        msb.predictive(DICE, counts)


def test_bad_counts():
    for counts, message in [
        ([1, -1, 0], r"counts\[1\] is -1"),
        ([1, 0, 0.5], r"counts\[2\] is 0.5"),
        ([np.nan, 0, 0], r"counts\[0\] is nan"),
        ([1, 2], "each of the 3 states"),
    ]:
        with pytest.raises(ValueError, match=message):
            msb.log_moment(A, counts)
    with pytest.raises(TypeError, match="pass total_count"):
        jax.jit(msb.log_moment)(A, np.ones(3))
    with pytest.raises(ValueError, match="concrete counts need less"):
        jax.jit(lambda k: msb.log_moment(DICE, k, total_count=500))(np.ones(6))
