"""How much of each generation of debris a cluster has, and which stars belong to it.

Positions are taken as given, as in the search. Only the stars within a window about the debris's velocity are used, so
the field is measured at that very velocity. At a star, the number that is expected for each unit of velocity is

    λ = Σ_j a_j s_j(x) f_j(v | x)

The terms j are the field, which is flat across the window; two warm ridges of it; and the leading and trailing half of
each generation. Only the amplitudes a are fitted.
"""

from dataclasses import dataclass

import numpy as np

from starkin.astrometry.candidate import DETAILS, Candidate, no_details
from starkin.astrometry.match.claims import Claims
from starkin.astrometry.sky.index import Sky, count
from starkin.astrometry.sky.tiers import NEARBY_PARALLAXES
from starkin.astrometry.space.field import COLDEST_KM_S
from starkin.astrometry.space.likelihood import gaussian, radial_density
from starkin.astrometry.space.phases import across_covariances, radial_variances
from starkin.astrometry.tails.cluster import REACH_PC, Debris, Prediction, Sightlines
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_MAS
from starkin.core.robust import robust_spread
from starkin.io.stars import STAR, Stars

WINDOW_KM_S = 6.0  # the radius of the window, across the sky
LEAST_EVIDENCE = 6.0  # the gain in log likelihood, below which a cluster has shown no tails
_SURE_PARALLAX = 5.0  # times its error, for a star to be used,
_PRECISE_KM_S = 1.5  # which also needs a smaller error than this in its velocity
_MOST_READ = 2_000_000  # stars; the reach is shortened until it has no more
_REGION_CHI2 = 14.0  # of the mean profile of the debris, within which stars are used
_SAMPLE = 1500  # of the stars in that region stand for them all, where only their positions count
_CORE_RADII = 2.0  # stars this near to the cluster on the sky are left out of the fit, since most are its own
_FIELD_KM_S = 20.0  # the field's spread in radial velocity, where too few stars show it
_FEWEST_FOR_SPREAD = 10
_FIELD_TERMS = 3
_SHRINKAGE = 0.5  # stars that are taken off each term of the debris, so that one without support vanishes
_ITERATIONS = 60
_FEWEST_STARS = 5


@dataclass(frozen=True)
class Tails:
    stars: Stars
    odds: Array  # of belonging to the debris and not to the field
    motion_odds: Array  # the same if the debris were spread evenly
    details: Array


NO_TAILS = Tails(np.empty(0, STAR), np.empty(0), np.empty(0), np.empty(0, DETAILS))


def reach_deg(distance_pc: float, reach_pc: float = REACH_PC) -> float:
    return float(np.degrees(np.arcsin(reach_pc / distance_pc))) if reach_pc < distance_pc else 180.0


def _spans_within_reach(skies: list[Sky], centre: Array, distance_pc: float) -> tuple[Sky, Array, float]:
    """The thinnest set of stars that holds the debris, its spans there, and the reach in pc."""
    reach_pc = REACH_PC
    while True:
        tier = int(np.searchsorted(NEARBY_PARALLAXES, PC_MAS / (distance_pc + reach_pc)))
        sky = skies[min(tier, len(skies) - 1)]
        spans = sky.spans_near(centre, reach_deg(distance_pc, reach_pc))
        if count(spans) <= _MOST_READ:
            return sky, spans, reach_pc
        reach_pc /= np.sqrt(2)


def _in_region(stars: Stars, debris: Debris, reach_pc: float) -> Stars:
    """The precise stars where the mean profile is not negligible. This meets many stars, and is in single precision."""
    parallaxes = np.ascontiguousarray(stars["parallax"])
    errors = np.ascontiguousarray(stars["parallax_error"])
    distance = np.float32(np.linalg.norm(debris.position))
    is_used = (parallaxes > _SURE_PARALLAX * errors) & (sphere.KM_S_PC * distance * stars["pmra_error"] < _PRECISE_KM_S)
    is_used &= np.abs(PC_MAS - distance * parallaxes) < reach_pc * parallaxes + 2 * distance * errors
    used = np.flatnonzero(is_used)
    outwards = sphere.direction(stars["ra"][used].astype(np.float32), stars["dec"][used].astype(np.float32))
    outwards = outwards @ sphere.GALACTIC.T.astype(np.float32)
    # Each star is moved towards the cluster's distance by up to twice its error.
    parallaxes = np.clip(PC_MAS / distance, parallaxes[used] - 2 * errors[used], parallaxes[used] + 2 * errors[used])
    offsets = (outwards.T * (PC_MAS / parallaxes) - debris.position[:, None]).astype(np.float32)
    chi2 = (offsets * (debris.precisions[0].astype(np.float32) @ offsets)).sum(axis=0)
    return stars.take(used[(chi2 < _REGION_CHI2) & ((offsets**2).sum(axis=0) < reach_pc**2)])


def _debris_densities(stars: Stars, predicted: Prediction) -> tuple[Array, Array, Array]:
    """f (generations, stars); and the radial velocity that the motion across the sky implies, with its variance."""
    covariances = predicted.covariances[..., :2, :2] + across_covariances(stars, predicted.distances[0])
    ee = covariances[..., 0, 0]
    nn = covariances[..., 1, 1]
    en = covariances[..., 0, 1]
    east, north = np.moveaxis(predicted.offsets, -1, 0)
    # One axis after the other, each given those before it.
    with_east, with_north, radial = np.moveaxis(predicted.covariances[..., 2, :], -1, 0)
    north = north - en / ee * east
    nn = nn - en**2 / ee
    with_north = with_north - en / ee * with_east
    means = predicted.radial_velocities + with_east / ee * east + with_north / nn * north
    variances = radial - with_east**2 / ee - with_north**2 / nn
    along = radial_density(stars["radial_velocity"] - means, variances + radial_variances(stars))
    return gaussian(east, ee) * gaussian(north, nn) * along, means, variances


