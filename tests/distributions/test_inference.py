import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
import pytest
from numpyro.infer import MCMC, NUTS, SVI, Trace_ELBO, autoguide
from scipy import stats

from msb_jax import crp, generators, msb
from msb_jax.distributions import ChineseRestaurant, MarkovStickBreaking, MSBMultinomial
from msb_jax.infer import fit_crp
from tests.distributions.test_gem_latent import assert_chain_mean
from tests.exact import A


@pytest.mark.slow
def test_nuts_finds_the_exact_posterior_of_a_rate(key):
    base = np.array([1.0, 2.0, 3.0])
    totals = np.arange(40) % 7 + 1
    counts = np.asarray(msb.sample_counts(key, generators.dirichlet(base), totals))

    def model(counts):
        rate = numpyro.sample("rate", dist.LogNormal())
        with numpyro.plate("rows", len(counts)):
            law = MSBMultinomial(generators.dirichlet(rate * base), jnp.sum(counts, -1))
            numpyro.sample("counts", law, obs=counts)

    mcmc = MCMC(NUTS(model), num_warmup=300, num_samples=3000, progress_bar=False)
    mcmc.run(key, counts)
    grid = np.linspace(-5, 5, 501)
    law = stats.dirichlet_multinomial(np.exp(grid)[:, None, None] * base, totals)
    posterior = jax.nn.softmax(law.logpmf(counts).sum(1) + stats.norm.logpdf(grid))
    assert_chain_mean(np.log(mcmc.get_samples()["rate"]), posterior @ grid)


@pytest.mark.slow
def test_svi_learns_a_whole_generator_from_minibatches(key):
    counts = msb.sample_counts(key, A, 8, sample_shape=(3000,))

    def model():
        rates = numpyro.sample("rates", dist.LogNormal(0.0, 2.0).expand([3, 3]).to_event(2))
        with numpyro.plate("rows", len(counts), subsample_size=500) as rows:
            numpyro.sample(
                "counts", MSBMultinomial(generators.from_rates(rates), 8), obs=counts[rows]
            )

    # The reversed chain has the same covariance, and a local maximum near it. Start on this side.
    start = {"rates": 0.5 + np.roll(np.eye(3), 1, axis=1)}
    guide = autoguide.AutoDelta(model, init_loc_fn=numpyro.infer.init_to_value(values=start))
    optimiser = optax.adam(optax.cosine_decay_schedule(0.1, 1500), b2=0.95)
    result = SVI(model, guide, optimiser, Trace_ELBO()).run(key, 1500, progress_bar=False)
    found = generators.from_rates(guide.median(result.params)["rates"])
    gain = (msb.counts_log_prob(found, counts) - msb.counts_log_prob(A, counts)).sum()
    # At the maximum, twice the gain is chi-squared with at most 6 degrees of freedom.
    assert -1 < 2 * gain < stats.chi2.isf(1e-6, 6)
    np.testing.assert_allclose(msb.covariance(found), msb.covariance(A), atol=0.008)


def test_traced_totals_need_a_bound():
    def log_prob(counts, **options):
        return MSBMultinomial(A, counts.sum(-1), **options).log_prob(counts)

    counts = np.array([[2, 0, 1], [3, 3, 3]])
    with pytest.raises(TypeError, match="max_count"):
        jax.jit(log_prob)(counts)
    found = jax.jit(lambda k: log_prob(k, max_count=4))(counts)
    np.testing.assert_allclose(found, [log_prob(counts)[0], np.nan], rtol=1e-5)


def test_a_latent_measure_gets_a_short_error(key):
    mcmc = MCMC(
        NUTS(lambda: numpyro.sample("nu", MarkovStickBreaking(A))), num_warmup=1, num_samples=1
    )
    with pytest.raises(NotImplementedError, match=r"GibbsNUTS.*MSBMultinomial"):
        mcmc.run(key)


def test_running_out_of_slots_is_reported(key):
    law = ChineseRestaurant(1e6, 5, num_slots=2)
    with pytest.raises(ValueError, match="Raise num_slots"):
        law.sample(key)
    with pytest.warns(RuntimeWarning, match="Raise num_slots"):
        labels = jax.block_until_ready(jax.jit(law.sample)(key))
    assert (sorted(labels[:2]), labels[2:].tolist()) == ([0, 1], [-1] * 3)


@pytest.mark.parametrize("discount", [None, 0.0, 0.3])
def test_fit_crp_maximises_the_partition_probability(key, x64, discount):
    labels = crp.sample(key, 20.0, 3000, discount=0.5)
    fit = fit_crp(np.bincount(labels, minlength=3000), discount=discount)
    log_prob = jax.value_and_grad(lambda a, s: crp.log_prob(labels, a, discount=s), (0, 1))
    value, (by_alpha, by_sigma) = log_prob(fit.concentration, fit.discount)
    np.testing.assert_allclose(value, fit.log_likelihood, rtol=1e-10)
    assert abs(by_alpha) < 1e-4
    assert abs(by_sigma) < 1e-2 if discount is None else fit.discount == discount


def test_fit_crp_at_its_boundaries():
    assert fit_crp([5, 5, 5, 5]).discount == 0
    assert fit_crp([500, 1, 1, 1, 1]).concentration < 0
    np.testing.assert_allclose(fit_crp([2] + [1] * 998, discount=0).concentration, 498_833.6, 1e-3)
    for counts, message in [([7], "fewer than two"), ([1, 1, 0], "one customer"), ([2, -1], "-1")]:
        with pytest.raises(ValueError, match=message):
            fit_crp(counts)
