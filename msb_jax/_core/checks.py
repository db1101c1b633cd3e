"""Argument checks.

Shapes are always checked. Values are checked when they are concrete; a traced value that would
have been refused turns the result into NaN, or into -1 where the result is an integer.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# Arrays, scalars and nested lists.
Numeric = Any
Shape = Sequence[int]

# How far a row may miss its required sum, relative to its size: rounding, not modelling.
SUM_TOLERANCE = 1e-4


def is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)


def as_array(value: Numeric) -> Any:
    """An array that stays concrete, and so can be checked, even inside a trace."""
    if isinstance(value, Array):
        return value
    try:
        array = np.asarray(value)
    except jax.errors.TracerArrayConversionError:
        return jnp.asarray(value)
    would_wrap = array.dtype.kind in "iu" and np.abs(array).max(initial=0) >= 2**31
    return array.astype(float) if would_wrap else array


def as_floats(*values: Numeric) -> list[Any]:
    """The values in one floating type: that of the arrays among them, or else JAX's default."""
    arrays = [as_array(value) for value in values]
    typed = (v if isinstance(v, int | float) else a for v, a in zip(values, arrays, strict=True))
    dtype = jnp.promote_types(jnp.result_type(float, *typed), jnp.float32)
    return [a if is_traced(a) and a.dtype == dtype else _cast(a, dtype) for a in arrays]


def _cast(array: Any, dtype: Any) -> Any:
    # A copy: JAX remembers the type it once gave a NumPy array, even across jax.enable_x64.
    return array.astype(dtype) if is_traced(array) else np.array(array, dtype)


def require(name: str, value: Any, holds: Callable[[Any], Any], requirement: str) -> None:
    """Raise, naming the first offending entry, unless a concrete value passes everywhere."""
    if is_traced(value):
        return
    value = np.asarray(value)
    passed = holds(value)
    if not is_traced(passed) and not np.all(passed):
        index = first_index(~np.asarray(passed))
        entry = np.broadcast_to(value, np.shape(passed))[index]
        where = subscript(index) if value.shape == np.shape(passed) else ""
        raise ValueError(f"{name} must be {requirement}, but {name}{where} is {entry:g}.")


def first_index(mask: np.ndarray) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), mask.shape))


def subscript(index: tuple[int, ...]) -> str:
    return str(list(index)) if index else ""


def is_positive(value: Any) -> Any:
    return (value > 0) & (value < np.inf)


def is_non_negative(value: Any) -> Any:
    return (value >= 0) & (value < np.inf)


def is_count(value: Any) -> Any:
    return is_non_negative(value) & (value == value.round())


def is_index(value: Any, length: float) -> Any:
    return is_count(value) & (value < length)


def on_simplex(masses: Any) -> Any:
    return (masses >= 0).all(-1) & (abs(masses.sum(-1) - 1) <= SUM_TOLERANCE)


def positive(name: str, value: Numeric) -> Any:
    (value,) = as_floats(value)
    require(name, value, is_positive, "positive and finite")
    return value


def tails(level: float) -> np.ndarray:
    """The quantiles at the ends of a central interval."""
    require("level", level, lambda x: (x > 0) & (x < 1), "between 0 and 1")
    return np.array([1 - level, 1 + level]) / 2


def counts(name: str, value: Numeric) -> Any:
    """A vector of counts, or a batch of them."""
    value = as_array(value)
    if value.ndim == 0:
        raise ValueError(f"{name} must be a vector, not a single number.")
    require(name, value, is_count, "whole and not negative")
    return value


def first_state(value: Numeric, num_states: int) -> Any:
    """A state to condition on, a batch of them, or None."""
    if value is None:
        return None
    value = as_array(value)
    require("first_state", value, lambda x: is_index(x, num_states), f"from 0 to {num_states - 1}")
    return value


def size(name: str, value: Any, minimum: int = 1) -> int:
    """A static size."""
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(
            f"{name} fixes a shape, so it must be an integer that is static under jit; "
            f"got {value!r}."
        ) from None
    if number < minimum:
        raise ValueError(f"{name} must be at least {minimum}, but it is {number}.")
    return number


def shape(sample_shape: Shape | int) -> tuple[int, ...]:
    sizes = sample_shape if isinstance(sample_shape, Sequence) else (sample_shape,)
    return tuple(size("sample_shape", n, 0) for n in sizes)


def square(name: str, matrix: Any) -> None:
    if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2] or matrix.shape[-1] == 0:
        raise ValueError(f"{name} must be a square matrix, but its shape is {matrix.shape}.")


def per_state(name: str, vector: Any, num_states: int) -> None:
    if vector.shape[-1:] != (num_states,):
        raise ValueError(
            f"{name} needs one entry for each of the {num_states} states, "
            f"but its shape is {vector.shape}."
        )


def pitman_yor(concentration: Numeric, discount: Numeric) -> tuple[Any, Any]:
    """The two parameters that GEM weights and the Chinese restaurant share."""
    concentration, discount = as_floats(concentration, discount)
    require("discount", discount, lambda d: (d >= 0) & (d < 1), "in [0, 1)")
    bound = "positive" if is_zero(discount) else "greater than -discount"
    require(
        "concentration", concentration, lambda c: is_positive(c + discount), f"{bound} and finite"
    )
    return concentration, discount


def is_pitman_yor(concentration: Array, discount: Array) -> Array:
    return (discount >= 0) & (discount < 1) & is_positive(concentration + discount)


def is_zero(value: Any) -> bool:
    """Whether a value is known, before tracing, to be zero everywhere."""
    return not is_traced(value) and not np.any(value)


def nan_unless(valid: Array, value: Array) -> Array:
    """The value, with NaN for itself and its gradient where it is not valid.

    The NaN is computed from the value. On a CPU, XLA compiles exp of a constant NaN to garbage.
    """
    return value * jnp.sqrt(jnp.where(valid, 1, -1 - jnp.abs(jax.lax.stop_gradient(value))))
