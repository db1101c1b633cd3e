"""A model with its arguments, as a function from latent values to log densities."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro import handlers
from numpyro.distributions import Independent, biject_to
from numpyro.distributions.util import sum_rightmost
from numpyro.primitives import Messenger

from msb_jax.distributions._base import unwrap

Terms = dict[str, Array]
# From a site's distribution to its value, and the log density of what lies behind that value.
Supplier = Callable[[Any], tuple[Array, Array]]


class Point(NamedTuple):
    free: dict[str, Array]  # the continuous latents, unconstrained
    discrete: dict[str, Any]  # labels, paths and walks, with one flat batch axis
    flags: dict[str, Array]  # for each of those, whether its rows were caught interacting

    def with_site(self, name: str, latent: Any, flag: Any = False) -> "Point":
        flags = self.flags | {name: jnp.asarray(flag)}
        return Point(self.free, self.discrete | {name: latent}, flags)


class Run(NamedTuple):
    """One pass through the model."""

    trace: dict[str, Any]
    terms: Terms  # log densities by site, not summed, with the Jacobians of the continuous latents

    @property
    def log_density(self) -> Array:
        return sum((term.sum() for term in self.terms.values()), jnp.zeros(()))

    def law(self, name: str) -> Any:
        return unwrap(self.trace[name]["fn"])


@dataclass(frozen=True, eq=False)
class Target:
    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    sites: tuple[Any, ...] = ()

    def trace(self, on_latent: Callable[[dict], Any], continuous: Callable[[dict], Any]) -> dict:
        """Run the model. Each function gets a site's message, and returns its value or None."""
        model = handlers.substitute(_Intercept(self.model, on_latent), substitute_fn=continuous)
        return handlers.trace(model).get_trace(*self.args, **self.kwargs)

    def run(
        self,
        point: Point,
        suppliers: dict[str, Supplier] | None = None,
        before_use: Callable[[dict], None] = lambda message: None,
    ) -> Run:
        """The model at a point, but for the sites that have ``suppliers``.

        ``before_use`` sees each continuous latent site first, and may replace it in ``point.free``.
        """
        sites, terms = {site.name: site for site in self.sites}, {}

        def on_latent(message: dict) -> Any:
            if (name := message["name"]) not in sites:
                return None
            law = unwrap(message["fn"])
            if suppliers and name in suppliers:
                value, terms[name] = suppliers[name](law)
            else:
                value, terms[name] = sites[name].evaluate(point.discrete[name], law)
            if value.size != math.prod(shape := message["fn"].shape()):
                raise ValueError(f"Site {name!r} has shape {shape}, but its value {value.shape}.")
            return value.reshape(shape)

        def constrain(message: dict) -> Any:
            if message["type"] != "sample" or (name := message["name"]) not in point.free:
                return None
            before_use(message)
            return biject_to(message["fn"].support)(point.free[name])

        trace = self.trace(on_latent, constrain)
        for name, site in trace.items():
            if site["type"] == "sample" and name not in sites:
                terms[name] = _log_density(site, point.free.get(name))
        return Run(trace, terms)

    def likelihood(self, point: Point, name: str, value: Array, held: Terms | None = None) -> Terms:
        """Every term but a site's own, with that site at this value, and others ``held``."""
        values = (held or {}) | {name: value}
        terms = self.run(point, {site: fixed(each) for site, each in values.items()}).terms
        return {other: term for other, term in terms.items() if other not in values}


def eagerly(function: Callable[..., Any]) -> Callable[..., Any]:
    """A compiled function with NumPy results, even when the caller is being traced."""
    compiled = None

    def call(*arguments: Any) -> Any:
        nonlocal compiled
        compiled = compiled or jax.jit(function).lower(*arguments).compile()
        return jax.device_get(compiled(*arguments))

    return call


def fixed(value: Array) -> Supplier:
    return lambda law: (value, jnp.zeros(()))


def change(new: Terms, old: Terms) -> Array:
    """The change in a sum of terms, free of the rounding of those that stay the same."""
    changes = (jnp.where(new[name] == old[name], 0, new[name] - old[name]).sum() for name in old)
    return sum(changes, jnp.zeros(()))


def flatten(terms: Terms) -> Array:
    return jnp.concatenate([jnp.zeros(1), *(term.ravel() for term in terms.values())])


def _log_density(site: dict, free: Array | None) -> Array:
    law, value = site["fn"], site["value"]
    if free is None:
        while isinstance(law, Independent):  # to keep the rows apart
            law = law.base_dist
    term = law.log_prob(value) * (1 if site["scale"] is None else site["scale"])
    if free is None:
        return jnp.asarray(term)
    jacobian = biject_to(law.support).log_abs_det_jacobian(free, value)
    return term + sum_rightmost(jacobian, jnp.ndim(jacobian) - jnp.ndim(term))


class _Intercept(Messenger):
    """Give latent sites their values, and mark them observed so that no other handler does."""

    def __init__(self, model: Callable[..., Any], on_latent: Callable[[dict], Any]) -> None:
        self.on_latent = on_latent
        super().__init__(model)

    def process_message(self, message: dict) -> None:
        latent = message["type"] == "sample" and not message["is_observed"]
        if latent and (value := self.on_latent(message)) is not None:
            message.update(value=value, is_observed=True)
