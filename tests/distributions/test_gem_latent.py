import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import optax
import pytest
from numpyro.contrib.control_flow import scan
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, SVI, Predictive, Trace_ELBO, TraceMeanField_ELBO, autoguide
from numpyro.infer.util import potential_energy
from scipy.special import betaln

from msb_jax.distributions import GEM
from msb_jax.infer import GEMReparam
from tests.exact import assert_mean


def learned():
    numpyro.sample("w", GEM(numpyro.sample("theta", dist.Gamma(1.0, 1.0)), 20))


def non_centred(model):
    return numpyro.handlers.reparam(model, config={"w": GEMReparam()})


def nuts(key, model, draws=6000):
    mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=draws, progress_bar=False)
    mcmc.run(key)
    assert not mcmc.get_extra_fields()["diverging"].any()
    return {name: np.asarray(value, float) for name, value in mcmc.get_samples().items()}


def assert_chain_mean(values, expected):
    values = np.asarray(values, float)
    error = values.std(0) / np.sqrt(np.minimum(effective_sample_size(values[None]), len(values)))
    assert np.all(np.abs(values.mean(0) - expected) < 5 * error), (values.mean(0), expected, error)


def test_a_key_gives_the_same_draw_after_crossing_jit(key):
    law = GEM(2.0, 4)
    np.testing.assert_allclose(jax.jit(lambda law: law.sample(key))(law), law.sample(key), 1e-5)


def test_nuts_recovers_the_prior(key):
    samples = nuts(key, learned)
    theta, first = samples["theta"], samples["w"][:, 0]
    assert_chain_mean(theta < 0.1, 0.0952)
    assert_chain_mean(first, 0.5963)
    # E[w_1^2] = E[2 / ((1 + theta)(2 + theta))] = 0.4700, so this is a correlation of -0.57.
    assert_chain_mean((theta - 1) * (first - 0.5963) / np.sqrt(0.4700 - 0.5963**2), -0.5697)


@pytest.mark.slow
def test_nuts_with_data_a_discount_and_joint_events(key):
    counts = np.array([[5, 0, 2, 1], [0, 0, 1, 7]])

    def model():
        sigma = numpyro.sample("sigma", dist.Uniform(0.0, 0.8))
        weights = numpyro.sample("w", GEM(0.5, 4, discount=sigma).expand([2]).to_event(1))
        numpyro.sample("y", dist.Multinomial(8, weights).to_event(1), obs=counts)

    sigma = np.linspace(0, 0.8, 2001)[:, None, None]
    a, b = 1 - sigma, 0.5 + sigma * np.arange(1, 4)
    later = counts[:, ::-1].cumsum(1)[:, -2::-1]
    posterior = np.exp((betaln(a + counts[:, :-1], b + later) - betaln(a, b)).sum((1, 2)))
    posterior /= posterior.sum()
    samples = nuts(key, model)
    assert_chain_mean(samples["sigma"], posterior @ sigma.ravel())
    assert_chain_mean(samples["w"][..., 0], posterior @ ((a + counts[:, :1]) / (a + b + 8))[..., 0])
    given = (1 - samples["sigma"][:, None] + counts[:, 0]) / 9.5
    assert_chain_mean((samples["w"][..., 0] - given) * samples["sigma"][:, None], 0)


def fit(key, model, steps=3000):
    guide = autoguide.AutoNormal(model)
    optimiser = optax.adam(optax.cosine_decay_schedule(0.05, steps))
    result = SVI(model, guide, optimiser, Trace_ELBO(8)).run(key, steps, progress_bar=False)
    return guide.sample_posterior(key, result.params, sample_shape=(20_000,))


@pytest.mark.slow
def test_svi_learns_the_concentration_with_the_reparameterisation(key):
    # The best normal fit to log(theta) has mean -1/2; the truth is -0.577.
    log_theta = np.log(fit(key, non_centred(learned))["theta"])
    assert log_theta.mean() == pytest.approx(-0.5, abs=0.06)


@pytest.mark.slow
def test_svi_with_a_fixed_concentration_needs_no_reparameterisation(key):
    def model():
        with numpyro.plate("groups", 2):
            numpyro.sample("w", GEM(jnp.exp(jnp.log(jnp.array([0.05, 3.0]))), 20))

    # A normal guide for the logistic noise is off by 0.01 or so.
    np.testing.assert_allclose(fit(key, model)["w"][..., 0].mean(0), [1 / 1.05, 1 / 4], atol=0.02)


def in_plate():
    theta = numpyro.sample("theta", dist.Gamma(1.0, 1.0))
    with numpyro.plate("groups", 5, subsample_size=2):
        numpyro.sample("w", GEM(theta, 4))


