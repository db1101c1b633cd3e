import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from msb_jax import gem, generators, markov, msb
from tests.exact import (
    A_STATIONARY,
    DICE,
    MISPRINTED_DICE,
    A,
    assert_frequencies,
    assert_law,
    assert_mean,
    compositions,
    with_diagonal,
)


def assert_moments(measures, generator, first_state=None):
    """Every moment up to the third, which tells a chain from its time reversal."""
    powers = np.vstack([compositions(total, len(generator)) for total in (1, 2, 3)])
    exact = np.exp(msb.log_moment(generator, powers, first_state=first_state))
    measures = np.asarray(measures, float)
    assert_mean(np.stack([(measures**k).prod(-1) for k in powers], -1), exact)


def measure_of(sticks, num_states):
    return np.stack([(sticks.weights * (sticks.atoms == x)).sum(-1) for x in range(num_states)], -1)


def test_non_reversible_draws_and_their_first_states(key, dtype):
    measure, first = msb.sample(key, A, sample_shape=(400_000,))
    assert (measure.dtype, first.dtype) == (dtype, np.int32)
    np.testing.assert_allclose(measure.sum(-1), 1, atol=4 * np.finfo(dtype).eps)
    assert_moments(measure, A)
    assert_frequencies(first, range(3), A_STATIONARY)
    for state in range(3):
        assert_moments(np.asarray(measure)[first == state], A, state)
    with pytest.raises(AssertionError):
        assert_moments(measure, generators.reverse(A))


def test_draws_are_independent(key):
    centred = (
        np.asarray(msb.sample(key, A, sample_shape=(400_000,)).measure[:, 0]) - A_STATIONARY[0]
    )
    spectrum = np.abs(np.fft.rfft(centred / centred.std())) ** 2
    correlations = np.fft.irfft(spectrum)[1:200_000] / len(centred)
    assert np.abs(correlations).max() < 7 / np.sqrt(len(centred))


@pytest.mark.parametrize("generator", [DICE, MISPRINTED_DICE], ids=["dice", "misprinted"])
def test_dice(key, generator):
    assert_moments(msb.sample(key, generator, sample_shape=(50_000,)).measure, generator)


def test_batches_of_generators_and_first_states(key):
    batch = np.stack([A, 10 * A.T - np.diag(10 * A.sum(0))])[:, None]
    measure, first = msb.sample(key, batch, first_state=np.arange(3), sample_shape=(20_000,))
    assert (first == np.arange(3)).all()
    assert_mean(measure, np.linalg.inv(np.eye(3) - batch[:, 0]))


@pytest.mark.parametrize("theta", [None, 2.0, 7.0])
def test_the_law_does_not_depend_on_theta(key, theta):
    count = gem.num_sticks(theta or 2.0)
    sticks = msb.sample_sticks(key, A, count, concentration=theta, sample_shape=(100_000,))
    assert_mean(sticks.weights[:, 0], 1 / (1 + (theta or 2.0)))
    assert_moments(measure_of(sticks, 3), A)


def test_the_dirichlet_generator_gives_a_dirichlet(key):
    alpha = np.array([0.6, 2.0, 5.0])
    measure = msb.sample(key, generators.dirichlet(alpha), tol=1e-12, sample_shape=(100_000,))[0]
    assert_law(measure[:, 0], stats.beta(0.6, 7))
    assert_law(measure[:, 1] / measure[:, 1:].sum(-1), stats.beta(2, 5))


@pytest.mark.parametrize(("scale", "count"), [(0.2, 50_000), (3e4, 150)])
def test_two_states_give_a_beta_at_any_rate(key, scale, count):
    generator = generators.from_rates([[0, 3 * scale], [7 * scale, 0]])
    measure = msb.sample(key, generator, sample_shape=(count,)).measure
    assert_law(measure[:, 0], stats.beta(7 * scale, 3 * scale))


