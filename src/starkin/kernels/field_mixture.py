"""The field as a mixture in motion and parallax, seen through each star's errors (Bovy, Hogg & Roweis 2011).

This is the fast twin of `field_density` in `astrometry/model/likelihood.py`. The arguments are the same throughout:

classes    the class of precision of each run of 16 stars
table      a row for each term of the mixture: its mean at the map's centre (3), its covariance as six numbers, and
           the change of its motion with position (u with x, u with y, v with x, v with y)
by_class   (classes, terms): the terms' shares
factors    (terms, stars): factors on those shares, which vary with position
densities  (terms, stars): each term's own density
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


@inline
def _term(data: Array, i: int, table: Array, k: int) -> tuple[Vector, m.Three, m.Six, m.Six]:
    """A term's density at 16 stars; its log's slope and curvature in the mean; and twice its slope in covariance."""
    values, errors = m.kinematics(data, i)
    has = load(data, (m.HAS_PARALLAX, i))
    x = load(data, (m.X, i))
    y = load(data, (m.Y, i))
    offset = (
        values[0] - (x * table[k, 9] + y * table[k, 10] + table[k, 0]),
        values[1] - (x * table[k, 11] + y * table[k, 12] + table[k, 1]),
        values[2] - has * table[k, 2],
    )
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
    return height * shape * window, by_mean, m.times(inverse, slope), by_covariance


@kernel
def term_densities(data: Array, table: Array) -> Array:
    densities = np.empty((len(table), data.shape[1]), np.float32)
    for i in range(0, data.shape[1], SINGLES):
        for k in range(len(table)):
            store(densities, (k, i), _term(data, i, table, k)[0])
    return densities


@inline
def _mixed(densities: Array, factors: Array, i: int, shares: Array) -> tuple[Vector, Vector]:
    """The sum of the terms' shares at 16 stars, and the mixture's density."""
    share_sum = filled(densities, 0)
    density_sum = filled(densities, 0)
    for k in range(len(shares)):
        share = load(factors, (k, i)) * shares[k]
        share_sum += share
        density_sum += share * load(densities, (k, i))
    return share_sum, density_sum / share_sum + LEAST_DENSITY


@kernel
def mix(
    data: Array, table: Array, by_node: Array, basis: Array, classes: Array, by_class: Array, parts: Array
) -> Array:
    """The field's density at each star, where the factors are by_nodeᵀ · basis.

    The first terms' parts of that density go into `parts` (terms, stars), which may have no rows.
    """
    density = np.empty(data.shape[1], np.float32)
    densities = np.empty((len(table), SINGLES), np.float32)
    factors = np.empty_like(densities)
    for i in range(0, len(density), SINGLES):
        for k in range(len(table)):
            store(densities, (k, 0), _term(data, i, table, k)[0])
            factor = filled(data, 0)
            for node in range(len(basis)):
                factor += load(basis, (node, i)) * by_node[node, k]
            store(factors, (k, 0), factor)
        shares = by_class[classes[i // SINGLES]]
        share_sum, mixed = _mixed(densities, factors, 0, shares)
        store(density, (i,), mixed)
        for k in range(len(parts)):
            store(parts, (k, i), load(densities, (k, 0)) * load(factors, (k, 0)) * shares[k] / share_sum)
    return density


@kernel
def _over_lanes(sums: Array) -> Array:
    result = np.empty(sums.shape[:2])
    for first in range(sums.shape[0]):
        for second in range(sums.shape[1]):
            result[first, second] = total(load(sums, (first, second, 0)))
    return result


@inline
def _add_star_sums(sums: Array, slopes: Array, k: int, member: Vector, x: Vector, y: Vector) -> None:
    """Add 16 stars to a term's sums, by their probabilities of being in it."""
    for row in range(BY_SHEAR):
        _add(sums, k, row, member * load(slopes, (k, row, 0)))
    by_u = member * load(slopes, (k, BY_MEAN, 0))
    by_v = member * load(slopes, (k, BY_MEAN + 1, 0))
    for row, value in enumerate((by_u * x, by_u * y, by_v * x, by_v * y)):
        _add(sums, k, BY_SHEAR + row, value)
    curvature = member * (load(slopes, (k, CURVATURE, 0)) + load(slopes, (k, CURVATURE + 1, 0)))
    for row, value in enumerate((x, y, x * x, y * y, x * y)):
        _add(sums, k, MOMENTS + row, value * curvature)
    _add(sums, k, STARS, member)


@kernel
def field_sums(
    data: Array, table: Array, densities: Array, factors: Array, classes: Array, by_class: Array
) -> tuple[Array, Array, Array, Array]:
    """What one step of expectation-maximisation needs. A star counts by its chance of being in the field.

    `table` has only the first terms, whose shapes are free, and their rows of `densities` are filled here. The row
    DENSITY of `data` must hold the components' density alone. Returns:

    - the sums for each free term's shape;
    - (classes, terms): the stars that each term holds, and then those expected for each unit of its share;
    - (2 * terms, stars): the same two for each star and each unit of a term's factor, one above the other.
    """
    terms = len(densities)
    sums = np.zeros((len(table), _SUMS, SINGLES), np.float32)
    slopes = np.empty((len(table), BY_SHEAR, SINGLES), np.float32)
    held = np.zeros((len(by_class), terms, SINGLES), np.float32)
    expected = np.zeros_like(held)
    by_star = np.empty((2 * terms, data.shape[1]), np.float32)
    for i in range(0, data.shape[1], SINGLES):
        for k in range(len(table)):
            density, by_mean, curvature, by_covariance = _term(data, i, table, k)
            store(densities, (k, i), density)
            for row in range(3):
                store(slopes, (k, BY_MEAN + row, 0), by_mean[row])
            for row in range(len(curvature)):
                store(slopes, (k, CURVATURE + row, 0), curvature[row])
                store(slopes, (k, BY_COVARIANCE + row, 0), by_covariance[row])
        kind = classes[i // SINGLES]
        share_sum, mixed = _mixed(densities, factors, i, by_class[kind])
        per_density = load(data, (m.WEIGHT, i)) / ((mixed + load(data, (m.DENSITY, i))) * share_sum)
        per_share = per_density * mixed
        for k in range(terms):
            factor = load(factors, (k, i))
            per_factor = max(per_density * load(densities, (k, i)) * by_class[kind, k], _NEGLIGIBLE)
            store(by_star, (k, i), per_factor)
            store(by_star, (terms + k, i), per_share * by_class[kind, k])
            _add(held, kind, k, per_factor * factor)
            _add(expected, kind, k, per_share * factor)
            if k < len(table):
                _add_star_sums(sums, slopes, k, per_factor * factor, load(data, (m.X, i)), load(data, (m.Y, i)))
    return _over_lanes(sums), _over_lanes(held), _over_lanes(expected), by_star
