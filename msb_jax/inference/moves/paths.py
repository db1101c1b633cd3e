"""Moves for the path of a Markov chain."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from msb_jax.inference.moves import metropolis


def draw(key: Array, log_initial: Array, log_transition: Array, log_likelihoods: Array) -> Array:
    """A path given the log likelihood of each state at each step, by forward filtering."""

    def forward(log_prior: Array, log_likelihood: Array) -> tuple[Array, Array]:
        log_posterior = log_prior + log_likelihood
        log_posterior -= log_posterior.max()
        return jax.nn.logsumexp(log_posterior[:, None] + log_transition, 0), log_posterior

    def backward(log_next: Array, scores: Array) -> tuple[Array, Array]:
        state = jnp.argmax(scores + log_next).astype(jnp.int32)
        return log_transition[:, state], state

    filtered = lax.scan(forward, log_initial, log_likelihoods)[1]
    scores = filtered + jax.random.gumbel(key, filtered.shape, filtered.dtype)
    return lax.scan(backward, jnp.zeros_like(log_initial), scores, reverse=True)[1]


def sweep(
    key: Array,
    path: Array,
    log_initial: Array,
    log_transition: Array,
    log_likelihood: Callable[[Array], Array],
) -> Array:
    """For any likelihood: redraw windows from the prior given the rest, and accept by Metropolis.

    Most windows are short. Some span the path, as a chain that forbids moves may need.
    """
    steps, states = jnp.arange(len(path)), jnp.arange(len(log_initial))

    def redraw(carry: tuple[Array, Array], key: Array) -> tuple[tuple[Array, Array], None]:
        window_key, path_key = jax.random.split(key)
        centre, scale, uniform = jax.random.uniform(window_key, (3,), log_initial.dtype)
        inside = jnp.abs(steps + 0.5 - centre * len(path)) <= (2 * len(path)) ** scale**3 / 2
        allowed = inside[:, None] | (states == carry[0][:, None])
        proposal = draw(path_key, log_initial, log_transition, jnp.where(allowed, 0, -jnp.inf))
        value = log_likelihood(proposal)
        accepted = metropolis.accepts(uniform, value - carry[1])
        return metropolis.select(accepted, (proposal, value), carry), None

    return lax.scan(redraw, (path, log_likelihood(path)), jax.random.split(key, len(path)))[0][0]
