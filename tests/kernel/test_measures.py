import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.infer import MCMC, NUTS
from scipy import stats

from msb_jax import diagnostics, generators, msb
from msb_jax.distributions import MarkovStickBreaking, MSBMultinomial
from msb_jax.infer import diagnose
from tests.exact import DICE, A, assert_mean
from tests.kernel.runs import run, traces

pytestmark = pytest.mark.slow


def observe(name, measure, counts):
    counts = np.array(counts)
    numpyro.sample(name, dist.Multinomial(counts.sum(-1), measure), obs=counts)


def test_with_no_data_it_recovers_the_prior():
    def model():
        rate = numpyro.sample("rate", dist.LogNormal(0.5, 0.7))
        tilt = numpyro.sample("tilt", dist.LogNormal(0.0, 0.4))
        rates = rate * jnp.array([[0, 2 * tilt, 0], [0.3, 0, 1.5], [1, 0.2, 0]])
        nu = numpyro.sample("nu", MarkovStickBreaking(generators.from_rates(rates)))
        numpyro.deterministic("gap", nu - msb.mean(generators.from_rates(rates)))
        numpyro.deterministic("covariance", msb.covariance(generators.from_rates(rates)))

    samples = run(model, chains=16)[1]
    for name, (centre, spread) in {"rate": (0.5, 0.7), "tilt": (0, 0.4)}.items():
        scores = (np.log(samples[name]) - centre) / spread
        assert_mean(np.stack([scores, scores**2], -1).mean(1), [0, 1])
    gap = samples["gap"]
    assert_mean(gap.mean(1), 0)
    assert_mean((gap[..., None] * gap[..., None, :] - samples["covariance"]).mean(1), 0)


def test_measures_in_a_plate_match_the_lattice():
    """The generator is not reversible. The members of the second plate share a term with a step."""
    counts = np.array([[2, 1, 0], [0, 9, 4], [12, 0, 1]])

    def model():
        with numpyro.plate("groups", 3):
            observe("counts", numpyro.sample("nu", MarkovStickBreaking(A)), counts)
        with numpyro.plate("pair", 2):
            pair = numpyro.sample("two", MarkovStickBreaking(A))
        ordered = numpyro.deterministic("ordered", pair[0, 0] < pair[1, 0])
        numpyro.factor("order", jnp.log(jnp.where(ordered, 0.95, 0.05)))

    mcmc, samples = run(model, chains=16, warmup=50, draws=200)
    assert_mean(samples["nu"].mean(1), msb.predictive(A, counts))
    second = np.exp(msb.log_moment(A, counts + np.array([2, 0, 0])) - msb.log_moment(A, counts))
    assert_mean((samples["nu"][..., 0] ** 2).mean(1), second)
    assert_mean(samples["ordered"].mean(1), 0.95)
    assert not mcmc.last_state.point.flags["nu"].any()  # its members still move together
    assert traces(mcmc, "nu")["leftover"].mean() < 1e-3


def test_an_unknown_rate_matches_nuts_with_the_measure_summed_out():
    counts = np.array([6, 0, 2, 0, 0, 5])

    def model(summed):
        generator = numpyro.sample("rate", dist.LogNormal(-1.0, 1.0)) * DICE
        if summed:
            numpyro.sample("counts", MSBMultinomial(generator, counts.sum()), obs=counts)
        else:
            observe("counts", numpyro.sample("nu", MarkovStickBreaking(generator)), counts)

    sizes = {"num_warmup": 200, "num_samples": 400, "num_chains": 16}
    summed = MCMC(NUTS(model), **sizes, chain_method="vectorized", progress_bar=False)
    summed.run(jax.random.key(1), True)
    ours = np.log(run(model, False, chains=16, draws=400)[1]["rate"])
    theirs = np.log(summed.get_samples(group_by_chain=True)["rate"])
    assert_mean(np.stack([ours - theirs, ours**2 - theirs**2], -1).mean(1), 0)


def test_a_two_humped_mixture_converges(load):
    rng = np.random.default_rng(0)
    y = np.append(rng.normal(3, 1, 120), rng.normal(8, 1.2, 80))
    model = load("msb_grid").model
    mcmc, samples = run(model, jnp.arange(12.0), 0.5, y, chains=4, warmup=1000, draws=1000)
    for trace in (samples["rate"], *np.moveaxis(samples["nu"], -1, 0)):
        assert diagnostics.rhat(trace) < 1.05
    arrival = traces(mcmc, "nu")["arrival"]
    left_first = (arrival[..., 3] < arrival[..., 8]).mean(1)
    assert np.all((left_first > 0.2) & (left_first < 0.95))  # each chain visits both modes
    assert diagnose(mcmc)["nu.arrival"].rhat < 1.05


def test_many_counts_match_a_beta_and_too_few_sticks_are_reported():
    def model(rate):
        nu = numpyro.sample("nu", MarkovStickBreaking(rate * np.array([[-1, 1], [2, -2]])))
        observe("counts", nu, [9_000, 1_000])

    assert_mean(
        run(model, 20.0, chains=16)[1]["nu"][..., 0].mean(1), stats.beta(9_040, 1_020).mean()
    )
    with pytest.warns(RuntimeWarning, match="16 sticks of site 'nu'"):
        run(model, 50.0, chains=1, warmup=20, draws=20, num_sticks=16)


def test_data_that_lean_on_the_leftover_are_reported():
    """Eight visits cannot cross this path, so only the leftover reaches its far end."""

    def model():
        nu = numpyro.sample("nu", MarkovStickBreaking(generators.path(12, 0.01)))
        observe("counts", nu, [1] + 10 * [0] + [1])

    with pytest.warns(RuntimeWarning, match="8 sticks of site 'nu'"):
        mcmc = run(model, chains=1, warmup=50, draws=50, num_sticks=8)[0]
    assert traces(mcmc, "nu")["leftover_effect"].mean() > 0.5
