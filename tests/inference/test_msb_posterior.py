"""The posterior against the lattice and the Dirichlet's closed form.

Each number of states is compiled apart, so the cases share a few.
"""

import jax
import numpy as np
import pytest
from scipy import special, stats

from msb_jax import generators, msb
from msb_jax.infer import msb_posterior
from msb_jax.inference.msb import visits
from tests.exact import A_STATIONARY, DICE, LEVEL, A, assert_law, assert_mean, with_diagonal

# An error comes from 16 runs, so a gap over it follows Student's law.
BOUND = stats.t.isf(1e-4, 15)
PATH = with_diagonal(np.eye(3, k=1) + np.eye(3, k=-1))

REMOTE = with_diagonal([[0, 3, 0], [3, 0, 0.03], [0, 300, 0]])


def lattice(generator, counts):
    """log E[nu^k], E[nu | k] and E[nu^2 | k]."""
    steps = np.eye(len(counts))
    rows = np.vstack([0 * steps[0], steps, 2 * steps]) + counts
    with jax.enable_x64(True):
        logs = np.asarray(msb.log_moment(np.array(generator, float), rows))
    return logs[0], *np.exp(logs[1:] - logs[0]).reshape(2, -1)


def assert_agrees(posterior, log_moment, mean, square):
    assert posterior.converged
    assert abs(posterior.log_moment - log_moment) <= BOUND * posterior.log_moment_error + 1e-12
    assert np.all(np.abs(posterior.mean - mean) <= BOUND * posterior.mean_error)
    variance = square - mean**2
    assert np.all(posterior.mean_error < 0.1 * np.sqrt(variance))
    np.testing.assert_allclose(posterior.draws.sum(1), 1, rtol=1e-9)
    assert_mean((posterior.draws - mean) ** 2, variance)


@pytest.mark.parametrize(
    ("generator", "counts"),
    [
        (A, [0, 1, 0]),
        (A, [2, 1, 3]),
        (A, [300, 20, 150]),
        (A * 60, [300, 20, 150]),
        (A / 50, [40, 3, 200]),
        (PATH * 3, [31, 0, 1]),  # one observation fills a table of resolvents to its end
        (PATH * 0.3, [400, 0, 200]),  # the chain crosses an empty state, and leaves some behind
        (PATH * 100, [600, 5, 90]),
        (REMOTE, [1500, 0, 1]),  # the lone observation may come first or last
        (REMOTE[::-1, ::-1], [3, 0, 700]),
    ],
)
def test_monte_carlo_matches_the_lattice(key, generator, counts):
    posterior = msb_posterior(key, generator, counts, method="monte_carlo", num_draws=4000)
    assert posterior.method == "monte_carlo"
    assert_agrees(posterior, *lattice(generator, counts))


@pytest.mark.parametrize("total", [100, 10_000, 1_000_000])
@pytest.mark.parametrize("concentration", [[0.1, 0.2, 0.1], [4.0, 1.0, 25.0]])
def test_monte_carlo_matches_the_dirichlet(key, concentration, total):
    counts = np.rint(np.array([0.02, 0.7, 0.28]) * total)
    generator = generators.dirichlet(concentration)
    posterior = msb_posterior(key, generator, counts, method="monte_carlo", num_draws=4000)
    after = stats.dirichlet(concentration + counts)
    log_betas = [
        special.gammaln(a).sum() - special.gammaln(sum(a)) for a in (after.alpha, concentration)
    ]
    log_moment = log_betas[0] - log_betas[1]
    assert_agrees(posterior, log_moment, after.mean(), after.var() + after.mean() ** 2)

    exact = msb_posterior(key, generator, counts)
    assert (exact.method, exact.log_moment_error) == ("dirichlet", 0)
    np.testing.assert_allclose(exact.log_moment, log_moment, rtol=1e-7)
    np.testing.assert_allclose(exact.mean, after.mean(), rtol=1e-6)
    assert_law(exact.draws[:, 0], stats.beta(after.alpha[0], after.alpha[1:].sum()))


