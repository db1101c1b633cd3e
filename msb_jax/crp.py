"""The Chinese restaurant process and its Pitman–Yor extension.

After N customers at K tables, the next joins a table of n with probability
(n - discount) / (N + concentration), and opens a new one with probability
(concentration + K * discount) / (N + concentration). Parameters broadcast to a batch shape.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core import checks
from msb_jax._core.checks import Numeric, Shape
from msb_jax._core.lanes import map_lanes, per_lane
from msb_jax._core.loops import follow, running_sum
from msb_jax._core.mesh import sampler
from msb_jax._core.stream import Stream, scrambled, to_index, to_uniform

__all__ = [
    "assign_slots",
    "expected_num_tables",
    "finite_predictive",
    "log_prob",
    "num_tables_log_probs",
    "predictive",
    "sample",
]

_LONG_DRAW = 20_000  # customers, beyond which a block of many draws would leave the cache
_MAX_RECURSION_CELLS = 10**10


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

    A draw with more tables than slots becomes all -1.

    >>> sorted(assign_slots(jax.random.key(0), [0, 1, 2], 3).tolist())
    [0, 1, 2]
    """
    return _assign_slots(key, checks.as_array(labels), checks.size("num_slots", num_slots))


def log_prob(
    labels: Numeric,
    concentration: Numeric,
    *,
    discount: Numeric = 0.0,
    num_slots: int | None = None,
) -> Array:
    """The log probability of the partition that labels (..., n) describe.

    Any whole, non-negative numbers may name the tables; other labels give -inf. With
    ``num_slots`` it is the probability of the labels themselves after `assign_slots`, which is
    smaller by the factor (num_slots - K)! / num_slots! for K tables.

    >>> round(float(jnp.exp(log_prob([7, 7, 7], 1.0))), 4)
    0.3333
    """
    given, labels = labels, checks.as_array(labels)
    if labels.ndim == 0:
        raise ValueError("labels must be a vector, not a single number.")
    if num_slots is None and isinstance(labels, np.ndarray) and labels.max(initial=0) > 2**24:
        # Renumber names, such as hashes, that JAX's narrower types would confuse.
        ranks = np.unique_inverse(np.asarray(given)).inverse_indices
        labels = np.where(checks.is_count(labels), ranks, -1)
    num_slots = None if num_slots is None else checks.size("num_slots", num_slots)
    return _log_prob(labels, *checks.pitman_yor(concentration, discount), num_slots)


def predictive(counts: Numeric, concentration: Numeric, *, discount: Numeric = 0.0) -> Array:
    """Where the next customer sits, given table sizes (..., K) in which zeros are padding.

    The result has K + 1 entries, the last for a new table.

    >>> predictive([2, 0, 1], 1.0).tolist()
    [0.5, 0.0, 0.25, 0.25]
    """
    return _predictive(checks.counts("counts", counts), *checks.pitman_yor(concentration, discount))


def finite_predictive(counts: Numeric, concentration: Numeric) -> Array:
    """The next label under Dirichlet(concentration / D) weights, given counts (..., D).

    That is (n + concentration / D) / (N + concentration). As D grows it tends to `predictive`,
    with the empty labels together standing for the new table.

    >>> finite_predictive([3, 0], 1.0).tolist()
    [0.875, 0.125]
    """
    concentration = checks.positive("concentration", concentration)
    return _finite_predictive(checks.counts("counts", counts), concentration)


def num_tables_log_probs(
    concentration: Numeric,
    num_customers: int,
    *,
    discount: Numeric = 0.0,
    max_tables: int | None = None,
) -> Array:
    """The law of the number of tables: entry k is log P(K = k), for k = 0, ..., max_tables.

    ``max_tables`` defaults to ``num_customers``, and the cost is their product.

    >>> print(jnp.exp(num_tables_log_probs(1.0, 3)))
    [0.     0.3333 0.5    0.1667]
    """
    num_customers = checks.size("num_customers", num_customers)
    max_tables = num_customers if max_tables is None else checks.size("max_tables", max_tables)
    if num_customers * max_tables > _MAX_RECURSION_CELLS:
        raise ValueError(
            f"num_customers * max_tables may be at most {_MAX_RECURSION_CELLS:,}. "
            "Lower max_tables; crp.expected_num_tables shows where the mass lies."
        )
    parameters = checks.pitman_yor(concentration, discount)
    return _num_tables_log_probs(*parameters, num_customers, max_tables)


