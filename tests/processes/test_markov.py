import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from msb_jax import markov
from tests.exact import A_STATIONARY, LEVEL, A, assert_frequencies, assert_mean

Q = np.eye(3) + A / 2.5
PATHS = np.array(list(itertools.product(range(3), repeat=4)))


def path_probs(initial):
    return np.asarray(initial)[PATHS[:, 0]] * Q[PATHS[:, :-1], PATHS[:, 1:]].prod(1)


@pytest.mark.parametrize("initial", [None, [0.0, 0.9, 0.1]])
def test_paths_follow_their_exact_law(key, dtype, initial):
    probs = path_probs(A_STATIONARY if initial is None else initial)
    paths = markov.sample(key, Q, 4, initial_probs=initial, sample_shape=(200_000,))
    assert paths.dtype == np.int32
    assert_frequencies(paths, PATHS, probs)
    found = np.exp(markov.log_prob(PATHS, Q, initial_probs=initial))
    np.testing.assert_allclose(found, probs, rtol=1e-5)


def test_one_long_path(key):
    path = np.asarray(markov.sample(key, Q, 300_001))
    for state in range(3):
        assert_frequencies(path[1:][path[:-1] == state], range(3), Q[state])


def test_a_rare_transition_among_many_states(key):
    # Half of the states are rare, so that 2e7 steps count 1e4 such transitions.
    row = np.where(np.arange(1000) % 2, 1e-6, (1 - 500e-6) / 500)
    paths = markov.sample(
        key, np.tile(row, (1000, 1)), 1000, initial_probs=row, sample_shape=(20_000,)
    )
    counts = np.bincount(np.asarray(paths).ravel(), minlength=1000)
    assert stats.binomtest(int(counts[1::2].sum()), paths.size, 500e-6).pvalue > LEVEL
    assert stats.chisquare(counts, row * paths.size).pvalue > LEVEL


def test_batches_broadcast(key):
    transitions = np.stack([Q, np.roll(np.eye(3), 1, 1)])[:, None]
    paths = markov.sample(key, transitions, 2, initial_probs=np.eye(3), sample_shape=(4000,))
    assert paths.shape == (4000, 2, 3, 2)
    assert (paths[..., 0] == np.arange(3)).all()
    assert_mean(np.eye(3)[paths[..., 1]], transitions[:, 0])


def test_log_prob_gradient_includes_the_stationary_law(x64):
    def log_prob(p):  # mu[0] = 0.5 / (p + 0.5)
        return markov.log_prob([0, 1], jnp.array([[1 - p, p], [0.5, 0.5]]))

    np.testing.assert_allclose(jax.grad(log_prob)(0.2), 1 / 0.2 - 1 / 0.7)


def test_impossible_paths():
    assert (markov.log_prob([[0, 2], [0, 3], [-1, 0], [0.5, 0]], Q) == -np.inf).all()
    assert markov.log_prob([0, 2**32], Q) == -np.inf


def test_bad_input(key):
    with pytest.raises(ValueError, match="Pass initial_probs"):
        markov.sample(key, np.eye(2), 3)
    with pytest.raises(ValueError, match="transpose"):
        markov.sample(key, Q.T, 3)
    with pytest.raises(ValueError, match="initial_probs must sum to 1"):
        markov.sample(key, Q, 3, initial_probs=[1, 1, 1])
    with pytest.raises(ValueError, match=r"transition\[0, 0\] is -2"):
        markov.sample(key, A, 3)
    with pytest.raises(TypeError, match="static"):
        jax.jit(markov.sample)(key, Q, 3)
    for bad in (Q.T, np.eye(3), A):
        assert (jax.jit(markov.sample, static_argnums=2)(key, bad, 3) == -1).all()


def test_a_step_function_sees_current_values(key):
    settings = {}

    def step(key, n):
        return n + settings["stride"]

    def initial(key):
        return 0

    for stride in (1, 5):
        settings["stride"] = stride
        assert markov.simulate(key, step, initial, 2).tolist() == [0, stride]


def test_a_step_function_with_a_pytree_state(key):
    def step(key, state):
        return {"x": jax.random.categorical(key, jnp.log(Q)[state["x"]]), "time": state["time"] + 1}

    def initial(key):
        return {"x": jax.random.categorical(key, np.log(A_STATIONARY)), "time": jnp.zeros(2)}

    paths = markov.simulate(key, step, initial, 4, sample_shape=(50_000,))
    assert_frequencies(paths["x"], PATHS, path_probs(A_STATIONARY))
    assert paths["time"].shape == (50_000, 4, 2)
    assert paths["time"][0, :, 0].tolist() == [0, 1, 2, 3]
