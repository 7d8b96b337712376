"""The colours and magnitudes of stars of one age, in plain NumPy. `kernels/isochrone_likelihood.py` is the fast twin.

An isochrone is a chain of short straight pieces k. Each holds n_k stars, as the mass function says, and is blurred by
patchy dust, by errors and by the models' own faults. A member of magnitude G and colour c then has the density

    p(G, c) = Σ_k Σ_b n_k share_b t((G, c) - mean_k - shift_b, C_k + B_b) / (the same sum's part within the limits)

where b runs over single stars and binaries, and t is Student's distribution in two dimensions.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyval2d
from scipy.special import stdtr

from starkin.core.arrays import Array
from starkin.io.isochrones import COLOUR, MAGNITUDE, MASS, TURN_OFF, Isochrones
from starkin.kernels import isochrone_likelihood as k

# Kroupa (2001): the number of stars for each unit of mass falls by these powers, between these solar masses.
_MASS_EDGES = np.array([0.03, 0.08, 0.5, np.inf])
_MASS_POWERS = np.array([0.3, 1.3, 2.3])
_MASS_HEIGHTS = np.array([0.5**-1 * 0.08**-1, 0.5**-1, 1])  # which make it continuous

MAGNITUDE_BLUR = 0.06  # mag; from rotation, spots and the models' faults
# Stars that are still contracting vary, have discs, and were not born in one instant. They scatter by this share of
# their height above the main sequence, in mag.
CONTRACTING_BLUR = 0.25
_SETTLED_LOG_AGE = 8.5  # by when nearly all stars have reached the main sequence,
_SETTLED_MASS = 2.5  # and few below this many solar masses have left it
_CONTRACTING_MASS = 3.0  # heavier stars take under 3 Myr
_STRAGGLER_LOG_AGE = 8.7  # blue stragglers appear at this age, and are fully there ten times later (Rain et al. 2021)
_STRAGGLER_SHARE = 0.06  # of the stars below the turn-off,
_STRAGGLER_PARENTS_MAG = 2.0  # with weights that fall to nothing so far below it


class Population(NamedTuple):
    """In the order that the kernel reads."""

    log_age: float  # years
    metallicity: float  # [M/H]
    extinction: float  # A_V, mag
    modulus: float  # of the distance, mag
    patchiness: float  # the standard deviation of A_V from star to star, mag
    tilt: float  # stars are exp(tilt) times as common for each magnitude fainter, by evaporation or incompleteness


def mass_function_below(mass: Array, moment: int = 0) -> Array:
    """∫ m^moment ξ(m) dm up to each mass: the number of stars, or with a `moment` of 1 their mass."""
    ends = np.clip(np.asarray(mass, float)[..., None], _MASS_EDGES[:-1], _MASS_EDGES[1:])
    powers = 1 + moment - _MASS_POWERS
    return (ends**powers - _MASS_EDGES[:-1] ** powers) @ (_MASS_HEIGHTS / powers)


def _height_above_main_sequence(grid: Isochrones) -> Array:
    """(metallicities, ages, points): in G at the same colour, for the stars that have yet to reach it."""
    heights = np.zeros_like(grid.points[:, :, MASS])
    settled = min(np.searchsorted(grid.log_ages, _SETTLED_LOG_AGE), len(grid.log_ages) - 1)
    for own_heights, curves in zip(heights, grid.points):
        sequence = curves[settled][:, curves[settled, MASS] < _SETTLED_MASS][:, : TURN_OFF + 1][:, ::-1]
        young = curves[:settled, :, : TURN_OFF + 1]
        expected = np.interp(young[:, COLOUR], sequence[COLOUR], sequence[MAGNITUDE])
        may_contract = (young[:, MASS] < _CONTRACTING_MASS) & (young[:, COLOUR] > sequence[COLOUR, 0])
        own_heights[:settled, : TURN_OFF + 1] = np.maximum(expected - young[:, MAGNITUDE], 0) * may_contract
    return heights


@lru_cache(2)
def pieces_of(grid: Isochrones) -> Array:
    """(metallicities, ages, rows, pieces), with the rows that `kernels/isochrone_likelihood.py` names."""
    mass, magnitude, colour = (grid.points[:, :, row] for row in (MASS, MAGNITUDE, COLOUR))
    number = np.diff(mass_function_below(mass))
    middles = [(values[..., 1:] + values[..., :-1]) / 2 for values in (magnitude, colour)]
    # Blue stragglers are born of the stars just below the turn-off, and show only in old clusters.
    near_turn_off = np.clip(1 - (middles[0] - magnitude[..., TURN_OFF, None]) / _STRAGGLER_PARENTS_MAG, 0, 1)
    is_old = np.clip(grid.log_ages[:, None] - _STRAGGLER_LOG_AGE, 0, 1)
    stragglers = _STRAGGLER_SHARE * is_old * near_turn_off * number * (np.arange(number.shape[-1]) < TURN_OFF)
    blur = np.hypot(MAGNITUDE_BLUR, CONTRACTING_BLUR * _height_above_main_sequence(grid)[..., :-1])
    rows = [number, *middles, np.diff(magnitude), np.diff(colour), stragglers, blur]
    return np.stack(rows, axis=2).astype(np.float32)


def places_in(grid: Isochrones, populations: Array) -> Array:
    """(populations, 2): the metallicities and ages as fractional indices of the grid."""
    axes = (grid.metallicities, populations[:, k.METALLICITY]), (grid.log_ages, populations[:, k.LOG_AGE])
    return np.column_stack([np.interp(values, axis, np.arange(len(axis))) for axis, values in axes])


def interpolated(grid: Isochrones, table: Array, own: Population) -> Array:
    """The entry of a table (metallicities, ages, ...) at a population's place, linearly."""
    for place in places_in(grid, np.array([own]))[0]:
        below = int(place)
        table = table[below] * (below + 1 - place) + table[min(below + 1, len(table) - 1)] * (place - below)
    return table


