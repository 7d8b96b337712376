"""An object's internal dispersion, its radial velocity, and its place and velocity in space."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from starkin.astrometry.candidate import LISTED, MEMBER, Candidate
from starkin.astrometry.physics.measured import CONFIDENCE, UNKNOWN, Measured, on_grid, quantile
from starkin.astrometry.sky.index import directions
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.robust import MAD_TO_SIGMA
from starkin.io.stars import UNQUOTED_KM_S

_FEWEST_FOR_DISPERSION = 8  # members
_MOST_FOR_DISPERSION = 150  # the most precise are used
_FREEDOM = 5  # of Student's t, whose tails take binaries and interlopers
_T_TO_SIGMA = 1.17  # a Gaussian's standard deviation, over the scale of the t that fits it best
_SPREADS = np.geomspace(0.05, 3, 28)  # the grid, in units of the members' scatter
# Gaia's errors are too small by up to 10% in the open, and by more in a crowd (Vasiliev & Baumgardt 2021). The prior
# is uniform over these factors. The same goes for the systematic scatter, in units of the release's floor.
_ERROR_SCALES = np.array([1.0, 1.1, 1.2, 1.35, 1.5])
_SYSTEMATICS = np.linspace(0.6, 2.0, 8)
_POINTS = 300  # at which the posterior is tabulated
_LEAST_DETECTION = 3.5  # a dispersion's ratio to its error; a smaller one is only a limit

FEWEST_VELOCITIES = 3  # that agree; one or two may be binaries or interlopers
_LEAST_SPREAD_KM_S = 1.0  # from binaries, gravitational redshift and convection
_VELOCITY_FLOOR_KM_S = 0.3  # of Gaia's zero point (Katz et al. 2023)
_OUTLIER = 3.0  # standard deviations
_WIDEST_COSINE = 0.5  # of a member's angle from the centre


def dispersion(found: Candidate, floor: float) -> Measured:
    """Along one axis in mas/yr, or its upper limit. `floor` is the release's, for a mean motion.

    A member's motion scatters by Student's t, with the variance

    scale² error² + systematic² + dispersion² (+ depth² motion², along the motion)

    The scale and the systematic part are not known, and are summed over. The prior is uniform in the dispersion.
    A limit takes the errors as they are quoted, and all the rest for dispersion.
    """
    if space := found.body.space:
        return Measured(found.body.dispersion, found.body.dispersion * space.log_dispersion_error)
    stars = found.stars[found.probability >= MEMBER]
    if len(stars) < _FEWEST_FOR_DISPERSION or stars["errors_guessed"].any() or found.body.kind == "stream":
        return UNKNOWN
    variances = (stars["pmra_error"] ** 2 + stars["pmdec_error"] ** 2) / 2
    used = np.argsort(variances, kind="stable")[:_MOST_FOR_DISPERSION]
    offsets2 = np.concatenate(found.body.offsets(stars[used])).astype(np.float32) ** 2
    by_depth = np.repeat([found.body.relative_depth * np.linalg.norm(found.body.velocity), 0], len(used))
    spreads = _SPREADS * MAD_TO_SIGMA * np.sqrt(np.median(offsets2) + floor**2)
    variances = _ERROR_SCALES[:, None, None] ** 2 * np.tile(variances[used], 2) + by_depth**2 + spreads[:, None] ** 2
    scales2 = (variances / _T_TO_SIGMA**2).astype(np.float32)
    log_likelihood = -(np.log(scales2) / 2 + (_FREEDOM + 1) / 2 * np.log1p(offsets2 / (_FREEDOM * scales2))).sum(axis=2)
    likelihood = softmax(log_likelihood).sum(axis=0)

    values = np.linspace(0, spreads[-1], _POINTS)
    with_systematics = np.hypot(values, floor * _SYSTEMATICS[:, None])
    posterior = np.interp(with_systematics, spreads, likelihood, right=0).sum(axis=0) + 1e-30
    measured = on_grid(values, posterior)
    if measured.value > _LEAST_DETECTION * measured.error:
        return measured
    cautious = np.interp(values, spreads, softmax(log_likelihood[0]))
    return Measured(limit=float(quantile(values, cautious, CONFIDENCE)))


class RadialVelocity(NamedTuple):
    mean: Measured  # km/s, at the object's centre
    stars: int  # members that have one
    are_outliers: Array  # for each of the listed stars


def radial_velocity(found: Candidate) -> RadialVelocity:
    """A robust mean. A stream has none, since its velocity changes along it."""
    values = found.stars["radial_velocity"]
    errors = np.nan_to_num(found.stars["radial_velocity_error"], nan=UNQUOTED_KM_S)
    used = np.isfinite(values) & (found.probability >= MEMBER)
    count = int(used.sum())
    if space := found.body.space:
        outwards = sphere.GALACTIC @ found.body.centre
        mean = Measured(space.velocity @ outwards, np.sqrt(outwards @ space.velocity_covariance @ outwards))
        scatters = np.hypot(errors, np.fmax(found.detail("predicted_radial_velocity_error"), _LEAST_SPREAD_KM_S))
        are_outliers = np.abs(values - found.detail("predicted_radial_velocity")) > _OUTLIER * scatters
        return RadialVelocity(mean.with_floor(_VELOCITY_FLOOR_KM_S), count, are_outliers)
    if count < FEWEST_VELOCITIES or found.body.kind == "stream":
        return RadialVelocity(UNKNOWN, count, np.zeros(len(values), bool))
    # A member that is seen at an angle to the centre shows part of the motion across the sky in its radial velocity.
    in_tails = (found.probability < LISTED) & np.isfinite(found.detail("predicted_radial_velocity"))
    outwards = directions(found.stars)
    if not found.body.is_far:
        values = (values - outwards @ found.body.velocity * sphere.KM_S / found.body.parallax) / np.maximum(
            outwards @ found.body.centre, _WIDEST_COSINE
        )
    offsets = values - np.median(values[used])
    offsets[in_tails] = (found.stars["radial_velocity"] - found.detail("predicted_radial_velocity"))[in_tails]
    scatter = MAD_TO_SIGMA * np.median(np.abs(offsets[used]))
    variances = errors**2 + max(scatter**2 - np.median(errors[used]) ** 2, _LEAST_SPREAD_KM_S**2)
    are_outliers = offsets**2 > _OUTLIER**2 * variances
    used &= ~are_outliers
    if used.sum() < FEWEST_VELOCITIES:
        return RadialVelocity(UNKNOWN, count, are_outliers)
    weights = 1 / variances[used]
    mean = np.average(values[used], weights=weights)
    excess = max(weights @ (values[used] - mean) ** 2 / (used.sum() - 1), 1)  # if the errors are too small
    measured = Measured(float(mean), float(np.sqrt(excess / weights.sum())))
    return RadialVelocity(measured.with_floor(_VELOCITY_FLOOR_KM_S), count, are_outliers)


def in_space(centre: Array, distance: Measured, motion: list[Measured], recession: Measured) -> list[Measured]:
    """x, y and z in pc, and u, v and w in km/s: from the Sun, along the Galactic axes."""
    east, north, outwards = sphere.axes(*sphere.ra_dec(centre)) @ sphere.GALACTIC.T
    by_pc = sphere.KM_S_PC * np.array([east, north])
    across = np.array([one.value for one in motion]) @ by_pc
    velocity = distance.value * across + recession.value * outwards
    shifts = [distance.error * across, recession.error * outwards]
    shifts += [distance.value * one.error * axis for one, axis in zip(motion, by_pc)]
    return [*map(distance.scaled, outwards), *map(Measured, velocity, np.linalg.norm(shifts, axis=0))]
