"""One battery of NumPyro's rules, over every distribution."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pytest
from numpyro.infer import Predictive

from msb_jax.distributions import (
    GEM,
    ChineseRestaurant,
    MarkovChain,
    MarkovStickBreaking,
    MSBMultinomial,
)
from tests.exact import A, assert_frequencies, assert_mean


class Case(NamedTuple):
    build: Callable  # from a batch of numbers in (0, 2]; every event has length 3
    outside: list  # a value that is not in the support


def scaled(x):
    return x[..., None, None] * A.copy()


CASES = {
    "GEM": Case(lambda x, **kw: GEM(x, 3, **kw), [0.5, 0.6, 0.1]),
    "PitmanYor": Case(lambda x, **kw: GEM(x, 3, discount=0.3, **kw), [1.5, -0.5, 0.0]),
    "MarkovChain": Case(lambda x, **kw: MarkovChain(np.eye(3) + scaled(x) / 5, 3, **kw), [0, 1, 3]),
    "Started": Case(
        lambda x, **kw: MarkovChain(
            np.eye(3) + scaled(x) / 5, 3, initial_probs=[0.2, 0.8, 0], **kw
        ),
        [-1, 0, 0],
    ),
    "MSB": Case(lambda x, **kw: MarkovStickBreaking(scaled(x), **kw), []),
    "MSBMultinomial": Case(lambda x, **kw: MSBMultinomial(scaled(x), 3, **kw), [1, 1, 2]),
    "Restaurant": Case(lambda x, **kw: ChineseRestaurant(x, 3, discount=0.2, **kw), [0, 2, 1]),
    "Slots": Case(lambda x, **kw: ChineseRestaurant(x, 3, num_slots=4, **kw), [0, 4, 1]),
}
WITH_DENSITY = [name for name in CASES if name != "MSB"]
DISCRETE = ["MarkovChain", "Started", "MSBMultinomial", "Restaurant", "Slots"]
BATCH = np.array([0.5, 1.0, 2.0])  # as long as the event, to catch a confusion of axes
ONE = np.array(1.5)


@pytest.mark.parametrize("name", CASES)
def test_shapes(key, name):
    def check(x, expansion, sample_shape):
        law = CASES[name].build(x).expand(expansion)
        assert (law.batch_shape, law.event_shape) == (expansion, (3,))
        value = law.sample(key, sample_shape)
        assert value.shape == law.shape(sample_shape)
        assert law.support(value).shape == sample_shape + expansion
        if name in WITH_DENSITY:
            assert law.log_prob(value).shape == sample_shape + expansion
            assert law.log_prob(value.reshape(-1, 3)[0]).shape == expansion
            assert law.to_event().log_prob(value).shape == sample_shape

    jax.eval_shape(lambda: check(ONE, (), ()))
    jax.eval_shape(lambda: check(BATCH[:, None], (2, 3, 3), (4,)))


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_pytrees_under_jit_and_vmap(key, name):
    law = CASES[name].build(BATCH)
    value = jax.jit(lambda law: law.sample(key, (2,)))(law)
    assert law.support(value).all()
    if name in WITH_DENSITY:
        mapped = jax.vmap(CASES[name].build)(BATCH)
        found = jax.jit(jax.vmap(lambda law, v: law.log_prob(v), (0, 1), 1))(mapped, value)
        np.testing.assert_allclose(found, law.log_prob(value), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", CASES)
def test_plates_and_moments(key, name):
    def model():
        with numpyro.plate("rows", 20_000, dim=-2), numpyro.plate("columns", 3):
            numpyro.sample("x", CASES[name].build(BATCH))

    draws = np.asarray(Predictive(model, num_samples=1)(key)["x"][0])
    assert draws.shape == (20_000, 3, 3)
    law = CASES[name].build(BATCH)
    if name in DISCRETE:
        values = np.array(list(itertools.product(range(4), repeat=3)))
        probs = np.exp(CASES[name].build(BATCH, validate_args=False).log_prob(values[:, None]))
        for column in range(3):
            assert_frequencies(draws[:, column], values, probs[:, column])
    if isinstance(law, GEM | MarkovStickBreaking | MSBMultinomial):
        assert_mean(draws, law.mean)
        assert_mean((draws - law.mean) ** 2, law.variance)


@pytest.mark.parametrize("name", WITH_DENSITY)
def test_gradient_of_the_density(key, x64, name):
    value = np.array([0.2, 0.3, 0.5] if name not in DISCRETE else [0, 1, 2])
    log_prob = jax.jit(jax.value_and_grad(lambda x: CASES[name].build(x).log_prob(value)))
    expected = (log_prob(ONE + 1e-6)[0] - log_prob(ONE - 1e-6)[0]) / 2e-6
    np.testing.assert_allclose(log_prob(ONE.copy())[1], expected, rtol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_reparametrisation_is_claimed_only_where_it_holds(key, name):
    law = CASES[name].build(ONE)
    assert law.has_rsample == isinstance(law, GEM)
    assert law.is_discrete == (name in DISCRETE)
    if law.has_rsample:
        slopes = jax.jacfwd(lambda x: CASES[name].build(x).rsample(key, (20_000,)))(1.5)
        assert_mean(slopes, jax.jacfwd(lambda x: CASES[name].build(x).mean)(1.5))


@pytest.mark.parametrize("name", CASES)
def test_validation(name):
    build, outside = CASES[name]
    with pytest.raises(ValueError, match="must be"):
        build(np.array(-1.0), validate_args=True)
    build(np.array(-1.0), validate_args=False)
    with pytest.raises(RuntimeError, match="Traced"):
        jax.jit(lambda x: build(x).validate_args())(ONE)
    if name in WITH_DENSITY:
        assert build(ONE, validate_args=False).log_prob(np.array(outside)) == -np.inf
        with pytest.warns(UserWarning, match="Out-of-support"):
            assert build(ONE, validate_args=True).log_prob(np.array(outside)) == -np.inf
        with pytest.raises(ValueError, match=r"must end in the shape \(3,\)"):
            build(ONE).log_prob(jnp.zeros(4))
