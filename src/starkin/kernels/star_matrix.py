"""A patch's stars as a float32 matrix with one column a star, and the density of a star under one population."""

import math

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, Vector, bits, filled, load, store
from starkin.kernels.student import series_for, share_from_middle

# The rows of the matrix.
X, Y = 0, 1  # position on the patch's map, degrees
U, V, P = 2, 3, 4  # motion along the map's axes in mas/yr, and parallax in mas
C_UU, C_VV, C_PP, C_UV, C_UP, C_VP = range(5, 11)  # the covariance of those three
HAS_PARALLAX = 11  # 1 or 0
FAINTNESS = 12  # the star's rank in the error of its motion, from -1 for the most precise to 1
# Three rows each: the least and the greatest motions and parallax with which a star of this precision is in the data.
WINDOW_LOW, WINDOW_HIGH = 13, 16
# The background is the field and every component but those being fitted. At a star it amounts to TOTAL times the field,
# and its density in motion and parallax is DENSITY / TOTAL.
DENSITY, TOTAL = 19, 20
WEIGHT = 21  # how many stars the column stands for: 0 for padding
ROWS = 22

NO_EDGE = 1e6  # mas or mas/yr; the window's bound where nothing was cut. In motion that holds for all stars or none.
STREAM_DEPTH = 0.02  # mas; a stream's spread in parallax, which is mostly Gaia's systematic error
NO_PARALLAX = 1e4  # the variance, in mas², that stands for a missing parallax
# Every population is a Student's t, which has Gaia's tails. `student` raises to the power (FREEDOM + 3) / 2 by
# multiplying, so this must be odd.
FREEDOM = 13
_POWER = (FREEDOM + 3) // 2
_FARTHEST_CHI2 = 5000.0  # beyond this a density is taken as 0, before float32 underflows
LEAST_IN_WINDOW = 0.02  # added to a population's share inside the window, so that none gains by leaving it
# The share inside the window needs even degrees of freedom. One fewer changes it by under 0.002.
EDGE_FREEDOM = FREEDOM - 1
_EDGE_SERIES = series_for(EDGE_FREEDOM)
_EDGE_PEAK = _EDGE_SERIES[0] * (EDGE_FREEDOM - 1) / (2 * math.sqrt(EDGE_FREEDOM))  # the density at 0
_FARTHEST_EDGE = 30.0  # standard deviations
_FAR_EDGE = 7.0  # the same; one that is further cuts off under 1e-5 of a population

Three = tuple[Vector, Vector, Vector]
Six = tuple[Vector, Vector, Vector, Vector, Vector, Vector]  # a symmetric matrix: uu, vv, pp, uv, up, vp


@inline
def kinematics(data: Array, i: int) -> tuple[Three, Six]:
    """Motion and parallax of 16 stars, and their covariance."""
    return (load(data, (U, i)), load(data, (V, i)), load(data, (P, i))), (
        load(data, (C_UU, i)), load(data, (C_VV, i)), load(data, (C_PP, i)),
        load(data, (C_UV, i)), load(data, (C_UP, i)), load(data, (C_VP, i)),
    )  # fmt: skip


@inline
def plus(a: Six, b: Six) -> Six:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4], a[5] + b[5]


@inline
def times(a: Six, factor: Vector) -> Six:
    return a[0] * factor, a[1] * factor, a[2] * factor, a[3] * factor, a[4] * factor, a[5] * factor


@inline
def mismatch(offset: Three, covariance: Six) -> tuple[Vector, Vector, Three, Six]:
    """Chi squared, 1 / sqrt(determinant), the inverse covariance times the offset, and the inverse."""
    (u, v, p) = offset
    (uu, vv, pp, uv, up, vp) = covariance
    a = vv * pp - vp * vp
    d = up * vp - uv * pp
    e = uv * vp - up * vv
    scale = 1 / max(uu * a + uv * d + up * e, 1e-24)
    a = a * scale
    b = (uu * pp - up * up) * scale
    c = (uu * vv - uv * uv) * scale
    d = d * scale
    e = e * scale
    f = (uv * up - uu * vp) * scale
    pull = a * u + d * v + e * p, d * u + b * v + f * p, e * u + f * v + c * p
    chi2 = max(pull[0] * u + pull[1] * v + pull[2] * p, 0)
    return chi2, math.sqrt(scale), pull, (a, b, c, d, e, f)


@inline
def student(chi2: Vector) -> tuple[Vector, Vector]:
    """The density's shape, and -2 times its logarithm's slope in chi squared."""
    base = FREEDOM / (FREEDOM + min(chi2, _FARTHEST_CHI2))
    shape = min(max(_FARTHEST_CHI2 - chi2, 0), 1)
    for _ in range(_POWER):
        shape = shape * base
    return shape, base * ((FREEDOM + 3) / FREEDOM)


