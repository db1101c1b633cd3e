"""Checks that need several devices, which JAX fixes at its start. `test_mesh` runs this program."""

import re
import sys
import warnings

import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from sklearn.exceptions import ConvergenceWarning

from msb_jax import DPMixture, MSBSmoother, crp, distributions, gem, generators, infer, markov, msb
from msb_jax.inference.mixture import chains, shards
from msb_jax.inference.mixture.table import unblocked
from msb_jax.inference.mixture.tallies import tally_labels
from tests.exact import A, assert_mean
from tests.exact_mixtures import BASE, CASES, benchmark_prior
from tests.inference.test_mixture_samplers import start

jax.config.update("jax_num_cpu_devices", 4)
KEY = jax.random.key(0)


def mesh(kind=AxisType.Explicit):
    return jax.make_mesh((2, 2), ("x", "y"), (kind, kind))


def draws():
    shape, law = {"sample_shape": (4000,)}, np.asarray(generators.stationary(A))
    rates, transition = np.array([1.0, 3.0]), np.asarray(generators.transition(A, 9.0))
    cases = [
        (lambda: gem.sample(KEY, rates, 4, **shape), np.asarray(gem.mean(rates, 4))),
        (
            lambda: distributions.GEM(2.0, 4, discount=0.3).sample(KEY, (4000,)),
            np.asarray(gem.mean(2.0, 4, discount=0.3)),
        ),
        (lambda: markov.sample(KEY, transition, 5, **shape), np.full(5, law @ np.arange(len(A)))),
        (lambda: msb.sample(KEY, A, **shape).measure, law),
        (lambda: msb.sample_counts(KEY, A, 7, **shape), 7 * law),
        (
            lambda: msb.sample_sticks(KEY, A, 3, concentration=9.0, **shape).weights,
            np.asarray(gem.mean(9.0, 3)),
        ),
        (lambda: crp.sample(KEY, 1.0, 2, **shape)[:, 1:], [0.5]),
    ]
    for number, (draw, mean) in enumerate(cases):
        with jax.set_mesh(mesh(AxisType.Auto if number % 2 else AxisType.Explicit)):
            found = draw()
        parts = [np.asarray(part.data) for part in found.addressable_shards]
        assert [len(part) for part in parts] == [1000] * 4
        assert len({part.tobytes() for part in parts}) == 4
        assert_mean(np.asarray(found), mean)
    with jax.set_mesh(mesh()):
        assert gem.sample(KEY, 1.0, 4, sample_shape=(6,)).sharding.is_fully_replicated
        paths = markov.sample(KEY, transition, 9, sample_shape=(8,))
        expected = markov.log_prob(np.asarray(paths), transition)
        np.testing.assert_allclose(markov.log_prob(paths, transition), expected, 1e-6)
        slope = jax.grad(lambda x: gem.sample(KEY, x, 4, **shape)[:, 0].mean())(1.0)
    assert slope == pytest.approx(-1 / 4, abs=5 * 0.12 / np.sqrt(4000))  # a slope's sd is 0.11


def rows():
    """Sweeps and split-merge steps make the same draws, with gaps and uneven shares of rows."""
    family, data, _ = CASES["gaussian"]
    data = np.vstack([data + shift for shift in range(5)])
    with jax.enable_x64(True):
        team, table, model = start(
            data, family, "conditional", np.zeros((8, 25), int), learn=True, slots=32
        )
        one, info = chains.advance(team, table, model, 60)
        spread = shards.spread(table, jax.devices())
        four, same = chains.advance(team, spread, model, 60)
        arguments = (team.seeds, shards.place(team.state, spread), spread, 0, 1)
        text = (
            chains._run.lower(chains._sweeps, model, shards.mesh_of(spread), *arguments)
            .compile()
            .as_text()
        )
    exchanged = re.findall(r"= (\w+\[[\d,]*\])\S* (?:all-|collective-|reduce-scatter)", text)
    assert set(exchanged) == {"f64[12,32]", "s32[4]"}, (
        exchanged
    )  # the sums, and each device's count of rows
    assert np.asarray(spread.num_rows).tolist() == [8, 8, 8, 1]
    np.testing.assert_array_equal(*(t.state.labels.reshape(8, -1)[:, :25] for t in (one, four)))
    np.testing.assert_allclose(four.state.sums, one.state.sums, atol=1e-6)
    np.testing.assert_allclose(same.log_evidence, info.log_evidence, 1e-6)
    state = jax.tree.map(lambda x: x[0], four.state)
    arguments = (unblocked(state.filled), table.weights.ravel(), state.labels.ravel())
    np.testing.assert_allclose(
        tally_labels(state.family, *arguments, state.sums.shape[1]), state.sums, atol=1e-9
    )


def estimators():
    warnings.simplefilter("ignore", ConvergenceWarning)
    X = np.tile(BASE, (60, 1))
    X += np.random.default_rng(0).normal(0, 0.1, X.shape)
    options = {"num_warmup": 20, "num_samples": 20, "num_chains": 4}
    for method, count in [("collapsed", 200), ("conditional", 3000), ("variational", len(X))]:
        mixture = DPMixture(benchmark_prior(2), 1.0, method, **options)
        expected, labels = mixture.fit(X[:count]).score_samples(X[:9]), mixture.labels_
        with jax.set_mesh(mesh()):
            np.testing.assert_allclose(mixture.fit(X[:count]).score_samples(X[:9]), expected, 1e-6)
        np.testing.assert_array_equal(mixture.labels_, labels)


def particles():
    counts, generator = [9, 0, 14, 3, 20, 1], generators.path(6, 5.0)
    options = {"method": "monte_carlo", "num_draws": 400}
    exact = infer.msb_posterior(KEY, generator, counts).mean
    with jax.set_mesh(mesh()):
        found = infer.msb_posterior(KEY, generator, counts, **options)
        assert MSBSmoother(rate=5.0).fit(counts).probabilities_ == pytest.approx(exact, abs=0.01)
    assert np.all(np.abs(found.mean - exact) < 5 * found.mean_error)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
