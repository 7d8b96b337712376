"""The likelihood of components against a background, with its gradient.

This is the fast twin of `astrometry/model/likelihood.py`, which has the equations.
"""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, Vector, bits, filled, load, log, store, total, where
from starkin.kernels.profiles import PROFILE

_RADIAN = np.pi / 180
_BLOCK = 4 * SINGLES  # stars whose scores are multiplied together in one pass over the information matrix
_PROFILE_PARAMETERS = p.U  # the first so many set the share, and the rest the density
_STEP = 1e-4  # for the slopes of the space velocity, which is smooth and is computed in float64
_MOVERS = (p.X, p.Y, p.U, p.V, p.RECESSION)  # the parameters that the space velocity depends on
# After the slopes in each parameter, `_densities` leaves these rows.
_SHARE, _DENSITY, _PRECISIONS = p.COUNT, p.COUNT + 1, p.COUNT + 2
_ROWS = _PRECISIONS + 3
_LARGEST_LOG = 40  # a motion may be larger, and its exponential, which is not used, would overflow


@inline
def _space_velocity(theta: Array) -> tuple[float, float, float]:
    """The component's velocity as a motion, in the axes at the map's centre."""
    a = theta[p.X] * _RADIAN / 2
    b = theta[p.Y] * _RADIAN / 2
    along = 2 * (theta[p.RECESSION] - a * theta[p.U] - b * theta[p.V]) / (1 + a * a + b * b)
    return theta[p.U] + a * along, theta[p.V] + b * along, along - theta[p.RECESSION]


@kernel
def _prepared(thetas: Array) -> tuple[Array, Array]:
    """What all stars share: each parameter's exponential, and the space velocity followed by its slopes in _MOVERS."""
    velocities = np.empty((len(thetas), 1 + len(_MOVERS), 3), np.float32)
    exponentials = np.empty(thetas.shape, np.float32)
    for j in range(len(thetas)):
        theta = thetas[j].copy()
        for index in range(p.COUNT):
            exponentials[j, index] = np.exp(min(theta[index], _LARGEST_LOG))
        here = _space_velocity(theta)
        for axis in range(3):
            velocities[j, 0, axis] = here[axis]
        for row, index in enumerate(_MOVERS):
            theta[index] += _STEP
            there = _space_velocity(theta)
            theta[index] -= _STEP
            for axis in range(3):
                velocities[j, 1 + row, axis] = (there[axis] - here[axis]) / _STEP
    return exponentials, velocities


@inline
def _shares(data: Array, i: int, theta: Array, exponential: Array, out: Array, lane: int) -> None:
    """The share at 16 stars, and the slopes of its logarithm."""
    dx = load(data, (m.X, i)) - theta[p.X]
    dy = load(data, (m.Y, i)) - theta[p.Y]
    faintness = load(data, (m.FAINTNESS, i))
    per_radius2 = 1 / exponential[p.LOG_RADIUS] ** 2
    skewed_x = dx * (1 + theta[p.E1]) + dy * theta[p.E2]
    skewed_y = dy * (1 - theta[p.E1]) + dx * theta[p.E2]
    q = (skewed_x * dx + skewed_y * dy) * per_radius2
    profile, slope = PROFILE(q)
    tilt = 1 + faintness * theta[p.TILT]
    steepness = slope * (-2 * per_radius2)
    store(out, (_SHARE, lane), profile * tilt * tilt * (exponential[p.LOG_AREA] * per_radius2 / np.pi))
    store(out, (p.X, lane), steepness * skewed_x)
    store(out, (p.Y, lane), steepness * skewed_y)
    store(out, (p.LOG_RADIUS, lane), (1 + q * slope) * -2)
    store(out, (p.LOG_AREA, lane), filled(data, 1))
    store(out, (p.E1, lane), steepness * (dy * dy - dx * dx) * 0.5)
    store(out, (p.E2, lane), steepness * dx * dy * -1)
    store(out, (p.TILT, lane), 2 * faintness / tilt)


