"""Finding the latent sites of a model, and values for them to start from."""

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro import handlers
from numpyro.distributions import MaskedDistribution, biject_to
from numpyro.infer import init_to_uniform

from msb_jax._core import checks
from msb_jax.distributions import ChineseRestaurant, MarkovChain, MarkovStickBreaking
from msb_jax.distributions._base import unwrap
from msb_jax.inference.moves import walk
from msb_jax.kernel._label_site import LabelSite
from msb_jax.kernel._measure_site import MeasureSite
from msb_jax.kernel._path_site import PathSite
from msb_jax.kernel._site import Integers, Site
from msb_jax.kernel._slots import Plate, Slotted
from msb_jax.kernel._target import Point, Target

_MAX_CUSTOMERS_WITHOUT_SLOTS = 1000


class Outline(NamedTuple):
    sites: tuple[Site, ...]  # those that need moves of their own
    shapes: Point
    plates: list[Plate]  # those with continuous latents
    concrete: bool  # false if the model reads a value that its caller is tracing


def discover(target: Target) -> Outline:
    sites, members, undrawable = [], defaultdict(list), set()

    def look(key: Array) -> tuple[Point, list[Array]]:
        point, trace = draw_point(key, target, init_to_uniform)
        for name, message in trace.items():
            if message["type"] == "plate" and message["args"][1] not in (None, message["args"][0]):
                raise ValueError(f"GibbsNUTS needs all the data, but plate {name!r} subsamples.")
            if name in point.discrete:
                sites.append(_describe(message))
                _warn_if_in_rows(message)
            elif name in point.free:
                for frame in message["cond_indep_stack"]:
                    axis = len(message["fn"].batch_shape) + frame.dim
                    members[frame].append(Slotted(name, axis))
                    if not _is_drawable(key, message):
                        undrawable.add(frame)
        read = jax.tree.leaves([(each.get("fn"), each["value"]) for each in trace.values()])
        return point, list(filter(checks.is_traced, read))

    program, (shapes, _) = jax.make_jaxpr(look, return_shape=True)(jax.random.key(0))
    plates = [
        Plate(each.name, each.size, tuple(members[each]), each not in undrawable)
        for each in members
    ]
    return Outline(tuple(sites), shapes, plates, not any(map(checks.is_traced, program.consts)))


def draw_point(key: Array, target: Target, strategy: Callable[[dict], Any]) -> tuple[Point, dict]:
    """Continuous values from an initialisation strategy, the others drawn given them."""
    known, point = {site.name: site for site in target.sites}, Point({}, {}, {})

    def on_latent(message: dict) -> Any:
        if (site := known.get(message["name"]) or _describe(message)) is None:
            return None
        if message["value"] is not None:
            raise ValueError(
                f"Latent site {site.name!r} has a value already: GibbsNUTS cannot move a site that "
                "is substituted or inside scan. To fix its value, use obs= or handlers.condition."
            )
        latent, value = site.start(message["kwargs"]["rng_key"], unwrap(message["fn"]))
        if isinstance(site, Integers) and (given := strategy(message)) is not None:
            within = partial(checks.is_index, length=site.num_values)
            checks.require(site.name, given, within, f"from 0 to {site.num_values - 1}")
            value = jnp.broadcast_to(jnp.asarray(given, latent.dtype), site.shape)
            latent = value.reshape(latent.shape)
        point.discrete[site.name], point.flags[site.name] = latent, jnp.array(False)
        return value.reshape(site.shape)

    trace = replace(target, model=handlers.seed(target.model, key)).trace(on_latent, strategy)
    for name, site in trace.items():
        if site["type"] == "sample" and not site["is_observed"]:
            point.free[name] = jnp.asarray(biject_to(site["fn"].support).inv(site["value"]), float)
    return point, trace


def _is_drawable(key: Array, message: dict) -> bool:
    try:
        jax.eval_shape(message["fn"].sample, key)
    except NotImplementedError:
        return False
    return message["scale"] is None and not isinstance(unwrap(message["fn"]), MaskedDistribution)


def _warn_if_in_rows(message: dict) -> None:
    length, frames = message["fn"].shape()[-1], message["cond_indep_stack"]
    is_measure = isinstance(unwrap(message["fn"]), MarkovStickBreaking)
    if not is_measure and length > 1 and any(frame.size == length for frame in frames):
        warnings.warn(
            f"Site {message['name']!r} is in a plate of its own length, so it is {length} separate "
            "sequences. To get one label for each row, draw it outside the plate.",
            stacklevel=1,
        )


def _describe(message: dict) -> Any:
    """The site for a latent's message, or None if it is left to NUTS."""
    name, law, shape = message["name"], unwrap(message["fn"]), message["fn"].shape()
    masked = isinstance(law, MaskedDistribution)
    law = unwrap(law.base_dist) if masked else law
    if not isinstance(law, ChineseRestaurant | MarkovChain | MarkovStickBreaking):
        if law.support.is_discrete:
            raise ValueError(
                f"Site {name!r} is a discrete latent of a kind that GibbsNUTS has no move for. "
                "Sum it out, as MixtureSameFamily does, or use ChineseRestaurant or MarkovChain."
            )
        return None
    if masked or message["scale"] is not None or message["kwargs"]["sample_shape"]:
        raise ValueError(
            f"Latent site {name!r} may be in plates, but GibbsNUTS cannot take it masked, scaled, "
            "subsampled or with a sample_shape."
        )
    law._check()
    if isinstance(law, MarkovStickBreaking):
        return MeasureSite(name, shape, num_sticks=walk.capacity_for(shape[-1]))
    if isinstance(law, MarkovChain):
        return PathSite(name, shape, num_values=law.transition.shape[-1])
    if law.num_slots is None and shape[-1] > _MAX_CUSTOMERS_WITHOUT_SLOTS:
        raise ValueError(
            f"Site {name!r} has over {_MAX_CUSTOMERS_WITHOUT_SLOTS:,} customers: give it num_slots."
        )
    return LabelSite(
        name, shape, num_values=law.num_slots or shape[-1], has_slots=bool(law.num_slots)
    )
