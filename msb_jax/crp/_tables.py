"""The law of the number of tables."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from msb_jax._core import checks
from msb_jax._core.checks import Numeric

_MAX_RECURSION_CELLS = 10**10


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
