import jax
import numpy as np
import pytest
from scipy import stats

from msb_jax import dp, gem
from tests.exact import assert_law, assert_mean


def test_mass_of_a_set_is_beta(key, dtype):
    weights, atoms = dp.sample(key, 3.0, jax.random.normal, 80, sample_shape=(20_000,))
    below = stats.norm.cdf(0.5)
    assert_law((weights * (atoms < 0.5)).sum(-1), stats.beta(3 * below, 3 * (1 - below)))


def test_posterior_over_a_pytree_base(key):
    def base(key, shape):
        points = jax.random.uniform(key, (*shape, 2))
        return {"point": points, "total": points.sum(-1)}

    points = np.array([[0.1, 0.5], [0.2, 0.9], [0.8, 0.3]])
    process = dp.posterior(2.0, base, {"point": points, "total": points.sum(-1)})
    count = gem.num_sticks(process.concentration)
    weights, atoms = dp.sample(key, *process, count, sample_shape=(20_000,))
    np.testing.assert_allclose(atoms["point"].sum(-1), atoms["total"], rtol=1e-6)
    assert_law((weights * (atoms["point"][..., 0] < 0.25)).sum(-1), stats.beta(0.5 + 2, 1.5 + 1))


def test_posterior_with_a_batch_of_concentrations(key):
    process = dp.posterior([1.0, 9.0], jax.random.normal, [7.0])
    atoms = dp.sample(key, *process, 2, sample_shape=(20_000,)).atoms
    assert_mean(atoms == 7, np.array([[0.5, 0.5], [0.1, 0.1]]))


def test_no_observations_leave_the_prior():
    assert dp.posterior(2.0, jax.random.normal, []) == (2.0, jax.random.normal)


def test_mismatched_shapes_are_named(key):
    with pytest.raises(ValueError, match="leading axes"):
        dp.sample(key, 1.0, lambda key, shape: jax.random.normal(key), 5)
    with pytest.raises(ValueError, match=r"An observation has shape \(2,\)"):
        dp.sample(key, *dp.posterior(1.0, jax.random.normal, np.ones((3, 2))), 5)