def expected_num_tables(
    concentration: Numeric, num_customers: int, *, discount: Numeric = 0.0
) -> Array:
    """The mean number of tables, at a cost in proportion to ``num_customers``.

    >>> round(float(expected_num_tables(1.0, 3)), 4)
    1.8333
    """
    num_customers = checks.size("num_customers", num_customers)
    return _expected_num_tables(*checks.pitman_yor(concentration, discount), num_customers)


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
    fits = checks.is_index(labels, num_slots).all(-1, keepdims=True)
    return jnp.where(fits, jnp.take_along_axis(slots, labels, axis=-1), -1)


@partial(jax.jit, static_argnums=3)
@partial(jnp.vectorize, signature="(n),(),()->()", excluded=(3,))
def _log_prob(labels: Array, concentration: Array, discount: Array, num_slots: int | None) -> Array:
    """The chain rule, with the customers seated table by table."""
    ordered, seated = jnp.sort(labels), jnp.arange(1, len(labels))
    opens = ordered[1:] != ordered[:-1]
    tables = jnp.cumsum(opens).astype(discount.dtype)
    company = (seated - lax.cummax(jnp.where(opens, seated, 0))).astype(discount.dtype)
    weight = jnp.where(opens, concentration + tables * discount, company - discount)
    total = jnp.log(weight / (seated.astype(discount.dtype) + concentration)).sum()
    if num_slots is not None:
        total -= math.log(num_slots) + jnp.log(jnp.where(opens, num_slots - tables, 1)).sum()
    total = jnp.where(checks.is_index(labels, num_slots or math.inf).all(), total, -jnp.inf)
    return checks.nan_unless(checks.is_pitman_yor(concentration, discount), total)


@jax.jit
@partial(jnp.vectorize, signature="(k),(),()->(m)")
def _predictive(counts: Array, concentration: Array, discount: Array) -> Array:
    tables = jnp.sum(counts > 0).astype(discount.dtype)
    new = jnp.where(tables > 0, concentration + tables * discount, 1)
    weights = jnp.append(jnp.where(counts > 0, counts.astype(discount.dtype) - discount, 0), new)
    valid = checks.is_pitman_yor(concentration, discount) & checks.is_count(counts).all()
    return checks.nan_unless(valid, weights / weights.sum())


@jax.jit
@partial(jnp.vectorize, signature="(d),()->(d)")
def _finite_predictive(counts: Array, concentration: Array) -> Array:
    weights = counts.astype(concentration.dtype) + concentration / len(counts)
    valid = checks.is_positive(concentration) & checks.is_count(counts).all()
    return checks.nan_unless(valid, weights / weights.sum())


@partial(jax.jit, static_argnums=(2, 3))
@partial(jnp.vectorize, signature="(),()->(k)", excluded=(2, 3))
def _num_tables_log_probs(
    concentration: Array, discount: Array, num_customers: int, max_tables: int
) -> Array:
    tables = jnp.arange(1, max_tables + 1, dtype=discount.dtype)
    impossible = jnp.finfo(discount.dtype).min / 2  # finite, for the sake of gradients

    def seat(log_probs: Array, seated: Array) -> tuple[Array, None]:
        opens = (concentration + tables * discount) / (seated + concentration)
        joins = jnp.where(
            tables > seated, 1, (seated - tables * discount) / (seated + concentration)
        )
        log_joins = jnp.where(opens < 0.5, jnp.log1p(-jnp.minimum(opens, 0.5)), jnp.log(joins))
        opened = jnp.append(impossible, (log_probs + jnp.log(opens))[:-1])
        return jnp.logaddexp(log_probs + log_joins, opened), None

    first = jnp.full_like(tables, impossible).at[0].set(0)
    log_probs = lax.scan(seat, first, jnp.arange(1, num_customers, dtype=discount.dtype))[0]
    log_probs = jnp.append(-jnp.inf, jnp.where(tables > num_customers, -jnp.inf, log_probs))
    return checks.nan_unless(checks.is_pitman_yor(concentration, discount), log_probs)


@partial(jax.jit, static_argnums=2)
@partial(jnp.vectorize, excluded=(2,))
def _expected_num_tables(concentration: Array, discount: Array, num_customers: int) -> Array:
    """Sum the chances of opening a table, whose mean numerator grows by 1 + discount / (i + c)."""
    totals = jnp.arange(1, num_customers, dtype=discount.dtype) + concentration
    log_growth = jnp.log1p(discount / totals)
    chances = (concentration + discount) * jnp.exp(jnp.cumsum(log_growth) - log_growth) / totals
    return checks.nan_unless(checks.is_pitman_yor(concentration, discount), 1 + chances.sum())
