"""What a GPU would run: lowered for CUDA and read, and run on the CPU in the GPU's layouts."""

import math
import re
from contextlib import contextmanager
from functools import partial

import jax
import numpy as np
import numpyro
import pytest

from msb_jax import crp, families, gem, generators, infer, markov, msb
from msb_jax.distributions import MarkovStickBreaking
from msb_jax.inference.mixture import chains, gibbs, responsibilities
from msb_jax.inference.mixture.state import Model
from msb_jax.inference.mixture.table import Table
from msb_jax.inference.mixture.tallies import coefficients, most_gaps
from msb_jax.inference.msb import bridges, levels, visits
from tests.exact import A, assert_mean
from tests.exact_mixtures import CASES
from tests.inference.test_mixture_samplers import start
from tests.kernel.test_interface import Y, mixture
from tests.processes.test_transforms import SAMPLERS

TRANSITION = np.eye(len(A)) + A / 9


@contextmanager
def as_if_on_a_gpu():
    """JAX keeps traces apart by their default device, so these meet no CPU's."""
    with pytest.MonkeyPatch.context() as patch, jax.default_device("cpu"):
        patch.setattr("msb_jax._core.fusion._platform", lambda: "gpu")
        yield


def for_cuda(function, *arguments):
    """The program, which must stay on the device and multiply at full precision; and its loops."""
    with as_if_on_a_gpu():
        traced = jax.jit(function).trace(*arguments)
    text = traced.lower(lowering_platforms=("cuda",)).as_text()
    assert not re.search(r"callback|infeed|outfeed|stablehlo\.(send|recv)", text)
    assert all("HIGHEST" in line for line in text.splitlines() if "dot_general" in line)
    return text, traced.jaxpr.jaxpr


def turns(jaxpr):
    """The steps that loops of a known length take one after another."""
    total = 0
    for equation in jaxpr.eqns:
        inner = [x for x in jax.tree.leaves(equation.params) if hasattr(x, "eqns")]
        steps = sum(turns(getattr(x, "jaxpr", x)) for x in inner)
        total += equation.params["length"] * max(steps, 1) if "length" in equation.params else steps
    return total


def widest(text, operation):
    """The most numbers that one such operation works on."""
    shapes = re.findall(rf"stablehlo\.{operation}\b.*tensor<((?:\d+x)+)\w+>", text)
    return max(math.prod(map(int, shape.split("x")[:-1])) for shape in shapes)


@pytest.mark.parametrize("name", SAMPLERS)
def test_samplers_stay_on_the_device_at_full_precision(key, name):
    assert "stablehlo.xor" in for_cuda(SAMPLERS[name], key, np.float32(2))[0]


LARGE = {
    "many sticks": lambda key: gem.sample(key, 1e6, 10**7),
    "many draws": lambda key: gem.sample(key, 2.0, 10, sample_shape=(10**6,)),
    "discounted": lambda key: gem.sample(key, 2.0, 10**7, discount=0.3),
    "a long path": lambda key: markov.sample(key, TRANSITION, 10**7),
    "many paths": lambda key: markov.sample(key, TRANSITION, 100, sample_shape=(10**6,)),
    "a large restaurant": lambda key: crp.sample(key, 2.0, 10**7, discount=0.3),
    "many measures": lambda key: msb.sample(key, A, sample_shape=(10**6,)),
}


@pytest.mark.parametrize("name", LARGE)
def test_large_draws_fill_the_device(key, name):
    text, jaxpr = for_cuda(LARGE[name], key)
    assert widest(text, "xor") >= 10**6
    assert turns(jaxpr) <= 5 * math.isqrt(10**7)


def large_chains(family, rows, collapsed):
    family = family.for_data(rows)
    table = Table.of(rows, np.ones(rows.shape[1]), family, 512)
    model = Model(collapsed, 0.1, True, False, most_gaps(family, rows))
    labels, seeds = np.zeros((2, rows.shape[1]), int), np.ones((2, 2), np.uint32)
    return chains.start(seeds, labels, table, [(family, 1.0)] * 2, model, 16), table, model


