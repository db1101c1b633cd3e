import jax
import jax.numpy as jnp
import numpy as np
import pytest

from msb_jax import generators, msb
from tests.exact import (
    A_STATIONARY,
    DICE,
    MISPRINTED_DICE,
    MISPRINTED_STATIONARY,
    A,
    with_diagonal,
)

TWO_PAIRS = np.kron(np.eye(2), [[-1, 1], [1, -1]])
BAD = {
    "two classes": (TWO_PAIRS, r"classes \{0, 1\}, \{2, 3\}"),
    "absorbing": ([[-3, 3], [0, 0]], "state 1 is absorbing"),
    "transient": ([[-1, 1, 0], [0, -1, 1], [0, 1, -1]], r"never leaves the states \{1, 2\}"),
    "transposed": ([[-1, 2], [1, -2]], "transpose"),
    "negative": ([[1, -1], [1, -1]], r"generator\[0, 1\] is -1"),
    "nan": ([[-1, 1], [np.nan, -1]], r"generator\[1, 0\] is nan"),
    "nan diagonal": ([[-1, 1], [1, np.nan]], r"generator\[1, 1\] is nan"),
    "infinite": ([[-np.inf, np.inf], [1, -1]], r"generator\[0, 1\] is inf"),
    "transition": ([[0.9, 0.1], [0.4, 0.6]], "is a transition matrix"),
    "no diagonal": ([[0, 2], [3, 0]], "from_rates"),
}


@pytest.mark.parametrize(
    ("generator", "law"),
    [(A, A_STATIONARY), (DICE, np.full(6, 1 / 6)), (MISPRINTED_DICE, MISPRINTED_STATIONARY)],
)
def test_stationary(dtype, generator, law):
    found = generators.stationary(generator)
    assert found.dtype == dtype
    np.testing.assert_allclose(found, law, atol=1e-7 if dtype == "float32" else 6e-9)


def test_stationary_of_a_nearly_reducible_chain():
    rates = [[0, 1, 0, 0], [1, 0, 1e-8, 0], [0, 2e-8, 0, 1], [0, 0, 1, 0]]
    law = generators.stationary(generators.from_rates(rates))
    np.testing.assert_allclose(law, [1 / 3, 1 / 3, 1 / 6, 1 / 6], rtol=1e-6)


def test_stationary_across_a_valley_deeper_than_float32():
    up = np.array([0.01] * 30 + [100.0] * 30)
    law = generators.stationary(generators.from_rates(np.diag(up, 1) + np.diag(np.ones(60), -1)))
    np.testing.assert_allclose(
        law[np.array([0, 1, -2, -1])], [0.495, 0.00495, 0.00495, 0.495], 2e-4
    )


@pytest.mark.parametrize("size", [2, 33, 100])
def test_stationary_of_dense_chains(x64, size):
    generator = with_diagonal(np.random.default_rng(size).exponential(size=(2, size, size))[0] ** 3)
    law = generators.stationary(generator)
    np.testing.assert_allclose(law @ generator, 0, atol=1e-12)
    np.testing.assert_allclose(law.sum(), 1)


def test_stationary_gradient_even_at_a_zero_rate(x64):
    def first(rates):
        return generators.stationary(generators.from_rates(rates))[0]

    steps = 1e-7 * np.eye(9).reshape(9, 3, 3)
    expected = [(first(A + step) - first(A)) / 1e-7 for step in steps]
    np.testing.assert_allclose(jax.grad(first)(A.copy()).ravel(), expected, atol=1e-6)