@pytest.mark.slow
def test_many_states_with_a_drift_match_the_lattice(key):
    """Enough states, and enough jumps out of each, for the search by groups."""
    rates = np.random.default_rng(0).exponential(0.2, (14, 14)) + 20 * np.roll(np.eye(14), 1, 1)
    counts = np.zeros(14)
    counts[[0, 5, 13]] = 150, 4, 60
    generator = with_diagonal(rates * (1 - np.eye(14)))
    posterior = msb_posterior(key, generator, counts, method="monte_carlo", num_draws=4000)
    assert_agrees(posterior, *lattice(generator, counts))


@pytest.mark.slow
def test_reported_errors_agree_with_the_spread_over_keys(key):
    counts, keys = [60, 2, 150], jax.random.split(key, 30)
    fits = [msb_posterior(key, A * 3, counts, method="monte_carlo") for key in keys]
    values = np.array([[fit.log_moment, *fit.mean] for fit in fits])
    errors = np.array([[fit.log_moment_error, *fit.mean_error] for fit in fits])
    ratios = values.var(0, ddof=1) / (errors**2).mean(0)
    low, high = stats.f.ppf([1e-4, 1 - 1e-4], len(fits) - 1, 15 * len(fits))
    assert np.all((low < ratios) & (ratios < high))
    log_moment, mean, _ = lattice(A * 3, counts)
    assert_mean(values, [log_moment, *mean])


@pytest.mark.slow
def test_intervals_are_calibrated(key):
    generator, num_sets = generators.path(6, 4.0), 40
    truths = np.asarray(msb.sample(key, generator, tol=1e-12, sample_shape=num_sets).measure, float)
    data = np.random.default_rng(0).multinomial(300, truths / truths.sum(1, keepdims=True))
    draws = [
        msb_posterior(key, generator, counts, method="monte_carlo").draws
        for key, counts in zip(jax.random.split(key, num_sets), data, strict=True)
    ]
    ranks = (np.array(draws) < truths[:, None]).mean(1)
    assert_mean(((ranks > 0.05) & (ranks < 0.95)).mean(1), 0.9)
    assert (
        stats.kstest(ranks[np.arange(num_sets), np.arange(num_sets) % 6], "uniform").pvalue > LEVEL
    )


@pytest.mark.slow
def test_few_counts_get_the_lattice(key):
    posterior = msb_posterior(key, DICE, [3, 0, 1, 0, 0, 2])
    assert (posterior.method, posterior.draw_method) == ("lattice", "monte_carlo")
    assert posterior.log_moment == pytest.approx(-10.31977306665, abs=1e-9)
    expected = [0.25705603, 0.11170946, 0.17753668, 0.11397080, 0.11936770, 0.22035933]
    np.testing.assert_allclose(posterior.mean, expected, atol=1e-8)
    assert not posterior.mean_error.any()
    assert_mean(posterior.draws, expected)


@pytest.mark.parametrize("scale", [0.05, 300])
def test_no_counts_give_the_prior(key, scale):
    posterior = msb_posterior(key, A * scale, [0, 0, 0], num_draws=5000)
    assert posterior.log_moment == 0
    np.testing.assert_allclose(posterior.mean, msb.mean(A), rtol=1e-5)
    assert_mean(posterior.draws, posterior.mean)
    assert_mean((posterior.draws - posterior.mean) ** 2, msb.covariance(A * scale).diagonal())


def test_one_state(key):
    posterior = msb_posterior(key, [[0]], [7])
    assert (posterior.mean.tolist(), posterior.log_moment) == ([1.0], 0)


