"""Every sampler under jit, vmap and scan, with traced parameters."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from msb_jax import crp, dp, gem, generators, markov, msb
from tests.exact import A


def scaled(x):
    return x * A.astype(x.dtype)


SAMPLERS = {
    "gem": lambda key, x: gem.sample(key, x, 5, sample_shape=(2,)),
    "pitman_yor": lambda key, x: gem.sample_log(key, x, 5, discount=x / 10),
    "markov": lambda key, x: markov.sample(key, generators.transition(scaled(x), 9.0), 6),
    "msb": lambda key, x: msb.sample(key, scaled(x), sample_shape=(2,)),
    "sticks": lambda key, x: msb.sample_sticks(key, scaled(x), 6),
    "counts": lambda key, x: msb.sample_counts(key, scaled(x), 10 * x),
    "crp": lambda key, x: crp.sample(key, x, 9, discount=x / 10),
    "dp": lambda key, x: dp.sample(key, x, jax.random.normal, 5),
}


def assert_same(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-6), found, expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", SAMPLERS)
def test_same_draws_under_each_transformation(key, name):
    sampler, keys, values = SAMPLERS[name], jax.random.split(key, 2), jnp.array([1.0, 3.0])
    with jax.numpy_rank_promotion("raise"):
        plain = jax.tree.map(lambda *xs: np.stack(xs), *map(sampler, keys, values))
        # With a batch size, map is a scan over a vmap.
        doubled = (jnp.tile(keys, 2), jnp.tile(values, 2))
        mapped = jax.lax.map(lambda args: sampler(*args), doubled, batch_size=2)
    assert_same(jax.tree.map(lambda x: x[2:], mapped), plain)


@pytest.mark.parametrize("name", [name for name in SAMPLERS if name != "dp"])
def test_float32_input_stays_float32_under_x64(key, x64, name):
    shapes = jax.eval_shape(SAMPLERS[name], key, np.float32(2))
    assert {str(leaf.dtype) for leaf in jax.tree.leaves(shapes)} <= {"float32", "int32"}


@pytest.mark.parametrize("batch", [(0,), (2, 0), (1,), (3, 3)])
def test_batches_that_are_empty_or_as_long_as_the_event(key, batch):
    rates, chains = np.ones(batch), np.broadcast_to(A, (*batch, 3, 3))

    def draw():
        options = {"sample_shape": (3,)}
        return [
            gem.sample(key, rates, 3, discount=0.5, **options),
            crp.sample(key, rates, 3, discount=0.5, **options),
            markov.sample(key, np.eye(3) + chains / 4, 3, **options),
            msb.sample(key, chains, **options).measure,
            msb.sample_counts(key, chains, 3, **options),
            msb.sample_poisson(key, chains, np.arange(3), **options)[..., None].repeat(3, -1),
            *msb.sample_sticks(key, chains, 3, **options),
        ]

    assert {result.shape for result in jax.eval_shape(draw)} == {(3, *batch, 3)}
    assert gem.num_sticks(rates) == (21 if rates.size else 1)


def test_an_array_already_used_in_float32():
    generator = A.copy()
    narrow = jax.jit(lambda x: x * generator)
    narrow(1.0)
    with jax.enable_x64(True):
        assert generators.stationary(generator).dtype == np.float64


def test_keys_of_every_kind():
    assert_same(gem.sample(jax.random.PRNGKey(1), 2.0, 4), gem.sample(jax.random.key(1), 2.0, 4))
    keys = jax.random.split(jax.random.key(1, impl="rbg"))
    assert gem.sample(keys[0], 2.0, 4)[0] != gem.sample(keys[1], 2.0, 4)[0]
    with pytest.raises(ValueError, match="single key"):
        gem.sample(keys, 2.0, 4)
