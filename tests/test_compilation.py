"""Calls are compiled inside, once: new values, and a few more rows, trace nothing."""

import os
import subprocess
import sys
from contextlib import contextmanager

import jax
import numpy as np
import pytest

from msb_jax import DPMixture, MSBSmoother, crp, distributions, dp, gem, generators, markov, msb
from tests.exact import A
from tests.exact_mixtures import BASE

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@contextmanager
def compilations():
    """A list that gets an entry for each program that is lowered for compilation."""
    events = []

    def listen(event, seconds, **details):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            events.append(details)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield events
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)


# Each with the most programs that its first call may compile. The shapes are this file's own.
CALLS = {
    "gem": (1, lambda key, x: gem.sample(key, x, 11)),
    "markov": (1, lambda key, x: markov.sample(key, np.eye(len(A)) + A / (9 * x), 11)),
    "msb": (3, lambda key, x: msb.sample(key, x * A, tol=1e-3 / x, sample_shape=(11,))),
    "crp": (1, lambda key, x: crp.sample(key, x, 11, discount=x / 10)),
    "crp.log_prob": (1, lambda key, x: crp.log_prob(np.arange(11) // int(x), x)),
    "dp": (4, lambda key, x: dp.sample(key, x, jax.random.normal, 13)),
    "mean": (2, lambda key, x: msb.mean(x * np.asarray(generators.path(11, 1.0)))),
    "GEM": (1, lambda key, x: distributions.GEM(x, 11).sample(key)),
}


@pytest.mark.parametrize("name", CALLS)
def test_new_values_compile_nothing(key, name):
    (most, call), other = CALLS[name], jax.random.fold_in(key, 1)
    generators.path(11, 1.0)
    with compilations() as first:
        call(key, 1.0)
    with compilations() as second:
        call(other, 2)
    assert 1 <= len(first) <= most
    assert not second


@pytest.mark.parametrize(
    "method",
    [
        "variational",
        *(pytest.param(m, marks=pytest.mark.slow) for m in ("collapsed", "conditional")),
    ],
)
def test_a_few_more_rows_compile_nothing(method):
    mixture = DPMixture(method=method, num_chains=2, num_warmup=5, num_samples=10)
    mixture.fit(BASE[:170]).predict_proba(BASE[:5])
    with compilations() as events:
        mixture.set_params(random_state=1).fit(BASE[:183]).predict_proba(BASE[:9])
    assert not events


def test_a_few_more_counts_compile_nothing():
    smoother = MSBSmoother(rate=20.0).fit([40, 0, 17, 22, 9, 31])
    with compilations() as events:
        smoother.fit([41, 0, 19, 22, 8, 33])
    assert not events


def test_small_lattices_share_a_compilation():
    msb.log_moment(A, [3, 1, 4])
    with compilations() as events:
        msb.log_moment(A, [2, 7, 1])
    assert not events


@pytest.mark.slow
def test_the_command_keeps_its_compilations(tmp_path):
    (tmp_path / "in.csv").write_text("x\n" + "\n".join(map(str, np.arange(90) ** 2 % 7)))
    command = [sys.executable, "-m", "msb_jax", "smooth", tmp_path / "in.csv", "--column", "x"]
    settings = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "JAX_LOG_COMPILES": "1"}
    settings.pop("JAX_COMPILATION_CACHE_DIR", None)

    def run(name):
        words = [*command, "--rate", "5", "--out", tmp_path / name]
        log = subprocess.run(words, env=settings, capture_output=True, check=True, text=True).stderr
        return log.count("Finished XLA compilation"), log.count("cache hit")

    (programs, cold), (again, warm) = run("first"), run("second")
    assert cold < programs == again == warm
    assert (
        len({(tmp_path / name / "probabilities.csv").read_text() for name in ("first", "second")})
        == 1
    )
