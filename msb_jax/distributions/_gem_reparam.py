"""The non-centred form of a GEM site, with its noise as a site of its own."""

from typing import Any

import numpyro
from jax import Array
from numpyro.distributions import (
    Distribution,
    constraints,
)
from numpyro.infer.reparam import Reparam

from msb_jax._core import stick_noise, sticks
from msb_jax._core.checks import Shape
from msb_jax.distributions._base import PitmanYor, unwrap
from msb_jax.distributions._gem import GEM


class GEMReparam(Reparam):
    """Replace a latent `GEM` site by real noise ``<name>_base`` and deterministic weights.

    Without a discount the noise is standard logistic, whatever the concentration. This is what SVI
    needs in order to learn the concentration or the discount.

    >>> def model():
    ...     concentration = numpyro.sample("concentration", numpyro.distributions.Gamma(1.0, 1.0))
    ...     numpyro.sample("weights", GEM(concentration, 20))
    >>> model = numpyro.handlers.reparam(model, config={"weights": GEMReparam()})
    >>> list(numpyro.handlers.trace(numpyro.handlers.seed(model, 0)).get_trace())
    ['concentration', 'weights_base', 'weights']
    """

    def __call__(self, name: str, fn: Distribution, obs: Any) -> tuple[None, Array]:
        if obs is not None:
            raise ValueError(f"GEMReparam is for latent sites, but {name!r} is observed.")
        if not isinstance(inner := unwrap(fn), GEM):
            raise TypeError(f"GEMReparam needs a GEM site, but {name!r} is {type(inner).__name__}.")
        law = _Noise(inner.concentration, inner._static_discount, inner.num_sticks - 1, None)
        noise = numpyro.sample(
            f"{name}_base", law.expand(fn.shape()[:-1]).to_event(fn.event_dim - 1)
        )
        return None, stick_noise.to_weights(noise, inner.concentration, inner.discount)


class _Noise(PitmanYor):
    support = constraints.real_vector
    reparametrized_params = ["concentration", "discount"]

    def sample(self, key: Array, sample_shape: Shape = ()) -> Array:
        arguments = (self.concentration, self.event_shape[0] + 1, self._static_discount)
        breaks = sticks.sample(key, *arguments, sample_shape, sticks.both_logs)
        log_rest, log_share = (logs[..., :-1] for logs in breaks)
        return stick_noise.from_breaks(log_rest, log_share, self.concentration, self.discount)

    def log_prob(self, value: Array) -> Array:
        return stick_noise.log_prob(value, self.concentration, self.discount)