@pytest.mark.parametrize("step", [gibbs.step, gibbs.rearrange])
@pytest.mark.parametrize("collapsed", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_mixture_steps_take_many_blocks_and_all_chains_at_once(x64, step, collapsed):
    rows = np.random.default_rng(0).normal(size=(2, 2**17))
    rows[0, 0] = np.nan
    family = families.Gaussian(0.0, 0.1, 5.0, 0.5, learn_prior=True)
    team, table, model = large_chains(family, rows, collapsed)
    text, jaxpr = for_cuda(partial(step, model=model), team.seeds, 0, team.state, table)
    assert widest(text, "xor") >= 2 * 2**17
    assert turns(jaxpr) < 20


def test_the_variational_step_takes_many_blocks_at_once(x64):
    rows = np.random.default_rng(0).normal(size=(2, 2**17))
    team, table, _ = large_chains(families.Gaussian(0.0, 0.1, 5.0, 0.5), rows, False)
    state = jax.tree.map(lambda x: x[0], team.state)
    slots = (coefficients(state.sums[1:]), np.zeros(16), np.zeros(16, np.int32))
    visit = partial(responsibilities._visit, most_gaps=0)
    assert widest(for_cuda(visit, state.family, *slots, table, 0, 256)[0], "exponential") >= 2**21


@pytest.mark.slow
def test_the_layouts_of_a_gpu_give_the_same_draws(key):
    def draw():
        cycle = np.roll(np.eye(5), 1, 1)  # whose walks from different states never meet
        paths = [
            markov.sample(key, transition, 999, sample_shape=(3,))
            for transition in (TRANSITION, np.stack([cycle, 0.5 * cycle + 0.1]))
        ]
        return *paths, crp.sample(key, 3.0, 500, discount=0.4, sample_shape=(3,))

    expected = draw()
    with as_if_on_a_gpu():
        jax.tree.map(np.testing.assert_array_equal, draw(), expected)
        weights = gem.sample(key, 2.0, 40, discount=0.2, sample_shape=(4000,))
        measures = msb.sample(key, A, sample_shape=(4000,)).measure
    assert_mean(weights[:, :5], gem.mean(2.0, 40, discount=0.2)[:5])
    assert_mean(measures, generators.stationary(A))


@pytest.mark.slow
def test_the_layouts_of_a_gpu_give_the_same_sweeps(x64, monkeypatch):
    monkeypatch.setattr("msb_jax._core.lanes._ACCELERATOR_FACTOR", 3)  # groups that overlap
    family, data, _ = CASES["gaussian"]
    data = np.vstack([data + shift for shift in range(6)])
    arguments = start(data, family, "conditional", np.zeros((4, 30), int), slots=32)
    expected, info = chains.advance(*arguments, 40)
    with as_if_on_a_gpu():
        found, same = chains.advance(*arguments, 40)
    np.testing.assert_allclose(same.log_evidence, info.log_evidence, 1e-6)
    np.testing.assert_array_equal(found.state.labels, expected.state.labels)


@pytest.mark.slow
def test_the_steps_of_the_particles_stay_on_the_device(key, monkeypatch):
    calls = {}
    for module, name in [(visits, "visit"), (levels, "observe"), (bridges, "bridge")]:

        def record(*arguments, step=getattr(module, name)):  # noqa: B008
            calls[step] = arguments
            return step(*arguments)

        monkeypatch.setattr(module, name, record)
    infer.msb_posterior(key, generators.path(6, 3.0), [900, 0, 1400, 300, 2000, 100], tol=0.5)
    assert len(calls) == 3
    with jax.enable_x64(True):
        for step, arguments in calls.items():
            assert "stablehlo.while" in for_cuda(step, *arguments)[0]


@pytest.mark.slow
def test_a_step_of_the_kernel_stays_on_the_device(key, monkeypatch):
    """But for its warnings, each of which calls the host once in a run, if at all."""
    monkeypatch.setattr("msb_jax.kernel._sweeps.report", lambda state: state)

    def model():
        mixture(5, Y)
        measure = numpyro.sample("nu", MarkovStickBreaking(A))
        numpyro.sample("counts", numpyro.distributions.Multinomial(6, measure), obs=np.arange(1, 4))

    kernel = infer.GibbsNUTS(model)
    state = kernel.init(key, 10, None, (), {})
    assert "stablehlo.while" in for_cuda(lambda state: kernel.sample(state, (), {}), state)[0]
