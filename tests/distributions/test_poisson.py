"""NumPyro's rules for MSBPoisson, whose scalar events keep it out of the battery."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro.infer import Predictive

from msb_jax.distributions import MSBPoisson
from tests.exact import assert_mean
from tests.exact_promoters import beta_poisson, beta_poisson_slopes

BATCH = np.array([0.5, 2.0])  # as long as the number of states, to catch a confusion of axes


def build(x, **options):
    return MSBPoisson(x[..., None, None] * np.array([[-1, 1], [3, -3]]), [0, 12], **options)


def test_shapes(key):
    def check(law, expansion, sample_shape):
        law = law.expand(expansion)
        assert (law.batch_shape, law.event_shape) == (expansion, ())
        assert law.is_discrete
        assert not law.has_rsample
        value = law.sample(key, sample_shape)
        assert value.shape == law.log_prob(value).shape == sample_shape + expansion
        assert law.log_prob(3).shape == law.mean.shape == expansion

    jax.eval_shape(lambda: check(build(np.array(1.0)), (), (0,)))
    jax.eval_shape(lambda: check(build(BATCH[:, None]), (3, 2, 4), (5,)))
    assert MSBPoisson(build(BATCH).generator, np.ones((3, 1, 2))).batch_shape == (3, 2)


def test_plates_and_moments(key):
    def model():
        with numpyro.plate("cells", 20_000, dim=-2), numpyro.plate("genes", 2):
            numpyro.sample("x", build(BATCH))

    draws = np.asarray(Predictive(model, num_samples=1)(key)["x"][0])
    mean, variance = jax.jit(lambda law: (law.mean, law.variance))(build(BATCH))
    np.testing.assert_allclose(mean, 3, rtol=1e-6)
    np.testing.assert_allclose(variance, 3 + 27 / (1 + 4 * BATCH), rtol=1e-5)
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, variance)


@pytest.mark.slow
def test_gradients_of_a_mapped_pytree_with_missing_counts():
    def total(law, counts):
        return law.mask(~jnp.isnan(counts)).log_prob(counts).sum()

    counts = np.array([[0, np.nan, 4], [30, 2, 2]])
    value, slope = jax.jit(jax.vmap(jax.value_and_grad(total)))(jax.vmap(build)(BATCH), counts)
    for index, (x, row) in enumerate(zip(BATCH, counts, strict=True)):
        seen = row[~np.isnan(row)]
        np.testing.assert_allclose(value[index], beta_poisson(x, 3 * x, 12, seen).sum(), rtol=1e-5)
        found = [x, 3 * x] * np.asarray(slope.generator)[index, [0, 1], [1, 0]]
        expected = beta_poisson_slopes(x, 3 * x, 12, seen).sum(0)
        np.testing.assert_allclose([*found, 12 * slope.intensities[index, 1]], expected, atol=1e-4)


def test_validation():
    with pytest.raises(ValueError, match=r"generator\[0, 1\] is -1"):
        build(np.array(-1.0), validate_args=True)
    with pytest.raises(ValueError, match=r"intensities\[0\] is -2"):
        MSBPoisson([[0.0]], [-2], validate_args=True)
    with pytest.raises(ValueError, match="one entry for each"):
        MSBPoisson([[0.0]], [1, 2], validate_args=False)
    outside = [-1, 0.5, np.inf]
    assert (build(np.array(1.0), validate_args=False).log_prob(outside) == -np.inf).all()
    with pytest.warns(UserWarning, match="Out-of-support"):
        assert (build(np.array(1.0), validate_args=True).log_prob(outside) == -np.inf).all()
