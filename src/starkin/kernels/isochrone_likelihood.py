"""The density of colours and magnitudes under many isochrones. `astrometry/physics/population.py` explains it."""

import math

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, Vector, exp, filled, load, store, total, where
from starkin.kernels.student import series_for, share_from_middle

LOG_AGE, METALLICITY, EXTINCTION, MODULUS, PATCHINESS, TILT = range(6)  # the columns of a population
NUMBER, MAGNITUDE, COLOUR, MAGNITUDE_STEP, COLOUR_STEP, STRAGGLERS, BLUR = range(7)  # the rows of the pieces

# ESA's law for EDR3 (from Fitzpatrick et al. 2019), for A_G / A_V and E(BP - RP) / A_V. Entry [i, j] multiplies
# colour^i · A_V^j.
EXTINCTION_LAW = np.array(
    [
        [
            [0.99597, -0.037716, 1.5135e-3, -2.5236e-5],
            [-0.15973, 0.011452, -2.6030e-4, 0],
            [0.012238, -9.3691e-4, 0, 0],
            [9.0727e-4, 0, 0, 0],
        ],
        [
            [0.49042, -0.015883, 8.0754e-4, -1.4681e-5],
            [-0.063417, 6.6810e-3, -1.2226e-4, 0],
            [-0.036507, -1.1379e-3, 0, 0],
            [0.021894, 0, 0, 0],
        ],
    ]
)
LAW_COLOURS = (-0.06, 2.5)  # the range in which it holds

# Each band is a share of the stars, a shift in G, a further spread in G, and a shift in A_V in units of the patchiness.
# The second holds the stars that lie off the sequence. A companion of over half a star's mass lifts it by up to
# 0.75 mag, and dust has a tail towards more.
BANDS = ((0.7, 0.0, 0.0, 0.0), (0.3, -0.45, 0.2, 1.0))
COLOUR_BLUR = 0.015  # mag; from rotation, spots and the models' faults
COOL_COLOUR = 1.2  # beyond this the models' colours are poor,
COOL_BLUR = 0.08  # by this much for each magnitude further
COLOUR_ERROR = 0.02  # mag, Gaia's at
ERROR_MAG = 18.0  # this G (Riello et al. 2021),
ERROR_GROWTH = 0.8  # with this slope in its logarithm,
MOST_GROWTH_MAG = 4.0  # up to Gaia's limit
SPAN_MAG = 15.0  # no table's stars span more
STRAGGLER_SHIFT = (-1.5, -0.2)  # of blue stragglers in G and colour, from the stars just below the turn-off
STRAGGLER_BLUR = (0.8, 0.15)
# Student's t must have an even number, so that its density needs only products and its integral is a polynomial.
FREEDOM = 6  # degrees of freedom
_POWER = FREEDOM // 2 + 1
_SERIES = series_for(FREEDOM)
BEYOND_LIMIT = 2.5  # standard deviations; a piece that lies further beyond the data's limits is left out
FARTHEST = 7.0  # standard deviations in G, beyond which a piece has under 1/7000 of its height, and may be skipped
TINY = 1e-20

_HEIGHT, _G, _C, _BY_GG, _BY_GC, _BY_CC, _REACH = range(7)  # the blobs: height (1 + a quadratic form) ** -_POWER


