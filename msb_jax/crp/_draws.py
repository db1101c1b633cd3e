"""Draws of labels."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from msb_jax._core import checks
from msb_jax._core.checks import Numeric, Shape
from msb_jax._core.lanes import map_lanes, per_lane
from msb_jax._core.loops import follow, running_sum
from msb_jax._core.mesh import sampler
from msb_jax._core.stream import Stream, scrambled, to_index, to_uniform

_LONG_DRAW = 20_000  # customers, beyond which a block of many draws would leave the cache


def sample(
    key: Array,
    concentration: Numeric,
    num_customers: int,
    *,
    discount: Numeric = 0.0,
    sample_shape: Shape = (),
) -> Array:
    """Draw int32 labels of shape sample_shape + batch shape + (num_customers,).

    Tables are numbered 0, 1, ... by first appearance. ``num_customers`` is static.

    >>> sample(jax.random.key(0), 1e-9, 4).tolist()
    [0, 0, 0, 0]
    """
    concentration, discount = checks.pitman_yor(concentration, discount)
    return _sample(
        key,
        concentration,
        discount,
        num_customers=checks.size("num_customers", num_customers),
        sample_shape=checks.shape(sample_shape),
        discounted=not checks.is_zero(discount),
    )


def assign_slots(key: Array, labels: Numeric, num_slots: int) -> Array:
    """Move the tables of each draw from `sample` to distinct random slots among ``num_slots``.

    The customers at tables beyond the slots get -1.

    >>> sorted(assign_slots(jax.random.key(0), [0, 1, 2], 3).tolist())
    [0, 1, 2]
    """
    return _assign_slots(key, checks.as_array(labels), checks.size("num_slots", num_slots))


@sampler
def _sample(
    key: Array,
    concentration: Array,
    discount: Array,
    *,
    num_customers: int,
    sample_shape: tuple[int, ...],
    discounted: bool,
) -> Array:
    """Seat all customers at once.

    Each opens a table or follows a uniformly chosen earlier customer. One who follows the opener
    of a table opens another instead with probability ``discount``; the first customer's share of
    that chance is folded into the concentration, which may then be negative.
    """
    stream, valid = Stream.of(key), checks.is_pitman_yor(concentration, discount)
    shape = sample_shape + valid.shape

    def draw(lanes: Array) -> Array:
        alpha, sigma = (per_lane(p, shape, lanes)[None] for p in (concentration, discount))
        earlier = jnp.arange(num_customers, dtype=jnp.int32)[:, None]
        words = stream.block(lanes[0], (num_customers, len(lanes)), alpha.dtype)
        # Laid end to end: a new table, the first customer, the others (restless, then not).
        others = jnp.maximum(earlier - 1, 0)
        point = to_uniform(words) * (earlier.astype(alpha.dtype) + alpha) - alpha
        opens, follows_first = (earlier == 0) | (point < sigma), (point < 1) | (earlier == 1)
        followed = jnp.where(follows_first, 0, 1 + to_index(scrambled(words), others))
        links = followed * len(lanes) + jnp.arange(len(lanes), dtype=jnp.int32)[None]
        if discounted:
            restless = ~opens & ~follows_first & (point < 1 + sigma * others.astype(alpha.dtype))
            opens = follow(jnp.where(restless, links, ~opens.astype(jnp.int32))) == ~1
        labels = ~follow(jnp.where(opens, -running_sum(opens.astype(jnp.int32)), links))
        return jnp.where(per_lane(valid, shape, lanes)[:, None], labels.T, -1)

    # On a CPU a turn costs about the same for 2 lanes as for 100, and far less for one.
    if num_customers > _LONG_DRAW:
        return map_lanes(draw, shape, width=max(num_customers, 2**15))
    return map_lanes(draw, shape, width=num_customers, min_block=144)


@partial(jax.jit, static_argnums=2)
def _assign_slots(key: Array, labels: Array, num_slots: int) -> Array:
    slots = jnp.broadcast_to(
        jnp.arange(num_slots, dtype=jnp.int32), (*labels.shape[:-1], num_slots)
    )
    slots = jax.random.permutation(key, slots, axis=-1, independent=True)
    fits = checks.is_index(labels, num_slots)
    return jnp.where(fits, jnp.take_along_axis(slots, labels, axis=-1), -1)
