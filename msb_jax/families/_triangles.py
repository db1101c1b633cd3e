"""Symmetric matrices (size, size, ...), and their upper triangles packed row by row (entries, ...).

Batch axes come last, so that a vector unit works across the batch however small the matrices are.
"""

import math
from functools import cache

import numpy as np

from msb_jax._core.arrays import Values, log, namespace

# Up to these sizes, elimination that is written out beats a call of LAPACK for each matrix.
_WRITTEN_OUT_DETERMINANT = 5
_WRITTEN_OUT_INVERSE = 8


@cache
def places(size: int) -> np.ndarray:
    """Where each entry of a matrix lies in its packed triangle."""
    index = np.zeros((size, size), np.int32)
    index[np.triu_indices(size)] = np.arange(size * (size + 1) // 2)
    return np.maximum(index, index.T)


@cache
def _upper(size: int) -> tuple[np.ndarray, ...]:
    return np.triu_indices(size)


def size_of(packed: Values) -> int:
    return math.isqrt(2 * len(packed))


def pack(matrix: Values) -> Values:
    return matrix[_upper(len(matrix))]


def unpack(packed: Values) -> Values:
    return packed[places(size_of(packed))]


def multiplicity(packed: Values) -> np.ndarray:
    """How often each entry occurs in its matrix, shaped to broadcast against the triangle."""
    return pack(2 - np.eye(size_of(packed))).reshape(-1, *[1] * (packed.ndim - 1))


def log_det(packed: Values) -> Values:
    xp, size = namespace(packed), size_of(packed)
    if size > _WRITTEN_OUT_DETERMINANT:
        root = xp.linalg.cholesky(unpack(packed).T)
        return 2 * xp.log(xp.diagonal(root, axis1=-2, axis2=-1)).sum(-1).T
    entries = {(i, j): packed[places(size)[i, j]] for i in range(size) for j in range(i, size)}
    for k in range(size - 1):
        inverse = 1 / entries[k, k]
        for i in range(k + 1, size):
            for j in range(i, size):
                entries[i, j] = entries[i, j] - entries[k, i] * inverse * entries[k, j]
    return log(math.prod(entries[k, k] for k in range(size)))


def invert(matrix: Values) -> tuple[Values, Values]:
    """The inverses and log determinants of positive definite matrices."""
    xp, size = namespace(matrix), len(matrix)
    if size > _WRITTEN_OUT_INVERSE:
        return xp.linalg.inv(matrix.T).T, log_det(pack(matrix))
    index, total = np.arange(size).reshape(-1, *[1] * (matrix.ndim - 2)), 0
    for k in range(size):  # the sweep operator
        pivot, column = matrix[k, k], xp.where(index == k, -1, matrix[k])
        rest = xp.where((index[:, None] == k) | (index[None] == k), 0, matrix)
        matrix, total = rest - column[:, None] * (column / pivot)[None], total + log(pivot)
    return -matrix, total
