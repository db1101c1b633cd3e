"""The restaurant's predictive rule, applied to new rows of a model."""

from collections.abc import Callable
from dataclasses import replace
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax.inference.moves import seating
from msb_jax.kernel._discovery import discover
from msb_jax.kernel._label_site import LabelSite
from msb_jax.kernel._rows import find_rows
from msb_jax.kernel._site import Site
from msb_jax.kernel._target import Point, Run, Target, Terms, fixed

_PROBES = 8


class Seating(NamedTuple):
    """The leading axes are (draws, the site's plates, new rows)."""

    probs: Array  # (..., num_slots + 1): 0 at a free slot; the last entry is a new table
    log_density: Array  # of the row's terms that use its label, with the label summed out


def predict_seating(
    model: Callable[..., Any], samples: Terms, site: str, /, *args: Any, **kwargs: Any
) -> Seating:
    """Where each new row would sit if it came next, for each posterior draw.

    A slot means something within one draw only. Average what does not depend on the slots' names,
    such as the chance of a new table, or the density. A row that is impossible in every slot of a
    draw has NaN probabilities there.

    Args:
        samples: from ``mcmc.get_samples()``.
        site: the name of a `ChineseRestaurant` site with ``num_slots``.
        args, kwargs: the model's arguments, with the new rows in place of the old.
    """
    target = Target(model, args, kwargs)
    sites, point, *_ = discover(target)
    restaurant = {each.name: each for each in sites}.get(site)
    if not isinstance(restaurant, LabelSite) or not restaurant.has_slots:
        raise ValueError(f"The model has no latent ChineseRestaurant site {site!r} with num_slots.")
    names = [*point.free, *point.discrete]
    if missing := [name for name in names if name not in samples]:
        raise ValueError(f"samples lacks the latent sites {missing}. New rows must be observed.")
    if jnp.ndim(samples[site]) != len(restaurant.shape) + 1:
        raise ValueError("samples must have one leading axis of draws, not grouped by chain.")
    draws = {name: jnp.asarray(samples[name]) for name in names}
    target = replace(target, sites=tuple(Site(name, ()) for name in names))
    count, num_slots = restaurant.count * restaurant.shape[-1], restaurant.num_values

    def run(draw: Terms, labels: Array) -> Run:
        values = draw | {site: labels}
        return target.run(Point({}, {}, {}), {name: fixed(value) for name, value in values.items()})

    tried = np.linspace(0, len(draws[site]) - 1, _PROBES, dtype=int)
    points = [jax.tree.map(itemgetter(index), draws) for index in tried]
    rows = find_rows(lambda *given: run(*given).terms, points, restaurant.shape, num_slots)
    if rows is None:
        raise ValueError("predict_seating needs a likelihood that is a sum over the rows.")

    def predict(draw: Terms) -> Seating:
        table = rows.table(lambda labels: run(draw, labels).terms, num_slots)
        sizes = restaurant.sizes(draw[site].reshape(restaurant.count, -1))
        parameters = restaurant.parameters(run(draw, jnp.zeros(count, jnp.int32)).law(site))
        weights = jax.vmap(seating.slot_weights)(sizes, *parameters)[:, None]
        log_joint = table.reshape(len(sizes), -1, num_slots) + jnp.log(weights)
        probs, taken = jax.nn.softmax(log_joint), sizes[:, None] > 0
        probs = jnp.append(probs * taken, (probs * ~taken).sum(-1, keepdims=True), -1)
        log_density = jax.nn.logsumexp(log_joint, -1) - jnp.log(weights.sum(-1))
        return Seating(probs.reshape(*restaurant.shape, -1), log_density.reshape(restaurant.shape))

    return lax.map(predict, draws)
