"""The fast twin of `astrometry/space/likelihood.py`: one moving group's terms at many stars, with their slopes."""

import math
from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.thinning import drawn_by_chance

# A star is a row: three Galactic unit vectors, its velocity along them in km/s, and that velocity's covariance.
EAST, NORTH, OUT = 0, 3, 6
VELOCITY = 9  # the last of its three is NaN if the star has no radial velocity
C_EE, C_NN, C_EN, C_RR = range(12, 16)
COLUMNS = 16
_PROFILE_SLOPES = 1 + 3 + 9  # in the log peak, the centre and the precision
_MOTION_SLOPES = 3 + 9 + 9  # in the velocity, its gradient and the covariance

PROFILE_FREEDOM = 13  # of the profile in space, which is a Student's t; it must be odd
_POWER = (PROFILE_FREEDOM + 3) // 2
ODD_SHARE = 0.2  # of radial velocities are a binary's, or are poor as those of hot stars are,
ODD_KM_S = 8.0  # and scatter by a Cauchy distribution of this half width

type Vector = tuple[float, float, float]
type Matrix = tuple[Vector, Vector, Vector]


class Group(NamedTuple):
    """Positions are in pc and velocities in km/s, from the Sun and along the Galactic axes."""

    peak: float  # members for each field star, at the centre
    centre: Array
    precision: Array  # (3, 3): the inverse of the profile's scale matrix
    origin: Array  # where the mean velocity is `velocity`
    velocity: Array
    gradient: Array  # (3, 3): of each component of the velocity, along each axis
    covariance: Array  # (3, 3): of the members' velocities about the mean at their place


@inline
def _three(values: Array, first: int) -> Vector:
    return values[first], values[first + 1], values[first + 2]


@inline
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _rows(matrix: Array) -> Matrix:
    return _three(matrix[0], 0), _three(matrix[1], 0), _three(matrix[2], 0)


@inline
def _times(rows: Matrix, v: Vector) -> Vector:
    return _dot(rows[0], v), _dot(rows[1], v), _dot(rows[2], v)


@inline
def _sum(a: Vector, times_a: float, b: Vector, times_b: float) -> Vector:
    return a[0] * times_a + b[0] * times_b, a[1] * times_a + b[1] * times_b, a[2] * times_a + b[2] * times_b


@inline
def _from(positions: Array, i: int, place: Array) -> Vector:
    return positions[i, 0] - place[0], positions[i, 1] - place[1], positions[i, 2] - place[2]


@inline
def _mean_velocity(velocity: Array, gradient: Matrix, offset: Vector) -> Vector:
    return _sum(_three(velocity, 0), 1.0, _times(gradient, offset), 1.0)


@kernel
def mismatches(columns: Array, group: Group) -> tuple[Array, Array]:
    """Each star's chi squared in the profile, and the square of its velocity across the sky less the group's there.

    `columns` (6, stars) has their positions and their velocities in space. This meets every star, and so is in
    single precision, and laid out for vector instructions.
    """
    centre = _three(group.centre.astype(np.float32), 0)
    at_sun = _three((group.velocity - (group.gradient * group.origin).sum(axis=1)).astype(np.float32), 0)
    precision = _rows(group.precision.astype(np.float32))
    gradient = _rows(group.gradient.astype(np.float32))
    one = np.float32(1)
    chi2 = np.empty(columns.shape[1], np.float32)
    speeds2 = np.empty(columns.shape[1], np.float32)
    for i in range(columns.shape[1]):
        position = columns[0, i], columns[1, i], columns[2, i]
        offset = _sum(position, one, centre, -one)
        chi2[i] = _dot(offset, _times(precision, offset))
        mean = _sum(at_sun, one, _times(gradient, position), one)
        difference = _sum((columns[3, i], columns[4, i], columns[5, i]), one, mean, -one)
        speeds2[i] = _dot(difference, difference) - _dot(difference, position) ** 2 / _dot(position, position)
    return chi2, speeds2


@inline
def _base(chi2: float) -> float:
    return PROFILE_FREEDOM / (PROFILE_FREEDOM + chi2)


@kernel
def shares(chi2: Array, peak: float) -> Array:
    """s at each chi squared."""
    values = np.empty(len(chi2))
    for i in range(len(chi2)):
        values[i] = peak * _base(chi2[i]) ** _POWER
    return values


@kernel
def sample_by_profile(chi2: Array, size: int) -> tuple[Array, Array]:
    """The places of about `size` stars, drawn evenly in proportion to s, and how many stars each stands for."""
    chances = shares(chi2, 1.0)
    chances = np.minimum(chances * (size / chances.sum()), 1)
    chosen = drawn_by_chance(chances)
    return chosen, 1 / chances[chosen]


