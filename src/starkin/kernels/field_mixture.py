"""The field as a mixture in motion and parallax, seen through each star's errors (Bovy, Hogg & Roweis 2011).

This is the fast twin of `field_density` in `astrometry/model/likelihood.py`. The arguments are the same throughout:

classes    the class of precision of each run of 16 stars
basis      (nodes, stars): the weight of each node of the grid at each star
table      a row for each term of the mixture: its mean at the map's centre (3), its covariance as six numbers, and
           the change of its motion with position (u with x, u with y, v with x, v with y)
by_class   (classes, terms): the terms' shares
by_node    (nodes, terms): factors on those shares
"""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, Vector, filled, load, store, total

# What a step of expectation-maximisation needs for each term: the slope in the mean (3), its curvature (6), twice
# the slope in the covariance (6), the slope in the change of motion (4), the curvature in motion times x, y, x², y² and
# xy (5), and the number of stars.
BY_MEAN, CURVATURE, BY_COVARIANCE, BY_SHEAR, MOMENTS, STARS = 0, 3, 9, 15, 19, 24
_SUMS = STARS + 1
_NEGLIGIBLE = 1e-12  # a least probability, since products of tiny numbers are slow
LEAST_DENSITY = 1e-20  # added to the field, so that no star is impossible


@inline
def _add(sums: Array, first: int, second: int, vector: Vector) -> None:
    store(sums, (first, second, 0), load(sums, (first, second, 0)) + vector)


@kernel
def _terms(data: Array, i: int, basis: Array, table: Array, by_node: Array, out: Array) -> None:
    """For 16 stars and each term: the slopes of its log density, then that density, then its factor from the nodes."""
    values, errors = m.kinematics(data, i)
    has = load(data, (m.HAS_PARALLAX, i))
    x = load(data, (m.X, i))
    y = load(data, (m.Y, i))
    for k in range(len(table)):
        mean = (
            x * table[k, 9] + y * table[k, 10] + table[k, 0],
            x * table[k, 11] + y * table[k, 12] + table[k, 1],
            has * table[k, 2],
        )
        offset = values[0] - mean[0], values[1] - mean[1], values[2] - mean[2]
        own = table[k, 3], table[k, 4], table[k, 5] * has, table[k, 6], table[k, 7] * has, table[k, 8] * has
        covariance = m.plus(errors, own)
        chi2, height, pull, inverse = m.mismatch(offset, covariance)
        shape, slope = m.student(chi2)
        window, window_by_mean, window_by_covariance = m.in_window(data, i, offset, covariance, pull, inverse)
        u, v, p = pull
        by_mean = slope * u + window_by_mean[0], slope * v + window_by_mean[1], (slope * p + window_by_mean[2]) * has
        by_covariance = (
            slope * u * u - inverse[0] + window_by_covariance[0],
            slope * v * v - inverse[1] + window_by_covariance[1],
            (slope * p * p - inverse[2] + window_by_covariance[2]) * has,
            slope * u * v - inverse[3] + window_by_covariance[3],
            slope * u * p - inverse[4] + window_by_covariance[4],
            slope * v * p - inverse[5] + window_by_covariance[5],
        )
        for j in range(3):
            store(out, (k, BY_MEAN + j, 0), by_mean[j])
        for j in range(6):
            store(out, (k, CURVATURE + j, 0), slope * inverse[j])
            store(out, (k, BY_COVARIANCE + j, 0), by_covariance[j])
        for j, value in enumerate((by_mean[0] * x, by_mean[0] * y, by_mean[1] * x, by_mean[1] * y)):
            store(out, (k, BY_SHEAR + j, 0), value)
        for j, value in enumerate((x, y, x * x, y * y, x * y)):
            store(out, (k, MOMENTS + j, 0), value * slope * (inverse[0] + inverse[1]))
        factor = filled(data, 0)
        for node in range(len(basis)):
            factor += load(basis, (node, i)) * by_node[node, k]
        store(out, (k, STARS, 0), height * shape * window)
        store(out, (k, STARS + 1, 0), factor)


@inline
def _mixed(data: Array, terms: Array, shares: Array) -> tuple[Vector, Vector]:
    """The sum of the terms' shares at 16 stars, and the mixture's density."""
    share_sum = filled(data, 0)
    density_sum = filled(data, 0)
    for k in range(len(terms)):
        share = load(terms, (k, STARS + 1, 0)) * shares[k]
        share_sum += share
        density_sum += share * load(terms, (k, STARS, 0))
    return share_sum, density_sum / share_sum + LEAST_DENSITY


@kernel
def field_density(
    data: Array, classes: Array, basis: Array, table: Array, by_class: Array, by_node: Array, split: bool
) -> Array:
    """The density at each star, as one row; or if `split`, a row for each term's part of it."""
    density = np.empty((len(table) if split else 1, data.shape[1]), np.float32)
    terms = np.empty((len(table), _SUMS + 1, SINGLES), np.float32)
    for i in range(0, data.shape[1], SINGLES):
        shares = by_class[classes[i // SINGLES]]
        _terms(data, i, basis, table, by_node, terms)
        share_sum, mixed = _mixed(data, terms, shares)
        store(density, (0, i), mixed)
        for k in range(len(table) if split else 0):
            store(density, (k, i), load(terms, (k, STARS, 0)) * load(terms, (k, STARS + 1, 0)) * shares[k] / share_sum)
    return density


@kernel
def _over_lanes(sums: Array) -> Array:
    result = np.empty(sums.shape[:2])
    for first in range(sums.shape[0]):
        for second in range(sums.shape[1]):
            result[first, second] = total(load(sums, (first, second, 0)))
    return result


@kernel
def field_sums(
    data: Array, classes: Array, basis: Array, table: Array, by_class: Array, by_node: Array
) -> tuple[Array, Array, Array]:
    """What one step of expectation-maximisation needs. A star counts by its chance of being in the field.

    Returns the sums for each term's shape, and then two arrays whose rows are the classes followed by the nodes: the
    stars that each term holds there, and those that it is expected to hold for each unit of its share or factor.
    The row DENSITY of `data` must hold the components' density alone.
    """
    sums = np.zeros((len(table), _SUMS, SINGLES), np.float32)
    held = np.zeros((len(by_class) + len(basis), len(table), SINGLES), np.float32)
    expected = np.zeros_like(held)
    terms = np.empty((len(table), _SUMS + 1, SINGLES), np.float32)
    for i in range(0, data.shape[1], SINGLES):
        kind = classes[i // SINGLES]
        _terms(data, i, basis, table, by_node, terms)
        share_sum, mixed = _mixed(data, terms, by_class[kind])
        per_density = load(data, (m.WEIGHT, i)) / ((mixed + load(data, (m.DENSITY, i))) * share_sum)
        per_share = per_density * mixed
        for k in range(len(table)):
            factor = load(terms, (k, STARS + 1, 0))
            per_factor = max(per_density * load(terms, (k, STARS, 0)) * by_class[kind, k], _NEGLIGIBLE)
            member = per_factor * factor
            for row in range(STARS):
                _add(sums, k, row, member * load(terms, (k, row, 0)))
            _add(sums, k, STARS, member)
            _add(held, kind, k, member)
            _add(expected, kind, k, per_share * factor)
            for node in range(len(basis)):
                weight = load(basis, (node, i))
                _add(held, len(by_class) + node, k, weight * per_factor * by_node[node, k])
                _add(expected, len(by_class) + node, k, weight * per_share * by_class[kind, k])
    return _over_lanes(sums), _over_lanes(held), _over_lanes(expected)
