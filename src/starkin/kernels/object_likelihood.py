"""The likelihood ratio of one object against the background, given where the stars are.

The object is a share of the stars that falls off as a Plummer profile, and moves as one body. Since positions are
taken as given, dust, crowding and the edges of a footprint can add no evidence: only a change in motions can.
"""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, Vector, filled, load, log, store, total, where

# Parameters. COUNT is members over the field's density, so an area; EVEN is a share spread over the whole patch; TILT
# favours faint members; RECESSION is the radial velocity as a motion, in mas/yr; STRAYS have three times the scatter.
X, Y, LOG_RADIUS, LOG_COUNT, E1, E2, TILT, LOG_EVEN = range(8)
U, V, P, RECESSION, LOG_DISPERSION, LOG_DEPTH, LOG_ERROR_SCALE, LOG_STRAYS = range(8, 16)
PARAMETERS = 16
_RADIAN = np.pi / 180


@inline
def _velocity(theta: Array) -> tuple[float, float, float]:
    """The object's motion as a vector in the axes at the map's centre."""
    a, b = theta[X] * _RADIAN / 2, theta[Y] * _RADIAN / 2
    along = 2 * (theta[RECESSION] - a * theta[U] - b * theta[V]) / (1 + a * a + b * b)
    return theta[U] + a * along, theta[V] + b * along, along - theta[RECESSION]


@inline
def _constants(theta: Array) -> tuple[float, float, float, float, float, float, float]:
    radius2 = np.exp(2 * theta[LOG_RADIUS])
    return (
        1 / radius2, np.exp(theta[LOG_COUNT]) / (np.pi * radius2), np.exp(theta[LOG_EVEN]),
        np.exp(2 * theta[LOG_DISPERSION]), np.exp(2 * theta[LOG_DEPTH]), np.exp(2 * theta[LOG_ERROR_SCALE]),
        np.exp(theta[LOG_STRAYS]),
    )  # fmt: skip


@inline
def _stars(data: Array, i: int, theta: Array, constants: tuple, velocity: tuple) -> tuple[Vector, Vector, tuple]:
    """For 16 stars: the profile, the object's density in motion and parallax, and the slopes of their logarithms."""
    narrow, peak, _, dispersion2, depth2, scale2, strays = constants
    x, y = load(data, (m.X, i)), load(data, (m.Y, i))
    dx, dy, faintness = x - theta[X], y - theta[Y], load(data, (m.FAINTNESS, i))
    gx, gy = dx * (1 + theta[E1]) + dy * theta[E2], dy * (1 - theta[E1]) + dx * theta[E2]
    fall, tilt = 1 / (1 + (gx * dx + gy * dy) * narrow), 1 + faintness * theta[TILT]
    profile, steep = peak * (fall * tilt) * (fall * tilt), fall * (4 * narrow)

    a, b = x * (_RADIAN / 2), y * (_RADIAN / 2)
    along = 2 * (a * velocity[0] + b * velocity[1] + velocity[2]) / (1 + a * a + b * b)
    (u, v, p), c = m.kinematics(data, i)
    has = load(data, (m.HAS_PARALLAX, i))
    pp = where(has > 0, c[2] * scale2 + depth2, c[2])
    chi2, height, pull, inverse = m.mismatch(
        (u - (velocity[0] - a * along), v - (velocity[1] - b * along), (p - theta[P]) * has),
        (c[0] * scale2 + dispersion2, c[1] * scale2 + dispersion2, pp, c[3] * scale2, c[4] * scale2, c[5] * scale2),
    )
    (core, core_slope), (wide, wide_slope) = m.student(chi2), m.student(chi2 * (1 / 9))
    wide *= 1 / 9 - has * (2 / 27)
    shape = core + (wide - core) * strays
    slope = (core * core_slope * (1 - strays) + wide * wide_slope * (strays / 9)) / shape
    by_dispersion = (slope * (pull[0] * pull[0] + pull[1] * pull[1]) - inverse[0] - inverse[1]) * dispersion2
    by_depth = (slope * pull[2] * pull[2] - inverse[2]) * depth2 * has
    slopes = (
        steep * gx, steep * gy, 2 - 4 * fall, filled(data, 1),
        steep * (dy * dy - dx * dx) * 0.5, steep * dx * dy * -1, 2 * faintness / tilt,
        slope * pull[0], slope * pull[1], slope * pull[2], slope * (pull[0] * dx + pull[1] * dy) * -_RADIAN,
        by_dispersion, by_depth, slope * chi2 - 2 - has - by_dispersion - by_depth, (wide - core) * strays / shape,
        inverse[0], inverse[1], inverse[2],
    )  # fmt: skip
    return profile, height * shape, slopes