@kernel
def profile(positions: Array, group: Group) -> tuple[Array, Array]:
    """s at each position, and the slopes (stars, 13) of its logarithm in log peak, the centre and the precision."""
    peak = group.peak
    centre = group.centre
    precision = _rows(group.precision)
    values = np.empty(len(positions))
    slopes = np.empty((len(positions), _PROFILE_SLOPES))
    for i in range(len(positions)):
        offset = _from(positions, i, centre)
        pull = _times(precision, offset)
        base = _base(_dot(offset, pull))
        values[i] = peak * base**_POWER
        steepness = base * (PROFILE_FREEDOM + 3) / PROFILE_FREEDOM
        slopes[i, 0] = 1
        for a in range(3):
            slopes[i, 1 + a] = steepness * pull[a]
            for b in range(3):
                slopes[i, 4 + 3 * a + b] = -steepness / 2 * offset[a] * offset[b]
    return values, slopes


@inline
def _radial(offset: float, variance: float) -> Vector:
    """The density of a radial velocity, and its logarithm's slopes in the mean and the variance."""
    if math.isnan(offset):
        return 1.0, 0.0, 0.0
    usual = (1 - ODD_SHARE) * math.exp(-offset * offset / (2 * variance)) / math.sqrt(2 * math.pi * variance)
    widened = ODD_KM_S**2 + offset * offset
    odd = ODD_SHARE * ODD_KM_S / (math.pi * widened)
    density = usual + odd
    by_mean = offset * (usual / variance + 2 * odd / widened) / density
    return density, by_mean, usual / density * (offset * offset / variance - 1) / (2 * variance)


@inline
def _against(
    row: Array, mean: Vector, covariance: Matrix
) -> tuple[float, Vector, Vector, Vector, Vector, float, float]:
    """A star's density about a mean velocity, and what its slopes are made of.

    Across the sky, those are the offset times the inverse covariance, and that inverse's rows, as vectors in space.
    Along the line of sight they are the direction whose velocity the motion across does not predict, and `_radial`'s.
    """
    east = _three(row, EAST)
    north = _three(row, NORTH)
    out = _three(row, OUT)
    in_east = row[VELOCITY] - _dot(east, mean)
    in_north = row[VELOCITY + 1] - _dot(north, mean)
    ee = _dot(east, _times(covariance, east)) + row[C_EE]
    nn = _dot(north, _times(covariance, north)) + row[C_NN]
    en = _dot(east, _times(covariance, north)) + row[C_EN]
    scale = 1 / (ee * nn - en * en)
    inverse_east = _sum(east, nn * scale, north, -en * scale)
    inverse_north = _sum(east, -en * scale, north, ee * scale)
    offset = _sum(east, in_east, north, in_north)
    pull = _sum(inverse_east, in_east, inverse_north, in_north)
    across = math.exp(-_dot(offset, pull) / 2) * math.sqrt(scale) / (2 * math.pi)

    shared = _times(covariance, out)
    own = _sum(out, 1.0, _sum(inverse_east, _dot(east, shared), inverse_north, _dot(north, shared)), -1.0)
    in_out = row[VELOCITY + 2] - _dot(out, mean) + _dot(own, offset)
    along, by_mean, by_variance = _radial(in_out, _dot(own, shared) + row[C_RR])
    return across * along, pull, inverse_east, inverse_north, own, by_mean, by_variance


@kernel
def densities(positions: Array, rows: Array, group: Group) -> Array:
    """f at each star."""
    origin = group.origin
    velocity = group.velocity
    gradient = _rows(group.gradient)
    covariance = _rows(group.covariance)
    values = np.empty(len(rows))
    for i in range(len(rows)):
        values[i] = _against(rows[i], _mean_velocity(velocity, gradient, _from(positions, i, origin)), covariance)[0]
    return values


@kernel
def motion(positions: Array, rows: Array, group: Group) -> tuple[Array, Array]:
    """f at each star, and the slopes (stars, 21) of its logarithm in the velocity, its gradient and the covariance."""
    origin = group.origin
    velocity = group.velocity
    gradient = _rows(group.gradient)
    covariance = _rows(group.covariance)
    values = np.empty(len(rows))
    slopes = np.empty((len(rows), _MOTION_SLOPES))
    for i in range(len(rows)):
        place = _from(positions, i, origin)
        mean = _mean_velocity(velocity, gradient, place)
        values[i], pull, inverse_east, inverse_north, own, by_mean, by_variance = _against(rows[i], mean, covariance)
        for a in range(3):
            slopes[i, a] = pull[a] + by_mean * own[a]
            for b in range(3):
                inverse = inverse_east[a] * rows[i, EAST + b] + inverse_north[a] * rows[i, NORTH + b]
                across = (pull[a] * pull[b] - inverse) / 2
                along = own[a] * (by_mean * pull[b] + by_variance * own[b])
                slopes[i, 3 + 3 * a + b] = slopes[i, a] * place[b]
                slopes[i, 12 + 3 * a + b] = across + along
    return values, slopes
