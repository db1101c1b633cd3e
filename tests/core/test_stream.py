from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import special, stats

from msb_jax._core import alias
from msb_jax._core.binomial import binomial
from msb_jax._core.gamma import log_gamma
from msb_jax._core.numerics import sum_before
from msb_jax._core.series import log, one_minus_exp
from msb_jax._core.stream import Stream, to_index, to_uniform
from tests.exact import assert_law, assert_mean


def test_cipher_is_the_threefry_of_jax(key):
    counters = jax.random.bits(key, (2, 500))
    expected = threefry_2x32(jax.random.key_data(key), counters.ravel())
    np.testing.assert_array_equal(jnp.concatenate(Stream.of(key).encrypt(*counters)), expected)


def test_a_retry_under_one_seed_is_no_attempt_under_another():
    streams = [Stream.of(jax.random.key(seed)) for seed in range(64)]
    attempts = [stream.retry(jnp.uint32(number)) for stream in streams for number in range(8)]
    assert len({tuple(map(int, stream)) for stream in attempts}) == len(attempts)


def test_block_keeps_every_bit(key):
    # Thousands of these words look like NaNs or subnormals on their way through a complex number.
    stream = Stream.of(key)
    block = jax.jit(lambda lane: stream.block(lane, (999, 1001), "float32"))(jnp.int32(3))
    expected = jnp.concatenate(stream.encrypt(3, jnp.arange(500_000)))
    np.testing.assert_array_equal(block.ravel(), expected[:-1])


def test_uniforms_exclude_both_ends(dtype):
    kind = np.dtype(dtype.replace("float", "uint"))
    ends = to_uniform(jnp.array([0, np.iinfo(kind).max], kind))
    assert 0 < ends[0] < 1e-9
    assert 1 - 1e-7 < ends[1] < 1


def test_indices_are_the_high_half_of_a_product(key, dtype):
    words = Stream.of(key).words(0, jnp.arange(600), dtype).at[0].set(0)
    words = jnp.append(words, ~words[:1])
    for count in (1, 7, 65_537, 2**31 - 1):
        expected = [word * count >> 8 * words.itemsize for word in words.tolist()]
        assert to_index(words, jnp.array(count)).tolist() == expected


def test_normal(key, dtype):
    assert_law(Stream.of(key).normal(0, jnp.arange(200_000), dtype), stats.norm())


def test_log_gamma(key, dtype):
    draw = jax.jit(partial(log_gamma, Stream.of(key)))
    for shape in [0.05, 0.7, 3.0, 400.0, 1e6]:
        assert_law(draw(0, jnp.arange(100_000), jnp.array(shape, dtype)), stats.loggamma(shape))


@pytest.mark.parametrize("shape", [0.3, 30.0])
def test_log_gamma_gradient(key, shape):
    draw = jax.jit(jax.jacfwd(partial(log_gamma, Stream.of(key)), 2))
    assert_mean(draw(0, jnp.arange(50_000), jnp.array(shape)), special.polygamma(1, shape))


def test_binomial(key, dtype):
    draw, spread = jax.jit(binomial), np.random.default_rng(0).random(200_000)
    cases = [(0, 0.3), (5, 1), (19, 0.5), (20, 0.5), (1000, 0.995), (2**24, 1e-7), (2**24, 0.4)]
    for turn, case in enumerate(cases):
        trials, chance = (np.full(len(spread), x, dtype) for x in case)
        counts = np.asarray(draw(Stream.of(key), jnp.int32(turn), trials, chance), float)
        law = stats.binom(case[0], float(chance[0]))
        assert_law(law.cdf(counts - 1) + spread * law.pmf(counts), stats.uniform())


@pytest.mark.parametrize("size", [1, 2, 64, 300])
def test_alias_tables_hold_their_probabilities(dtype, size):
    rng = np.random.default_rng(size)
    probs = np.vstack(
        [rng.dirichlet(np.full(size, 0.05), 8), np.eye(size)[-1], np.ones(size) / size]
    )
    table = np.asarray(jax.jit(alias.build)(jnp.asarray(probs, dtype)))
    width = table.shape[1]
    other, keeps = (
        (table % width).astype(int),
        (table // width) / (2.0 ** (8 * table.itemsize) / width),
    )
    implied = keeps / width
    np.add.at(implied, (np.arange(len(probs))[:, None], other), (1 - keeps) / width)
    assert not implied[:, size:].any()
    assert not implied[:, :size][probs == 0].any()
    np.testing.assert_allclose(implied[:, :size], probs, rtol=1e-4, atol=2.0**-31)


def test_spare_uniform_is_independent_of_the_outcome(key, dtype):
    table = alias.build(jnp.array([[0.002, 0.3, 0.1, 0.098, 0.5]], dtype))
    words = Stream.of(key).words(0, jnp.arange(1_000_000), dtype)
    outcomes, spare = np.asarray(alias.draw(table, 0, words)), alias.spare_uniform(table, words)
    for outcome in range(5):
        assert_law(np.asarray(spare)[outcomes == outcome], stats.uniform())


@pytest.mark.parametrize("length", [1, 32, 33, 1500])
def test_sum_before(length):
    x = np.random.default_rng(0).random((3, length), np.float32)
    expected = np.cumsum(x, -1, dtype=float) - x
    np.testing.assert_allclose(jax.jit(sum_before)(x), expected, rtol=2e-6)
    np.testing.assert_allclose(jax.jit(lambda x: sum_before(x, -2))(x.T), expected.T, rtol=2e-6)


def test_log(dtype):
    x = np.append(np.logspace(-37, 37, 4000), 1 + np.linspace(-0.4, 0.5, 4000)).astype(dtype)
    expected = np.log(x.astype(np.longdouble))
    np.testing.assert_allclose(log(jnp.asarray(x)), expected, rtol=3 * np.finfo(dtype).eps)


def test_one_minus_exp(dtype):
    x = -np.logspace(-20, 3, 2000).astype(dtype)
    np.testing.assert_allclose(one_minus_exp(x), -np.expm1(x), rtol=8 * np.finfo(dtype).eps)
