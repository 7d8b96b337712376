"""What is believed of a component before the data are seen. Each prior is a Gaussian in the fitted parameter."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from starkin.astrometry.candidate import LEAST_PARALLAX
from starkin.astrometry.model.field import least_variances
from starkin.astrometry.sky.patch import FINEST_DEG, Patch
from starkin.core.arrays import Array
from starkin.core.distance import PC_MAS, parallax_from_motion
from starkin.core.sphere import KM_S
from starkin.kernels import parameters as p
from starkin.kernels.compiled import kernel


class LogNormal(NamedTuple):
    median: float
    log_width: float


HALF_NUMBER_RADIUS_PC = LogNormal(median=3.0, log_width=0.9)  # open clusters, Hunt & Reffert 2024
DISPERSION_KM_S = LogNormal(median=0.7, log_width=0.6)  # the same
MEMBERS = LogNormal(median=25.0, log_width=1.5)  # in the data; most objects are near the limit of detection
DEPTH_OVER_RADIUS = LogNormal(median=0.8, log_width=0.5)  # as for a sphere, but tails and filaments occur
STRAYS = LogNormal(median=0.02, log_width=0.8)  # the share of members with a bad solution or a close companion
QUOTED_ERROR_SCALE = LogNormal(median=1.0, log_width=0.08)
GUESSED_ERROR_SCALE = LogNormal(median=1.0, log_width=0.6)  # for errors that were estimated from magnitudes
ELLIPTICITY = 0.15  # the width for each of e1 and e2
ANISOTROPY = 0.15  # the same for a1 and a2
TILT = 0.25
RADIAL_VELOCITY_KM_S = 40.0  # the width; disc stars as seen from the Sun

PRICE = 8.0  # nats for each component: there is about one for every e^8, or 3,000, stars
TERM_PRICE = 12.0  # nats for one more term of the field

# A component that is warmer than this is a patch of the field, unless it is dense enough to hold itself together.
WARM_KM_S = 3.0
WARM_MAS_YR = 0.3  # added in quadrature
NEARLY_FIELD = 0.8  # so is one with this share of the least dispersion that the field can have there
_DENSE_PEAK = 1.0  # members for each field star
_DENSE_DEG = 0.6  # no globular is wider
# Even a dense one is field above these, in quadrature. Its stars would share a distance, and no motion.
_DENSE_KM_S = 6.0  # twice that of the Orion Nebula Cluster
_DENSE_MAS_YR = 3.0  # ω Centauri has 0.8, to which crowding adds

SYSTEMATIC_MOTION = 0.03  # mas/yr that Gaia's systematic errors add to any dispersion (Lindegren et al. 2021)
ASSUMED_PARALLAX = 0.5  # mas, for data that have none
_UNKNOWN_DISTANCE = 1.5  # how much wider the priors on size and dispersion then are

# The real priors on place and kinematics follow the stars, and are applied in `fit.py`. These only steady the climb.
STEADYING = [p.X, p.Y, p.U, p.V, p.PARALLAX]
_STEADY_RADII = 2.0
_STEADY_MOTION = 3.0  # mas/yr
_STEADY_PARALLAX = 1.0  # mas

_MOST_FLATTENING = 0.65  # of each of a pair such as e1 and e2, so that their matrix stays positive
_MOST_TILT = 0.98
_DISPERSIONS = (2e-3, 150.0)  # mas/yr
_DEPTHS = (0.02, 50.0)
_ERROR_SCALES = (0.1, 10.0)
_STRAY_SHARES = (3e-4, 0.5)
_MOST_AREA = 1e6  # square degrees
_SHAPE_STEP = 0.3  # the most that one step of a climb changes an ellipticity, an anisotropy or the tilt
_LOG_STEP = 0.7  # the same for a logarithm
WIDEST_PROFILE = 2.0  # radii of the patch; a wider profile is as good as even
_FARTHEST = 1.2  # radii of the patch, for the centre


class Prior(NamedTuple):
    """In the order that `kernels/climb.py` reads."""

    mean: float
    width: float
    low: float
    high: float
    largest_step: float


@register_jitable
def typical_radius_deg[Values: (Array, float)](parallax: Values) -> Values:
    nearness = (parallax**2 * (parallax > 0) + LEAST_PARALLAX**2) ** 0.5
    return math.degrees(HALF_NUMBER_RADIUS_PC.median / PC_MAS) * nearness


@register_jitable
def typical_dispersion[Values: (Array, float)](parallax: Values) -> Values:
    """In mas/yr."""
    internal = DISPERSION_KM_S.median / KM_S * parallax * (parallax > 0)
    return (SYSTEMATIC_MOTION**2 + internal**2) ** 0.5


def warmest_dispersion(parallax: float) -> float:
    """Of an open cluster, in mas/yr."""
    return math.hypot(WARM_MAS_YR, WARM_KM_S / KM_S * max(parallax, 0))


def peak_share(thetas: Array) -> Array:
    """Members for each field star, at the centre of each component."""
    return np.exp(thetas[..., p.LOG_AREA] - 2 * thetas[..., p.LOG_RADIUS]) / np.pi


def assumed_parallax(u: Array, v: Array) -> Array:
    """Of an object with this motion, in data that have no parallaxes."""
    return ASSUMED_PARALLAX + parallax_from_motion(u, v)


def _parallax(patch: Patch, theta: Array) -> float:
    return float(max(theta[p.PARALLAX], 0.0) if patch.has_parallax else assumed_parallax(theta[p.U], theta[p.V]))


def is_warm(patch: Patch, theta: Array) -> bool:
    parallax = _parallax(patch, theta)
    if theta[p.LOG_RADIUS] < math.log(_DENSE_DEG) and peak_share(theta) > _DENSE_PEAK:
        warmest = math.hypot(_DENSE_MAS_YR, _DENSE_KM_S / KM_S * parallax)
    else:
        coldest_field = np.sqrt(least_variances(patch, theta[None, p.U : p.PARALLAX + 1])[0, 0])
        warmest = min(warmest_dispersion(parallax), NEARLY_FIELD * coldest_field)
    return bool(theta[p.LOG_DISPERSION] > np.log(warmest))


@register_jitable
def _of_log(prior: LogNormal, low: float, high: float, largest_step: float = _LOG_STEP) -> Prior:
    return Prior(math.log(prior.median), prior.log_width, math.log(low), math.log(high), largest_step)


@cache
def _shape_priors(errors_guessed: bool) -> Array:
    """(5, parameters): the priors that are the same for every component. `priors_near` fills in the others."""
    ellipticity = Prior(0, ELLIPTICITY, -_MOST_FLATTENING, _MOST_FLATTENING, _SHAPE_STEP)
    anisotropy = Prior(0, ANISOTROPY, -_MOST_FLATTENING, _MOST_FLATTENING, _SHAPE_STEP)
    error_scale = GUESSED_ERROR_SCALE if errors_guessed else QUOTED_ERROR_SCALE
    priors = np.full((len(Prior._fields), p.COUNT), np.nan)
    priors[:, p.E1] = priors[:, p.E2] = ellipticity
    priors[:, p.A1] = priors[:, p.A2] = anisotropy
    priors[:, p.TILT] = Prior(0, TILT, -_MOST_TILT, _MOST_TILT, _SHAPE_STEP)
    priors[:, p.LOG_DEPTH] = _of_log(DEPTH_OVER_RADIUS, *_DEPTHS)
    priors[:, p.LOG_ERROR_SCALE] = _of_log(error_scale, *_ERROR_SCALES, _LOG_STEP / 2)
    priors[:, p.LOG_STRAYS] = _of_log(STRAYS, *_STRAY_SHARES)
    return priors


@register_jitable
def _free(mean: float, width: float, reach: float = np.inf) -> Prior:
    return Prior(mean, width, -reach, reach, np.inf)


@register_jitable
def _put(priors: Array, parameter: int, prior: Prior) -> None:
    for row, value in enumerate(prior):
        priors[row, parameter] = value


@kernel
def _fill_in(priors: Array, theta: Array, parallax: float, vagueness: float, patch_deg: float, density: float) -> None:
    """Those that depend on where the component is. `density` is in stars for each square degree."""
    reach = _FARTHEST * patch_deg
    steady_deg = _STEADY_RADII * math.exp(theta[p.LOG_RADIUS])
    radius = LogNormal(typical_radius_deg(parallax), HALF_NUMBER_RADIUS_PC.log_width * vagueness)
    dispersion = LogNormal(typical_dispersion(parallax), DISPERSION_KM_S.log_width * vagueness)
    area = LogNormal(MEMBERS.median / density, MEMBERS.log_width)
    _put(priors, p.X, _free(theta[p.X], steady_deg, reach))
    _put(priors, p.Y, _free(theta[p.Y], steady_deg, reach))
    _put(priors, p.LOG_RADIUS, _of_log(radius, FINEST_DEG, WIDEST_PROFILE * patch_deg))
    _put(priors, p.LOG_AREA, _of_log(area, 1 / density, _MOST_AREA, 2 * _LOG_STEP))
    _put(priors, p.U, _free(theta[p.U], _STEADY_MOTION))
    _put(priors, p.V, _free(theta[p.V], _STEADY_MOTION))
    _put(priors, p.PARALLAX, _free(theta[p.PARALLAX], _STEADY_PARALLAX))
    _put(priors, p.RECESSION, _free(0.0, RADIAL_VELOCITY_KM_S / KM_S * (parallax + LEAST_PARALLAX)))
    _put(priors, p.LOG_DISPERSION, _of_log(dispersion, *_DISPERSIONS))


def priors_near(patch: Patch, theta: Array) -> Array:
    """The priors (5, parameters) of a component near `theta`, whose parallax turns parsecs and km/s into angles."""
    priors = _shape_priors(patch.errors_guessed).copy()
    vagueness = 1.0 if patch.has_parallax else _UNKNOWN_DISTANCE
    density = patch.density_at(theta[p.X], theta[p.Y])
    _fill_in(priors, np.ascontiguousarray(theta), _parallax(patch, theta), vagueness, patch.radius_deg, density)
    return priors


def typical_component(patch: Patch, place: Array, radius_deg: float, members: float, kinematics: Array) -> Array:
    """Parameters with this place, size and kinematics (u, v, parallax), and the rest at their priors' means."""
    theta = np.zeros(p.COUNT)
    theta[[p.X, p.Y]] = place
    theta[p.LOG_RADIUS] = np.log(radius_deg)
    theta[p.U : p.PARALLAX + 1] = kinematics
    theta[p.LOG_AREA] = np.log(members / patch.density_at(*place))
    theta[p.LOG_DISPERSION :] = priors_near(patch, theta)[0, p.LOG_DISPERSION :]
    return theta
