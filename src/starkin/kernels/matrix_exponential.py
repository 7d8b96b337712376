"""The exponential of a 3 by 3 matrix with its slopes, which a moving group's fit needs thousands of times."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import inline, kernel

_HALVINGS = 6  # bring any logarithm that a fit can reach below about a half,
_TERMS = 10  # where so many terms of the series are good to 1e-11


@inline
def _times(a: Array, b: Array, factor: float, out: Array) -> None:
    """out = factor · a b, where each is a matrix at [0] and its slopes after that: d(a b) = da b + a db."""
    for k in range(len(out)):
        for row in range(3):
            for column in range(3):
                value = 0.0
                for j in range(3):
                    value += a[k, row, j] * b[0, j, column] + (k > 0) * a[0, row, j] * b[k, j, column]
                out[k, row, column] = factor * value


@kernel
def exponential(theta: Array, basis: Array) -> Array:
    """exp(Σ θ_k basis_k), followed by its slope in each θ. By Taylor's series, with scaling and squaring."""
    small = np.zeros((1 + len(basis), 3, 3))
    for k in range(len(basis)):
        for row in range(3):
            for column in range(3):
                small[1 + k, row, column] = basis[k, row, column] / 2**_HALVINGS
                small[0, row, column] += theta[k] * small[1 + k, row, column]
    result = np.zeros_like(small)
    spare = np.zeros_like(small)
    for term in range(_TERMS + 1, 0, -1):
        _times(small, result, 1 / term, spare)
        result, spare = spare, result
        for j in range(3):
            result[0, j, j] += 1
    for _ in range(_HALVINGS):
        _times(result, result, 1.0, spare)
        result, spare = spare, result
    return result
