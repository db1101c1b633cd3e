"""The kernel among NumPyro's tools, and the models that it refuses."""

import os
import pickle
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from numpyro.contrib.control_flow import scan
from numpyro.infer import MCMC, SVI, Predictive, Trace_ELBO, autoguide, init_to_value

from msb_jax.distributions import ChineseRestaurant, MarkovStickBreaking
from msb_jax.infer import GibbsNUTS, diagnose
from msb_jax.kernel._discovery import discover
from msb_jax.kernel._rows import find_rows, owners_now
from msb_jax.kernel._target import Target
from tests.exact import A

Y = np.array([-2.1, -1.9, 2.0, 2.2, 1.8])


def mixture(size, y=None):
    labels = numpyro.sample("z", ChineseRestaurant(1.0, size, num_slots=6))
    with numpyro.plate("slots", 6):
        means = numpyro.sample("means", dist.Normal(0, 3))
    centres = numpyro.deterministic("centres", means[labels])
    with numpyro.plate("rows", size):
        numpyro.sample("y", dist.Normal(centres, 0.3), obs=y)


@pytest.mark.slow
@pytest.mark.filterwarnings(r"ignore:\s*ArviZ:FutureWarning")
def test_sequential_chains_with_numpyros_tools(key, capsys):
    import arviz

    mcmc = MCMC(
        GibbsNUTS(mixture), num_warmup=200, num_samples=400, num_chains=2, chain_method="sequential"
    )
    mcmc.progress_bar = True  # NumPyro turns it off under a test runner
    mcmc.run(key, 5, Y, extra_fields=("num_steps", "adapt_state.step_size"))
    mcmc.print_summary()
    printed = capsys.readouterr()
    assert "acc. prob" in printed.err
    assert "means[5]" in printed.out
    assert "centres" not in printed.out
    samples = mcmc.get_samples()
    assert set(samples) == {"z", "means", "centres"}
    np.testing.assert_allclose(Predictive(mixture, samples)(key, 5)["y"].mean(0), Y, atol=0.3)
    assert arviz.from_numpyro(mcmc).posterior["means"].shape == (2, 400, 6)
    assert diagnose(mcmc)["z.entropy"].rhat < 1.05

    restored = pickle.loads(pickle.dumps(mcmc))
    restored.post_warmup_state = restored.last_state
    restored.run(restored.last_state.rng_key, 5, Y)
    assert restored.last_state.i.tolist() == [1000, 1000]


@pytest.mark.slow
def test_parallel_chains_in_float64():
    program = """
import jax, numpy as np, numpyro
numpyro.set_host_device_count(2)
numpyro.enable_x64()
from msb_jax.distributions import MarkovChain
from tests.kernel.test_interface import *

def model(y):
    mixture(5, y)
    numpyro.sample("path", MarkovChain(np.eye(3) + A / 2, 4))
    numpyro.sample("nu", MarkovStickBreaking(A))

mcmc = MCMC(GibbsNUTS(model), num_warmup=100, num_samples=200, num_chains=2)
mcmc.run(jax.random.PRNGKey(0), Y)
samples = mcmc.get_samples()
assert mcmc.chain_method == "parallel"
assert samples["nu"].dtype == np.float64
np.testing.assert_allclose(samples["nu"].mean(0), [0.256, 0.331, 0.413], atol=0.07)
np.testing.assert_allclose(samples["centres"].mean(0), Y, atol=0.3)
"""
    environment = {k: v for k, v in os.environ.items() if k not in ("CI", "PYTEST_XDIST_WORKER")}
    subprocess.run([sys.executable, "-c", program], check=True, timeout=600, env=environment)


def test_rows_are_found_through_an_index():
    groups, levels = np.array([2, 0, 0, 4, 3, 1, 4]), np.array([0.5, 0.5, 3.0], np.float32)

    def find(term, points=(levels,)):
        return find_rows(lambda at, z: {"prior": at, "y": term(at[z])}, points, (5,), 3)

    totals = find(lambda x: x[groups], [0 * levels, levels]).totals({"y": jnp.arange(7.0)})
    np.testing.assert_array_equal(totals, [3, 5, 0, 4, 9])
    flat_where_tried = find(lambda x: jnp.maximum(x, 10))
    np.testing.assert_array_equal(flat_where_tried.totals({"y": jnp.arange(5.0)}), np.arange(5))
    for term in (jnp.diff, jnp.sum, lambda x: jnp.maximum(x, 10).sum()):
        assert find(term) is None

    values = jnp.arange(10.0).reshape(2, 5, 1) ** 2
    owner, apart = owners_now(lambda x: x[groups, 0], values)
    assert apart
    np.testing.assert_array_equal(owner, groups)
    assert not owners_now(lambda x: x[:1, 0] + x[4:, 0], values)[1]


