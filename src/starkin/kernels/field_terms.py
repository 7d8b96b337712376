"""Arithmetic on the field's few terms. It is done thousands of times, on arrays too small for NumPy to be quick.

means (terms, 3), shears (terms, 2, 2) and covariances (terms, 3, 3) are as in `astrometry/model/field.py`.
"""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels import field_mixture as f
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import inline, kernel

_SIX = (0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2)  # the places in a symmetric matrix of its six numbers
_SQUARE = (0, 3, 4), (3, 1, 5), (4, 5, 2)  # and the other way
_SHEAR = 3 + len(_SIX)  # where it starts in a row of the table


@inline
def _offset(mean: Array, shear: Array, place: Array, kinematics: Array) -> m.Three:
    return (
        mean[0] + shear[0, 0] * place[0] + shear[0, 1] * place[1] - kinematics[0],
        mean[1] + shear[1, 0] * place[0] + shear[1, 1] * place[1] - kinematics[1],
        mean[2] - kinematics[2],
    )


@inline
def _six(matrix: Array) -> m.Six:
    return matrix[0, 0], matrix[1, 1], matrix[2, 2], matrix[0, 1], matrix[0, 2], matrix[1, 2]


@kernel
def as_table(means: Array, shears: Array, covariances: Array) -> Array:
    """As `field_mixture.py` takes them."""
    table = np.empty((len(means), _SHEAR + shears[0].size), np.float32)
    for k in range(len(means)):
        for j in range(3):
            table[k, j] = means[k, j]
        for j, (row, column) in enumerate(_SIX):
            table[k, 3 + j] = covariances[k, row, column]
        for j in range(shears[k].size):
            table[k, _SHEAR + j] = shears[k, j // 2, j % 2]
    return table


@kernel
def heights(means: Array, shears: Array, covariances: Array, place: Array, kinematics: Array, errors: Array) -> Array:
    """(errors, terms): each term's density at one place and one motion and parallax, through each of some covariances.

    t(k - m - G x, V + E)
    """
    result = np.empty((len(errors), len(means)))
    for k in range(len(means)):
        offset = _offset(means[k], shears[k], place, kinematics)
        for j in range(len(errors)):
            chi2, height, _, _ = m.mismatch(offset, m.plus(_six(covariances[k]), _six(errors[j])))
            result[j, k] = height / (1 + chi2 / m.FREEDOM) ** ((m.FREEDOM + 3) // 2)
    return result


@kernel
def _product(a: Array, b: Array) -> Array:
    result = np.zeros((3, 3))
    for row in range(3):
        for column in range(3):
            for j in range(3):
                result[row, column] += a[row, j] * b[j, column]
    return result


@kernel
def step_mean(mean: Array, sums: Array, least_curvature: float, overshoot: float) -> None:
    """Newton's step, from one term's sums."""
    c = sums[f.CURVATURE :]
    curvature = c[0] + least_curvature, c[1] + least_curvature, c[2] + least_curvature, c[3], c[4], c[5]
    step = m.mismatch((sums[f.BY_MEAN], sums[f.BY_MEAN + 1], sums[f.BY_MEAN + 2]), curvature)[2]
    for axis in range(3):
        mean[axis] += overshoot * step[axis]


@kernel
def step_shear(mean: Array, shear: Array, sums: Array, precision: float) -> None:
    """A weighted regression of the motion on position, with a prior of this precision. It turns about the centroid."""
    weight = sums[f.CURVATURE] + sums[f.CURVATURE + 1] + 1e-9
    x = sums[f.MOMENTS] / weight
    y = sums[f.MOMENTS + 1] / weight
    xx = sums[f.MOMENTS + 2] - weight * x * x + precision
    yy = sums[f.MOMENTS + 3] - weight * y * y + precision
    xy = sums[f.MOMENTS + 4] - weight * x * y
    for axis in range(2):
        by_x = sums[f.BY_SHEAR + 2 * axis] - sums[f.BY_MEAN + axis] * x - precision * shear[axis, 0]
        by_y = sums[f.BY_SHEAR + 2 * axis + 1] - sums[f.BY_MEAN + axis] * y - precision * shear[axis, 1]
        with_x = (by_x * yy - by_y * xy) / (xx * yy - xy * xy)
        with_y = (by_y * xx - by_x * xy) / (xx * yy - xy * xy)
        shear[axis, 0] += with_x
        shear[axis, 1] += with_y
        mean[axis] -= with_x * x + with_y * y


@kernel
def step_covariance(covariance: Array, sums: Array, prior_stars: float, overshoot: float) -> None:
    """With S twice the slope for each star:

    V ← (1 + V S / 2) V (1 + V S / 2)ᵀ

    To first order this is V + V S V, the step of Bovy et al. (2011). Written as a product, it stays positive.
    """
    slope = np.empty((3, 3))
    for row in range(3):
        for column in range(3):
            slope[row, column] = sums[f.BY_COVARIANCE + _SQUARE[row][column]] / (sums[f.STARS] + prior_stars)
    turn = _product(covariance, slope)
    for row in range(3):
        for column in range(3):
            turn[row, column] = turn[row, column] * overshoot / 2 + (row == column)
    turned = _product(turn, covariance)
    for row in range(3):
        for column in range(3):
            covariance[row, column] = 0
            for j in range(3):
                covariance[row, column] += turned[row, j] * turn[column, j]
