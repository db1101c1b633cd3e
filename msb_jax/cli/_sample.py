"""``msb-jax sample``: draws, written a batch at a time."""

import math
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from tqdm.auto import tqdm

from msb_jax import crp, gem, msb
from msb_jax.cli import _output
from msb_jax.cli._draw_files import SUFFIXES, require_room, writer
from msb_jax.cli._generator import generator_of
from msb_jax.cli._report import device, printable, provenance

MAX_WIDTH = 10**7  # numbers in one draw
_NUMBERS_AT_ONCE = 2**21
_JUMPS_AT_ONCE = 2**28
_MSB_TOL = 1e-6


class _Process(NamedTuple):
    about: str
    draw: Callable[..., jax.Array]  # (key, sample_shape)
    width: int
    name: Callable[[int], str]  # of each column
    checked: str  # a statistic whose mean is compared with the exact one
    statistic: Callable[[np.ndarray], np.ndarray]
    exact: float
    most_at_once: int = _NUMBERS_AT_ONCE


def run(options: Namespace) -> dict[str, Any]:
    out = options.out or _output.unused_name(options.process, ".csv")
    if out.suffix.lower() not in SUFFIXES:
        raise ValueError(f"--out must be a file whose name ends in {' or '.join(SUFFIXES)}.")
    inputs = [Path(options.generator)] if options.process == "msb" else []
    with _output.results(out.parent, [out.name], options.force, inputs) as folder:
        process = {"gem": _gem, "crp": _crp, "msb": _msb}[options.process](options)
        shape, sums = (options.draws, process.width), np.zeros(2)
        require_room(folder / out.name, shape)
        print(f"Drawing {options.draws:,} times on the {device()} from {process.about}")
        with writer(folder / out.name, shape, process.name) as write:
            for batch in _batches(process, options.draws, options.seed):
                write(batch)
                gaps = process.statistic(batch).astype(float) - process.exact
                sums += gaps.sum(), np.square(gaps).sum()
        gap, square = (sums / options.draws).tolist()
        error = math.sqrt(max(square - gap**2, 0) / max(options.draws - 1, 1))
        print(
            f"The draws are independent, so nothing has to converge. The mean {process.checked} is "
            f"{process.exact + gap:.5g} +/- {error:.2g}, and its exact value {process.exact:.5g}"
        )
    check = {"mean": process.exact + gap, "standard_error": error, "exact": process.exact}
    return {
        "process": process.about,
        "shape": shape,
        "check": {"of": process.checked, **check},
        "converged": True,
        **provenance(options.seed, [out]),
    }


def _batches(process: _Process, count: int, seed: int) -> Iterator[np.ndarray]:
    """All are drawn at one size, so that they share a compilation."""
    most = max(min(_NUMBERS_AT_ONCE // process.width, process.most_at_once), 1)
    size, rng = math.ceil(count / math.ceil(count / most)), np.random.default_rng(seed)

    def launch() -> jax.Array:
        words = jax.device_put(rng.integers(2**32, size=2, dtype=np.uint32))
        return process.draw(jax.random.wrap_key_data(words), sample_shape=size)

    following = launch()
    with tqdm(total=count, unit=" draws", unit_scale=True, leave=False) as bar:
        for start in range(0, count, size):
            batch = np.asarray(following)[: count - start]
            if start + size < count:
                following = launch()  # it runs while this batch is written
            yield batch
            bar.update(len(batch))


def _gem(options: Namespace) -> _Process:
    given = {"concentration": options.concentration, "discount": options.discount}
    first = float(gem.mean(**given, num_sticks=min(options.sticks or 2, 2))[0])
    try:
        width = options.sticks or max(gem.num_sticks(**given), 2)
    except ValueError:  # the parameters are sound, so it takes billions
        width = MAX_WIDTH + 1
    if width > MAX_WIDTH:
        raise ValueError(f"A draw may have up to {MAX_WIDTH:,} sticks. Pass fewer --sticks.")
    return _Process(
        f"GEM({options.concentration:g}, discount {options.discount:g}), {width:,} sticks",
        partial(gem.sample, num_sticks=width, **given),
        width,
        lambda place: "remainder" if place == width - 1 else f"stick_{place}",
        "first weight",
        lambda draws: draws[:, 0],
        first,
    )


def _crp(options: Namespace) -> _Process:
    if (width := options.customers) > MAX_WIDTH:
        raise ValueError(f"A draw may have up to {MAX_WIDTH:,} customers.")
    given = {"concentration": options.concentration, "discount": options.discount}
    return _Process(
        f"CRP({options.concentration:g}, discount {options.discount:g}), {width:,} customers",
        partial(crp.sample, num_customers=width, **given),
        width,
        "customer_{}".format,
        "number of tables",
        lambda draws: draws.max(1) + 1,
        float(crp.expected_num_tables(num_customers=width, **given)),
    )


def _msb(options: Namespace) -> _Process:
    generator, names = generator_of(options)
    mean = np.asarray(msb.mean(generator), float)
    mean_rate = -mean @ generator.diagonal()
    return _Process(
        f"MSB(G), {len(names):,} states with a mean exit rate of {mean_rate:.4g}",
        lambda key, **shape: msb.sample(key, generator, tol=_MSB_TOL, **shape).measure,
        len(names),
        names.__getitem__,
        f"mass of {printable(names[0])}",
        lambda draws: draws[:, 0],
        float(mean[0]),
        int(_JUMPS_AT_ONCE / (1 - mean_rate * math.log(_MSB_TOL))),
    )
