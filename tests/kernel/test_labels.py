import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import stats
from scipy.special import gammaln, softmax

from msb_jax import crp, markov
from msb_jax.distributions import ChineseRestaurant, MarkovChain
from msb_jax.infer import GibbsNUTS, predict_seating
from msb_jax.inference.moves import metropolis
from msb_jax.kernel._sweeps import step
from msb_jax.kernel._target import Target
from tests.exact import A, assert_mean, seating_probability, set_partitions
from tests.exact_mixtures import z_scored
from tests.kernel.runs import run, traces

pytestmark = pytest.mark.slow

NEAL = np.array([-1.48, -1.40, -1.16, -1.08, -1.02, 0.14, 0.51, 0.53, 0.78])


def normal_means(y, slots=12, noise=0.1, discount=0.0):
    labels = numpyro.sample("z", ChineseRestaurant(1.0, len(y), num_slots=slots, discount=discount))
    with numpyro.plate("slots", slots):
        means = numpyro.sample("means", dist.Normal())
    with numpyro.plate("rows", len(y)):
        numpyro.sample("y", dist.Normal(means[labels], noise), obs=y)


def test_neals_nine_points_match_enumeration():
    assert_mean(traces(run(normal_means, NEAL, draws=1000)[0], "z")["num_tables"].mean(1), 4.471451)


def test_galaxies_match_bayesm():
    def model(y):
        labels = numpyro.sample("z", ChineseRestaurant(1.0, len(y), num_slots=24))
        with numpyro.plate("slots", 24):
            spread = jnp.sqrt(numpyro.sample("variances", dist.InverseGamma(2.0, 0.25)))
            means = numpyro.sample("means", dist.Normal(0, spread / np.sqrt(0.1)))
        numpyro.sample("y", dist.Normal(means[labels], spread[labels]).to_event(1), obs=y)

    mcmc = run(model, z_scored("galaxies")[:, 0], draws=500)[0]
    assert mcmc.last_state.plan.sites[0].rows
    assert_mean(traces(mcmc, "z")["num_tables"].mean(1), 6.565)


def test_rows_that_interact_match_enumeration():
    """The means are summed out, so the likelihood is one multivariate normal."""
    y = NEAL[::2]

    def covariance(labels):
        return (labels[:, None] == labels) + 0.1 * np.eye(5)

    def model():
        labels = numpyro.sample("z", ChineseRestaurant(0.5, 5, discount=0.4))
        numpyro.sample("y", dist.MultivariateNormal(0, covariance(labels)), obs=y)

    partitions = set_partitions(5)
    weights = [
        seating_probability(each, 0.5, 0.4) * stats.multivariate_normal.pdf(y, cov=covariance(each))
        for each in partitions
    ]
    labels = run(model, warmup=20)[1]["z"]
    assert_mean(labels.mean(1), np.average(partitions, 0, weights))


def test_with_no_data_it_recovers_the_priors():
    def model():
        concentration = numpyro.sample("concentration", dist.Gamma(2.0, 1.0))
        discount = numpyro.sample("discount", dist.Beta(2.0, 3.0))
        stay = numpyro.sample("stay", dist.Beta(3.0, 2.0))
        transition = jnp.array([[stay, 1 - stay], [0.3, 0.7]])
        with numpyro.plate("copies", 2):
            numpyro.sample("z", ChineseRestaurant(concentration, 7, num_slots=7, discount=discount))
            numpyro.sample("path", MarkovChain(transition, 5))

    mcmc, samples = run(model)
    laws = {"concentration": stats.gamma(2), "discount": stats.beta(2, 3), "stay": stats.beta(3, 2)}
    for name, law in laws.items():
        ranks = law.cdf(samples[name])
        assert_mean(np.stack([ranks, ranks**2], -1).mean(1), [1 / 2, 1 / 3])
    expected = crp.expected_num_tables(samples["concentration"], 7, discount=samples["discount"])
    assert_mean((traces(mcmc, "z")["num_tables"] - expected[..., None]).mean(1), 0)
    assert_mean((samples["path"].mean((2, 3)) - 1 / (1 + 0.3 / (1 - samples["stay"]))).mean(1), 0)


@pytest.mark.parametrize("echo", [0.0, 0.7])
def test_a_hidden_path_matches_enumeration(echo):
    transition, y = np.eye(3) + A / 2, np.array([0.1, 1.9, 2.2, 0.4, 1.0])

    def centres(path):
        return path - echo * path[..., np.array([0, 0, 1, 2, 3])]

    def model():
        path = numpyro.sample("path", MarkovChain(transition, 5))
        numpyro.sample("y", dist.Normal(centres(path)), obs=y)

    paths = np.array(list(itertools.product(range(3), repeat=5)))
    weights = softmax(markov.log_prob(paths, transition) - ((y - centres(paths)) ** 2).sum(1) / 2)
    mcmc, samples = run(model, warmup=50)
    assert bool(mcmc.last_state.plan.sites[0].rows) == (echo == 0)
    assert_mean(samples["path"].mean(1), weights @ paths)


