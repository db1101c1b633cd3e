"""The seating rule, and the probability of a partition."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax._core import checks
from msb_jax._core.checks import Numeric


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