def _field_densities(stars: Stars, mean: Prediction) -> tuple[Array, Array]:
    """f within the window: of the flat field, and of a ridge that happens to lie at the debris's velocity."""
    radial = stars["radial_velocity"] - mean.radial_velocities[0]
    known = radial[np.isfinite(radial)]
    middle = 0.0
    spread = _FIELD_KM_S
    if len(known) >= _FEWEST_FOR_SPREAD:
        middle = np.median(known)
        spread = max(float(robust_spread(known)), _FIELD_KM_S / 2)
    flat = radial_density(radial - middle, spread**2) / (np.pi * WINDOW_KM_S**2)
    in_window = -np.expm1(-(WINDOW_KM_S**2) / (2 * COLDEST_KM_S**2))
    ridge = gaussian(mean.offsets[0], COLDEST_KM_S**2).prod(axis=1) / in_window
    return flat, ridge * radial_density(radial, COLDEST_KM_S**2 + mean.covariances[0, :, 2, 2])


def _profiles(debris: Debris, seen: Sightlines) -> Array:
    """s (terms, stars): for the flat field, an even ridge, a ridge where the debris is, and then the debris itself."""
    mean, *generations = debris.profiles(seen)
    offsets = seen.axes[:, 2] * seen.distances[:, None] - debris.position
    is_leading = offsets @ (debris.velocity + sphere.SUN_VELOCITY) > 0
    return np.vstack([np.ones((2, len(mean))), mean, generations * is_leading, generations * ~is_leading])


def _amplitudes(rates: Array, exposures: Array, weights: Array) -> tuple[Array, float]:
    """By expectation-maximisation, for `rates` s · f (terms, stars). Also the log likelihood:

    Σ_stars weight · log λ - Σ_j a_j exposure_j
    """
    shrinkage = _SHRINKAGE * (np.arange(len(rates)) >= _FIELD_TERMS)
    exposures = exposures + 1e-9
    amplitudes = weights.sum() / len(rates) / exposures
    for _ in range(_ITERATIONS):
        counts = amplitudes * (rates @ (weights / (amplitudes @ rates + 1e-30)))
        amplitudes = np.maximum(counts - shrinkage, 0) / exposures
    return amplitudes, float(weights @ np.log(amplitudes @ rates + 1e-30) - amplitudes @ exposures)


def fit_tails(skies: list[Sky], found: Candidate, claims: Claims) -> Tails:
    body = found.body
    debris = Debris.of(found)
    sky, spans, reach_pc = _spans_within_reach(skies, body.centre, PC_MAS / body.parallax)
    region = _in_region(sky.read(spans), debris, reach_pc)
    seen = debris.sightlines(region)
    is_outside = seen.axes[:, 2] @ sphere.GALACTIC @ body.centre < np.cos(np.radians(_CORE_RADII * body.radius_deg))
    window = np.flatnonzero(np.linalg.norm(debris.mean_offsets(seen), axis=1) < WINDOW_KM_S)
    stars = region.take(window)
    weights = is_outside[window] * np.maximum(1 - claims.on(stars), 0)
    if weights.sum() < _FEWEST_STARS:
        return NO_TAILS

    stride = is_outside.sum() // _SAMPLE + 1
    exposures = stride * _profiles(debris, seen.take(np.flatnonzero(is_outside)[::stride])).sum(axis=1)
    seen = seen.take(window)
    predicted = debris.predict(seen)
    densities, radial_velocities, variances = _debris_densities(stars, predicted)
    densities *= (predicted.distances / predicted.distances[0]) ** 2  # so that all are densities in proper motion
    flat, ridge = _field_densities(stars, predicted)
    rates = _profiles(debris, seen) * np.vstack([flat, ridge, ridge, densities[1:], densities[1:]])
    amplitudes, with_debris = _amplitudes(rates, exposures, weights)
    _, without = _amplitudes(rates[:_FIELD_TERMS], exposures[:_FIELD_TERMS], weights)
    if with_debris - without < LEAST_EVIDENCE:
        return NO_TAILS

    field = amplitudes[:_FIELD_TERMS] @ rates[:_FIELD_TERMS] + 1e-30
    by_generation = (amplitudes[:, None] * rates)[_FIELD_TERMS:].reshape(2, -1, len(stars)).sum(axis=0) + 1e-300
    shares = by_generation / by_generation.sum(axis=0)
    details = no_details(len(stars))
    details["distance_pc"] = (shares * predicted.distances[1:]).sum(axis=0)
    details["predicted_radial_velocity"] = mean = (shares * radial_velocities[1:]).sum(axis=0)
    scatters = variances[1:] + (radial_velocities[1:] - mean) ** 2
    details["predicted_radial_velocity_error"] = np.sqrt((shares * scatters).sum(axis=0))
    evenly = (amplitudes * exposures)[_FIELD_TERMS:].reshape(2, -1).sum(axis=0) / exposures[0]
    return Tails(stars, by_generation.sum(axis=0) / field, evenly @ densities[1:] / field, details)
