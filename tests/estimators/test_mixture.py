"""`DPMixture` as its users meet it. Most cases are variational, which compiles least."""

import functools
import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from msb_jax import DPMixture, families
from tests.exact import assert_frequencies, assert_law
from tests.exact_mixtures import BASE, GROUPS, benchmark_prior, log_marginal

# Short runs find these clusters, but need not pass the convergence check.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

variational = functools.partial(DPMixture, method="variational")


@pytest.fixture(scope="module")
def base():
    return DPMixture(num_warmup=100, num_samples=100).fit(BASE)


def test_summary_and_diagnostics(base):
    np.testing.assert_array_equal(base.labels_, GROUPS)
    assert base.n_clusters_ == 2
    assert base.n_clusters_probs_.argmax() in (2, 3)
    names = {"num_clusters", "entropy", "log_evidence", "concentration"}
    assert set(base.trace_) == set(base.rhat_) == set(base.ess_) == names
    assert all(trace.shape == (16, 100) for trace in base.trace_.values())
    assert base.partitions_.shape[1] == 200
    assert base.uncertainty_.mean() < 0.02
    assert not jax.config.jax_enable_x64


def test_the_evidence_is_in_the_users_units(base):
    fit = clone(base).fit(1000 * BASE)
    shift = fit.trace_["log_evidence"].mean() - base.trace_["log_evidence"].mean()
    assert shift == pytest.approx(-400 * np.log(1000), abs=1)
    within = base.score(BASE) + stats.entropy([120, 80])
    assert base.trace_["log_evidence"].mean() / 200 == pytest.approx(within, abs=0.15)


def test_a_saved_chain_resumes(base, tmp_path):
    clone(base).set_params(num_samples=45).fit(BASE).save(tmp_path / "half")
    resumed = DPMixture.load(tmp_path / "half").resume(55)
    for name, trace in base.trace_.items():
        np.testing.assert_array_equal(resumed.trace_[name], trace)
    np.testing.assert_array_equal(resumed.partitions_, base.partitions_)
    np.testing.assert_array_equal(resumed.score_samples(BASE), base.score_samples(BASE))


def test_an_interrupted_fit_keeps_its_draws(base, monkeypatch):
    def interrupt(bar, count):
        bar.n += count
        if bar.n >= 130:
            raise KeyboardInterrupt

    fit = clone(base)
    with monkeypatch.context() as patch:
        patch.setattr("tqdm.auto.tqdm.update", interrupt)
        with pytest.raises(KeyboardInterrupt):
            fit.fit(BASE)
    assert fit.trace_["entropy"].shape == (16, 30)
    np.testing.assert_array_equal(fit.predict(BASE), GROUPS)
    np.testing.assert_array_equal(fit.resume(70).trace_["entropy"], base.trace_["entropy"])


def test_a_run_that_is_too_short_says_so(capsys):
    with pytest.warns(ConvergenceWarning, match="R-hat of"):
        assert not DPMixture(num_warmup=0, num_samples=8, progress_bar=True).fit(BASE).converged_
    assert "sweeps" in capsys.readouterr().err
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        assert not variational(max_iter=1).fit(BASE).converged_


@pytest.mark.filterwarnings("ignore::FutureWarning")  # ArviZ 0.23 announces its successor
def test_export_to_arviz(base):
    np.testing.assert_array_equal(base.to_arviz().posterior["entropy"], base.trace_["entropy"])


def test_the_band_holds_the_density_and_narrows_with_more_rows(base):
    points = np.array([[0, 0], [8, 4], [1, np.nan]])
    more = np.random.default_rng(0).normal(size=(2000, 2)) + np.outer(GROUPS.repeat(10), [8, 4])
    low, high = base.density_band(points)
    assert np.all(
        (low < np.exp(base.score_samples(points))) & (np.exp(base.score_samples(points)) < high)
    )
    more_low, more_high = variational().fit(more).density_band(points)
    assert np.log(more_high / more_low)[0] < np.log(high / low)[0]


def test_a_failed_fit_leaves_no_stale_model(base):
    again = pickle.loads(pickle.dumps(base))
    with pytest.raises(ValueError, match="infinity"):
        again.fit([[1, np.inf]])
    with pytest.raises(NotFittedError):
        again.predict(BASE)


@pytest.mark.slow
def test_the_predictive_is_the_restaurants_rule():
    data = np.array([[-1.1, 0], [-1, 0.1], [-0.9, 0], [2, 2], [2.1, 2]])
    fit = DPMixture(benchmark_prior(2), 0.7, num_chains=32).fit(data)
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


def test_missing_cells_are_integrated_out(base):
    angles = np.linspace(-np.pi / 2, np.pi / 2, 2001)[1:-1]
    line = np.column_stack([np.ones(1999), 5 * np.tan(angles)])
    density = np.exp(base.score_samples(line)) * 5 / np.cos(angles) ** 2
    marginal = integrate.trapezoid(density, angles)
    scores = base.score_samples([[1, np.nan], [np.nan, np.nan]])
    np.testing.assert_allclose(scores, [np.log(marginal), 0], atol=1e-5)
    mean = integrate.trapezoid(density * line[:, 1], angles) / marginal
    np.testing.assert_allclose(base.impute([[1, np.nan], [3, 4]]), [[1, mean], [3, 4]], atol=1e-3)


