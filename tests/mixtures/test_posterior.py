"""The sampler against exact posteriors. Chains are independent, so they give the error."""

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from msb_jax import DPMixture
from msb_jax.families import _gaussian_hyperprior as hyperprior
from msb_jax.inference import collapsed
from msb_jax.inference.chains import Chains
from tests.exact import assert_frequencies, assert_mean
from tests.mixtures.reference import benchmark_log_joints, benchmark_prior, log_joints, z_scored


def fit_benchmark(data, num_samples):
    family = benchmark_prior(data.shape[1])
    return DPMixture(family, 1.0, num_chains=32, num_samples=num_samples).fit(data)


def start(key, data, family, model, num_chains):
    family = jax.tree.map(lambda x: x.astype(data.dtype), family.for_columns(data.shape[1]))
    labels = np.zeros((len(data), num_chains), np.int32)
    return Chains(key, collapsed.init(labels, 1.0, family, model), data, model)


@pytest.mark.parametrize(
    ("name", "rows", "mean"),
    [("galaxies", slice(0, None, 11), 3.6618), ("faithful", slice(8), 3.0399)],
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

    # The predictive density is a ratio of evidences. It is averaged over 256 nearly independent
    # states, among which it varies by less than half its value.
    new = data.mean(0, keepdims=True)
    expected = logsumexp(benchmark_log_joints(np.vstack([data, new]))[1]) - logsumexp(logs)
    assert fit.score_samples(new)[0] == pytest.approx(expected, abs=5 * 0.5 / 16)


@pytest.mark.parametrize(
    ("name", "first", "mean", "error", "probs"),
    [
        ("galaxies", 3, 6.565, 0.011, [0.017, 0.073, 0.171, 0.244, 0.229, 0.151, 0.075, 0.029]),
        ("faithful", 2, 4.734, 0.018, [0.002, 0.155, 0.310, 0.288, 0.161, 0.062, 0.018]),
    ],
)
def test_real_data_match_a_long_run_of_bayesm(name, first, mean, error, probs):
    counts = fit_benchmark(z_scored(name), 1500).trace_["num_clusters"]
    found = np.column_stack(
        [counts.mean(1), (counts[..., None] == first + np.arange(len(probs))).mean(1)]
    )
    ours = found.std(0, ddof=1) / np.sqrt(len(found))
    theirs = ours * error / ours[0]  # the reference's errors scale as ours do
    gaps = np.abs(found.mean(0) - [mean, *probs]) - 0.0005  # it is rounded to three places
    assert np.all(gaps < 4.5 * np.hypot(ours, theirs)), (found.mean(0), ours)


def test_whole_partitions_in_either_precision(key, dtype):
    data = z_scored("faithful")[:5]
    chains = start(
        key, data.astype(dtype), benchmark_prior(2), collapsed.Model(6, False, None), 5000
    )
    chains.advance(60)
    labels = chains.state.labels.T
    partitions, logs = benchmark_log_joints(data)
    together = (z[:, :, None] == z[:, None, :] for z in (labels, partitions))
    assert_frequencies(*together, softmax(logs))


def test_learned_hyperparameters_match_integration_over_their_prior(key, x64):
    data = np.array([[-1.0, 0.3], [-0.7, 0.0], [1.5, 1.0], [0.2, -1.2]])
    rng, count = np.random.default_rng(0), 200_000
    df = rng.choice(hyperprior.TAIL_GRID, count) + 1
    scale = df[:, None, None] * stats.wishart.rvs(3, np.eye(2) / 3, count, rng)
    root = np.sqrt(hyperprior.PRECISION_GRID)
    precision, alpha = rng.choice(root**2, count, p=root / root.sum()), rng.exponential(size=count)
    partitions, logs = log_joints(data, alpha, precision, df, scale)
    weights = softmax(logs)

    def statistics(num_clusters, alpha, precision, df, scale):
        values = [num_clusters, alpha, np.log(precision), np.log(df), scale[0] / df, scale[1] / df]
        return np.stack(np.broadcast_arrays(*values), -1)

    values = statistics(partitions.max(1)[:, None] + 1, alpha, precision, df, scale[:, 0].T)
    exact = np.einsum("pn,pns->s", weights, values)
    error = np.sqrt((np.einsum("pn,pns->ns", weights, values - exact) ** 2).sum(0))

    chains = start(
        key, data, hyperprior.initial(data), collapsed.Model(5, True, hyperprior.resample), 64
    )
    chains.advance(1000)
    draws = []
    for _ in range(200):
        info, family = chains.advance(8), chains.state.family
        hyper = (family.mean_precision, family.df, family.scale[0])
        draws.append(statistics(info.num_clusters[-1], info.concentration[-1], *hyper))
    means = np.mean(draws, 0)
    bound = 5 * np.hypot(error, means.std(0, ddof=1) / 8)
    assert np.all(np.abs(means.mean(0) - exact) < bound), (means.mean(0), exact, bound)


def test_growing_the_capacity_changes_no_draw(key, x64):
    data = np.linspace(-6, 6, 14)[:, None]
    runs = [
        start(key, data, benchmark_prior(1), collapsed.Model(size, False, None), 8)
        for size in (3, 16)
    ]
    grown, roomy = (chains.advance(100) for chains in runs)
    assert grown.num_clusters.max() > 6
    np.testing.assert_array_equal(grown.num_clusters, roomy.num_clusters)
    np.testing.assert_array_equal(runs[0].state.labels, runs[1].state.labels)