def test_a_briefly_visited_state_keeps_its_tiny_mass(key):
    generator = generators.from_rates([[0, 2], [1e10, 0]])
    assert_law(
        msb.sample(key, generator, sample_shape=(20_000,)).measure[:, 1] * 1e10, stats.gamma(2)
    )


def test_counts_follow_the_lattice(key, dtype):
    rows = compositions(5, 3)
    counts = msb.sample_counts(key, A, 5, sample_shape=(100_000,))
    assert counts.dtype == np.int32
    assert_frequencies(counts, rows, np.exp(msb.counts_log_prob(A, rows)))


def test_counts_of_many_observations(key):
    totals = np.array([0, 1, 10**7])
    counts = msb.sample_counts(
        key, generators.dirichlet([2.0, 3.0]), totals, sample_shape=(20_000,)
    )
    assert (counts.sum(-1) == totals).all()
    assert_law(counts[:, 2, 0] / 1e7, stats.beta(2, 3))


@pytest.mark.slow
def test_a_birth_death_chain_on_all_the_natural_numbers(key):
    birth, death, theta = 1.0, 1.5, 3.0

    def initial(key):
        return jax.random.geometric(key, 1 - birth / death) - 1

    def step(key, n):
        u = theta * jax.random.uniform(key)
        return n + (u < birth) - ((u > theta - death) & (n > 0))

    size = 80  # for the exact values only; the mass beyond is 1e-14
    law = stats.geom.pmf(np.arange(size) + 1, 1 - birth / death)
    truncated = with_diagonal(birth * np.eye(size, k=1) + death * np.eye(size, k=-1))
    atoms = markov.simulate(key, step, initial, 30, sample_shape=(50_000,))
    assert_frequencies(atoms[:, -1], range(size), law)
    sticks = msb.simulate_sticks(key, step, initial, theta, 50, sample_shape=(50_000,))
    centred = measure_of(sticks, 4) - law[:4]
    assert_mean(centred, 0)
    assert_mean(centred[:, :, None] * centred[:, None], msb.covariance(truncated)[:4, :4])


def test_memory_does_not_grow_with_the_number_of_jumps(key):
    def scratch(draws):
        sample = jax.jit(lambda g: msb.sample(key, g, sample_shape=(draws,)))
        return sample.lower(DICE).compile().memory_analysis().temp_size_in_bytes

    # The generator is traced, so one program, with this much scratch space, serves every rate.
    assert scratch(1_000_000) < 1_000_000 * 6 * 4 / 4


def test_rates_that_would_take_hours_are_refused(key):
    with pytest.raises(ValueError, match=r"mean exit rate of 1.17e\+13.*msb.covariance"):
        msb.sample(key, 1e12 * DICE)
    with pytest.raises(ValueError, match="draw fewer"):
        jax.jit(lambda: msb.sample(key, 1e4 * DICE, sample_shape=(10**6,)))()
    with pytest.raises(ValueError, match="Lower the rates"):
        msb.sample_counts(key, 1e12 * DICE, 10)
    draw = jax.jit(msb.sample)(key, np.stack([DICE, 1e12 * DICE]))
    assert np.isnan(draw.measure).tolist() == [[False] * 6, [True] * 6]
    assert draw.first_state[1] == -1


def test_bad_input(key):
    with pytest.raises(ValueError, match="first_state must be from 0 to 2"):
        msb.sample(key, A, first_state=3)
    with pytest.raises(ValueError, match="tol must be between"):
        msb.sample(key, A, tol=0)
    with pytest.raises(ValueError, match="largest exit rate, 2,"):
        msb.sample_sticks(key, A, 5, concentration=1.0)
    for total in (-1, 2.5, 2**24 + 1):
        with pytest.raises(ValueError, match="total_count must be"):
            msb.sample_counts(key, A, total)
    with pytest.raises(TypeError, match="no pathwise gradient"):
        jax.jacfwd(lambda rate: msb.sample(key, rate * jnp.asarray(A)).measure)(1.0)
    assert np.isnan(jax.jit(lambda x: msb.sample(key, A, first_state=x))(3).measure).all()
