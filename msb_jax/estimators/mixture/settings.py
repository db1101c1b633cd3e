"""The estimator's parameters, checked."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from msb_jax._core import checks
from msb_jax.inference.mixture.chains import MAX_SLOTS
from msb_jax.inference.mixture.search import Options

METHODS = ("mcmc", "collapsed", "conditional", "variational")


class Settings(NamedTuple):
    method: str
    concentration: float | None
    discount: float
    num_chains: int | None
    num_warmup: int | None
    num_samples: int | None
    init_clusters: list[int] | None
    search: Options

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Settings":
        def size(name: str, minimum: int = 1) -> int | None:
            return None if given[name] is None else checks.size(name, given[name], minimum)

        def number(name: str, allowed: str = "") -> float:
            if not isinstance(given[name], Real) and np.asarray(given[name]).dtype.kind not in "fi":
                raise ValueError(f"{name} must be a number{allowed}, not {given[name]!r}.")
            if np.ndim(given[name]):
                raise ValueError(f"{name} must be one number{allowed}, not {given[name]!r}.")
            return float(given[name])

        if given["method"] not in METHODS:
            raise ValueError(f"method must be one of {METHODS}, not {given['method']!r}.")
        concentration, discount, tol = given["concentration"], number("discount"), number("tol")
        if concentration is not None:
            concentration = number("concentration", ", or None to learn it")
            checks.positive("concentration", concentration)
        checks.pitman_yor(1.0, discount)
        checks.require("tol", tol, checks.is_non_negative, "zero or more")
        starts = given["init_clusters"]
        if starts is not None:
            starts = [checks.size("init_clusters", count) for count in np.ravel(starts)]
            if not starts or max(starts) > MAX_SLOTS // 4:
                raise ValueError(f"init_clusters must be from 1 to {MAX_SLOTS // 4}, not {starts}.")

        max_iter = checks.size("max_iter", given["max_iter"])
        search = Options(tol, max_iter, starts[0] if starts else None, size("batch_size"))
        if (rate := given["learning_rate"]) is not None:
            if search.batch_size is None:
                raise ValueError("learning_rate is for minibatches, so it needs a batch_size.")
            rate = rate if callable(rate) else number("learning_rate", " or a schedule")
            search = search._replace(learning_rate=rate)
        lengths = size("num_chains"), size("num_warmup", 0), size("num_samples")
        return cls(given["method"], concentration, discount, *lengths, starts, search)