def test_builders():
    assert generators.path(1, 3.0).tolist() == generators.cycle(1, 3.0).tolist() == [[0]]
    np.testing.assert_array_equal(generators.cycle(2, 3.0), generators.path(2, 3.0))
    np.testing.assert_array_equal(jnp.diag(generators.cycle(5, 3.0)), -6)
    rows, columns = np.asarray(generators.path(2, 1.5)), np.asarray(generators.path(3, 1.5))
    expected = np.kron(rows, np.eye(3)) + np.kron(np.eye(2), columns)
    np.testing.assert_array_equal(generators.grid((2, 3), 1.5), expected)
    np.testing.assert_array_equal(generators.path(3, [1.0, 1.5])[1], columns)
    law = np.array([0.2, 0.3, 0.5])
    np.testing.assert_allclose(generators.dirichlet(4 * law), 4 * (law - np.eye(3)), rtol=1e-6)
    walk = generators.from_graph([[0, 1, 0], [1, 0, 2], [0, 2, 0]], 3.0, stationary=10 * law)
    np.testing.assert_allclose(generators.stationary(walk), law, rtol=1e-6)
    np.testing.assert_allclose(walk[1, 2], 6 * np.sqrt(0.5 / 0.3), rtol=1e-6)


def test_builders_refuse_bad_input():
    with pytest.raises(ValueError, match="rate must be positive"):
        generators.path(3, -1.0)
    with pytest.raises(ValueError, match="symmetric"):
        generators.from_graph([[0, 1], [2, 0]], 1.0, stationary=[0.5, 0.5])
    with pytest.raises(ValueError, match="each of the 2 states"):
        generators.from_graph([[0, 1], [1, 0]], 1.0, stationary=[1, 1, 1])
    with pytest.raises(ValueError, match=r"concentration\[1\] is 0"):
        generators.dirichlet([1, 0])


def test_reverse():
    expected = A.T * A_STATIONARY / A_STATIONARY[:, None]
    np.testing.assert_allclose(generators.reverse(A), expected, rtol=2e-6)
    np.testing.assert_allclose(generators.reverse(generators.reverse(A)), A, rtol=2e-6)


def test_transition():
    np.testing.assert_allclose(generators.transition(A, 4.0), np.eye(3) + A / 4, rtol=1e-6)
    assert generators.transition(DICE, 15)[0, 0] >= 0
    with pytest.raises(ValueError, match="largest exit rate, 15, but it is 14"):
        generators.transition(DICE, 14)
    assert np.isnan(jax.jit(generators.transition)(DICE, 14.0)).all()


@pytest.mark.parametrize(
    "generator",
    [[[-0.3, 0.1, 0.2], [1, -2, 1], [1, 1, -2]], np.array([[-1, 1], [2, -2]]), [[0]]],
)
def test_ordinary_spellings_are_accepted(key, generator):
    assert generators.check(generator).dtype == np.float32
    np.testing.assert_allclose(msb.sample(key, generator).measure.sum(), 1, rtol=1e-6)


@pytest.mark.parametrize("case", BAD)
def test_bad_generators_are_refused(key, case):
    generator, message = BAD[case]
    uses = [generators.check, generators.stationary, msb.mean, lambda g: msb.sample(key, g)]
    for use in [*uses, lambda g: jax.jit(lambda: msb.sample(key, g))()]:
        with pytest.raises(ValueError, match=message):
            use(generator)


def test_the_faulty_member_of_a_batch_is_named():
    with pytest.raises(ValueError, match=r"generator\[1\] is not irreducible"):
        generators.check(np.stack([generators.path(4, 1.0), TWO_PAIRS]))


@pytest.mark.parametrize("shape", [(2, 3), (3,), (0, 0)])
def test_shape_is_checked_even_when_traced(shape):
    with pytest.raises(ValueError, match="square matrix, but its shape is"):
        jax.jit(generators.check)(jnp.zeros(shape))


@jax.jit
def traced_uses(key, generator):
    counts = np.ones(len(generator))
    floats = [generators.stationary(generator), generators.reverse(generator)]
    floats += [msb.sample(key, generator).measure, msb.sample_sticks(key, generator, 3).weights]
    floats += [msb.covariance(generator), msb.log_moment(generator, counts)]
    return floats, msb.sample_counts(key, generator, 5)


@pytest.mark.parametrize("case", [case for case in BAD if case != "transient"])
def test_bad_traced_generators_give_nan(key, case):
    floats, counts = traced_uses(key, jnp.array(BAD[case][0], float))
    assert all(np.isnan(value).all() for value in floats)
    assert (counts == -1).all()