@inline
def _at(grid: Array, corners: tuple, weights: tuple, row: int, first: int) -> Vector:
    """Sixteen pieces of the isochrone between four of the grid's."""
    value = filled(grid, 0)
    for corner in range(4):
        value = value + load(grid, (corners[corner // 2], corners[2 + corner % 2], row, first)) * weights[corner]
    return value


@inline
def _reddening(law: Array, colour: Vector, extinction: float) -> Vector:
    value = colour * 0
    for i in range(3, -1, -1):
        coefficient = law[i, 0] + extinction * (law[i, 1] + extinction * (law[i, 2] + extinction * law[i, 3]))
        value = value * colour + coefficient
    return value


@inline
def _lay(blobs: Array, at: int, number: Vector, mean: tuple, covariance: tuple, limits: tuple) -> Vector:
    """Store sixteen blobs, and give the number of their stars that lie between the limits."""
    gg, gc, cc = covariance
    per_width = 1 / math.sqrt(gg)
    to_bright = (limits[0] - mean[0]) * per_width
    to_faint = (limits[1] - mean[0]) * per_width
    number = where(min(to_faint, to_bright * -1) < -BEYOND_LIMIT, 0, number)
    inverse = 1 / (gg * cc - gc * gc)
    store(blobs, (_HEIGHT, at), number * math.sqrt(inverse) * (1 / (2 * math.pi)))
    store(blobs, (_G, at), mean[0])
    store(blobs, (_C, at), mean[1])
    store(blobs, (_BY_GG, at), cc * inverse * (1 / FREEDOM))
    store(blobs, (_BY_GC, at), gc * inverse * (-2 / FREEDOM))
    store(blobs, (_BY_CC, at), gg * inverse * (1 / FREEDOM))
    store(blobs, (_REACH, at), math.sqrt(gg) * FARTHEST)
    return number * (share_from_middle(to_faint, FREEDOM, _SERIES) - share_from_middle(to_bright, FREEDOM, _SERIES))


@inline
def _lay_isochrone(blobs: Array, grid: Array, place: Array, own: Array, limits: tuple, depth: float) -> float:
    """Store a blob for each piece in each band, and one for the stragglers. Gives the number of stars that are seen."""
    metal = int(place[0])
    age = int(place[1])
    corners = metal, min(metal + 1, grid.shape[0] - 1), age, min(age + 1, grid.shape[1] - 1)
    richer = place[0] - metal
    older = place[1] - age
    weights = (1 - richer) * (1 - older), (1 - richer) * older, richer * (1 - older), richer * older
    count = grid.shape[3]
    zero = filled(grid, 0)
    seen = stragglers = straggler_g = straggler_c = zero
    for first in range(0, count, SINGLES):
        intrinsic = _at(grid, corners, weights, COLOUR, first)
        within = min(max(intrinsic, LAW_COLOURS[0]), LAW_COLOURS[1])
        dimming = _reddening(EXTINCTION_LAW[0], within, own[EXTINCTION])
        redness = _reddening(EXTINCTION_LAW[1], within, own[EXTINCTION])
        g = _at(grid, corners, weights, MAGNITUDE, first) + own[MODULUS] + dimming * own[EXTINCTION]
        c = intrinsic + redness * own[EXTINCTION]

        along_g = _at(grid, corners, weights, MAGNITUDE_STEP, first) * 0.5
        along_c = _at(grid, corners, weights, COLOUR_STEP, first) * 0.5
        dust_g = dimming * own[PATCHINESS]
        dust_c = redness * own[PATCHINESS]
        noise = exp(min(max(g - ERROR_MAG, -SPAN_MAG), MOST_GROWTH_MAG) * ERROR_GROWTH) * COLOUR_ERROR
        cool = max(intrinsic - COOL_COLOUR, 0) * COOL_BLUR
        blur = _at(grid, corners, weights, BLUR, first)
        gg = along_g * along_g + dust_g * dust_g + blur * blur + depth**2
        gc = along_g * along_c + dust_g * dust_c
        cc = along_c * along_c + dust_c * dust_c + noise * noise + cool * cool + COLOUR_BLUR**2

        tilted = exp(min(max(g - limits[1], -SPAN_MAG), SPAN_MAG) * own[TILT])
        number = _at(grid, corners, weights, NUMBER, first) * tilted
        for band in range(len(BANDS)):
            share, shift, spread, dust = BANDS[band]
            mean = g + shift + dust_g * dust, c + dust_c * dust
            seen += _lay(blobs, band * count + first, number * share, mean, (gg + spread**2, gc, cc), limits)
        parents = _at(grid, corners, weights, STRAGGLERS, first) * tilted
        stragglers += parents
        straggler_g += parents * g
        straggler_c += parents * c

    parent_count = total(stragglers)
    mean_g = zero + (total(straggler_g) / (parent_count + TINY) + STRAGGLER_SHIFT[0])
    mean_c = zero + (total(straggler_c) / (parent_count + TINY) + STRAGGLER_SHIFT[1])
    spreads = zero + STRAGGLER_BLUR[0] ** 2, zero, zero + STRAGGLER_BLUR[1] ** 2
    seen += _lay(blobs, len(BANDS) * count, zero + parent_count, (mean_g, mean_c), spreads, limits) * (1 / SINGLES)
    return total(seen) + TINY


@inline
def _add_blob(density: Array, stars: Array, blobs: Array, j: int) -> None:
    height = blobs[_HEIGHT, j]
    g = blobs[_G, j]
    c = blobs[_C, j]
    by_gg = blobs[_BY_GG, j]
    by_gc = blobs[_BY_GC, j]
    by_cc = blobs[_BY_CC, j]
    for i in range(0, stars.shape[1], SINGLES):
        if stars[0, i] > g + blobs[_REACH, j]:
            break
        if stars[0, i + SINGLES - 1] < g - blobs[_REACH, j]:
            continue
        dg = load(stars, (0, i)) - g
        dc = load(stars, (1, i)) - c
        base = 1 + dg * (dg * by_gg + dc * by_gc) + dc * dc * by_cc
        raised = base
        for _ in range(_POWER - 1):
            raised = raised * base
        store(density, (i,), load(density, (i,)) + height / raised)


@kernel
def densities(grid: Array, places: Array, populations: Array, stars: Array, limits: tuple, depth: float) -> Array:
    """(populations, stars). Each population lies at a fractional place (metallicity, age) in the grid of pieces.

    `stars` has a row of G, ascending, and one of colour. The numbers of pieces and of stars are multiples of 16.
    `limits` are the brightest and the faintest G.
    """
    count = len(BANDS) * grid.shape[3] + 1
    blobs = np.empty((_REACH + 1, count - 1 + SINGLES), np.float32)
    results = np.zeros((len(populations), stars.shape[1]), np.float32)
    for at in range(len(populations)):
        seen = _lay_isochrone(blobs, grid, places[at], populations[at], limits, depth)
        for j in range(count):
            if blobs[_HEIGHT, j] > 0:
                _add_blob(results[at], stars, blobs, j)
        for i in range(0, stars.shape[1], SINGLES):
            store(results, (at, i), load(results, (at, i)) * (1 / seen))
    return results