def test_very_high_rates_get_a_named_approximation(key):
    counts = [100, 20, 50]
    log_moment, mean, square = lattice(A * 1e5, counts)
    posterior = msb_posterior(key, A * 1e5, counts, num_draws=20_000)
    assert (posterior.method, posterior.draw_method) == ("lattice", "normal")
    posterior = msb_posterior(key, A * 1e5, counts, num_draws=20_000, method="normal")
    assert (posterior.method, posterior.converged) == ("normal", True)
    assert posterior.log_moment == pytest.approx(log_moment, abs=0.01)
    assert_mean(posterior.draws, mean)
    assert_mean((posterior.draws - mean) ** 2, square - mean**2)


@pytest.mark.parametrize(("generator", "counts"), [(A, [300, 0, 5]), (PATH * 1e4, [0, 0, 5000])])
def test_a_poor_approximation_says_so(key, generator, counts):
    with pytest.warns(RuntimeWarning, match="may be poor"):
        assert not msb_posterior(key, generator, counts, method="normal").converged


def test_rates_beyond_the_precision_of_a_float(key):
    posterior = msb_posterior(key, A * 1e17, [5000, 200, 700])
    assert posterior.log_moment == pytest.approx(np.log(A_STATIONARY) @ [5000, 200, 700], abs=1e-3)
    assert posterior.converged


@pytest.mark.slow
def test_a_spent_budget_says_so(key):
    with pytest.warns(RuntimeWarning, match="did not converge within its budget"):
        posterior = msb_posterior(key, PATH / 10, [4000, 0, 3000], tol=0.01, budget=1.5)
    assert not posterior.converged


def test_a_key_gives_one_result_in_either_precision(key):
    first = msb_posterior(key, A, [300, 20, 150])
    with jax.enable_x64(True):
        np.testing.assert_array_equal(first.draws, msb_posterior(key, A, [300, 20, 150]).draws)
    assert not np.any(first.draws == msb_posterior(jax.random.key(1), A, [300, 20, 150]).draws)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"counts": [1, -2, 0]}, r"counts\[1\] is -2"),
        ({"counts": [1, 2, 0.5]}, r"counts\[2\] is 0.5"),
        ({"counts": [np.nan, 2, 0]}, r"counts\[0\] is nan"),
        ({"counts": [1, 2]}, r"each of the 3 states, but its shape is \(2,\)"),
        ({"counts": [[1, 2, 3]]}, "one vector"),
        ({"counts": [1, 2, 2e9]}, "the limit is 1e"),
        ({"generator": A.T}, "transpose"),
        ({"generator": [A, A]}, "one matrix"),
        ({"generator": np.zeros((1001, 1001))}, "the limit is 1,000"),
        ({"generator": A * 1e7, "method": "monte_carlo"}, "budget of at least"),
        ({"generator": PATH * 1e-200, "counts": [50, 0, 50]}, "underflows"),
        ({"method": "gibbs"}, "method must be"),
        ({"tol": 0}, "tol must be"),
        ({"num_draws": 10**8}, "Lower num_draws"),
    ],
)
def test_bad_input_is_named(key, changes, message):
    with pytest.raises(ValueError, match=message):
        msb_posterior(key, **{"generator": A, "counts": [1, 2, 3], **changes})


def test_tracing_is_refused(key):
    with pytest.raises(TypeError, match="cannot be traced"):
        jax.jit(lambda counts: msb_posterior(key, A, counts).mean)(np.ones(3))


def test_visits_last_as_long_as_the_waits_for_their_events():
    """From 40 observations: three and a jump at exit rate 2, then five at exit rate 7."""
    record = visits.Visits(*(np.repeat([[a], [b]], 100_000, 1) for a, b in [(0, 1), (3, 5)]))
    rng, exits = np.random.default_rng(0), np.array([2.0, 7.0])
    masses, rest = visits.place_mass(rng, record, 40, 32, exits, np.ones(100_000))
    first, second = (
        np.prod(rates / (rates + 1)) for rates in (np.arange(37, 41) + 2, np.arange(33, 38) + 7)
    )
    assert_mean(np.column_stack([*masses, rest]), [1 - first, first * (1 - second), first * second])
