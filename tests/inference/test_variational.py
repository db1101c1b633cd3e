import functools

import numpy as np
import optax
import pytest
from scipy.special import expit, logsumexp
from sklearn.metrics import adjusted_rand_score

from msb_jax import DPMixture
from msb_jax.inference.mixture import responsibilities, seeding, variational
from msb_jax.inference.mixture.table import Table
from msb_jax.inference.mixture.tallies import most_gaps
from tests.exact_mixtures import BASE, CASES, blobs, enumerate_joints

Variational = functools.partial(DPMixture, method="variational")


@pytest.mark.parametrize("name", CASES)
def test_the_bound_is_below_the_evidence(name):
    family, data, marginal = CASES[name]
    bound = Variational(family, 1.0).fit(data).trace_["lower_bound"][0, -1]
    evidence = logsumexp(enumerate_joints(data, marginal)[1])
    assert evidence - 5 < bound < evidence


def test_with_one_cluster_the_bound_is_exact():
    family, data, marginal = CASES["poisson"]
    bound = Variational(family, 1e-9).fit(data).trace_["lower_bound"][0, -1]
    assert bound == pytest.approx(marginal(data), abs=1e-5)


@pytest.mark.parametrize("discount", [0.0, 0.4])
def test_no_step_or_merger_lowers_the_bound(discount):
    """With overlapping clusters, gaps, weights, rounding, and everything learned."""
    rng, data = np.random.default_rng(0), blobs(600, 2, 4, 2.0)[0].round(1)
    data[rng.random(data.shape) < 0.15] = np.nan
    rows, weights = data.T / 2, rng.uniform(0.3, 3, 600)
    family = type(CASES["gaussian"].family)(0, 0.1, 4, 1, resolution=0.05, learn_prior=True)
    family = family.for_data(rows)
    device = responsibilities.Rows(Table.of(rows, weights, family, 32), most_gaps(family, rows))
    sums = seeding.sums(family, rows, weights, rng.integers(12, size=600))
    fit = variational.Fit(variational.Prior(family, 1.0, discount, True), sums, 0 * sums)
    bounds = []
    for count in range(120):
        step = variational.step(fit, device, range(device.num_blocks))
        fit = variational.merge(step) if count > 40 else step.fit
        bounds += [step.fit.bound, fit.bound]
    assert np.diff(bounds).min() > -1e-3  # the shares are float32
    assert bounds[-1] > bounds[0] + 100
    assert fit.sums.shape[1] < 12


@pytest.mark.parametrize("start", [1, None, 60])
def test_births_and_mergers_find_the_number_of_clusters(start):
    data, labels = blobs(12_000, 2, 30, 60.0, seed=3)
    fit = Variational(init_clusters=start).fit(data)
    assert fit.converged_
    assert fit.n_clusters_ == fit.trace_["num_clusters"][0, -1] == 30
    assert adjusted_rand_score(labels, fit.labels_) > 0.99
    assert np.diff(fit.trace_["lower_bound"]).min() > -1e-2


def test_two_overlapping_groups_among_many_gaussian_ones_stay_apart():
    rng, labels = np.random.default_rng(0), np.repeat(range(7), 2000)
    data = rng.normal(size=(14_000, 2)) * np.where(labels[:, None] == 6, [0.5, 2], 1)
    data[:, 0] += np.array([0, 10, 20, 30, 40, 50, 51.2])[labels]
    assert Variational().fit(data).n_clusters_ == 7
    assert Variational().fit(data[labels >= 5]).n_clusters_ == 1


def test_a_rare_cluster_that_the_first_sample_misses_is_born():
    data = np.vstack([blobs(60_000, 2, 3, 10.0)[0], BASE[:6] + 70])
    labels = Variational().fit(data).labels_
    assert np.flatnonzero(labels == labels[-1]).tolist() == list(range(60_000, 60_006))


def test_minibatches_follow_the_schedule():
    data, labels = blobs(20_000, 2, 5, 20.0)
    schedule, counts = optax.polynomial_schedule(0.8, 0.05, 1, 30), []

    def watched(count):
        counts.append(count)
        return schedule(count)

    fit = Variational(batch_size=1000, learning_rate=watched).fit(data)
    assert counts[:20] == list(range(20))
    assert adjusted_rand_score(labels, fit.labels_) > 0.99
    assert fit.score(data) == pytest.approx(Variational().fit(data).score(data), abs=1e-3)


def test_a_stream_keeps_its_clusters_and_opens_new_ones():
    near, far = BASE[:120], np.random.default_rng(0).normal(30, 1, (300, 2))
    fit = Variational().partial_fit(near)
    assert fit.n_clusters_ == 1
    fit.partial_fit(far)
    assert fit.predict([[0, 0], [30, 30]]).tolist() == [0, 1]
    assert fit.labels_.tolist() == [1] * 300
    assert fit.partial_fit(near[:1]).n_clusters_ == 2


def test_later_batches_keep_the_numbers_of_clusters():
    rng, centres = np.random.default_rng(0), np.array([[0, 0], [12, 0], [0, 12]])
    fit = Variational()
    for _ in range(3):
        fit.partial_fit(
            centres[rng.choice(3, 300, p=[0.55, 0.3, 0.15])] + rng.normal(size=(300, 2))
        )
        assert fit.predict(centres).tolist() == [0, 1, 2]


@pytest.mark.parametrize(("count", "rows", "gap"), [(10, 110, 6), (6, 30, 8), (4, 10, 8)])
def test_clusters_along_one_column(count, rows, gap):
    labels = np.repeat(range(count), rows)
    data = np.random.default_rng(0).normal(size=(len(labels), 2)) + np.outer(labels, [gap, 0])
    assert adjusted_rand_score(labels, Variational().fit(data).labels_) > 0.97


def test_every_batch_is_discounted_like_the_first():
    with pytest.warns(UserWarning, match="Every 500 copies"):
        fit = Variational().partial_fit(BASE[:120], sample_weight=np.full(120, 500))
    fit.partial_fit(BASE[120:], sample_weight=np.full(80, 500))
    np.testing.assert_allclose(fit.predict_proba([[np.nan, np.nan]]), [[0.6, 0.4, 0]], atol=0.01)


def test_a_stream_comes_close_to_one_fit():
    data, labels = blobs(10_000, 2, 6, 10.0, seed=2)
    stream = Variational()
    for batch in np.split(data, 10):
        stream.partial_fit(batch)
    whole = Variational().fit(data)
    assert stream.n_clusters_ == whole.n_clusters_
    assert stream.score(data) == pytest.approx(whole.score(data), abs=0.01)
    assert adjusted_rand_score(labels, stream.predict(data)) > 0.9


def test_uncertainty_is_the_chance_of_another_cluster():
    data = np.random.default_rng(0).normal(size=(4000, 1)) + np.repeat([[-2], [2]], 2000, axis=0)
    fit = Variational().fit(data)
    np.testing.assert_allclose(fit.uncertainty_, expit(-4 * np.abs(data[:, 0])), atol=0.06)
    with pytest.raises(ValueError, match="no chains to resume"):
        fit.resume(10)
