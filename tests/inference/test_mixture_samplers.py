"""The samplers against exact posteriors. Chains are independent, so they give the error."""

import functools

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from msb_jax import DPMixture, families
from msb_jax._core.noise import KeyedNoise
from msb_jax._core.stream import Stream
from msb_jax.families import _hyperprior
from msb_jax.inference.mixture import chains, gibbs, split_merge
from msb_jax.inference.mixture.state import Model
from msb_jax.inference.mixture.table import Table
from msb_jax.inference.mixture.tallies import most_gaps
from tests.exact import assert_mean, seating_probability
from tests.exact_mixtures import (
    CASES,
    benchmark_log_joints,
    benchmark_prior,
    enumerate_joints,
    log_marginal,
    z_scored,
)

SAMPLERS = ["collapsed", "conditional"]
slow = functools.partial(pytest.param, marks=pytest.mark.slow)
pytestmark = pytest.mark.usefixtures("x64")


def fit_benchmark(data, num_samples, method="mcmc"):
    family = benchmark_prior(data.shape[1])
    return DPMixture(family, 1.0, method, num_chains=32, num_samples=num_samples).fit(data)


def start(data, family, method, labels, *, slots=16, discount=0.0, learn=False, copies=1):
    """Chains from labels (chains, rows). Blocks of four rows make the loops and padding count."""
    rows, weights = data.T.astype(float), np.broadcast_to(copies, len(data)).astype(float)
    family = family.for_data(rows)
    table = Table.of(rows, weights, family, 4)
    model = Model(method == "collapsed", discount, learn, copies != 1, most_gaps(family, rows))
    distinct, inverse = np.unique(labels, axis=0, return_inverse=True)
    seeds = np.random.default_rng(0).integers(2**32, size=(len(labels), 2), dtype=np.uint32)
    team = chains.start(seeds, distinct, table, [(family, 1.0)] * len(distinct), model, slots)
    return team._replace(state=jax.tree.map(lambda x: x[inverse], team.state)), table, model


def visited(team, table, model, burn_in):
    """The labels (sweeps, chains, ...) of every second sweep."""
    team, table = chains.advance(team, table, model, burn_in)[0], jax.device_put(table)
    return [(team := chains.advance(team, table, model, 2)[0]).state.labels for _ in range(100)]


def assert_partitions(labels, partitions, logs):
    """The chains spend the right share of their time in each partition, and with each pair."""
    labels = np.reshape(labels, (*np.shape(labels)[:2], -1))[..., : partitions.shape[1]]
    seen, known = (z[..., :, None] == z[..., None, :] for z in (labels, partitions))
    shares, exact = (seen[:, :, None] == known).all((-1, -2)).mean(0), softmax(logs)
    assert_mean(shares[:, exact > 0.01], exact[exact > 0.01])
    assert_mean(shares @ partitions.max(1), exact @ partitions.max(1))
    assert_mean(seen.mean(0)[:, *np.triu_indices(5, 1)], exact @ known[:, *np.triu_indices(5, 1)])


TOGETHER = np.zeros((128, 5), int)


@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.parametrize("name", [name if name == "bernoulli" else slow(name) for name in CASES])
def test_each_family_with_missing_cells(name, method):
    (family, data, marginal), discount = CASES[name], 0.3 * (name == "bernoulli")
    labels = visited(
        *start(data, family, method, TOGETHER, slots=32, discount=discount), burn_in=40
    )
    assert_partitions(labels, *enumerate_joints(data, marginal, discount=discount))


def test_the_traces_ignore_the_names_of_clusters():
    family, data, _ = CASES["poisson"]
    team, _, model = start(data, family, "collapsed", np.array([[0, 0, 1, 1, 2], [5, 5, 0, 0, 1]]))

    def describe(state):
        natural, stream = state.family.expected(state.sums[1:]), Stream.of(jax.random.key(0))
        return gibbs._learn(model, np.int32(0), stream, state, natural, False)[1].trace(model)

    for first, second in jax.jit(jax.vmap(describe))(team.state).values():
        np.testing.assert_allclose(first, second, 1e-12)


