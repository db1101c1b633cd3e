"""Joint-distribution (Geweke) tests of each move.

A latent is drawn from its prior and data from the latent, so the latent follows its posterior. A
right move then changes no expectation. Each test repeats with a ratio raised to a wrong power.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from msb_jax import crp, markov, msb
from msb_jax.inference.moves import blocks, metropolis, paths, seating, tails, walk, zigzags
from msb_jax.inference.moves.chain import Chain
from msb_jax.inference.moves.stretch import Stretch
from tests.exact import A, assert_mean, with_diagonal

DRAWS = 20_000
UNEVEN = with_diagonal([[0, 6, 0, 0.2], [1, 0, 2, 0], [0, 0.5, 0, 3], [4, 0, 1, 0]])


def check(monkeypatch, statistics, move, latents):
    """``move(latents, power)`` is right when the power is 1. Acceptance ratios get it too."""
    accepts = metropolis.accepts

    @jax.jit
    def changes(latents, power):
        monkeypatch.setattr(metropolis, "accepts", lambda u, ratio: accepts(u, power * ratio))
        change = statistics(move(latents, power)) - statistics(latents)
        return jnp.where(jnp.abs(change) < 1e-4, 0, change)  # rounding is not a change

    right = np.asarray(changes(latents, 1.0))
    assert np.mean(right != 0, axis=0).max() > 0.25  # a move that never moves is invariant too
    assert_mean(right, 0)
    with pytest.raises(AssertionError):
        assert_mean(changes(latents, 0.7), 0)


@pytest.fixture(scope="module")
def prior_walks():
    @jax.jit
    def draw(key):
        chain = Chain.of(jnp.asarray(UNEVEN, float))
        chains, tables = jax.tree.map(
            lambda x: jnp.repeat(x[None], DRAWS, 0), (chain, chain.tables())
        )
        shape = (DRAWS, 120)
        empty = walk.Walk(jnp.zeros(shape, int), jnp.ones(shape), jnp.zeros(DRAWS, int))
        walks = tails.update(key, empty, chains, tables, lambda x: 0 * x[:, 0], 1)
        return walks, chains, tables, jax.vmap(walk.measure)(walks, chains)

    return draw(jax.random.key(1))


def test_a_walk_gives_the_msb_measure(prior_walks):
    measures = np.asarray(prior_walks[-1])
    mean = np.asarray(msb.mean(UNEVEN))
    assert_mean(measures, mean)
    assert_mean((measures - mean)[:, None] * (measures - mean)[..., None], msb.covariance(UNEVEN))


@pytest.mark.parametrize("name", ["tails", "blocks", "zigzags"])
def test_moves_of_a_walk(key, monkeypatch, prior_walks, name):
    walks, chains, tables, measures = prior_walks
    measures = np.asarray(measures, float)
    counts = np.random.default_rng(0).multinomial(5, measures / measures.sum(1, keepdims=True))

    def likelihood(measures):
        return (counts * jnp.log(measures)).sum(-1)

    def statistics(walks):
        measures = jax.vmap(walk.measure)(walks, chains)
        first = jax.nn.one_hot(walks.states[:, :2], 4).reshape(DRAWS, -1)
        noise = walks.noise[:, :6]
        columns = [likelihood(measures), jnp.log(measures), walks.length, first, noise]
        return jnp.column_stack([*columns, jnp.log(noise), jax.vmap(walk.arrival)(walks, chains)])

    def move(walks, power):
        if name == "zigzags":
            return zigzags.update(key, walks, chains, 6)
        update, repeats = {"tails": (tails.update, 12), "blocks": (blocks.update, 3)}[name]
        return update(key, walks, chains, tables, likelihood, repeats)

    check(monkeypatch, statistics, move, walks)


def test_a_stretch_has_the_density_of_the_walks_that_it_reaches(prior_walks):
    """Then the ratio of densities averages to one over the prior."""

    @jax.jit
    @jax.vmap
    def ratios(walk, chain):
        family = Stretch.of(walk, 4)
        logs = [family.log_prob(jnp.array([0.1, -0.1, 0.2, 0.1]) * x, chain) for x in (0, 1)]
        return jnp.exp(logs[1] - logs[0])

    assert_mean(ratios(*prior_walks[:2]), 1)


@pytest.mark.parametrize("rate", [0.01, 3.0, 1e4])
def test_lengths_are_drawn_from_their_density(rate):
    lengths = walk.Lengths.of(Chain(jnp.eye(3), jnp.full(3, rate), None), 80)
    probs = np.exp(lengths.log_prob(jnp.arange(90)))
    drawn = lengths.sample((jnp.arange(100_000) + 0.5) / 100_000)
    np.testing.assert_allclose(np.bincount(drawn, minlength=90) / 100_000, probs, atol=3e-5)


@pytest.mark.parametrize("rows_interact", [False, True])
def test_moves_of_labels(key, monkeypatch, rows_interact):
    rng, (tables_key, slots_key) = np.random.default_rng(0), jax.random.split(key)
    concentration, discount = jnp.float32(0.7), jnp.float32(0.3)
    tables = crp.sample(tables_key, concentration, 5, discount=discount, sample_shape=DRAWS)
    labels, means = (
        crp.assign_slots(slots_key, tables, 6),
        jnp.asarray(rng.normal(0, 2, (DRAWS, 6))),
    )

    def centres(labels, means):
        return means[labels] + rows_interact * jnp.roll(means[labels], 1)

    data = jax.vmap(centres)(labels, means) + rng.normal(size=(DRAWS, 5))

    def likelihood(labels, means, data):
        return -jnp.sum((data - centres(labels, means)) ** 2) / 2

    def one(labels, power, uniforms, means, data):
        if rows_interact:
            scaled = lambda labels: power * likelihood(labels, means, data)  # noqa: E731
            return seating.sweep(uniforms, labels, scaled, concentration, discount, 6)
        table = -power * (data[:, None] - means) ** 2 / 2
        return seating.sweep_table(uniforms, labels, table, concentration, discount)

    def statistics(labels):
        sizes = jax.vmap(seating.table_sizes, (0, None))(labels, 6)
        fit = jax.vmap(likelihood)(labels, means, data)
        return jnp.column_stack([fit, jnp.sum(sizes > 0, 1), sizes.max(1), labels])

    def move(labels, power):
        return jax.vmap(one, (0, None, 0, 0, 0))(labels, power, rng.random((DRAWS, 6)), means, data)

    check(monkeypatch, statistics, move, labels)


def test_the_density_of_table_sizes_is_the_restaurants():
    labels, parameters = jnp.array([3, 3, 0, 5, 3, 0]), jnp.array([[1, 0], [-0.2, 0.6], [1e6, 0.1]])
    ours = [seating.log_prob(seating.table_sizes(labels, 7), *each, 6) for each in parameters]
    theirs = crp.log_prob(labels, parameters[:, 0], discount=parameters[:, 1])
    np.testing.assert_allclose(np.diff(ours), np.diff(theirs), atol=1e-4)


@pytest.mark.parametrize("steps_interact", [False, True])
def test_moves_of_a_path(key, monkeypatch, steps_interact):
    transition, initial = jnp.asarray(np.eye(3) + A / 2), jnp.array([0.7, 0.2, 0.1])
    drawn = markov.sample(key, transition, 6, initial_probs=initial, sample_shape=DRAWS)
    logs, keys = (jnp.log(initial), jnp.log(transition)), jax.random.split(key, DRAWS)

    def centres(path):
        return path - steps_interact * jnp.roll(path, 1, -1) / 2

    data = centres(drawn) + np.random.default_rng(0).normal(size=drawn.shape)

    def likelihood(path, data):
        return -jnp.sum((data - centres(path)) ** 2, -1) / 2

    def one(key, path, data, power):
        if steps_interact:
            return paths.sweep(key, path, *logs, lambda path: likelihood(path, data))
        return paths.draw(key, *logs, -power * (data[:, None] - jnp.arange(3)) ** 2 / 2)

    def statistics(path):
        return jnp.column_stack([likelihood(path, data), path, jnp.diff(path) == 1])

    def move(path, power):
        return jax.vmap(one, (0, 0, 0, None))(keys, path, data, power)

    check(monkeypatch, statistics, move, drawn)
