"""Awkward tables under the default model."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import integrate
from sklearn.datasets import load_wine
from sklearn.metrics import adjusted_rand_score

from msb_jax import DPMixture, datasets, families, partitions
from msb_jax.estimators.mixture import measurements, ties
from tests.exact_mixtures import BASE, GROUPS, blobs

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(params=["variational", pytest.param("mcmc", marks=pytest.mark.slow)])
def fit(request):
    def fit(data, sample_weight=None, **options):
        mixture = DPMixture(method=request.param, num_samples=150, **options)
        return mixture.fit(data, sample_weight=sample_weight)

    return fit


@pytest.mark.parametrize(("factor", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e9), (1e200, 0)])
def test_units_do_not_matter(fit, factor, shift):
    moved = BASE * factor + shift
    found = fit(moved)
    np.testing.assert_array_equal(found.labels_, GROUPS)
    assert found.score(moved) + 2 * np.log(factor) == pytest.approx(fit(BASE).score(BASE), abs=0.01)


@pytest.mark.parametrize(
    "data",
    [
        BASE.round(),
        2 * (BASE / 2).round(),
        np.column_stack([BASE, np.full(200, 0.1)]),
        np.column_stack([BASE, 1e6 * BASE[:, 0]]),
        np.column_stack([BASE, BASE.sum(1)]),
        np.column_stack([BASE[:, 0], 1 + np.arange(200) % 2]),
    ],
    ids=["whole", "even", "constant", "copy", "sum", "two values"],
)
@pytest.mark.parametrize("join_modes", [True, False])
def test_rounded_and_redundant_columns(fit, data, join_modes):
    found = fit(data, join_modes=join_modes)
    assert found.n_clusters_ == 2
    assert adjusted_rand_score(GROUPS, found.labels_) > 0.97
    assert np.isfinite(found.score_samples(found.sample(50, random_state=0)[0])).all()


def test_a_redundant_column_is_imputed_from_its_source(fit):
    found = fit(np.column_stack([BASE, 3 * BASE[:, 0] + 1]))
    np.testing.assert_allclose(found.impute([[2, 0, np.nan]]), [[2, 0, 7]])
    np.testing.assert_allclose(found.impute([[np.nan, 0, 7]]), [[2, 0, 7]])
    source, copy = found.score_samples([[2, np.nan, np.nan], [np.nan, np.nan, 7]])
    assert copy == pytest.approx(source - np.log(3))


def test_an_outlier_sits_alone(fit):
    np.testing.assert_array_equal(fit(np.vstack([BASE, [1e6, 1e6]])).labels_, [*GROUPS, 2])


def test_a_new_row_whose_square_overflows_is_refused():
    found = DPMixture(method="variational").fit(BASE)
    assert found.predict([[1e90, 0]]).tolist() == [-1]
    with pytest.raises(ValueError, match="Column 0 has a value in row 1 that is too large"):
        found.predict([[0, 0], [1e200, 0]])


def test_repeats_are_named_and_rounding_is_not_mistaken_for_them(fit):
    with pytest.warns(UserWarning, match="repeats of 200 distinct rows"):
        np.testing.assert_array_equal(fit(BASE.repeat(10, 0)).labels_, GROUPS.repeat(10))
    np.testing.assert_array_equal(fit((BASE + 1000 * GROUPS[:, None]).round()).labels_, GROUPS)


def test_repeats_beside_a_category_and_heavy_weights_are_discounted_too(fit):
    frame = pd.DataFrame(BASE, columns=["x", "y"]).assign(side=list("uv") * 100)
    with pytest.warns(UserWarning, match="Every 10 copies"):
        assert fit(frame.loc[frame.index.repeat(10)]).n_clusters_ == 2
    with pytest.warns(UserWarning, match="repeats of 200 distinct rows"):
        assert fit(BASE, np.random.default_rng(0).uniform(1000, 3000, 200)).n_clusters_ == 2


MANY = GROUPS.repeat(10)


@pytest.mark.parametrize(
    "name", ["log counts", "differences", "few unrounded", "genotypes", "1 or 2"]
)
def test_ties_of_other_kinds(name):
    rng, chances = np.random.default_rng(0), np.where(MANY[:, None], 0.15, 0.85)
    exact = rng.normal(size=(2000, 2)) + np.outer(MANY, [8, 4])
    starts = 0.1 * rng.integers(50, size=exact.shape)
    data = {
        "log counts": np.log1p(rng.poisson(np.where(MANY[:, None], 30, 3), exact.shape)),
        "differences": (0.1 * exact.round() + starts) - starts,
        "few unrounded": np.where(np.arange(2000)[:, None] % 50, exact.round(), exact),
        "genotypes": rng.binomial(2, chances, (2000, 6)),
        "1 or 2": 1 + rng.binomial(1, chances, (2000, 6)),
    }[name]
    found = DPMixture(method="variational").fit(data)
    assert found.n_clusters_ == 2
    assert adjusted_rand_score(MANY, found.labels_) > 0.9


def test_a_flag_that_training_never_saw_set_is_only_unlikely():
    found = DPMixture(method="variational").fit(np.column_stack([BASE, np.zeros(200)]))
    unset, is_set = found.score_samples([[0, 0, 0], [0, 0, 1]])
    assert 3 < unset - is_set < 15


def test_every_way_of_marking_a_missing_cell():
    found = DPMixture(method="variational").fit(BASE)
    expected = found.score_samples([[8, np.nan]])
    for row in ([[8, None]], [[8, pd.NA]], np.ma.masked_equal([[8, -999]], -999)):
        np.testing.assert_array_equal(found.score_samples(row), expected)


def test_imputation_keeps_types():
    frame = pd.DataFrame(BASE.astype(np.float32), columns=["x", "y"]).assign(
        postcode=np.where(GROUPS, "02139", "94110"),
        band=pd.cut(GROUPS, 2),
        count=pd.array(GROUPS * 9 + np.arange(200) % 4, "Int64"),
    )
    holed = frame.copy()
    holed.iloc[::9, 1:] = None
    found = DPMixture({"count": "poisson"}, method="variational").fit(holed)
    filled = found.impute(holed)
    pd.testing.assert_series_equal(filled.dtypes, frame.dtypes)
    pd.testing.assert_frame_equal(filled[["postcode", "band"]], frame[["postcode", "band"]])
    assert np.isfinite(found.score(filled))


def test_a_small_cluster_beside_a_large_one_is_not_joined_to_it(fit):
    groups = np.repeat([0, 1], [2000, 30])
    data = np.random.default_rng(0).normal(size=(2030, 2)) + np.outer(groups, [5, 0])
    assert adjusted_rand_score(groups, fit(data).labels_) > 0.9


def test_a_few_distinct_rows_are_the_clusters(fit):
    found = fit(np.repeat([[0, 5], [100, 5], [1000, 6]], [80, 70, 50], axis=0))
    np.testing.assert_array_equal(found.labels_, np.repeat([0, 1, 2], [80, 70, 50]))


def test_equal_rows_share_a_label():
    assert ties.unite(np.array([0, 1, 0, 1]), np.array([[1.0, 1, 4, 1]])).tolist() == [1, 1, 0, 1]


@pytest.mark.parametrize("rows", [1, 30])
def test_equal_rows_are_one_cluster(fit, rows):
    assert fit(np.tile([3.0, 0.0], (rows, 1))).labels_.tolist() == [0] * rows


@pytest.mark.parametrize(("rows", "columns"), [(20, 50), (40, 300)])
def test_more_columns_than_rows(fit, rows, columns):
    groups = np.repeat([0, 1], rows // 2)
    data = np.random.default_rng(0).normal(size=(rows, columns)) + 2 * groups[:, None]
    assert adjusted_rand_score(groups, fit(data).labels_) == 1


def test_the_density_integrates_to_one(fit):
    found = fit(50 + 7 * BASE[::20, :1])
    angles = np.linspace(-np.pi / 2, np.pi / 2, 4001)[1:-1]
    density = np.exp(found.score_samples(70 + 30 * np.tan(angles)[:, None]))
    total = integrate.trapezoid(30 * density / np.cos(angles) ** 2, angles)
    assert total == pytest.approx(1, abs=1e-4)


def test_a_weight_counts_copies_in_one_cluster(fit):
    family = families.KnownVarianceGaussian(variance=100.0, mean=0.0, mean_variance=50.0)
    found = fit([[0], [4], [9]], [3, 1, 0], family=family, concentration=1e-9)
    assert found.labels_.tolist() == [0, 0, 0]
    assert found.impute([[np.nan]])[0, 0] == pytest.approx(4 / (4 + 100 / 50))


def test_fractional_weights_set_the_proportions(fit):
    found = fit(BASE, np.where(GROUPS, 1, 0.25))
    assert adjusted_rand_score(GROUPS, found.labels_) == 1
    assert adjusted_rand_score(GROUPS, partitions.minimize_vi(found.partitions_)) == 1
    shares = found.predict_proba([[np.nan, np.nan]])[0]
    assert shares[found.labels_[0]] == pytest.approx(30 / 110, abs=0.02)


def test_a_frame_of_mixed_columns_with_missing_cells(fit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(BASE, columns=["x", "y"]).assign(
        colour=np.where(rng.random(200) < 0.1, "grey", np.where(GROUPS, "red", "blue")),
        size=pd.Categorical(np.where(GROUPS, 10, 20)),
        flag=pd.array(GROUPS == 1, "boolean"),
        visits=pd.array(rng.poisson(1 + 9 * GROUPS), "Int64"),
    )
    holed = frame.mask(rng.random(frame.shape) < 0.15)
    found = fit(holed, family={"visits": "poisson"})
    np.testing.assert_array_equal(found.labels_, GROUPS)

    filled = found.impute(holed)
    pd.testing.assert_frame_equal(filled[["size", "flag"]], frame[["size", "flag"]])
    assert (filled.colour == frame.colour).mean() > 0.95
    assert np.abs(filled[["x", "y"]] - frame[["x", "y"]]).max(axis=None) < 4
    rows, labels = found.sample(300, random_state=0)
    assert rows.colour[labels == 1].mode()[0] == "red"
    assert rows.visits[labels == 1].mean() == pytest.approx(10, abs=1.5)
    with pytest.warns(UserWarning, match="such as 'pink'"):
        unseen = found.score_samples(frame.assign(colour="pink"))
    np.testing.assert_allclose(unseen, found.score_samples(frame.assign(colour=None)))


def test_a_skewed_or_peaked_group_is_one_cluster(fit):
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], [900, 800, 700])
    skewed = rng.gamma(2.5, size=(2400, 2)) + np.array([[0, 0], [25, 0], [0, 25]])[groups]
    peaked = rng.laplace(size=(2400, 2)) + np.array([[0, 0], [25, 0], [0, 25]])[groups]
    for data in (skewed, peaked):
        found = fit(data)
        assert found.trace_["num_clusters"][0, -1] > 4
        assert adjusted_rand_score(groups, found.labels_) > 0.98


def test_wine(fit):
    data, cultivars = load_wine(return_X_y=True)
    assert adjusted_rand_score(cultivars, fit(data).labels_) > 0.7


def test_penguins(fit):
    birds = datasets.penguins()
    species, found = birds.pop("species"), fit(birds)
    assert adjusted_rand_score(species, found.labels_) > 0.93
    assert np.sum(np.bincount(found.labels_) > 2) == 3


@pytest.mark.slow
def test_chains_from_one_cluster_and_from_fifty_agree():
    found = DPMixture(init_clusters=[1, 50]).fit(blobs(1000, 2, 5, 4.0)[0])
    assert max(found.rhat_["num_clusters"], found.rhat_["entropy"]) < 1.05


@pytest.mark.slow
def test_either_start_gives_the_same_summary_of_many_rows():
    data, labels = blobs(100_000, 2, 8, 40.0, seed=1)
    options = {"num_chains": 2, "num_warmup": 10, "num_samples": 40}
    one, fifty = (DPMixture(init_clusters=k, **options).fit(data).labels_ for k in (1, 50))
    assert adjusted_rand_score(one, fifty) > 0.9999
    assert adjusted_rand_score(one, labels) > 0.9999


def test_a_number_that_a_column_of_two_values_never_had():
    rare = np.arange(200) % 50 == 0
    rows = np.column_stack([BASE[:, 0], np.where(rare, 19.99, 9.99)])
    found = DPMixture(method="variational").fit(rows)
    np.testing.assert_allclose(*map(found.score_samples, (rows.astype(np.float32), rows)), 1e-4)
    with pytest.warns(UserWarning, match="now has 500"):
        assert found.score([[0, 500]]) == found.score([[0, 19.99]]) < found.score([[0, 9.99]])
    with pytest.warns(UserWarning, match="now has 500"):
        assert found.impute([[np.nan, 500]])[0, 1] == 500
    with pytest.raises(ValueError, match="now has 500"):
        found.partial_fit([[0, 500]])
    with pytest.raises(ValueError, match="holds an infinity"):
        found.predict([[0, np.inf]])


def test_a_stream_that_starts_with_zeros_keeps_the_column():
    stream = (
        DPMixture().partial_fit(BASE[:100] * [1, 0]).partial_fit(BASE[:100] + np.array([0, 30]))
    )
    assert stream.n_clusters_ == 2


@pytest.mark.parametrize("form", ["objects", "Arrow", "unused levels"])
def test_text_in_other_containers(form):
    table = pd.DataFrame({0: BASE[:, 0], 1: np.array(["a", "b"])[GROUPS]})
    kinds = {
        "Arrow": pd.ArrowDtype(pa.dictionary(pa.int32(), pa.string())),
        "unused levels": pd.CategoricalDtype(["a", "b", *map(str, range(120))]),
    }
    table = table.astype({1: kinds[form]}) if form in kinds else table.to_numpy(object)
    found = DPMixture(method="variational").fit(table)
    assert found.categories_[1][:2] == ["a", "b"]
    np.testing.assert_array_equal(found.predict(table), GROUPS)


def test_a_series_of_resolutions_goes_by_its_labels():
    steps = measurements.given_steps(pd.Series({"y": 2, "x": 0.01}), ["x", "y"])
    assert steps.tolist() == [0.01, 2]
