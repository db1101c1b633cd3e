"""The host side of collapsed Gibbs: runs of sweeps, and more slots when the clusters need them."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from msb_jax.inference import collapsed
from msb_jax.inference.collapsed import Info, Model, State

_SWEEPS_PER_CALL = 16
_SPARE_SLOTS = 2


def round_up(size: int, least: int) -> int:
    """The next of 16, 24, 32, 48, 64, ..., so that similar problems share a compiled program."""
    size = max(size, least)
    power = 1 << (size - 1).bit_length()
    return 3 * power // 4 if size <= 3 * power // 4 else power


class Chains:
    """A batch of chains on one data set, advanced in place."""

    def __init__(
        self,
        key: Array,
        state: State,
        data: np.ndarray,
        model: Model,
        on_sweeps: Callable[[int], object] = lambda count: None,
    ) -> None:
        """``model.num_slots`` is the first capacity. ``on_sweeps`` hears of progress."""
        self._num_rows = len(data)
        padding = ((0, round_up(len(data), 32) - len(data)), (0, 0))
        self._key, self._model, self._on_sweeps = key, model, on_sweeps
        self._data = jnp.asarray(np.pad(data, padding))
        self._state = state._replace(labels=np.pad(state.labels, padding, constant_values=-1))
        self._capacities = [model.num_slots]
        self._sweeps_done = 0

    @property
    def state(self) -> State:
        state = jax.device_get(self._state)
        return state._replace(labels=state.labels[: self._num_rows])

    def advance(self, num_sweeps: int, num_rows: int | None = None) -> Info:
        """Run one or more sweeps, over ``num_rows`` rows if given. Info is (sweep, chain)."""
        lengths = np.diff([*range(0, num_sweeps, _SWEEPS_PER_CALL), num_sweeps]).tolist()
        infos = [self._advance(length, num_rows or self._num_rows) for length in lengths]
        return jax.tree.map(lambda *parts: np.concatenate(parts), *infos)

    def _advance(self, num_sweeps: int, num_rows: int) -> Info:
        # Use the smallest capacity that is compiled already and has room.
        wanted = min(
            int(np.max(np.asarray(self._state.labels))) + 1 + _SPARE_SLOTS, self._capacities[-1]
        )
        while True:
            if wanted > self._capacities[-1]:
                self._capacities.append(round_up(wanted, 1))
            num_slots = min(size for size in self._capacities if size >= wanted)
            model = self._model._replace(num_slots=num_slots)
            state, infos = _run(
                self._key, self._state, self._data, num_rows, self._sweeps_done, num_sweeps, model
            )
            info = Info(*(np.asarray(values)[:num_sweeps] for values in infos))
            if not info.full.any():
                break
            wanted = num_slots + 1  # and repeat these sweeps, with the same keys
        if not np.isfinite(info.log_score).all():
            raise FloatingPointError(
                "A row's density overflowed: the prior's mean or scale is far from the data's."
            )
        self._state, self._sweeps_done = state, self._sweeps_done + num_sweeps
        self._on_sweeps(num_sweeps)
        return info


@partial(jax.jit, static_argnames="model")
def _run(
    key: Array,
    state: State,
    data: Array,
    num_rows: Array,
    first: Array,
    num_sweeps: Array,
    model: Model,
) -> tuple[State, Info]:
    step = jax.jit(partial(collapsed.step, model=model))  # traced once

    def sweep(index: Array, carry: tuple[State, Info]) -> tuple[State, Info]:
        state, info = step(jax.random.fold_in(key, first + index), carry[0], data, num_rows)
        return state, jax.tree.map(lambda log, new: log.at[index].set(new), carry[1], info)

    shapes = jax.eval_shape(step, key, state, data, num_rows)[1]
    log = jax.tree.map(lambda x: jnp.zeros((_SWEEPS_PER_CALL, *x.shape), x.dtype), shapes)
    return lax.fori_loop(0, num_sweeps, sweep, (state, log))