@inline
def _densities(
    data: Array, i: int, theta: Array, exponential: Array, velocity: Array, least: Vector, out: Array, lane: int
) -> bool:
    """The density in motion and parallax at 16 stars, and the slopes of its logarithm.

    The slopes are left out unless some star's density is above its `least`. Returns whether they were given.
    """
    # The mean motion is the space velocity as seen at each star.
    a = load(data, (m.X, i)) * (_RADIAN / 2)
    b = load(data, (m.Y, i)) * (_RADIAN / 2)
    bend = 2 / (1 + a * a + b * b)
    along = (a * velocity[0, 0] + b * velocity[0, 1] + velocity[0, 2]) * bend
    has = load(data, (m.HAS_PARALLAX, i))
    mean = velocity[0, 0] - a * along, velocity[0, 1] - b * along, has * theta[p.PARALLAX]

    dispersion2 = exponential[p.LOG_DISPERSION] ** 2
    depth2 = (exponential[p.LOG_DEPTH] * exponential[p.LOG_RADIUS] * _RADIAN) ** 2
    scale2 = exponential[p.LOG_ERROR_SCALE] ** 2
    values, quoted = m.kinematics(data, i)
    errors = (
        quoted[0] * scale2,
        quoted[1] * scale2,
        quoted[2] * scale2 * has,
        quoted[3] * scale2,
        quoted[4] * scale2,
        quoted[5] * scale2,
    )
    spread = (
        mean[0] * mean[0] * depth2 + dispersion2 * (1 + theta[p.A1]),
        mean[1] * mean[1] * depth2 + dispersion2 * (1 - theta[p.A1]),
        mean[2] * mean[2] * depth2 + p.PARALLAX_SCATTER**2 + quoted[2] * (1 - has),
        mean[0] * mean[1] * depth2 + dispersion2 * theta[p.A2],
        mean[0] * mean[2] * depth2,
        mean[1] * mean[2] * depth2,
    )
    covariance = m.plus(errors, spread)
    offset = values[0] - mean[0], values[1] - mean[1], values[2] - mean[2]
    chi2, height, pull, inverse = m.mismatch(offset, covariance)
    strays = exponential[p.LOG_STRAYS]
    core, core_slope = m.student(chi2)
    wide, wide_slope = m.student(chi2 * p.STRAY_SCATTER**-2)
    wide *= (1 + has * (1 / p.STRAY_SCATTER - 1)) * p.STRAY_SCATTER**-2
    window, window_by_mean, window_by_covariance = m.in_window(data, i, offset, covariance, pull, inverse)
    core *= window
    shape = core + (wide - core) * strays
    store(out, (_DENSITY, lane), height * shape)
    if bits(height * shape > least) == 0:
        return False

    # Twice the slope in each element of the covariance, and the slope in each element of the mean.
    per_shape = 1 / max(shape, 1e-30)
    in_core = core * (1 - strays) * per_shape
    slope = in_core * core_slope + wide * wide_slope * (strays * p.STRAY_SCATTER**-2) * per_shape
    uu = slope * pull[0] * pull[0] - inverse[0] + in_core * window_by_covariance[0]
    vv = slope * pull[1] * pull[1] - inverse[1] + in_core * window_by_covariance[1]
    pp = slope * pull[2] * pull[2] - inverse[2] + in_core * window_by_covariance[2]
    uv = slope * pull[0] * pull[1] - inverse[3] + in_core * window_by_covariance[3]
    up = slope * pull[0] * pull[2] - inverse[4] + in_core * window_by_covariance[4]
    vp = slope * pull[1] * pull[2] - inverse[5] + in_core * window_by_covariance[5]
    deep_u = (uu * mean[0] + uv * mean[1] + up * mean[2]) * depth2
    deep_v = (uv * mean[0] + vv * mean[1] + vp * mean[2]) * depth2
    deep_p = (up * mean[0] + vp * mean[1] + pp * mean[2]) * depth2
    by_u = slope * pull[0] + deep_u + in_core * window_by_mean[0]
    by_v = slope * pull[1] + deep_v + in_core * window_by_mean[1]
    outwards = (a * by_u + b * by_v) * bend
    by_velocity = by_u - a * outwards, by_v - b * outwards, outwards * -1
    for row, index in enumerate(_MOVERS):
        change = velocity[1 + row]
        store(out, (index, lane), by_velocity[0] * change[0] + by_velocity[1] * change[1] + by_velocity[2] * change[2])
    by_depth = deep_u * mean[0] + deep_v * mean[1] + deep_p * mean[2]
    by_dispersion = uu * (1 + theta[p.A1]) + vv * (1 - theta[p.A1]) + uv * (2 * theta[p.A2])
    by_variances = uu * errors[0] + vv * errors[1] + pp * errors[2]
    by_covariances = uv * errors[3] + up * errors[4] + vp * errors[5]
    store(out, (p.PARALLAX, lane), (slope * pull[2] + deep_p + in_core * window_by_mean[2]) * has)
    store(out, (p.LOG_RADIUS, lane), by_depth)
    store(out, (p.LOG_DEPTH, lane), by_depth)
    store(out, (p.LOG_DISPERSION, lane), by_dispersion * dispersion2)
    store(out, (p.A1, lane), (uu - vv) * (dispersion2 / 2))
    store(out, (p.A2, lane), uv * dispersion2)
    store(out, (p.LOG_ERROR_SCALE, lane), by_variances + 2 * by_covariances)
    store(out, (p.LOG_STRAYS, lane), (wide - core) * strays * per_shape)
    for axis in range(3):
        hidden = window_by_covariance[axis] + window_by_mean[axis] * window_by_mean[axis]  # by the window
        store(out, (_PRECISIONS + axis, lane), max(inverse[axis] - hidden, 0))
    return True


