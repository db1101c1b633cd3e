"""NumPyro models under NUTS and `GibbsNUTS`. Each trial has one chain."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from calibrations import priors
from numpyro.infer import MCMC, NUTS

from msb_jax import distributions as ours
from msb_jax.infer import GEMReparam, GibbsNUTS

NUM_WARMUP, NUM_DRAWS, THINNING = 200, 19, 15
INTENSITIES = np.array([0.0, 3.0, 9.0])
TRANSITION = np.eye(3) + priors.LOPSIDED / 4


class Weights:
    def simulate(rng):
        theta = rng.exponential()
        weights = priors.sticks(rng, theta, 6)
        return {"theta": theta, "weights": weights}, rng.multinomial(10, weights)

    def model(counts):
        weights = numpyro.sample(
            "weights", ours.GEM(numpyro.sample("theta", dist.Exponential()), 6)
        )
        numpyro.sample("counts", dist.Multinomial(10, weights), obs=counts)

    def describe(values, counts):
        return values["theta"], np.minimum(values["weights"][..., 0], 0.999)


class NoisyWeights(Weights):
    model = numpyro.handlers.reparam(Weights.model, config={"weights": GEMReparam()})


class Counts:
    def simulate(rng):
        rate = rng.lognormal()
        measures = [priors.measure(rng, rate * priors.LOPSIDED) for _ in range(6)]
        return {"rate": rate}, rng.multinomial(4, measures)

    def model(counts):
        rate = numpyro.sample("rate", dist.LogNormal())
        numpyro.sample("counts", ours.MSBMultinomial(rate * priors.LOPSIDED, 4), obs=counts)

    def describe(values, counts):
        return (values["rate"],)


class Transcripts(Counts):
    def simulate(rng):
        rate = rng.lognormal()
        measures = [priors.measure(rng, rate * priors.LOPSIDED) for _ in range(20)]
        return {"rate": rate}, rng.poisson(measures @ INTENSITIES)

    def model(counts):
        rate = numpyro.sample("rate", dist.LogNormal())
        numpyro.sample("counts", ours.MSBPoisson(rate * priors.LOPSIDED, INTENSITIES), obs=counts)


class Labels:
    def simulate(rng):
        alpha, means = rng.exponential(), rng.normal(size=10)
        labels = priors.restaurant(rng, alpha, 8)
        return {"alpha": alpha, "means": means, "z": labels}, rng.normal(means[labels], 0.3)

    def model(y):
        alpha = numpyro.sample("alpha", dist.Exponential())
        with numpyro.plate("slots", 10):
            means = numpyro.sample("means", dist.Normal())
        labels = numpyro.sample("z", ours.ChineseRestaurant(alpha, 8, num_slots=10))
        numpyro.sample("y", dist.Normal(means[labels], 0.3).to_event(1), obs=y)

    def describe(values, y):
        own = np.take_along_axis(values["means"], values["z"], -1)
        tables = np.count_nonzero(np.diff(np.sort(values["z"])), axis=-1)
        return values["alpha"], tables, own[..., 0], np.square(own - y).sum(-1)


class Path:
    def simulate(rng):
        noise, states = rng.lognormal(-0.5, 0.5), priors.path(rng, TRANSITION, 15)
        return {"noise": noise, "states": states}, rng.normal(states, noise)

    def model(y):
        noise = numpyro.sample("noise", dist.LogNormal(-0.5, 0.5))
        states = numpyro.sample("states", ours.MarkovChain(TRANSITION, 15))
        numpyro.sample("y", dist.Normal(states, noise).to_event(1), obs=y)

    def describe(values, y):
        states = values["states"]
        rises = np.sum(np.diff(states) == 1, axis=-1)
        return values["noise"], states[..., 0], rises, np.square(states - y).sum(-1)


class Measure:
    def simulate(rng):
        rate = rng.lognormal(0, 0.5)
        measure = priors.measure(rng, rate * priors.LOPSIDED)
        return {"rate": rate, "nu": measure}, rng.multinomial(20, measure)

    def model(counts):
        rate = numpyro.sample("rate", dist.LogNormal(0, 0.5))
        measure = numpyro.sample("nu", ours.MarkovStickBreaking(rate * priors.LOPSIDED))
        numpyro.sample("counts", dist.Multinomial(20, measure), obs=counts)

    def describe(values, counts):
        masses = np.maximum(values["nu"], 1e-30)
        return values["rate"], masses[..., 0], masses[..., 1], np.sum(counts * np.log(masses), -1)


def by_nuts(model, keys, data):
    def run(trial):
        lengths = {"num_warmup": NUM_WARMUP, "num_samples": NUM_DRAWS * 4, "thinning": 4}
        mcmc = MCMC(NUTS(model, max_tree_depth=6), **lengths, progress_bar=False)
        mcmc.run(*trial)
        return mcmc.get_samples()

    return jax.lax.map(run, (keys, data))


def by_gibbs(model, keys, data):
    """The kernel tries the model on the first trial's data, and then steps each on its own."""
    kernel = GibbsNUTS(model, max_tree_depth=6)

    def step(states, _):
        states = jax.vmap(lambda state, own: kernel.sample(state, (own,), {}))(states, data)
        return states, states.z

    states = kernel.init(keys, NUM_WARMUP, model_args=(data[0],))
    values = jax.lax.scan(step, states, length=NUM_WARMUP + NUM_DRAWS * THINNING)[1]
    return jax.tree.map(lambda x: x[NUM_WARMUP + THINNING - 1 :: THINNING].swapaxes(0, 1), values)


def run(method, case, rng, num_trials):
    truths, data = zip(*(case.simulate(rng) for _ in range(num_trials)), strict=True)
    truths, data = jax.tree.map(lambda *trials: np.stack(trials), *truths), np.stack(data)
    keys = jax.random.split(jax.random.key(rng.integers(2**31)), num_trials)
    draws = jax.tree.map(np.asarray, method(case.model, keys, jnp.asarray(data)))
    found = case.describe(truths, data), case.describe(draws, data[:, None])
    return [np.stack([x.astype(np.float32) for x in each], -1) for each in found]


CASES = {
    ("NUTS", "`GEM`, learned concentration"): partial(run, by_nuts, Weights),
    ("NUTS", "`GEMReparam`, learned concentration"): partial(run, by_nuts, NoisyWeights),
    ("NUTS", "`MSBMultinomial`, learned rate"): partial(run, by_nuts, Counts),
    ("NUTS", "`MSBPoisson`, learned rate"): partial(run, by_nuts, Transcripts),
    ("`GibbsNUTS`", "labels, learned concentration"): partial(run, by_gibbs, Labels),
    ("`GibbsNUTS`", "a hidden path"): partial(run, by_gibbs, Path),
    ("`GibbsNUTS`", "a measure, learned rate"): partial(run, by_gibbs, Measure),
}
