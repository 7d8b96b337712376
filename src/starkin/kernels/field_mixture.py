"""The field as a mixture in motion and parallax, seen through each star's errors (Bovy, Hogg & Roweis 2011).

Components are rows of (mean, covariance as six numbers). Their shares differ between classes of precision, since
bright and faint stars lie at different distances; `classes` gives the class of each run of 16 stars.
"""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, Vector, filled, load, store
from starkin.kernels.star_matrix import WEIGHT, Six, Three, kinematics, mismatch, plus, student

SUMS = 22  # per component: pull (3), weighted inverse (6), pull x pull (6), inverse (6), count


@inline
def _component(values: Three, errors: Six, table: Array, k: int) -> tuple[Vector, Vector, Three, Six]:
    offset = values[0] - table[k, 0], values[1] - table[k, 1], values[2] - table[k, 2]
    own = table[k, 3], table[k, 4], table[k, 5], table[k, 6], table[k, 7], table[k, 8]
    chi2, height, pull, inverse = mismatch(offset, plus(errors, own))
    shape, slope = student(chi2)
    return height * shape, slope, pull, inverse


@kernel
def field_density(data: Array, classes: Array, table: Array, shares: Array) -> Array:
    density = np.empty(data.shape[1], np.float32)
    for i in range(0, data.shape[1], SINGLES):
        values, errors = kinematics(data, i)
        summed = filled(data, 0)
        for k in range(len(table)):
            summed += _component(values, errors, table, k)[0] * shares[classes[i // SINGLES], k]
        store(density, (i,), summed)
    return density


@inline
def _add(sums: Array, k: int, row: int, vector: Vector) -> None:
    store(sums, (k, row, 0), load(sums, (k, row, 0)) + vector)


@kernel
def field_sums(data: Array, classes: Array, table: Array, shares: Array) -> tuple[Array, Array]:
    """What one step of expectation-maximisation needs, still in lanes: the SUMS, and the counts by class."""
    sums = np.zeros((len(table), SUMS, SINGLES), np.float32)
    counts = np.zeros((len(shares), len(table), SINGLES), np.float32)
    for i in range(0, data.shape[1], SINGLES):
        values, errors = kinematics(data, i)
        kind, summed = classes[i // SINGLES], filled(data, 1e-30)
        for k in range(len(table)):
            summed += _component(values, errors, table, k)[0] * shares[kind, k]
        scale = load(data, (WEIGHT, i)) / summed
        for k in range(len(table)):
            density, slope, pull, inverse = _component(values, errors, table, k)
            share = max(density * scale * shares[kind, k], 1e-12)
            (u, v, p), weight = pull, share * slope
            square = u * u, v * v, p * p, u * v, u * p, v * p
            for j in range(3):
                _add(sums, k, j, weight * pull[j])
            for j in range(6):
                _add(sums, k, 3 + j, weight * inverse[j])
                _add(sums, k, 9 + j, weight * square[j])
                _add(sums, k, 15 + j, share * inverse[j])
            _add(sums, k, 21, share)
            _add(counts, kind, k, share)
    return sums, counts