def test_only_slots_that_can_be_drawn_from_their_prior_are(key):
    def model():
        mixture(5, Y)
        with numpyro.plate("features", 6):
            numpyro.factor("pull", numpyro.sample("weights", dist.Normal()).sum())
        with numpyro.plate("tempered", 6), numpyro.handlers.scale(scale=4.0):
            numpyro.sample("scaled", dist.Normal())
        with numpyro.plate("flat", 6):
            numpyro.sample("improper", dist.ImproperUniform(dist.constraints.unit_interval, (), ()))

    (site,) = GibbsNUTS(model).init(key, 0).plan.sites
    assert [each.name for each in site.slotted] == ["means"]


def measure():
    return numpyro.sample("nu", MarkovStickBreaking(A))


def short_plate():
    labels = numpyro.sample("z", ChineseRestaurant(1.0, 5))
    with numpyro.plate("slots", 3):
        means = numpyro.sample("means", dist.Normal())
    numpyro.factor("fit", means[labels])


def short_event():
    labels = numpyro.sample("z", ChineseRestaurant(1.0, 5, num_slots=6))
    numpyro.factor("fit", numpyro.sample("means", dist.Normal().expand([3]).to_event(1))[labels])


def subsampled():
    with numpyro.plate("rows", 10, subsample_size=2):
        numpyro.sample("x", dist.Normal())


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: numpyro.sample("k", dist.Categorical(measure())), "'k' is a discrete latent"),
        (numpyro.handlers.scale(measure, 2.0), "cannot take it masked, scaled"),
        (numpyro.handlers.mask(measure, False), "cannot take it masked, scaled"),
        (lambda: scan(lambda c, _: (c, measure()), 0, None, length=2), "inside scan"),
        (numpyro.handlers.substitute(measure, {"nu": np.ones(3) / 3}), "has a value already"),
        (short_plate, "index plate 'slots' of size 3"),
        (short_event, "index site 'means' of size 3"),
        (subsampled, "plate 'rows' subsamples"),
        (lambda: numpyro.sample("z", ChineseRestaurant(1.0, 5000)), "give it num_slots"),
        (lambda: numpyro.sample("nu", MarkovStickBreaking([[-3, 3], [0, 0]])), "absorbing"),
    ],
)
def test_a_model_that_it_cannot_take_is_refused(key, model, message):
    with pytest.raises(ValueError, match=message):
        GibbsNUTS(model).init(key, 0)


def test_starting_values(key):
    kernel = GibbsNUTS(mixture, init_strategy=init_to_value(values={"z": np.arange(5)}))
    state = kernel.init(key, 0, {"means": np.ones(6)}, (5, Y))
    assert (state.z["z"].tolist(), state.z["means"].tolist()) == ([0, 1, 2, 3, 4], [1] * 6)
    for wrong in ({"means": 1.0}, {"z": np.arange(5)}):
        with pytest.raises(ValueError, match="init_params has"):
            kernel.init(key, 0, wrong, (5, Y))


def test_labels_in_the_plate_of_rows_bring_a_warning(key):
    def model():
        with numpyro.plate("rows", 4):
            numpyro.sample("z", ChineseRestaurant(1.0, 4))

    with pytest.warns(UserWarning, match="draw it outside the plate"):
        discover(Target(model, (), {}))


def test_impossible_data_are_named(key):
    def model():
        numpyro.factor("counts", jnp.log(-measure()))

    with pytest.raises(RuntimeError, match="finite log density at 'counts'"):
        GibbsNUTS(model, num_sticks=20).init(key, 0)


def test_svi_names_the_kernel(key):
    svi = SVI(measure, autoguide.AutoNormal(measure), numpyro.optim.Adam(0.1), Trace_ELBO())
    with pytest.raises(NotImplementedError, match="GibbsNUTS"):
        svi.init(key)