@pytest.mark.parametrize("seed", [jax.random.key, jax.random.PRNGKey, np.random.RandomState])
def test_seeds_of_every_kind(seed):
    def rows(number):
        fit = clone(DPMixture(method="variational", random_state=seed(number))).fit(BASE)
        return fit.sample(3, seed(number))[0]

    np.testing.assert_array_equal(rows(0), rows(0))
    assert not np.allclose(rows(0), rows(1))
    with pytest.raises(ValueError, match=r"A seed is .*, not -1"):
        DPMixture(random_state=-1).fit(BASE)


def test_scikit_learn_conventions(base):
    frame = pd.DataFrame(BASE, columns=["a", "b"])
    again = clone(base).fit(frame)
    np.testing.assert_array_equal(again.trace_["entropy"], base.trace_["entropy"])
    assert again.feature_names_in_.tolist() == again.sample(3)[0].columns.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="same order"):
        again.predict(frame[["b", "a"]])
    with pytest.raises(NotFittedError):
        DPMixture().predict(BASE)
    with pytest.raises(ValueError, match="expecting 2 features"):
        base.predict(BASE[:, :1])


def test_in_a_pipeline_and_a_grid_search():
    slanted = np.random.default_rng(0).permutation(BASE) @ [[1, 1], [0, 0.1]]
    grid = {"dpmixture__family": ["diagonal", "gaussian"]}
    search = GridSearchCV(make_pipeline(StandardScaler(), variational()), grid, cv=2).fit(slanted)
    assert search.best_params_ == {"dpmixture__family": "gaussian"}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning", "ignore:.*repeats of")
@pytest.mark.parametrize("method", ["variational", "mcmc"])
def test_check_estimator(method):
    reason = "a random algorithm takes another path on repeated rows"
    check_estimator(
        DPMixture(method=method, num_warmup=30, num_samples=20),
        expected_failed_checks={"check_sample_weight_equivalence_on_dense_data": reason},
    )


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"family": "cauchy"}, BASE, "family must be"),
        ({"family": {"z": "poisson"}}, BASE, "no column 'z'"),
        ({"family": {0: "poisson", (0, 1): "auto"}}, BASE, "more than once"),
        ({"family": "poisson"}, [[1, 2], [0, 2.5]], "whole numbers.*column 1 has 2.5 in row 1"),
        ({"family": "bernoulli"}, [[1], [2]], "0 or 1"),
        ({"family": "gaussian"}, np.zeros((3, 300)), "family='diagonal'"),
        ({"method": "em"}, BASE, "method must be"),
        ({"concentration": 0}, BASE, "concentration must be positive"),
        ({"concentration": "auto"}, BASE, "None to learn it"),
        ({"discount": 1}, BASE, r"discount must be in \[0, 1\)"),
        ({"resolution": -1}, BASE, "resolution must be"),
        ({"num_chains": 0}, BASE, "num_chains must be at least 1"),
        ({"learning_rate": 0.1}, BASE, "needs a batch_size"),
        ({"family": families.Gaussian(0, 1, 1, 1)}, BASE, "df must be above 1"),
        ({"family": families.Gaussian([0, 0, 0], 1, 4, 1)}, BASE, "does not fit 2 column"),
        ({"family": families.Gaussian(0, 1, 4, [[1, 2], [2, 1]])}, BASE, "positive definite"),
        ({"family": families.Poisson(1, -1)}, [[1]], "rate must be positive"),
        ({}, [[1, np.nan]], "Column 1 has no values"),
        ({}, [[1, 2], [3, -np.inf]], "Column 1 holds an infinity, in row 1"),
        ({}, np.vstack([BASE, [0, 1e36]]), r"1e\+36 at X\[200, 1\]"),
        ({}, pd.DataFrame({"x": [*map(str, range(30)), "n/a"]}), "row 30 has 'n/a'"),
        ({}, pd.DataFrame({"who": [f"bird {i}" for i in range(30)]}), "names or free text"),
        ({}, pd.DataFrame({"day": pd.date_range("2020", periods=3)}), "'day' holds datetime"),
        ({"family": "gaussian"}, pd.DataFrame({"sex": ["f", "m"]}), "holds categories"),
    ],
)
def test_bad_input(options, data, message):
    with pytest.raises(ValueError, match=message):
        DPMixture(**options).fit(data)


@pytest.mark.parametrize(
    ("weights", "message"),
    [([1, 1], "has shape"), ([1, -1, 1], "zero or more"), ([0.2, 0.3, 0.5], "a mean of 1")],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        DPMixture().fit(BASE[:3], sample_weight=weights)
