"""The occupation measure of a chain that slows down tends to MSB of the time reversal.

Step n has the kernel I + G/n, so in log time the chain has the generator G. The share of the first
n steps spent near log time log(n) - t is exp(-t) dt. That is the MSB construction, read backwards
from the last step. So the limit is MSB(reverse(G)), whose first state is the chain's last.
"""

import harness
import jax
import jax.numpy as jnp
import numpy as np

from msb_jax import generators, msb

RATES = [[0, 2, 0], [0.3, 0, 1.5], [1, 0.2, 0]]
POWERS = np.array([2, 1, 0])  # moments of degree two cannot tell the directions apart


@jax.jit
def advance(key, generator, chains, start, stop):
    """From ``start`` steps to ``stop``. A chain is its state and its visits to each state."""
    identity = jnp.eye(len(generator))

    def step(n, chains):
        states, visits = chains
        # The first kernels would have negative entries, so they stop at the largest exit rate.
        kernel = generators.transition(generator, jnp.maximum(n, -generator.min()))
        uniforms = jax.random.uniform(jax.random.fold_in(key, n), states.shape)
        states = (uniforms[:, None] > kernel.cumsum(1)[states, :-1]).sum(1)
        return states, visits + identity[states]

    return jax.lax.fori_loop(start, stop, step, chains)


def occupation(key, axes, quick):
    forward, (left, right) = generators.from_rates(RATES), axes
    limits = {"MSB(reverse(G))": generators.reverse(forward), "MSB(G)": forward}
    num_chains, lengths = (
        (50_000, 2 ** np.arange(3, 10)) if quick else (400_000, 2 ** np.arange(3, 12))
    )
    chains, moments = (jnp.zeros(num_chains, int), jnp.zeros((num_chains, 3))), []
    for start, stop in zip([0, *lengths], lengths, strict=False):
        chains = advance(key, forward, chains, start, stop)
        shares = np.asarray(chains[1], float) / stop
        moments.append(np.prod(shares**POWERS, axis=1))

    errors = 2 * np.std(moments, axis=1) / np.sqrt(num_chains)
    left.errorbar(
        lengths, np.mean(moments, axis=1), errors, fmt="ko", ms=4, label="chain, ± 2 s.e."
    )
    given_last, states, rows = shares[np.asarray(chains[0]) == 0], np.arange(3), []
    right.bar(states, given_last.mean(0), 0.5, color="0.8", label=f"chain, n = {lengths[-1]:,}")
    for (name, generator), colour in zip(limits.items(), ("C0", "C3"), strict=True):
        moment = np.exp(msb.log_moment(generator, POWERS))
        mean = np.asarray(msb.mean(generator, first_state=0))
        left.axhline(moment, color=colour, label=name)
        right.hlines(mean, states - 0.35, states + 0.35, color=colour, label=name)
        for about, values, exact in [
            ("E[ν₀² ν₁]", moments[-1], moment),
            ("E[ν₁ | last state 0]", given_last[:, 1], mean[1]),
        ]:
            rows.append({"limit": name, "of": about, **harness.estimate(values, exact)})
    left.set(xscale="log", xlabel="steps n", ylabel="E[ν₀² ν₁]", title="A third moment")
    right.set(xticks=states, xlabel="state", ylabel="mean share", title="Given the last state is 0")
    left.legend(loc="center right")
    right.set_ylim(0, 0.55)
    right.legend()
    return rows


if __name__ == "__main__":
    harness.run(occupation)
