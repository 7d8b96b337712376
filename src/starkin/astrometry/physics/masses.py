"""The members' masses, the object's, and whether that holds it together against the Galaxy's tide."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.physics.ages import IsochroneFit, at_one_distance
from starkin.astrometry.physics.measured import CONFIDENCE, UNKNOWN, Measured
from starkin.astrometry.physics.population import mass_function_below
from starkin.astrometry.physics.structure import King
from starkin.astrometry.physics.surroundings import places_about
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_PER_KPC

GRAVITY = 4.30091e-3  # pc (km/s)² for each solar mass
CIRCULAR_KM_S = 230.0  # at any radius in the disc
COMPANIONS = 0.25  # unresolved, as a share of the primaries' mass (Moe & Di Stefano 2017)
LEAST_CLUSTER_MSUN = 40.0  # within the Jacobi radius; a lighter group is a multiple star (Hunt & Reffert 2024)
_FEWEST_INSIDE = 10  # members that are seen within it, by the same rule

_NEARNESS = np.array([0.3, 0.15], np.float32)  # mag in G and in colour, within which a star takes a piece's mass
_COLOUR_FREEDOM = 6  # of the heavy tails in colour
_RADII = 400  # at which the mass is compared with the Jacobi mass
_BLOCK = 4096  # stars at a time
_STAR_ERROR = 0.1  # of a star's mass, from the models and from companions
_MASS_BY_MAG = 0.2  # the slope of the logarithm of mass in G, on the main sequence
_TOTAL_ERROR = 0.2  # in the logarithm of the total, from membership and companions;
_UNSEEN_ERROR = 0.3  # and this much for each factor e that the unseen stars add, since mass functions differ
_LEAST_COVERED = 0.5  # of the members must lie within the data, or the mass is only a lower limit;
_LOOSEST = 1.0  # so is one with a larger error in its logarithm, as when only a few giants are seen


@dataclass(frozen=True)
class Weight:
    mass: Measured = UNKNOWN  # solar masses: within the Jacobi radius, or of all members if the object is unbound
    jacobi_pc: Measured = UNKNOWN
    bound_probability: float = np.nan


def star_masses(found: Candidate, fit: IsochroneFit) -> tuple[Array, Array]:
    """Each star's initial mass if it is a single member, and the error. It comes from the likeliest piece of the
    isochrone, which for a star without a colour is chosen by G alone.
    """
    mass, *points = fit.curve.astype(np.float32)
    middles = (np.array(points)[:, 1:] + np.array(points)[:, :-1]) / 2
    log_numbers = np.log(np.diff(mass_function_below(mass)) + 1e-12).astype(np.float32)
    stars = np.array([at_one_distance(found)[0], found.stars["color"]], np.float32)
    pieces = []
    for block in np.array_split(stars, stars.shape[1] // _BLOCK + 1, axis=1):
        chi2 = np.fmax(((block[:, :, None] - middles[:, None]) / _NEARNESS[:, None, None]) ** 2, 0)
        # A star that is far from the sequence in colour is placed mostly by its G.
        in_colour = _COLOUR_FREEDOM * np.log1p(chi2[1] / _COLOUR_FREEDOM)
        pieces.append((log_numbers - (chi2[0] + in_colour) / 2).argmax(axis=1))
    piece = np.concatenate(pieces)
    along = np.clip((stars[0] - points[0][piece]) / (np.diff(points[0])[piece] + 1e-9), 0, 1)
    masses = np.where(found.stars["gaia_bands"] > 0, mass[piece] + along * np.diff(mass)[piece], np.nan)
    return masses, masses * np.hypot(_STAR_ERROR, _MASS_BY_MAG * np.hypot(fit.modulus.error, fit.extinction.error))


def jacobi_mass(radius_pc: Array, centre: Array, distance_pc: float) -> Array:
    """The mass that just holds a star at this radius, on a circular orbit of angular speed Ω in a flat rotation curve:

    M = 2 Ω² r³ / G
    """
    from_centre_pc = np.linalg.norm(sphere.GALACTIC @ centre * distance_pc + PC_PER_KPC * sphere.SUN)
    return 2 * (CIRCULAR_KM_S / from_centre_pc) ** 2 * radius_pc**3 / GRAVITY


def _for_each_seen(curve: Array, limits: tuple[float, float]) -> tuple[float, float]:
    """For each star of an isochrone that lies between the limits: the mass of those stars, and that of the rest."""
    mass, magnitude, _ = curve
    brighter_end = np.minimum(magnitude[:-1], magnitude[1:])
    lengths = np.abs(np.diff(magnitude)) + 1e-9
    too_bright, bright_enough = (np.clip((limit - brighter_end) / lengths, 0, 1) for limit in limits)
    is_seen = bright_enough - too_bright
    mass_below = mass_function_below(mass, 1)
    seen = np.diff(mass_below) @ is_seen
    count = np.diff(mass_function_below(mass)) @ is_seen + 1e-30
    return float(seen / count), float((mass_below[-1] - seen) / count)


def _isochrone_error(fit: IsochroneFit) -> float:
    """What the errors of age, distance and extinction add to that of the logarithm of the total mass."""
    seen, unseen = np.transpose([_for_each_seen(curve, fit.limits) for curve in fit.other_curves])
    return Measured.of(np.log((1 + COMPANIONS) * seen + unseen)).error


def weigh(found: Candidate, masses: Array, fit: IsochroneFit, king: King, distance: float) -> Weight:
    """The object is bound if there is a radius within which it outweighs both the Jacobi mass and LEAST_CLUSTER_MSUN.

    `masses` are its stars', and `distance` is in pc.
    """
    is_seen = (at_one_distance(found)[0] <= fit.limits[1]) & np.isfinite(masses)
    apart_deg = np.hypot(*places_about(found.body, found.stars[is_seen]))
    order = np.argsort(apart_deg, kind="stable")
    apart_deg = apart_deg[order]
    probability = found.probability[is_seen][order]
    masses = masses[is_seen][order]
    _, unseen = _for_each_seen(fit.curve, fit.limits)
    by_isochrone = _isochrone_error(fit)
    in_data = np.cumsum(probability * ((1 + COMPANIONS) * masses + unseen))
    counts = np.cumsum(probability)

    radii_deg = np.geomspace(king.radii_deg[0], max(king.radii_deg[-1], apart_deg[-1]), _RADII)
    covered = np.interp(radii_deg, king.radii_deg, king.covered)
    counts, in_data = (np.interp(radii_deg, apart_deg, values, left=0) for values in (counts, in_data))
    enclosed = in_data / np.maximum(covered, _LEAST_COVERED)
    radii_pc = np.radians(radii_deg) * distance
    needed = jacobi_mass(radii_pc, found.body.centre, distance)
    margins = enclosed / np.maximum(needed, LEAST_CLUSTER_MSUN) * np.minimum(counts / _FEWEST_INSIDE, 1)

    def log_error(at: int) -> float:
        extrapolation = np.log(1 + unseen * probability.sum() / (probability @ masses))
        beyond_data = -np.log(max(covered[at], _LEAST_COVERED)) / 2
        counting = max(counts[at], 1) ** -0.5
        return math.hypot(_TOTAL_ERROR, _UNSEEN_ERROR * extrapolation, by_isochrone, beyond_data, counting)

    best = int(margins.argmax())
    bound_probability = float(ndtr(np.log(margins[best] + 1e-12) / log_error(best)))
    is_bound = margins[best] >= 1
    edge = int(np.flatnonzero(enclosed >= needed)[-1]) if is_bound else -1
    mass = Measured(enclosed[edge], enclosed[edge] * log_error(edge))
    if covered[edge] < _LEAST_COVERED or log_error(edge) > _LOOSEST:
        least = Measured(limit=float(in_data[edge] * np.exp(-ndtri(CONFIDENCE) * log_error(edge))))
        return Weight(least, UNKNOWN, bound_probability if is_bound else np.nan)
    if not is_bound:
        return Weight(mass, UNKNOWN, bound_probability)
    jacobi_pc = radii_pc[edge] * (enclosed[edge] / needed[edge]) ** (1 / 3)
    return Weight(mass, Measured(jacobi_pc, jacobi_pc * log_error(edge) / 3), bound_probability)