def test_the_whole_step_keeps_the_joint_law(key, monkeypatch):
    """Geweke's test. Far out, the slots and the rows interact in ways that no probe has seen."""

    def model(y=None):
        concentration = numpyro.sample("concentration", dist.Gamma(3.0, 2.0))
        labels = numpyro.sample("z", ChineseRestaurant(concentration, 4, num_slots=5))
        with numpyro.plate("slots", 5):
            means = numpyro.sample("means", dist.Normal(0, 3))
        far = jnp.abs(means).max() > 2.5
        centres = means[labels] + far * (means.mean() + jnp.roll(means[labels], 1)) / 2
        numpyro.sample("y", dist.Normal(centres), obs=y)

    prior = numpyro.infer.Predictive(model, num_samples=10_000)(key)
    state = GibbsNUTS(model).init(jax.random.split(key, 10_000), 0, None, (prior["y"][0],))
    assert state.plan.sites[0].rows
    assert state.plan.sites[0].slotted
    free = {"concentration": jnp.log(prior["concentration"]), "means": prior["means"]}
    state = state._replace(
        point=state.point._replace(free=free, discrete={"z": prior["z"][:, None]})
    )
    accepts = metropolis.accepts

    def statistics(state, y):
        run = Target(model, (y,), {}, state.plan.sites).run(state.point)
        values, tables = (
            state.point.free,
            jnp.sum(jnp.bincount(run.trace["z"]["value"], length=5) > 0),
        )
        terms = [run.terms[name].sum() for name in ("y", "means")]
        return jnp.stack(
            [*terms, tables, values["concentration"], tables * values["concentration"]]
        )

    @jax.jit
    def changes(power):
        monkeypatch.setattr(metropolis, "accepts", lambda u, ratio: accepts(u, power * ratio))

        def one(state, y):
            new = step(Target(model, (y,), {}, state.plan.sites), state)
            return statistics(new, y) - statistics(state, y)

        return jax.vmap(one)(state, prior["y"])

    assert_mean(changes(1.0), 0)
    with pytest.raises(AssertionError):
        assert_mean(changes(0.5), 0)


def test_running_out_of_slots_is_reported():
    with pytest.warns(RuntimeWarning, match="'z' filled all 2 of its slots") as heard:
        run(normal_means, NEAL, 2, chains=2, warmup=5, draws=5)
    assert len(heard) == 1


def test_new_rows_follow_the_restaurants_rule():
    samples = {"z": np.array([[2, 0, 2]]), "means": np.array([[-1.0, 5.0, 1.0, 0.0]])}
    new = np.array([-1.0, 0.4])
    seating = predict_seating(normal_means, samples, "z", new, 4, noise=1.0, discount=0.25)
    joint = stats.norm.pdf(new[:, None], samples["means"]) * [0.75, 0.75, 1.75, 0.75] / 4
    by_table = joint @ np.eye(5)[[0, 4, 2, 4]]
    np.testing.assert_allclose(seating.probs[0], by_table / joint.sum(1)[:, None], atol=1e-6)
    np.testing.assert_allclose(seating.log_density[0], np.log(joint.sum(1)), rtol=1e-5)
    with pytest.raises(ValueError, match="lacks the latent sites"):
        predict_seating(normal_means, {"z": samples["z"]}, "z", new, 4)
    with pytest.raises(ValueError, match="no latent ChineseRestaurant site 'means'"):
        predict_seating(normal_means, samples, "means", new, 4)


def test_a_new_row_counts_even_where_all_tables_agree_on_it():
    def model(x):
        labels = numpyro.sample("z", ChineseRestaurant(1.0, len(x), num_slots=3))
        slopes = numpyro.sample("slopes", dist.Normal().expand([3]))
        numpyro.sample("y", dist.Normal(slopes[labels] * x), obs=2.0)

    samples = {"z": np.array([[0, 1]]), "slopes": np.array([[1.0, 2.0, 3.0]])}
    density = predict_seating(model, samples, "z", np.array([0.0, 1e-5])).log_density
    np.testing.assert_allclose(density, stats.norm.logpdf(2), atol=1e-3)


def test_a_base_measure_that_underflows_matches_enumeration():
    y, small = np.array([1, 2, 1, 9, 12, 30]), 0.01

    def model():
        labels = numpyro.sample("z", ChineseRestaurant(1.0, len(y), num_slots=10))
        with numpyro.plate("slots", 10):
            rates = numpyro.sample("rates", dist.Gamma(small, small))
        numpyro.sample("y", dist.Poisson(rates[labels]), obs=y)

    def log_joint(labels):
        shape, rate = small + np.bincount(labels, y), small + np.bincount(labels)
        tables = gammaln(shape) - shape * np.log(rate) - gammaln(small) + small * np.log(small)
        return np.log(seating_probability(labels, 1.0)) + tables.sum()

    partitions = set_partitions(len(y))
    exact = softmax(list(map(log_joint, partitions))) @ (partitions.max(1) + 1)
    assert_mean(traces(run(model, warmup=500, draws=3000)[0], "z")["num_tables"].mean(1), exact)


def test_labels_that_cannot_move_are_reported():
    def model():
        labels = numpyro.sample("z", ChineseRestaurant(5.0, 40, num_slots=50))
        far = numpyro.sample("level", dist.Normal(100)) > 50
        numpyro.factor("ties", -20.0 * far * (labels != jnp.roll(labels, 1)))

    with pytest.warns(RuntimeWarning, match="'z' hardly moves"):
        run(model, chains=1, warmup=50, draws=150, init_strategy=numpyro.infer.init_to_median)
