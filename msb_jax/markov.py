"""Paths of discrete-time Markov chains: the atoms of Markovian stick-breaking."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core import alias, checks, elimination
from msb_jax._core.checks import Numeric, Shape
from msb_jax._core.connectivity import require_irreducible
from msb_jax._core.fusion import on_cpu
from msb_jax._core.lanes import map_lanes, owners, per_lane
from msb_jax._core.mesh import sampler, whole
from msb_jax._core.numerics import safe_log
from msb_jax._core.stream import Stream

__all__ = ["check", "log_prob", "sample", "simulate"]

_LOOKUPS_PER_LAUNCH = 2**17  # a guess at a GPU's lookups in the time that it takes to start a step


def sample(
    key: Array,
    transition: Numeric,
    length: int,
    *,
    initial_probs: Numeric = None,
    sample_shape: Shape = (),
) -> Array:
    """Draw int32 paths of shape sample_shape + batch shape + (length,).

    Args:
        transition: (..., d, d) with rows that sum to one.
        length: the number of states in a path, the first included. Static.
        initial_probs: (..., d) the law of the first state. By default it is the stationary law,
            and the chain must be irreducible.

    >>> sample(jax.random.key(0), [[0, 1], [1, 0]], 5, initial_probs=[1, 0]).tolist()
    [0, 1, 0, 1, 0]
    """
    transition, initial_probs = check(transition, initial_probs)
    length = checks.size("length", length)
    return _sample(
        key, transition, initial_probs, length=length, sample_shape=checks.shape(sample_shape)
    )


def log_prob(states: Numeric, transition: Numeric, *, initial_probs: Numeric = None) -> Array:
    """The log probability of paths (..., length); -inf for a path that cannot occur.

    It is differentiable in the transition matrix, through the stationary law too.

    >>> round(float(jnp.exp(log_prob([0, 1], [[0.5, 0.5], [0.5, 0.5]]))), 4)
    0.25
    """
    states = checks.as_array(states)
    if states.ndim == 0 or states.shape[-1] == 0:
        raise ValueError(f"states must hold at least one state, but its shape is {states.shape}.")
    return _log_prob(states, *check(transition, initial_probs))


def simulate(
    key: Array,
    step: Callable[[Array, Any], Any],
    initial: Callable[[Array], Any],
    length: int,
    *,
    sample_shape: Shape = (),
) -> Any:
    """Draw paths of a chain on any state space, countably infinite ones included.

    ``initial(key)`` draws one first state, which may be any pytree, and ``step(key, state)`` draws
    the next. The path is stationary if ``initial`` draws from the stationary law. Each leaf of the
    result has shape sample_shape + (length,) + its own shape.

    Each call compiles anew, since the functions may read values that have changed. To draw
    repeatedly, put the call under ``jit``.

    >>> simulate(jax.random.key(0), lambda key, n: n + 1, lambda key: 0, 4).tolist()
    [0, 1, 2, 3]
    """
    length, sample_shape = checks.size("length", length), checks.shape(sample_shape)

    def advance(state: Any, key: Array) -> tuple[Any, Any]:
        return step(key, state), state

    def walk(key: Array) -> Any:
        keys = jax.random.split(key, length + 1)
        return lax.scan(advance, initial(keys[0]), keys[1:])[1]

    for _ in sample_shape:
        walk = jax.vmap(walk)
    return jax.jit(walk)(jax.random.split(key, sample_shape))


def check(transition: Numeric, initial_probs: Numeric = None) -> tuple[Any, Any]:
    """Both arguments as floating arrays, or a ValueError that says what is wrong with them.

    >>> check([[0.5, 0.4], [0.5, 0.6]])
    Traceback (most recent call last):
    ValueError: transition[0] must sum to 1, but it sums to 0.9. Its columns do: pass its transpose.
    """
    if callable(transition):
        raise TypeError("transition must be a matrix. markov.simulate takes a step function.")
    transition, initial = checks.as_floats(
        transition, 0 if initial_probs is None else initial_probs
    )
    checks.square("transition", transition)
    _require_probabilities("transition", transition)
    if initial_probs is not None:
        checks.per_state("initial_probs", initial, transition.shape[-1])
        _require_probabilities("initial_probs", initial)
        return transition, initial
    if not checks.is_traced(transition):
        require_irreducible("transition", transition, " Pass initial_probs.")
    return transition, None


def _require_probabilities(name: str, probs: Any) -> None:
    checks.require(name, probs, checks.is_non_negative, "finite and not negative")
    if not checks.is_traced(probs) and not (valid := checks.on_simplex(probs)).all():
        index = checks.first_index(~valid)
        transposed = name == "transition" and np.all(checks.on_simplex(probs.mT))
        raise ValueError(
            f"{name}{checks.subscript(index)} must sum to 1, but it sums to {probs[index].sum():g}."
            + " Its columns do: pass its transpose." * bool(transposed)
        )


def log_first_state(transition: Array, initial_probs: Array | None) -> Array:
    if initial_probs is None:
        return jnp.vectorize(elimination.log_stationary, signature="(d,d)->(d)")(transition)
    return checks.nan_unless(checks.on_simplex(initial_probs)[..., None], safe_log(initial_probs))


def _is_valid(transition: Array, log_initial: Array) -> Array:
    return checks.on_simplex(transition).all(-1) & ~jnp.isnan(log_initial).any(-1)


@sampler
def _sample(
    key: Array,
    transition: Array,
    initial_probs: Array | None,
    *,
    length: int,
    sample_shape: tuple[int, ...],
) -> Array:
    stream, num_states = Stream.of(key), transition.shape[-1]
    log_initial = log_first_state(transition, initial_probs)
    valid = _is_valid(transition, log_initial)
    shape = sample_shape + valid.shape
    rows = transition.reshape(-1, num_states)
    table = alias.build(jnp.concatenate([rows, jnp.exp(log_initial).reshape(-1, num_states)]))

    def draw(lanes: Array) -> Array:
        first_row = owners(transition.shape[:-2], shape, lanes) * num_states
        initial_row = len(rows) + owners(log_initial.shape[:-1], shape, lanes)
        own = stream.fork(lanes[0])

        def step(state: Array, word: Array) -> tuple[Array, Array]:
            return (alias.draw(table, first_row + state, word),) * 2

        def walk(state: Array, segment: Array, count: int) -> tuple[Array, Array]:
            words = own.block(segment, (count, len(lanes)), transition.dtype)
            return lax.scan(step, state, words)

        # A path leaves from the table's row for its initial law, as if that were a state.
        before = jnp.broadcast_to(initial_row - first_row, lanes.shape)
        path = _by_segments(walk, before, length, num_states)
        return jnp.where(per_lane(valid, shape, lanes)[:, None], path.T, -1)

    return map_lanes(draw, shape, width=length, min_block=528)


def _by_segments(walk: Callable, before: Array, length: int, num_states: int) -> Array:
    """Paths (length, lanes), from ``walk(states, segment, count) -> (last states, all states)``.

    A few long paths would leave an accelerator idle. It first walks every segment from every state,
    which tells where each begins, and then walks them all at once. The paths are the same.
    """
    count = -(-length // max(math.isqrt(length) // 2, 1))
    segments, walk = np.arange(-(-length // count), dtype=np.int32), partial(walk, count=count)
    if on_cpu() or len(segments) < 4 or len(before) * num_states > _LOOKUPS_PER_LAUNCH:
        paths = lax.scan(walk, before, segments)[1]
    else:
        every = np.arange(num_states, dtype=np.int32)[None, :, None]
        states = jnp.where(segments[:, None, None] == 0, before[None, None], every)
        ends = jax.vmap(jax.vmap(walk, (0, None)))(states, segments)[0]
        lanes = np.arange(len(before))
        starts = lax.scan(lambda x, end: (end[x, lanes], x), 0 * before, ends)[1]
        paths = jax.vmap(walk)(starts.at[0].set(before), segments)[1]
    return paths.reshape(-1, len(before))[:length]


@jax.jit
def _log_prob(states: Array, transition: Array, initial_probs: Array | None) -> Array:
    @partial(jnp.vectorize, signature="(n),(d,d),(d)->()")
    def one_path(states: Array, transition: Array, log_initial: Array) -> Array:
        possible = checks.is_index(states, len(transition)).all()
        index = states.astype(jnp.int32)
        total = log_initial[index[0]] + safe_log(transition[index[:-1], index[1:]]).sum()
        return jnp.where(possible, total, -jnp.inf)

    log_initial = log_first_state(transition, initial_probs)
    total = one_path(whole(states), transition, log_initial)
    return checks.nan_unless(_is_valid(transition, log_initial), total)