@pytest.mark.parametrize("discount", [0.0, 0.4])
def test_the_concentration_keeps_its_posterior(key, discount):
    grid = np.geomspace(1e-6, 50, 20_000)
    density = grid * np.exp(-grid) * seating_probability([0, 0, 1, 2, 0], grid, discount)
    old = np.random.default_rng(0).choice(grid, 100_000, p=density / density.sum())

    def step(key, old):
        noise = KeyedNoise(Stream.of(key), np.int32(0))
        return gibbs._concentration(noise, old, np.array([3.0, 0, 1, 1, 0]), discount)

    new = np.asarray(jax.jit(jax.vmap(step))(jax.random.split(key, len(old)), old))
    assert_mean(np.column_stack([new - old, np.log(new / old)]), 0)
    assert np.corrcoef(old, new)[0, 1] < 0.8


@pytest.mark.slow
@pytest.mark.parametrize("method", SAMPLERS)
def test_weights_and_a_discount(method):
    (family, data, marginal), options = (
        CASES["poisson"],
        {"discount": 0.3, "copies": (2, 1, 1, 3, 1)},
    )
    labels = visited(*start(data, family, method, TOGETHER, slots=32, **options), burn_in=100)
    assert_partitions(labels, *enumerate_joints(data, marginal, **options))


def test_split_merge_alone_reaches_the_posterior(key):
    (family, data, marginal), options = (
        CASES["diagonal"],
        {"discount": 0.3, "copies": (1, 2, 1, 1, 1)},
    )
    data = np.vstack([data[:4], [0.1, 0.2, np.nan]])
    team, table, model = start(data, family, "conditional", TOGETHER, **options)
    table, state = jax.device_put(table), team.state
    step = jax.jit(
        jax.vmap(lambda key, state: split_merge.step(Stream.of(key), state, table, model)[0])
    )
    labels = [(state := step(keys, state)).labels for keys in jax.random.split(key, (600, 128))]
    assert_partitions(labels[100:], *enumerate_joints(data, marginal, **options))


@pytest.mark.parametrize(
    ("name", "rows", "mean"),
    [("galaxies", slice(0, None, 11), 3.6618), slow("faithful", slice(8), 3.0399)],
)
def test_eight_points_match_enumeration(name, rows, mean):
    data = z_scored(name)[rows]
    partitions, logs = benchmark_log_joints(data)
    exact = np.bincount(partitions.max(1) + 1, softmax(logs))
    assert exact @ np.arange(9) == pytest.approx(mean, abs=1e-4)
    fit = fit_benchmark(data, 3000)
    counts = fit.trace_["num_clusters"]
    assert_mean(counts.mean(1), mean)
    assert_mean((counts[..., None] == np.arange(2, 7)).mean(1), exact[2:7])
    np.testing.assert_allclose(
        fit.n_clusters_probs_[2:7], [(counts == k).mean() for k in range(2, 7)]
    )

    # The predictive density is a ratio of evidences. It is averaged over 128 nearly independent
    # states, among which it varies by less than half its value.
    new = data.mean(0, keepdims=True)
    expected = logsumexp(benchmark_log_joints(np.vstack([data, new]))[1]) - logsumexp(logs)
    assert fit.score_samples(new)[0] == pytest.approx(expected, abs=5 * 0.5 / np.sqrt(128))


@pytest.mark.slow
@pytest.mark.parametrize("method", SAMPLERS)
@pytest.mark.parametrize(
    ("name", "first", "mean", "error", "probs"),
    [
        ("galaxies", 3, 6.565, 0.011, [0.017, 0.073, 0.171, 0.244, 0.229, 0.151, 0.075, 0.029]),
        ("faithful", 2, 4.734, 0.018, [0.002, 0.155, 0.310, 0.288, 0.161, 0.062, 0.018]),
    ],
)
def test_real_data_match_a_long_run_of_bayesm(method, name, first, mean, error, probs):
    counts = fit_benchmark(z_scored(name), 3000, method).trace_["num_clusters"]
    found = np.column_stack(
        [counts.mean(1), (counts[..., None] == first + np.arange(len(probs))).mean(1)]
    )
    ours = found.std(0, ddof=1) / np.sqrt(len(found))
    theirs = ours * error / ours[0]  # the reference's errors scale as ours do
    gaps = np.abs(found.mean(0) - [mean, *probs]) - 0.0005  # it is rounded to three places
    assert np.all(gaps < 4.5 * np.hypot(ours, theirs)), (found.mean(0), ours)


