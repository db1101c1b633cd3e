import numpy as np
import pytest
from scipy import signal, stats
from sklearn.metrics import mutual_info_score

from msb_jax import diagnostics, partitions
from tests.exact import set_partitions


def test_expected_vi_by_its_definition():
    labels, *draws = np.random.default_rng(0).integers(4, size=(6, 30))
    entropy = [stats.entropy(np.bincount(z)) for z in (labels, *draws)]
    shared = np.mean([mutual_info_score(labels, draw) for draw in draws])
    expected = entropy[0] + np.mean(entropy[1:]) - 2 * shared
    assert partitions.expected_vi(labels, draws) == pytest.approx(expected)


def test_the_summary_is_the_best_partition_though_no_draw_is():
    truth = np.array([0, 0, 0, 1, 1, 2])
    draws = [
        np.where(np.arange(6) == row, (truth + 1) % 3, truth)[:] * (row + 1) for row in range(6)
    ]
    best = min(set_partitions(6), key=lambda labels: partitions.expected_vi(labels, draws))
    assert partitions.minimize_vi(draws).tolist() == best.tolist() == truth.tolist()


def test_the_summary_merges_clusters_that_every_draw_cuts_differently():
    draws = np.random.default_rng(0).integers(2, size=(40, 60))
    draws[:, 40:] = 2
    assert partitions.minimize_vi(draws).tolist() == [0] * 40 + [1] * 20


def test_ess_of_an_autoregression():
    noise = np.random.default_rng(0).normal(size=(8, 50_000))
    trace = signal.lfilter([1], [1, -0.8], noise)
    assert diagnostics.ess(np.exp(trace)) == pytest.approx(trace.size * 0.2 / 1.8, rel=0.1)
    assert diagnostics.rhat(trace) < 1.001


def test_rhat_sees_offsets_drifts_and_stuck_chains():
    noise = np.random.default_rng(0).normal(size=(4, 400))
    assert diagnostics.rhat(noise + np.array([[0], [0], [0], [2]])) > 1.2
    assert diagnostics.rhat(noise + np.linspace(0, 4, 400)) > 1.2
    assert diagnostics.rhat([[2] * 9, [3] * 9]) == np.inf
    assert diagnostics.ess([[2] * 100, [3] * 100]) < 5
    assert diagnostics.rhat(np.full((2, 9), 3)) == 1
    assert np.isnan(diagnostics.rhat([[1, 2, 3]]))
