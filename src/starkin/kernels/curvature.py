"""The curvature of a log posterior, for climbs by quasi-Newton steps."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import kernel

MEMORY = 4  # steps that correct the curvature; older ones were taken too far away
_DAMPING = 0.2  # the least share of the curvature along a step that one correction leaves (Powell 1978)


@kernel
def correct(curvature: Array, step: Array, fall: Array) -> None:
    """Make the curvature H agree with a step d, over which the slope fell by y. This is the damped BFGS update:

    H ← H - H d dᵀ H / (dᵀ H d) + y yᵀ / (dᵀ y)

    The information from the stars' gradients is noisy if members are few, and a climb on that alone zigzags.
    """
    size = len(step)
    predicted = np.zeros(size)
    along_predicted = 1e-30
    along_seen = 0.0
    for j in range(size):
        for k in range(size):
            predicted[j] += curvature[j, k] * step[k]
        along_predicted += step[j] * predicted[j]
        along_seen += step[j] * fall[j]
    trust = 1.0
    if along_seen < _DAMPING * along_predicted:
        trust = (1 - _DAMPING) * along_predicted / (along_predicted - along_seen)
        along_seen = _DAMPING * along_predicted
    seen = np.empty(size)
    for j in range(size):
        seen[j] = trust * fall[j] + (1 - trust) * predicted[j]
    for j in range(size):
        gained = seen[j] / along_seen
        lost = predicted[j] / along_predicted
        for k in range(size):
            curvature[j, k] += gained * seen[k] - lost * predicted[k]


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
