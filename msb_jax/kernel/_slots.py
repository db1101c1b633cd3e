"""The parameters that a restaurant's labels index. Those of a free slot follow their prior."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpyro.distributions import biject_to

from msb_jax.inference.moves import metropolis
from msb_jax.kernel._target import Point, Target, Terms, change


class Slotted(NamedTuple):
    """A continuous latent site with an axis of slots."""

    name: str
    axis: int

    def spread(self, per_slot: Any, like: Any) -> Array:
        return per_slot.reshape(-1, *(1,) * (like.ndim - self.axis - 1))

    def all_finite(self, array: Array) -> Array:
        return jnp.isfinite(jnp.moveaxis(array, self.axis, 0)).all(range(1, array.ndim))


class Plate(NamedTuple):
    name: str
    size: int
    sites: tuple[Slotted, ...]
    drawable: bool  # whether each site can be drawn from the density that the model gives it


def refresh(
    keys: Array,
    uniform: Array,
    target: Target,
    point: Point,
    sites: tuple[Slotted, ...],
    free_slots: Array,
) -> Point:
    """Redraw the parameters of the free slots from the prior.

    A Metropolis step keeps this right if the model turns out to use them after all.
    """
    drawn = dict(point.free)

    def redraw(message: dict) -> None:
        for site, site_key in zip(sites, keys, strict=True):
            if site.name == message["name"]:
                law, old = message["fn"], point.free[site.name]
                new = biject_to(law.support).inv(law.sample(site_key))
                # A draw that underflows keeps its probability. To drop it would favour new tables.
                edge = -0.9 * np.log(np.finfo(old.dtype).tiny).item()
                new = jnp.nan_to_num(new, nan=jnp.nan, posinf=edge, neginf=-edge)
                drawn[site.name] = jnp.where(site.spread(free_slots, old), new, old)

    priors = target.run(point._replace(free=drawn), before_use=redraw).terms
    for site in sites:
        free_slots &= site.all_finite(drawn[site.name]) & site.all_finite(priors[site.name])
    proposal = point._replace(free=_mix(sites, free_slots, drawn, point.free))
    new, old = (target.run(each).terms for each in (proposal, point))
    log_ratio = change(_mix(sites, free_slots, old, new), old)
    accepted = metropolis.accepts(uniform, log_ratio)
    return point._replace(free=metropolis.select(accepted, proposal.free, point.free))


def is_overrun(terms_at: Callable[[Terms, int], Terms], free: Terms, size: int) -> bool:
    """Whether labels matter up to this size and no further: JAX clamps an index silently."""
    inner, last, beyond = (terms_at(free, size + step) for step in (-2, -1, 0))
    matter = any(not _same(inner[name], last[name]).all() for name in last)
    return matter and all(_same(last[name], beyond[name]).all() for name in last)


def are_slots(terms_at: Callable[[Terms, int], Terms], free: Terms, plate: Plate) -> bool:
    """Whether, with every row in one slot, the other slots affect nothing but their own priors."""
    num_slots, sites = plate.size, plate.sites
    for slot in {0, num_slots - 1}:
        others = np.arange(num_slots) != slot
        moved = dict(free)
        for site in sites:
            value = np.asarray(free[site.name])
            moved[site.name] = value + site.spread(others, value).astype(value.dtype)
        new, old = terms_at(moved, slot), terms_at(free, slot)
        for name in old:
            same = _same(new[name], old[name])
            for site in sites:
                same = same | site.spread(others, same) if site.name == name else same
            if not same.all():
                return False
    return True


def _same(first: Any, second: Any) -> Any:
    return np.isclose(first, second, rtol=0, atol=0, equal_nan=True)


def _mix(sites: tuple[Slotted, ...], slots: Array, there: Terms, elsewhere: Terms) -> Terms:
    return elsewhere | {
        site.name: jnp.where(
            site.spread(slots, there[site.name]), there[site.name], elsewhere[site.name]
        )
        for site in sites
    }
