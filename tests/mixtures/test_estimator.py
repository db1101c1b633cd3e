import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import adjusted_rand_score

from msb_jax import DPMixture, families
from msb_jax.estimators._ties import rounding_steps, unite, warn_of_repeats
from tests.exact import assert_frequencies, assert_law
from tests.mixtures.reference import benchmark_prior, log_marginal

# Short runs find these clusters, but need not pass the convergence check.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

GROUPS = np.repeat([0, 1], [120, 80])
BASE = np.random.default_rng(1).normal(size=(200, 2)) + np.outer(GROUPS, [8, 4])


def quick(data, **options):
    return DPMixture(num_chains=4, num_samples=200, **options).fit(data)


@pytest.fixture(scope="module")
def base():
    return quick(BASE)


def test_summary_and_diagnostics(base):
    np.testing.assert_array_equal(base.labels_, GROUPS)
    assert base.n_clusters_ == 2
    assert base.n_clusters_probs_.argmax() in (2, 3)
    names = {"num_clusters", "entropy", "log_score", "concentration"}
    assert set(base.trace_) == set(base.rhat_) == set(base.ess_) == names
    assert all(trace.shape == (4, 200) for trace in base.trace_.values())
    assert base.trace_["log_score"].mean() == pytest.approx(base.score(BASE), abs=0.1)
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize(("factor", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e9), (1e200, 0)])
def test_units_do_not_matter(base, factor, shift):
    moved = BASE * factor + shift
    fit = quick(moved)
    np.testing.assert_array_equal(fit.labels_, GROUPS)
    assert fit.score(moved) + 2 * np.log(factor) == pytest.approx(base.score(BASE), abs=0.01)


@pytest.mark.parametrize(
    "data",
    [
        BASE.round(),
        2 * (BASE / 2).round(),
        np.column_stack([BASE, np.full(200, 0.1)]),
        np.column_stack([BASE, 1e6 * BASE[:, 0]]),
        np.column_stack([BASE, BASE.sum(1)]),
    ],
    ids=["whole", "even", "constant", "copy", "sum"],
)
def test_rounded_and_redundant_columns(data):
    fit = quick(data)
    assert fit.n_clusters_ == 2
    assert adjusted_rand_score(GROUPS, fit.labels_) > 0.97
    assert np.isfinite(fit.score_samples(fit.sample(50, random_state=0)[0])).all()


def test_an_outlier_sits_alone_and_a_sentinel_is_refused():
    np.testing.assert_array_equal(quick(np.vstack([BASE, [1e6, 1e6]])).labels_, [*GROUPS, 2])
    with pytest.raises(ValueError, match=r"1e\+36 at X\[200, 1\]"):
        quick(np.vstack([BASE, [0, 1e36]]))


def test_repeats_are_named_and_rounding_is_not_mistaken_for_them():
    repeated = BASE.repeat(10, 0)
    with pytest.warns(UserWarning, match="repeats of 200 distinct rows"):
        warn_of_repeats(repeated, rounding_steps(repeated, "xy"))
    rounded = (BASE + 1000 * GROUPS[:, None]).round()
    warn_of_repeats(rounded, rounding_steps(rounded, "xy"))


@pytest.mark.parametrize("rows", [1, 30])
@pytest.mark.slow
def test_equal_rows_are_one_cluster(rows):
    assert quick(np.tile([3.0, 0.0], (rows, 1))).labels_.tolist() == [0] * rows


def test_columns_of_few_values():
    with pytest.warns(UserWarning, match="Column 1 takes only 2 values"):
        assert quick(np.column_stack([BASE[:, 0], np.arange(200) % 2])).n_clusters_ == 2
    with pytest.warns(UserWarning, match="repeats of 3 distinct rows"):
        fit = quick(np.repeat([[0, 5], [100, 5], [1000, 6]], [70, 70, 60], axis=0))
    np.testing.assert_array_equal(fit.labels_, np.repeat([0, 1, 2], [70, 70, 60]))


def test_equal_rows_share_a_label():
    data = np.array([[1.0], [1.0], [4.0], [1.0]])
    assert unite(np.array([0, 1, 0, 1]), data).tolist() == [1, 1, 0, 1]


