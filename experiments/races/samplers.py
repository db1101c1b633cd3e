"""The samplers against their peers, and against their floor."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from peers import sticks
from races.timing import alternate, header, installed, on_one_core, row, seconds

from msb_jax import crp, distributions, gem, generators, markov, msb
from msb_jax._core.lanes import for_device
from msb_jax._core.stream import Stream

KEY = np.zeros(2, np.uint32)  # on no device
COLUMNS = ("Job", "msb_jax", "Over its floor", "Compilation", "Peers")


@cache
def word_seconds():
    """The time that the cipher takes for one word, in blocks that stay in the cache."""
    size, turns = for_device(2**15), 100

    @jax.jit
    def draw(key):
        def mix(turn, words):
            return words ^ Stream.of(key).block(turn, (size,), np.float32)

        return jax.lax.fori_loop(0, turns, mix, jnp.zeros(size, np.uint32))

    return min(seconds(lambda: draw(KEY)) for _ in range(8)) / (size * turns)


def race(job, ours, peers, units, unit, words=None):
    """A peer is a call, or a call and the share of the job that it does."""
    peers = {
        name: x if isinstance(x, tuple) else (x, 1)
        for name, x in (peers | on_one_core(ours)).items()
    }
    write = jax.jit(partial(jnp.full, jax.eval_shape(ours).shape))
    calls = [ours, lambda: write(np.int32(1)), *(call for call, _ in peers.values())]
    (first, *_), (mine, writing, *others) = alternate(calls)
    floor = writing + word_seconds() * (words or units)
    times = {
        name: time / share for (name, (_, share)), time in zip(peers.items(), others, strict=True)
    }
    row(
        job,
        f"{1e9 * mine / units:,.3g} ns a {unit}"
        if mine < 1e-6 * units
        else f"{1e6 * mine / units:.3g} µs a {unit}",
        f"{mine / floor:.1f}×",
        f"{first - mine:.1f} s",
        "; ".join(
            f"**{time / mine:.{1 + (time < mine)}f}×** {name}" for name, time in times.items()
        ),
    )
    return mine


def time_gem(quick):
    libraries = [name for name in ("cupy", "torch") if installed(name)]
    header(*COLUMNS)

    def one(num_sticks, total, discount=0.0):
        shape = (for_device(total) // 8 ** (for_device(1) > 1) // num_sticks, num_sticks)
        few = (max(min(total // 40, 10**6) // num_sticks, 1), num_sticks)
        own = (total // num_sticks, num_sticks)
        peers = {
            "NumPy `beta`": (partial(sticks.from_betas, own, 5.0, discount), own[0] / shape[0])
        }
        if not discount:
            peers["tuned NumPy"] = (
                partial(sticks.from_exponentials, np, own, 5.0),
                own[0] / shape[0],
            )
            peers["NumPyro"] = (partial(sticks.from_numpyro, KEY, few, 5.0), few[0] / shape[0])
            peers |= {
                name: partial(getattr(sticks, f"with_{name}"), shape, 5.0) for name in libraries
            }
        draw = partial(gem.sample, KEY, 5.0, num_sticks, discount=discount, sample_shape=shape[:1])
        name = f"{'Pitman–Yor' if discount else 'GEM'}, {shape[0]:,} × {num_sticks:,} sticks"
        size = shape[0] * num_sticks
        mine = race(name, draw, peers, size, "stick", size * (4 if discount else 1))
        if jax.default_backend() != "cpu":
            row("", f"{4e-9 * size / mine:,.0f} GB/s written", "", "", "")

    cases = [
        (10, 4 * 10**6),
        (100, 4 * 10**6),
        (1000, 4 * 10**6),
        (100, 2 * 10**7),
        (100, 4 * 10**6, 0.3),
    ]
    for case in [(10, 10**4)] if quick else cases:
        one(*case)


def time_markov(quick):
    rng, has_peer = np.random.default_rng(0), installed("quantecon")
    header(*COLUMNS)

    def one(states, count, length):
        transition, start = rng.dirichlet(np.ones(states), states), np.eye(1, states)[0]
        peers = {}
        if has_peer:
            from quantecon import MarkovChain

            chain = MarkovChain(transition)  # it keeps its tables between calls; we do not
            peers["QuantEcon"] = partial(chain.simulate, length, 0, count, rng)
        draw = partial(
            markov.sample, KEY, transition, length, initial_probs=start, sample_shape=(count,)
        )
        race(
            f"Markov, {states:,} states, {count:,} × {length:,}",
            draw,
            peers,
            count * length,
            "step",
        )

    cases = [
        (6, 4000, 1000),
        (6, 20_000, 1000),
        (200, 20_000, 1000),
        (2000, 20_000, 1000),
        (6, 1, 10**7),
    ]
    for case in [(6, 10, 100)] if quick else cases:
        one(*case)


def time_msb(quick):
    faces, has_peer = np.arange(6), installed("numba")
    header(*COLUMNS)

    def one(name, generator, count):
        generator, peers = np.asarray(generator, float), {}
        count *= min(for_device(1), 16)
        if has_peer:
            from peers import numba_msb

            variance = numba_msb.sample(1, generator, 5000).var(0).sum()
            np.testing.assert_allclose(variance, msb.covariance(generator).trace(), rtol=0.05)
            peers["Numba"] = partial(numba_msb.sample, 0, generator, count)
        jumps = np.log(1e-6) * generators.stationary(generator) @ generator.diagonal()

        def draw():
            return msb.sample(KEY, generator, sample_shape=(count,)).measure

        race(f"MSB, {name}, {count:,} draws", draw, peers, count, "draw", count * float(jumps))

    cases = [
        ("dice", generators.from_rates(abs(faces[:, None] - faces)), 100 if quick else 100_000),
        ("cycle of 36, rate 30", generators.cycle(36, 30.0), 20_000),
        ("cycle of 365, rate 300", generators.cycle(365, 300.0), 5000),
        ("cycle of 365, rate 3", generators.cycle(365, 3.0), 20_000),
        ("dense 200", generators.from_rates(np.random.default_rng(0).random((200, 200))), 20_000),
    ]
    for case in cases[:1] if quick else cases:
        one(*case)


def time_crp(quick):
    has_peer = installed("numba")
    header(*COLUMNS)
    for customers in [100] if quick else [100, 10_000, 1_000_000]:
        count, peers = (10**4 if quick else 4 * 10**6) // customers, {}
        if has_peer:
            from peers import numba_crp

            peers["Numba"] = partial(numba_crp.sample, 0, 5.0, customers, count)
        draw = partial(crp.sample, KEY, 5.0, customers, sample_shape=(count,))
        race(f"Restaurant, {count:,} × {customers:,}", draw, peers, count * customers, "customer")


def time_distributions(quick):
    G, key = np.asarray(generators.cycle(12, 2.0)), jax.random.key(0)
    transition = np.eye(12) + G / 5
    cases = [
        (distributions.GEM(5.0, 100), partial(gem.sample, key, 5.0, 100)),
        (distributions.MarkovChain(transition, 100), partial(markov.sample, key, transition, 100)),
        (distributions.MarkovStickBreaking(G), partial(msb.sample, key, G)),
        (distributions.MSBMultinomial(G, 100), partial(msb.sample_counts, key, G, 100)),
        (distributions.ChineseRestaurant(5.0, 100), partial(crp.sample, key, 5.0, 100)),
    ]
    counts = [10] if quick else [10, 20_000]
    header("Time of `sample` over its function's", *(f"{count:,} draws" for count in counts))
    for law, function in cases[:1] if quick else cases:
        pairs = (
            [partial(law.sample, key, (n,)), partial(function, sample_shape=(n,))] for n in counts
        )
        row(
            f"`{type(law).__name__}`",
            *(f"{np.divide(*alternate(pair, 31)[1]):.2f}" for pair in pairs),
        )
