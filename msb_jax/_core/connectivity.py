"""Why a concrete chain is not irreducible, in words."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from msb_jax._core.checks import subscript

_MOST_NAMED = 6


def require_irreducible(name: str, matrices: np.ndarray, remedy: str = "") -> None:
    """Raise unless every state of each matrix can reach every other."""
    links = (matrices >= np.finfo(matrices.dtype).tiny) | np.eye(matrices.shape[-1], dtype=bool)
    seen = set()
    for index in np.argwhere(~links.all(axis=(-2, -1))):
        pattern = links[tuple(index)]
        if pattern.tobytes() not in seen and (fault := _describe(pattern)):
            where = subscript(tuple(index.tolist()))
            raise ValueError(f"{name}{where} is not irreducible: {fault}.{remedy}")
        seen.add(pattern.tobytes())


def _describe(links: np.ndarray) -> str | None:
    num_classes, labels = connected_components(csr_array(links), connection="strong")
    if num_classes == 1:
        return None
    leaves = (links & (labels[:, None] != labels)).any(axis=1)
    closed = [label for label in dict.fromkeys(labels) if not leaves[labels == label].any()]
    classes = [np.flatnonzero(labels == label) for label in closed]
    if absorbing := [members for members in classes if len(members) == 1]:
        return f"state {absorbing[0][0]} is absorbing"
    names = [f"{{{_abridge([str(state) for state in members])}}}" for members in classes]
    if len(classes) == 1:
        return f"the chain never leaves the states {names[0]}"
    return f"there is no path between the classes {_abridge(names)}"


def _abridge(items: list[str]) -> str:
    return ", ".join(items[:_MOST_NAMED] + ["..."] * (len(items) > _MOST_NAMED))