def as_parameter():
    sigma = numpyro.param("sigma", 0.3, constraint=dist.constraints.unit_interval)
    numpyro.sample("w", GEM(jnp.ones(2), 4, discount=sigma).to_event(1))


def in_scan():
    theta = numpyro.sample("theta", dist.Gamma(1.0, 1.0))
    scan(lambda *_: (None, numpyro.sample("w", GEM(theta, 4))), None, None, length=2)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "guide", "loss"),
    [
        (learned, autoguide.AutoNormal, Trace_ELBO()),
        (learned, autoguide.AutoMultivariateNormal, Trace_ELBO(3)),
        (learned, autoguide.AutoDelta, Trace_ELBO()),
        (in_plate, autoguide.AutoNormal, TraceMeanField_ELBO(2)),
        (as_parameter, autoguide.AutoNormal, Trace_ELBO()),
        (in_scan, autoguide.AutoNormal, Trace_ELBO()),
    ],
)
def test_svi_refuses_learned_parameters_without_it(key, model, guide, loss):
    with pytest.raises(ValueError, match="GEMReparam"):
        SVI(model, guide(model), optax.adam(0.01), loss).run(key, 2, progress_bar=False)


@pytest.mark.slow
def test_svi_in_a_subsampled_plate(key):
    def run(concentration):
        def model():
            with numpyro.plate("rows", 10, subsample_size=5) as rows:
                numpyro.sample("w", GEM(concentration(rows), 4))

        guide = autoguide.AutoNormal(model)
        result = SVI(model, guide, optax.adam(0.01), Trace_ELBO()).run(key, 9, progress_bar=False)
        return guide.median(jax.block_until_ready(result.params))["w"]

    assert run(lambda rows: 2.0).shape == (10, 4)
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match="GEMReparam"):
        run(lambda rows: 1.0 + rows)


def test_a_support_hidden_by_independent_is_refused(key):
    def model():
        numpyro.sample("w", dist.Independent(GEM(jnp.ones(2), 4), 1))

    with pytest.raises(ValueError, match="GEMReparam"):
        nuts(key, model)
    assert Predictive(non_centred(model), num_samples=3)(key)["w"].shape == (3, 2, 4)


@pytest.mark.parametrize("discount", [0.0, 0.9])
def test_the_reparameterised_prior_is_unchanged(key, discount):
    law = GEM(2.0, 5, discount=discount)

    def model():
        with numpyro.plate("draws", 50_000):
            return numpyro.sample("w", law)

    trace = numpyro.handlers.trace(numpyro.handlers.seed(non_centred(model), key)).get_trace()
    assert np.isfinite(trace["w_base"]["value"]).all()
    assert_mean(trace["w"]["value"], law.mean)


def test_the_map_inverts_and_has_its_stated_jacobian(x64):
    transform = dist.biject_to(GEM(1.5, 4, discount=0.2).support)
    noise = jnp.array([0.3, -50.0, 2.0])
    np.testing.assert_allclose(transform.inv(transform(noise)), noise)
    jacobian = jax.jacfwd(lambda u: transform(u)[:-1])(noise)
    found = transform.log_abs_det_jacobian(noise, transform(noise))
    np.testing.assert_allclose(found, np.log(np.diag(jacobian)).sum())


@pytest.mark.parametrize("log_theta", [-12.0, 0.0, 8.0])
def test_extreme_noise_keeps_the_exact_density_and_gradient(log_theta):
    def model():
        numpyro.sample("w", GEM(numpyro.sample("theta", dist.LogNormal()), 4))

    point = {"theta": log_theta, "w": jnp.array([40.0, -40.0, 40.0])}
    energy, slope = jax.value_and_grad(lambda p: potential_energy(model, (), {}, p))(point)
    np.testing.assert_allclose(energy, 120 - dist.Normal().log_prob(log_theta), rtol=1e-5)
    np.testing.assert_allclose(slope["w"], [1, -1, 1], atol=1e-3)
    np.testing.assert_allclose(slope["theta"], log_theta, atol=1e-3)


def test_a_mixture_whose_weight_underflows_keeps_its_gradient():
    def log_likelihood(noise):
        weights = dist.biject_to(GEM(0.1, 3).support)(noise)
        components = dist.Normal(jnp.array([0.0, 10.0, 100.0]), 1.0)
        return dist.MixtureSameFamily(dist.Categorical(weights), components).log_prob(100.0)

    noise = jnp.array([9.0, 9.0])  # the last weight is exp(-180), and its component explains all
    np.testing.assert_allclose(jax.grad(log_likelihood)(noise), -jax.nn.sigmoid(noise) / 0.1, 1e-4)