def reddening(colour: Array, extinction: float) -> tuple[Array, Array]:
    """A_G / A_V and E(BP - RP) / A_V, for stars of this colour before any dust."""
    colour = np.clip(colour, *k.LAW_COLOURS)
    dimming, reddening = (polyval2d(colour, np.full(colour.shape, extinction), law) for law in k.EXTINCTION_LAW)
    return dimming, reddening


def apparent(magnitude: Array, colour: Array, own: Population) -> tuple[Array, Array]:
    dimming, redness = reddening(colour, own.extinction)
    return magnitude + own.modulus + own.extinction * dimming, colour + own.extinction * redness


def curve(grid: Isochrones, own: Population) -> tuple[Array, Array, Array]:
    """The isochrone's points as they are seen: initial mass, G and BP - RP."""
    mass, magnitude, colour = interpolated(grid, grid.points, own)
    return mass, *apparent(magnitude, colour, own)


def colour_error(magnitude: Array) -> Array:
    """Gaia's, in BP - RP at this G."""
    return k.COLOUR_ERROR * np.exp(k.ERROR_GROWTH * np.clip(magnitude - k.ERROR_MAG, -k.SPAN_MAG, k.MOST_GROWTH_MAG))


def _student(offset: Array, covariance: Array) -> Array:
    """t(d, C) = (1 + dᵀ C⁻¹ d / ν)^(-ν/2 - 1) / (2π √|C|)"""
    chi2 = np.einsum("...i,...ij,...j", offset, np.linalg.inv(covariance), offset)
    return (1 + chi2 / k.FREEDOM) ** (-k.FREEDOM / 2 - 1) / (2 * np.pi * np.sqrt(np.linalg.det(covariance)))


def _share_seen(limits: tuple[float, float], mean: Array, variance: Array) -> Array:
    """Of a blurred piece; 0 if it is left out."""
    to_bright, to_faint = ((limit - mean) / np.sqrt(variance) for limit in limits)
    is_near = np.minimum(to_faint, -to_bright) >= -k.BEYOND_LIMIT
    return (stdtr(k.FREEDOM, to_faint) - stdtr(k.FREEDOM, to_bright)) * is_near


def densities(pieces: Array, own: Population, stars: Array, limits: tuple[float, float], depth: float) -> Array:
    """p(G, c), as at the top of this file, at stars (n, 2). Blue stragglers are one more piece.

    pieces  (rows, pieces) of one isochrone
    limits  the brightest G that the data could hold, and the faintest that is used
    depth   the members' scatter in distance modulus, mag

    A piece is blurred along its own length Δ, along the dust's direction r, and by errors and the models' faults:

    C = Δ Δᵀ / 4 + patchiness² r rᵀ + diag(blur² + depth², colour error²)
    """
    intrinsic = pieces[k.COLOUR]
    means = np.column_stack(apparent(pieces[k.MAGNITUDE], intrinsic, own))
    lengths = pieces[[k.MAGNITUDE_STEP, k.COLOUR_STEP]].T / 2
    dust = own.patchiness * np.column_stack(reddening(intrinsic, own.extinction))
    covariances = lengths[:, :, None] * lengths[:, None] + dust[:, :, None] * dust[:, None]
    noise = colour_error(means[:, 0])
    cool = k.COOL_BLUR * np.maximum(intrinsic - k.COOL_COLOUR, 0)
    covariances[:, 0, 0] += pieces[k.BLUR] ** 2 + depth**2
    covariances[:, 1, 1] += k.COLOUR_BLUR**2 + noise**2 + cool**2
    tilted = np.exp(own.tilt * np.clip(means[:, 0] - limits[1], -k.SPAN_MAG, k.SPAN_MAG))

    by_piece = np.zeros((len(stars), len(means)))
    seen = 0.0
    for share, shift, spread, more_dust in k.BANDS:
        number = share * pieces[k.NUMBER] * tilted
        band = covariances + np.diag([spread**2, 0])
        shifted = means + [shift, 0] + more_dust * dust
        within = _share_seen(limits, shifted[:, 0], band[:, 0, 0])
        by_piece += (within > 0) * number * _student(stars[:, None] - shifted, band)
        seen += number @ within
    parents = pieces[k.STRAGGLERS] * tilted
    mean = parents @ means / (parents.sum() + k.TINY) + k.STRAGGLER_SHIFT
    within = _share_seen(limits, mean[0], np.array(k.STRAGGLER_BLUR[0] ** 2))
    stragglers = (within > 0) * parents.sum() * _student(stars - mean, np.diag(k.STRAGGLER_BLUR) ** 2)
    seen += parents.sum() * within + k.TINY
    return (by_piece.sum(axis=1) + stragglers) / seen