@inline
def _edge(t: Vector) -> tuple[Vector, Vector]:
    """The distribution function of Student's t in one dimension, less a half, and its density."""
    if bits(t * t < _FAR_EDGE**2) == 0:
        return min(max(t, -0.5), 0.5), t * 0
    cosine2 = EDGE_FREEDOM / (EDGE_FREEDOM + t * t)
    density = math.sqrt(cosine2) * _EDGE_PEAK
    for _ in range(EDGE_FREEDOM // 2):
        density = density * cosine2
    return share_from_middle(t, EDGE_FREEDOM, _EDGE_SERIES), density


@inline
def _between_edges(data: Array, i: int, axis: int, mean: Vector, variance: Vector) -> Three:
    """`in_window` along one axis."""
    precision = 1 / math.sqrt(variance)
    low = min(max((load(data, (WINDOW_LOW + axis, i)) - mean) * precision, -_FARTHEST_EDGE), _FARTHEST_EDGE)
    high = min(max((load(data, (WINDOW_HIGH + axis, i)) - mean) * precision, -_FARTHEST_EDGE), _FARTHEST_EDGE)
    below_low, at_low = _edge(low)
    below_high, at_high = _edge(high)
    factor = 1 / (LEAST_IN_WINDOW + (1 - LEAST_IN_WINDOW) * (below_high - below_low))
    slope = factor * precision * (1 - LEAST_IN_WINDOW)
    return factor, slope * (at_high - at_low), slope * precision * (high * at_high - low * at_low) * 0.5


@inline
def _outer(a: Three, b: Three) -> Six:
    """a bᵀ + b aᵀ"""
    return (
        2 * a[0] * b[0], 2 * a[1] * b[1], 2 * a[2] * b[2],
        a[0] * b[1] + a[1] * b[0], a[0] * b[2] + a[2] * b[0], a[1] * b[2] + a[2] * b[1],
    )  # fmt: skip


@inline
def _combined(a: Three, a_times: Vector, b: Three, b_times: Vector) -> Three:
    return a[0] * a_times + b[0] * b_times, a[1] * a_times + b[1] * b_times, a[2] * a_times + b[2] * b_times


@inline
def in_window(
    data: Array, i: int, offset: Three, covariance: Six, pull: Three, inverse: Six
) -> tuple[Vector, Three, Six]:
    """One over a population's share inside the window, and its log's slopes in the mean and, twice, the covariance.

    Along an axis, a·offset is what the earlier axes do not predict, and z is their own pull. So the mean given those
    axes changes by a·δmean + aᵀ δC z, and the variance by aᵀ δC a.
    """
    zero = filled(data, 0)
    factor, by_p, by_pp = _between_edges(data, i, 2, load(data, (P, i)) - offset[2], covariance[2])
    by_mean = zero, zero, by_p
    by_covariance = zero, zero, 2 * by_pp, zero, zero, zero
    if data[WINDOW_HIGH, i] < NO_EDGE:
        one = filled(data, 1)
        a_u = one, zero, covariance[4] / covariance[2] * -1
        z_u = zero, zero, offset[2] / covariance[2]
        mean = load(data, (U, i)) - offset[0] - a_u[2] * offset[2]
        for_u, by_u, by_uu = _between_edges(data, i, 0, mean, max(covariance[0] + a_u[2] * covariance[4], 1e-12))
        variance = 1 / max(inverse[1], 1e-12)
        a_v = inverse[3] * variance, one, inverse[5] * variance
        z_v = _combined(pull, one, a_v, pull[1] * -1)
        for_v, by_v, by_vv = _between_edges(data, i, 1, load(data, (V, i)) - pull[1] * variance, variance)
        factor = factor * for_u * for_v
        by_mean = _combined(by_mean, one, _combined(a_u, by_u, a_v, by_v), one)
        by_covariance = plus(by_covariance, _outer(a_u, _combined(a_u, by_uu, z_u, by_u)))
        by_covariance = plus(by_covariance, _outer(a_v, _combined(a_v, by_vv, z_v, by_v)))
    return factor, by_mean, by_covariance


@inline
def _on_map(frame: Array, ra_deg: float, dec_deg: float) -> tuple[float, float, float, float]:
    """x and y on the stereographic map of `frame` in degrees; and the cosine and sine of the angle from x to east."""
    cos_ra = np.cos(np.radians(ra_deg))
    sin_ra = np.sin(np.radians(ra_deg))
    cos_dec = np.cos(np.radians(dec_deg))
    sin_dec = np.sin(np.radians(dec_deg))
    x = (frame[0, 0] * cos_ra + frame[0, 1] * sin_ra) * cos_dec + frame[0, 2] * sin_dec
    y = (frame[1, 0] * cos_ra + frame[1, 1] * sin_ra) * cos_dec + frame[1, 2] * sin_dec
    z = (frame[2, 0] * cos_ra + frame[2, 1] * sin_ra) * cos_dec + frame[2, 2] * sin_dec
    outward = (frame[2, 1] * cos_ra - frame[2, 0] * sin_ra) / (1 + z)
    cosine = frame[0, 1] * cos_ra - frame[0, 0] * sin_ra - x * outward
    sine = frame[1, 1] * cos_ra - frame[1, 0] * sin_ra - y * outward
    return np.degrees(2 * x / (1 + z)), np.degrees(2 * y / (1 + z)), cosine, sine


@kernel
def fill(data: Array, stars: Array, frame: Array) -> None:
    """Put the stars on the map of `frame`. With R the turn to its axes, a motion μ becomes R μ, and errors R C Rᵀ."""
    for i in range(len(stars)):
        star = stars[i]
        data[X, i], data[Y, i], c, s = _on_map(frame, star.ra, star.dec)
        data[U, i] = c * star.pmra - s * star.pmdec
        data[V, i] = s * star.pmra + c * star.pmdec

        east = star.pmra_error**2
        north = star.pmdec_error**2
        both = star.pmra_pmdec_corr * star.pmra_error * star.pmdec_error
        data[C_UU, i] = c * c * east - 2 * c * s * both + s * s * north
        data[C_VV, i] = s * s * east + 2 * c * s * both + c * c * north
        data[C_UV, i] = c * s * (east - north) + (c * c - s * s) * both

        has_parallax = np.isfinite(star.parallax)
        with_east = has_parallax * star.parallax_pmra_corr * star.pmra_error * star.parallax_error
        with_north = has_parallax * star.parallax_pmdec_corr * star.pmdec_error * star.parallax_error
        data[HAS_PARALLAX, i] = has_parallax
        data[P, i] = star.parallax if has_parallax else 0
        data[C_PP, i] = star.parallax_error**2 if has_parallax else NO_PARALLAX
        data[C_UP, i] = c * with_east - s * with_north
        data[C_VP, i] = s * with_east + c * with_north


@kernel
def gather(data: Array, columns: Array) -> Array:
    """Some of the stars, padded to whole vectors with weightless copies of the last."""
    size = len(columns)
    chosen = np.empty((ROWS, (size + SINGLES - 1) // SINGLES * SINGLES), np.float32)
    for row in range(ROWS):
        source = data[row]
        target = chosen[row]
        for i in range(size):
            target[i] = source[np.uint64(columns[i])]
        for i in range(size, len(target)):
            target[i] = 0 if row == WEIGHT else target[size - 1]
    return chosen


@kernel
def window_shares(data: Array, mean: Array) -> Array:
    """Of a cold population with this motion and parallax, the share that the window lets in at each star's errors."""
    shares = np.empty(data.shape[1], np.float32)
    for i in range(0, data.shape[1], SINGLES):
        (u, v, p), covariance = kinematics(data, i)
        offset = u - mean[0], v - mean[1], (p - mean[2]) * load(data, (HAS_PARALLAX, i))
        _, _, pull, inverse = mismatch(offset, covariance)
        store(shares, (i,), 1 / in_window(data, i, offset, covariance, pull, inverse)[0])
    return shares


@kernel
def _odds_about(data: Array, means: Array, error_scale2: float) -> Array:
    odds = np.empty(data.shape[1], np.float32)
    for i in range(0, data.shape[1], SINGLES):
        (u, v, p), (uu, vv, pp, uv, up, vp) = kinematics(data, i)
        has_parallax = load(data, (HAS_PARALLAX, i))
        dispersion2 = load(means, (3, i))
        offset = u - load(means, (0, i)), v - load(means, (1, i)), (p - load(means, (2, i))) * has_parallax
        pp = pp * (1 + has_parallax * (error_scale2 - 1)) + STREAM_DEPTH**2
        uu = uu * error_scale2 + dispersion2
        vv = vv * error_scale2 + dispersion2
        chi2, height, _, _ = mismatch(offset, (uu, vv, pp, uv * error_scale2, up * error_scale2, vp * error_scale2))
        store(odds, (i,), height * student(chi2)[0] / load(data, (DENSITY, i)))
    return odds


def odds_about(data: Array, means: Array, error_scale2: float) -> Array:
    """Each star's density as a member of a stream, over the background's. The stars need not fill whole vectors.

    `means` (4, stars) are the stream's two motions, its parallax and the square of its dispersion at each.
    """
    count = data.shape[1]
    padded = np.ones((ROWS + len(means), count + -count % SINGLES), np.float32)
    padded[:ROWS, :count] = data
    padded[ROWS:, :count] = means
    return _odds_about(padded[:ROWS], padded[ROWS:], float(error_scale2))[:count]
