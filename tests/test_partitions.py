import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from msb_jax import partitions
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


def test_binders_loss_counts_pairs_and_is_minimised():
    rng = np.random.default_rng(0)
    draws = np.where(
        rng.random((30, 7)) < 0.3, rng.integers(4, size=(30, 7)), [0, 0, 0, 1, 1, 2, 2]
    )
    together = partitions.coclustering(draws)
    np.testing.assert_allclose(together, np.mean(draws[:, :, None] == draws[:, None], axis=0))

    def pairs(labels):
        return np.abs((labels[:, None] == labels) - together).sum() / 2

    assert partitions.expected_binder(draws[0], draws) == pytest.approx(pairs(draws[0]))
    assert partitions.minimize_binder(draws).tolist() == min(set_partitions(7), key=pairs).tolist()


def test_summaries_of_many_rows():
    rng, truth = np.random.default_rng(0), np.arange(50_000) % 5
    draws = np.where(rng.random((20, 50_000)) < 0.1, rng.integers(5, size=(20, 50_000)), truth)
    np.testing.assert_array_equal(partitions.minimize_vi(draws), truth)
    np.testing.assert_allclose(partitions.uncertainty(truth, draws), np.mean(draws != truth, 0))
    with pytest.raises(ValueError, match="too many"):
        partitions.coclustering(draws)


def test_a_row_torn_between_clusters_joins_one_but_an_outlier_does_not():
    groups = np.repeat([0, 1, 2], [30, 25, 20])
    draws = [[*groups, torn, 3] for torn in [0] * 4 + [1] * 3 + [2] * 3]
    least = partitions.minimize_vi(draws)
    assert np.bincount(least).tolist() == [30, 25, 20, 1, 1]
    assert np.bincount(partitions.seat_strays(least, draws)).tolist() == [31, 25, 20, 1]