def test_a_failed_fit_leaves_no_stale_model(base):
    again = pickle.loads(pickle.dumps(base))
    with pytest.raises(ValueError, match="too many"):
        again.fit(np.zeros((10**6, 3)))
    with pytest.raises(NotFittedError):
        again.predict(BASE)


@pytest.mark.slow
def test_more_columns_than_rows():
    groups = np.repeat([0, 1], 6)
    data = np.random.default_rng(0).normal(size=(12, 50)) + 4 * groups[:, None]
    np.testing.assert_array_equal(quick(data).labels_, groups)


def test_the_predictive_is_the_restaurants_rule():
    data = np.array([[-1.1, 0], [-1, 0.1], [-0.9, 0], [2, 2], [2.1, 2]])
    fit = quick(data, family=benchmark_prior(2), concentration=0.7)
    assert fit.labels_.tolist() == [0, 0, 0, 1, 1]

    def log_p(rows):
        return log_marginal(rows, 0.1, 5, 0.5 * np.eye(2))

    new = np.array([[0.3, 1.0]])
    joins = [np.log(len(c)) + log_p(np.vstack([c, new])) - log_p(c) for c in (data[:3], data[3:])]
    np.testing.assert_allclose(
        fit.predict_proba(new)[0], softmax([*joins, np.log(0.7) + log_p(new)])
    )
    assert fit.predict([[-1, 0], [2, 2], [9, -9]]).tolist() == [0, 1, -1]

    rows, labels = fit.sample(40_000, random_state=0)
    assert_frequencies(labels, [0, 1, -1], np.array([3, 2, 0.7]) / 5.7)
    assert_law(rows[labels == -1, 0], stats.t(4, scale=np.sqrt(0.5 * 1.1 / 0.1 / 4)))


def test_the_density_integrates_to_one():
    fit = quick(50 + 7 * BASE[::20, :1])
    angles = np.linspace(-np.pi / 2, np.pi / 2, 4001)[1:-1]
    density = np.exp(fit.score_samples(70 + 30 * np.tan(angles)[:, None]))
    assert integrate.trapezoid(30 * density / np.cos(angles) ** 2, angles) == pytest.approx(
        1, abs=1e-4
    )


def test_scikit_learn_conventions(base):
    frame = pd.DataFrame(BASE, columns=["a", "b"])
    again = clone(base).fit(frame)
    np.testing.assert_array_equal(again.trace_["entropy"], base.trace_["entropy"])
    assert again.feature_names_in_.tolist() == ["a", "b"]
    restored = pickle.loads(pickle.dumps(base))
    np.testing.assert_allclose(restored.score_samples(BASE[5:9]), base.score_samples(BASE)[5:9])
    with pytest.raises(NotFittedError):
        DPMixture().predict(BASE)
    with pytest.raises(ValueError, match="expecting 2 features"):
        base.predict(BASE[:, :1])


def test_a_run_that_is_too_short_says_so():
    with pytest.warns(ConvergenceWarning, match="R-hat of"):
        assert not DPMixture(num_chains=4, num_warmup=0, num_samples=8).fit(BASE).converged_


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"family": "poisson"}, BASE, "family must be"),
        ({"method": "em"}, BASE, "method must be"),
        ({"concentration": 0}, BASE, "concentration must be positive"),
        ({"concentration": "auto"}, BASE, "None to learn it"),
        ({"num_chains": 0}, BASE, "num_chains must be at least 1"),
        ({"family": families.Gaussian(0, 1, 1, 1)}, BASE, "df must be above 1"),
        ({"family": families.Gaussian([0, 0, 0], 1, 4, 1)}, BASE, "does not fit 2 column"),
        ({"family": families.Gaussian(0, 1, 4, [[1, 2], [2, 1]])}, BASE, "positive definite"),
        ({}, [[1, np.nan]], "NaN"),
        ({}, [[1, np.inf]], "infinity"),
        ({}, np.zeros((10**6, 2)), "Fit a sample of the rows"),
    ],
)
def test_bad_input(options, data, message):
    with pytest.raises(ValueError, match=message):
        DPMixture(**options).fit(data)
