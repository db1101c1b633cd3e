import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from msb_jax import gem
from tests.exact import assert_law, assert_mean


def log_rests(log_weights):
    """log(1 - X_j) for each break."""
    tails = np.logaddexp.accumulate(np.asarray(log_weights, float)[..., ::-1], -1)[..., ::-1]
    return np.diff(tails)


@pytest.mark.parametrize(("theta", "sigma"), [(0.3, 0.0), (40.0, 0.0), (2.0, 0.5), (-0.2, 0.7)])
def test_breaks_are_independent_betas(key, dtype, theta, sigma):
    weights = gem.sample(key, theta, 6, discount=sigma, sample_shape=(40_000,))
    assert weights.dtype == dtype
    np.testing.assert_allclose(weights.sum(-1), 1, atol=4 * np.finfo(dtype).eps)
    rests = np.exp(log_rests(gem.sample_log(key, theta, 6, discount=sigma, sample_shape=(40_000,))))
    ranks = stats.beta.cdf(rests, theta + sigma * np.arange(1, 6), 1 - sigma)
    for column in ranks.T:
        assert_law(column, stats.uniform())
    assert_mean((ranks[:, 1:] - 0.5) * (ranks[:, :-1] - 0.5), 0)
    assert len(np.unique(weights, axis=0)) == len(weights)


@pytest.mark.parametrize("discount", [0.0, 0.3])
def test_log_form_is_the_same_draw(key, discount):
    options = {"discount": discount, "sample_shape": (50,)}
    logs = gem.sample_log(key, 1.5, 70, **options)
    np.testing.assert_allclose(gem.sample(key, 1.5, 70, **options), np.exp(logs), 2e-5, 1e-37)


def test_many_sticks_at_a_tiny_concentration(key, x64):
    logs = gem.sample_log(key, np.float32(0.001), 100_000)
    assert logs.dtype == np.float32
    assert np.isfinite(logs).all()
    assert_law(-0.001 * log_rests(logs), stats.expon())


def test_pathwise_gradient_at_a_small_concentration(key):
    slopes = jax.jacfwd(lambda t: -gem.sample_log(key, t, 2, sample_shape=(100_000,))[:, 1])(0.1)
    assert_mean(slopes, -1 / 0.1**2)


@pytest.mark.slow
def test_pathwise_gradient_in_both_parameters(key):
    def first(theta, sigma):
        return gem.sample(key, theta, 3, discount=sigma, sample_shape=(10_000,))[:, 0]

    by_theta, by_sigma = jax.jit(jax.jacfwd(first, (0, 1)))(
        2.0, 0.25
    )  # E[w_1] = (1 - sigma) / (1 + theta)
    assert_mean(by_theta, -0.75 / 9)
    assert_mean(by_sigma, -1 / 3)
    reverse = jax.jit(jax.grad(lambda *args: first(*args).mean(), (0, 1)))(2.0, 0.25)
    np.testing.assert_allclose(reverse, (by_theta.mean(), by_sigma.mean()), rtol=1e-3)


def test_remainder_is_explicit(key):
    assert_mean(gem.sample(key, 5.0, 4, sample_shape=(100_000,))[:, -1], (5 / 6) ** 3)


def test_gradient_of_a_mixture_whose_weight_underflows(key):
    log_likelihoods = jnp.array([-5000.0] * 9 + [0.0])

    def loss(theta):
        return jax.nn.logsumexp(gem.sample_log(key, theta, 10) + log_likelihoods)

    value, slope = jax.value_and_grad(loss)(0.02)
    assert gem.sample(key, 0.02, 10)[-1] == 0
    np.testing.assert_allclose(slope, -value / 0.02, rtol=1e-5)  # the value is -sum(E) / theta


@pytest.mark.parametrize("discount", [0.0, 0.4])
@pytest.mark.parametrize("theta", [0.7, 12.0, 45.0, 900.0, 1e5])
def test_log_prob_is_that_of_the_betas(key, dtype, theta, discount):
    weights = np.asarray(gem.sample(key, theta, 5, discount=discount, sample_shape=(20,)), float)
    left = np.cumsum(weights[:, ::-1], -1)[:, :0:-1]
    law = stats.beta(1 - discount, theta + discount * np.arange(1, 5))
    expected = (law.logpdf(weights[:, :-1] / left) - np.log(left)).sum(-1)
    found = gem.log_prob(weights, theta, discount=discount)
    np.testing.assert_allclose(found, expected, atol=2e-4 if dtype == "float32" else 1e-8)


def test_log_prob_is_a_likelihood_after_underflow(key):
    weights = gem.sample(key, 0.1, 30, sample_shape=(20_000,))
    assert (weights[:, -1] == 0).all()
    assert_mean(jax.jacfwd(gem.log_prob, 1)(weights, 0.1), 0)  # a score has mean zero


def test_log_prob_off_the_simplex():
    assert (gem.log_prob([[0.5, 0.6], [1.5, -0.5]], 2.0) == -np.inf).all()


@pytest.mark.parametrize(("theta", "sigma"), [(5.0, 0.0), (0.01, 0.0), (2.0, 0.3), (30.0, 1e-4)])
def test_num_sticks_is_the_fewest_that_suffice(theta, sigma):
    count = gem.num_sticks(theta, 1e-4, discount=sigma)
    b = theta + sigma * np.arange(1, count)
    remainders = np.cumprod(b / (b + 1 - sigma))
    assert remainders[-1] <= 1e-4 < remainders[-2]


def test_num_sticks_covers_a_batch_and_refuses_the_hopeless():
    assert gem.num_sticks([1.0, 5.0]) == gem.num_sticks(5.0)
    with pytest.raises(ValueError, match="Raise tol"):
        gem.num_sticks(1.0, discount=0.9)


def test_batches_and_edge_sizes(key):
    theta, sigma = np.array([[1.0], [9.0]]), np.array([0.0, 0.2, 0.6])
    weights = gem.sample(key, theta, 3, discount=sigma, sample_shape=(5000, 2))
    assert weights.shape == (5000, 2, 2, 3, 3)
    assert_mean(weights[..., 0], np.broadcast_to((1 - sigma) / (1 + theta), (2, 2, 3)))
    assert gem.sample(key, 2.0, 1).tolist() == [1.0]
    assert gem.sample(key, 2.0, 4, sample_shape=(0,)).shape == (0, 4)


def test_entropy_of_the_weights(key):
    logs = np.asarray(gem.sample_log(key, 3.0, 120, sample_shape=(20_000,)), float)
    assert_mean(-(np.exp(logs) * logs).sum(-1), special.digamma(4) - special.digamma(1))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"concentration": 0.0}, "concentration must be positive"),
        ({"concentration": [1.0, np.nan]}, r"concentration\[1\] is nan"),
        ({"concentration": -0.5, "discount": 0.5}, "greater than -discount"),
        ({"discount": 1.0}, r"discount must be in \[0, 1\)"),
        ({"num_sticks": 0}, "num_sticks must be at least 1"),
    ],
)
def test_bad_arguments_are_named(key, arguments, message):
    with pytest.raises(ValueError, match=message):
        gem.sample(key, **{"concentration": 1.0, "num_sticks": 3, **arguments})


@pytest.mark.parametrize(
    ("theta", "sigma"), [(-1.0, 0.0), (np.nan, 0.2), (1.0, 3.0), (np.inf, 0.1)]
)
def test_bad_traced_arguments_give_nan(key, theta, sigma):
    assert np.isnan(jax.jit(lambda t, s: gem.sample(key, t, 3, discount=s))(theta, sigma)).all()