@kernel
def evaluate(data: Array, theta: Array) -> tuple[Array, Array]:
    """At each star, the component's share (in units of the field's), and its density in motion and parallax."""
    exponentials, velocities = _prepared(theta.reshape(1, p.COUNT))
    rows = np.empty((_ROWS, SINGLES), np.float32)
    results = np.empty((2, data.shape[1]), np.float32)
    for i in range(0, data.shape[1], SINGLES):
        _shares(data, i, theta, exponentials[0], rows, 0)
        _densities(data, i, theta, exponentials[0], velocities[0], filled(data, np.inf), rows, 0)
        store(results, (0, i), load(rows, (_SHARE, 0)))
        store(results, (1, i), load(rows, (_DENSITY, 0)))
    return results[0], results[1]


@inline
def _accumulate(scores: Array, rows: Array, gradient: Array, products: Array) -> None:
    """Add these rows of a block's scores to the gradient, and their products to the information's lower triangle."""
    for at in range(len(rows)):
        j = rows[at]
        a = load(scores, (j, 0))
        b = load(scores, (j, SINGLES))
        c = load(scores, (j, 2 * SINGLES))
        d = load(scores, (j, 3 * SINGLES))
        store(gradient, (j, 0), load(gradient, (j, 0)) + (a + b) + (c + d))
        for earlier in range(at + 1):
            k = rows[earlier]
            product = load(products, (j, k, 0)) + a * load(scores, (k, 0)) + b * load(scores, (k, SINGLES))
            product += c * load(scores, (k, 2 * SINGLES)) + d * load(scores, (k, 3 * SINGLES))
            store(products, (j, k, 0), product)


@kernel
def log_ratio(data: Array, thetas: Array, negligible: float) -> tuple[float, Array, Array]:
    """The log likelihood ratio of these components (one a row) and the background, against the background alone.

    Also its gradient, and the information matrix as the sum of the products of each star's own gradient. In those two,
    a star whose probability is `negligible` bears on a component's profile alone, which saves most of the work.
    """
    size = thetas.size
    exponentials, velocities = _prepared(thetas)
    shares = np.zeros((len(thetas), _ROWS, _BLOCK), np.float32)
    densities = np.zeros((len(thetas), _ROWS, _BLOCK), np.float32)
    scores = np.empty((size, _BLOCK), np.float32)
    gradient = np.zeros((size, SINGLES), np.float32)
    products = np.zeros((size, size, SINGLES), np.float32)
    expected = np.zeros((len(thetas), 3, SINGLES), np.float32)
    in_play = np.empty(len(thetas), np.int64)  # how many of each component's parameters a block bears on
    rows = np.empty(size, np.uint64)
    value = 0.0
    for first in range(0, data.shape[1], _BLOCK):
        count = 0
        for j in range(len(thetas)):
            theta = thetas[j]
            exponential = exponentials[j]
            velocity = velocities[j]
            own_shares = shares[j]
            own_densities = densities[j]
            in_play[j] = _PROFILE_PARAMETERS
            for lane in range(0, _BLOCK, SINGLES):
                i = min(first + lane, data.shape[1] - SINGLES)  # past the end, the last stars come again with no weight
                _shares(data, i, theta, exponential, own_shares, lane)
                least = load(data, (m.DENSITY, i)) * negligible / load(own_shares, (_SHARE, lane))
                if _densities(data, i, theta, exponential, velocity, least, own_densities, lane):
                    in_play[j] = p.COUNT
            for index in range(in_play[j]):
                rows[count] = j * p.COUNT + index
                count += 1

        summed = filled(data, 0)
        for lane in range(0, _BLOCK, SINGLES):
            i = min(first + lane, data.shape[1] - SINGLES)
            weight = load(data, (m.WEIGHT, i)) * int(i == first + lane)
            numerator = load(data, (m.DENSITY, i))
            denominator = load(data, (m.TOTAL, i))
            background = numerator / denominator
            for j in range(len(thetas)):
                numerator += load(shares, (j, _SHARE, lane)) * load(densities, (j, _DENSITY, lane))
                denominator += load(shares, (j, _SHARE, lane))
            summed += weight * log(numerator / (denominator * background))
            for j in range(len(thetas)):
                share = load(shares, (j, _SHARE, lane))
                probability = share * load(densities, (j, _DENSITY, lane)) / numerator
                excess = weight * (probability - share / denominator)
                member = weight * where(probability < negligible, 0, probability)
                for index in range(in_play[j]):
                    score = excess * load(shares, (j, index, lane)) + member * load(densities, (j, index, lane))
                    store(scores, (j * p.COUNT + index, lane), score)
                for axis in range(3):
                    precision = member * member * load(densities, (j, _PRECISIONS + axis, lane))
                    store(expected, (j, axis, 0), load(expected, (j, axis, 0)) + precision)
        value += total(summed)
        _accumulate(scores, rows[:count], gradient, products)

    slope = np.empty(size)
    information = np.empty((size, size))
    for j in range(size):
        slope[j] = total(load(gradient, (j, 0)))
        for k in range(j + 1):
            information[j, k] = information[k, j] = total(load(products, (j, k, 0)))
    # A few stars that agree closely have small gradients, but still pin the mean.
    for j in range(len(thetas)):
        for axis in range(3):
            at = j * p.COUNT + p.U + axis
            information[at, at] = max(information[at, at], total(load(expected, (j, axis, 0))))
    return value, slope, information