@kernel
def evaluate(data: Array, theta: Array) -> tuple[Array, Array]:
    """Each star's profile (the object over the field), and the object's density at its motion and parallax."""
    profiles, densities = np.empty(data.shape[1], np.float32), np.empty(data.shape[1], np.float32)
    constants, velocity = _constants(theta), _velocity(theta)
    for i in range(0, data.shape[1], SINGLES):
        profile, density, _ = _stars(data, i, theta, constants, velocity)
        store(profiles, (i,), profile)
        store(densities, (i,), density)
    return profiles, densities


@kernel
def log_ratio(data: Array, theta: Array) -> tuple[float, Array, Array]:
    """The log likelihood ratio, its gradient, and the information matrix from the stars' own gradients."""
    scores, gradient = np.empty((PARAMETERS, 4 * SINGLES), np.float32), np.zeros((PARAMETERS, SINGLES), np.float32)
    products = np.zeros((PARAMETERS, PARAMETERS, SINGLES), np.float32)
    expected = np.zeros((3, SINGLES), np.float32)
    constants, velocity, value = _constants(theta), _velocity(theta), 0.0
    for first in range(0, data.shape[1], 4 * SINGLES):
        summed = filled(data, 0)
        for lane in range(0, 4 * SINGLES, SINGLES):
            i = min(first + lane, data.shape[1] - SINGLES)
            profile, density, slopes = _stars(data, i, theta, constants, velocity)
            weight, share = load(data, (m.WEIGHT, i)) * int(i == first + lane), profile + constants[2]
            odds, prior_odds = share * density / load(data, (m.DENSITY, i)), share / load(data, (m.TOTAL, i))
            summed += weight * log((1 + odds) / (1 + prior_odds))
            member = weight * odds / (1 + odds)
            excess = (member - weight * prior_odds / (1 + prior_odds)) / share
            member = where(member < 1e-7, 0, member)  # products of tiny numbers are slow
            for j in range(LOG_EVEN):
                store(scores, (j, lane), excess * profile * slopes[j])
            store(scores, (LOG_EVEN, lane), excess * constants[2])
            for j in range(U, PARAMETERS):
                store(scores, (j, lane), member * slopes[j - 1])
            for j in range(3):
                store(expected, (j, 0), load(expected, (j, 0)) + member * member * slopes[PARAMETERS - 1 + j])
        value += total(summed)
        for j in range(PARAMETERS):
            a, b, c, d = load(scores, (j, 0)), load(scores, (j, 16)), load(scores, (j, 32)), load(scores, (j, 48))
            store(gradient, (j, 0), load(gradient, (j, 0)) + (a + b) + (c + d))
            for k in range(j + 1):
                product = load(products, (j, k, 0)) + a * load(scores, (k, 0)) + b * load(scores, (k, 16))
                store(products, (j, k, 0), product + c * load(scores, (k, 32)) + d * load(scores, (k, 48)))
    slope, information = np.empty(PARAMETERS), np.empty((PARAMETERS, PARAMETERS))
    for j in range(PARAMETERS):
        slope[j] = total(load(gradient, (j, 0)))
        for k in range(j + 1):
            information[j, k] = information[k, j] = total(load(products, (j, k, 0)))
    for j in range(3):  # a few stars that agree closely have small gradients, but still pin the mean
        information[U + j, U + j] = max(information[U + j, U + j], total(load(expected, (j, 0))))
    return value, slope, information