@pytest.mark.parametrize(
    ("method", "kind", "data"),
    [
        slow("collapsed", families.Gaussian, [[-1.0], [0.0], [3.0]]),
        slow("conditional", families.Gaussian, [[-1, 0.3], [-0.7, 0], [1.5, 1], [0.2, -1.2]]),
        slow("collapsed", families.Gaussian, [[-1, 0.3], [-0.7, 0], [1.5, 1], [0.2, np.nan]]),
        slow("conditional", families.DiagonalGaussian, [[-1, np.nan], [0, np.nan], [3, np.nan]]),
    ],
)
def test_learned_hyperparameters_match_integration_over_their_prior(method, kind, data):
    data, is_full = np.array(data), kind is families.Gaussian
    rng, count, size = np.random.default_rng(0), 200_000, data.shape[1] if is_full else 1
    df = rng.choice(_hyperprior.TAIL_GRID, count) + size - 1
    shape = stats.wishart.rvs(size + 1, np.eye(size) / (size + 1), count, rng)
    scale = df[:, None, None] * shape.reshape(count, size, size)
    root = np.sqrt(_hyperprior.precision_grid(1))
    precision, alpha = rng.choice(root**2, count, p=root / root.sum()), rng.exponential(size=count)

    def marginal(rows):
        # The second column is missing in some rows: the first's law, times a regression on it.
        def first(rows):
            return log_marginal(rows[:, :1], precision, df - size + 1, scale[:, :1, :1])

        whole = rows[~np.isnan(rows).any(1)]
        if size == 1 or not len(whole):
            return first(rows)
        return first(rows) + log_marginal(whole, precision, df, scale) - first(whole)

    def statistics(num_clusters, alpha, precision, df, scale):
        values = [num_clusters, alpha, np.log(precision), np.log(df), *(scale.T / df)]
        return np.stack(np.broadcast_arrays(*values), -1)

    partitions, logs = enumerate_joints(data, marginal, alpha, 0.2)
    weights = softmax(logs)
    values = statistics(partitions.max(1)[:, None] + 1, alpha, precision, df, scale[:, 0])
    exact = np.einsum("pn,pns->s", weights, values)
    error = np.sqrt((np.einsum("pn,pns->ns", weights, values - exact) ** 2).sum(0))

    family, labels = kind(0.0, 0.1, 5.0, 0.5, learn_prior=True), np.zeros((64, len(data)), int)
    team, *rest = start(data, family, method, labels, slots=48, discount=0.2, learn=True)
    team, draws = chains.advance(team, *rest, 500)[0], []
    for _ in range(150):
        team, info = chains.advance(team, *rest, 10)
        found = team.state.family
        precision, df, scale = (
            x.reshape(64, -1) for x in (found.mean_precision, found.df, found.scale)
        )
        hyper = (precision[:, 0], df[:, 0], scale[:, :size])
        draws.append(statistics(info.num_clusters[:, -1], info.concentration[:, -1], *hyper))
    means = np.mean(draws, 0)
    bound = 5 * np.hypot(error, means.std(0, ddof=1) / 8)
    assert np.all(np.abs(means.mean(0) - exact) < bound), (means.mean(0), exact, bound)


@pytest.mark.slow
@pytest.mark.parametrize("method", SAMPLERS)
def test_growing_the_capacity_changes_no_draw(method):
    data, family = np.linspace(-6, 6, 14)[:, None], families.KnownVarianceGaussian(0.1, 0, 9)
    (grown, grown_info), (roomy, roomy_info) = (
        chains.advance(*start(data, family, method, np.zeros((8, 14), int), slots=size), 100)
        for size in (8, 32)
    )
    assert grown_info.num_clusters.max() > 8
    np.testing.assert_array_equal(grown_info.num_clusters, roomy_info.num_clusters)
    np.testing.assert_array_equal(grown.state.labels, roomy.state.labels)
