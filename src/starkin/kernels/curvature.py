"""The root of a log posterior's curvature, and what is solved with it."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import kernel


@kernel
def cholesky(curvature: Array, free: Array, least: Array) -> Array:
    """The lower root, with no pivot under `least`. Parameters that are not free have only that."""
    size = len(least)
    root = np.zeros((size, size))
    for j in range(size):
        for k in range(j + 1):
            value = curvature[j, k] if free[j] and free[k] else 0.0
            for earlier in range(k):
                value -= root[j, earlier] * root[k, earlier]
            root[j, k] = np.sqrt(max(value, least[j])) if j == k else value / root[k, k]
    return root


@kernel
def solve(root: Array, right: Array) -> Array:
    result = right.copy()
    for j in range(len(result)):
        for k in range(j):
            result[j] -= root[j, k] * result[k]
        result[j] /= root[j, j]
    for j in range(len(result) - 1, -1, -1):
        for k in range(j + 1, len(result)):
            result[j] -= root[k, j] * result[k]
        result[j] /= root[j, j]
    return result


@kernel
def diagonal_blocks(root: Array, count: int) -> Array:
    """Each of so many components' own covariance, from the root of their joint curvature."""
    size = len(root) // count
    blocks = np.empty((count, size, size))
    for j in range(len(root)):
        unit = np.zeros(len(root))
        unit[j] = 1
        column = solve(root, unit)
        for k in range(size):
            blocks[j // size, j % size, k] = column[j // size * size + k]
    return blocks
