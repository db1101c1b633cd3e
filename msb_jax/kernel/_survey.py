"""What the kernel learns by trying a model before it compiles: sizes, rows and slots.

All of it uses fixed seeds, so that every chain gets the same answer.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from numpyro.infer import init_to_uniform

from msb_jax._core import rates
from msb_jax.distributions._base import unwrap
from msb_jax.inference.moves import walk
from msb_jax.kernel._discovery import Outline, discover, draw_point
from msb_jax.kernel._label_site import LabelSite
from msb_jax.kernel._measure_site import MeasureSite
from msb_jax.kernel._rows import find_rows
from msb_jax.kernel._site import Integers, Site
from msb_jax.kernel._slots import are_slots, is_overrun
from msb_jax.kernel._target import Point, Target, eagerly

_MAX_DEFAULT_STICKS = 2**14
_PRIOR_DRAWS = 1024
_RATE_QUANTILES = (0.5, 0.99)
_PROBES = 3


def survey(target: Target, num_sticks: int | None) -> tuple[Site, ...]:
    outline = discover(target)
    target = replace(target, sites=outline.sites)

    def complete(site: Site) -> Site:
        if isinstance(site, MeasureSite):
            if num_sticks is None and not outline.concrete:
                raise ValueError("When the model's data are traced, GibbsNUTS needs num_sticks.")
            return replace(site, num_sticks=num_sticks or _capacity(target, site))
        assert isinstance(site, Integers)
        return _with_structure(target, outline, site) if outline.concrete else site

    return tuple(map(complete, outline.sites))


def _capacity(target: Target, site: MeasureSite) -> int:
    """Room for nearly any rate that the prior allows."""

    def exit_rate(key: Array) -> Array:
        law = unwrap(draw_point(key, target, _from_prior)[1][site.name]["fn"])
        return rates.largest_exit_rate(law.generator).max()

    drawn = eagerly(
        lambda: jax.lax.map(exit_rate, jax.random.split(jax.random.key(0), _PRIOR_DRAWS))
    )()
    levels = np.quantile(np.nan_to_num(drawn).clip(0, _MAX_DEFAULT_STICKS), _RATE_QUANTILES)
    return min(walk.capacity_for(site.shape[-1], *levels), _MAX_DEFAULT_STICKS)


def _from_prior(message: dict) -> Any:
    if message["type"] != "sample" or message["is_observed"] or message["fn"].is_discrete:
        return None
    try:
        return message["fn"](**message["kwargs"])
    except NotImplementedError:  # an improper prior
        return init_to_uniform(message)


def _with_structure(target: Target, outline: Outline, site: Integers) -> Site:
    points = [_any_point(outline, np.random.default_rng(seed)) for seed in range(_PROBES)]
    rows = find_rows(partial(site.likelihood, target), points, site.shape, site.num_values)
    if not isinstance(site, LabelSite):
        return replace(site, rows=rows)
    terms = eagerly(lambda point, labels: target.likelihood(point, site.name, labels))

    def with_all_in(free: dict[str, Any], slot: int) -> Any:
        return terms(points[0]._replace(free=free), np.full(site.shape, slot))

    free = points[0].free
    holders = {size: f"site {name!r}" for name, x in free.items() for size in x.shape}
    holders |= {plate.size: f"plate {plate.name!r}" for plate in outline.plates}
    for size, holder in holders.items():
        if 1 < size < site.num_values and is_overrun(with_all_in, free, size):
            raise ValueError(
                f"Site {site.name!r} can have {site.num_values} tables, but its labels index "
                f"{holder} of size {size}. Make that size its num_slots."
            )
    plates = [plate for plate in outline.plates if plate.size == site.num_values and plate.drawable]
    slotted = [
        plate.sites for plate in plates if site.has_slots and are_slots(with_all_in, free, plate)
    ]
    return replace(site, rows=rows, slotted=sum(slotted, ()))


def _any_point(outline: Outline, rng: np.random.Generator) -> Point:
    free, discrete, flags = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), outline.shapes)
    for value in free.values():
        value[...] = rng.uniform(-1, 1, value.shape)
    for site in outline.sites:
        latent = discrete[site.name]
        if isinstance(site, Integers):
            latent[...] = rng.integers(site.num_values, size=latent.shape)
        else:
            latent.states[...] = rng.integers(site.shape[-1], size=latent.states.shape)
            latent.noise[...] = rng.uniform(0, 0.1, latent.noise.shape)
            latent.length[...] = latent.noise.shape[1]
    return Point(free, discrete, flags)
