"""What an object is. This describes a result, and never steers a fit."""

import numpy as np

from starkin.astrometry.candidate import Body
from starkin.astrometry.physics.ages import IsochroneFit
from starkin.astrometry.physics.masses import Weight
from starkin.astrometry.physics.measured import Measured
from starkin.core.distance import PC_MAS

_SURE = 0.75  # the bound_probability of an open cluster, and 1 less that of a moving group
_GALAXY_PC = 80.0  # Gaia misses the crowded centres of globulars, so that the widest seem nearly this wide
_GALAXY_AT_LEAST_PC = 20.0  # for an object with no distance, at the least one that its parallax allows
_GALAXY_DISTANCE_PC = 8000.0  # nothing nearer is one
_OPEN_MSUN = 1e5  # no open cluster is heavier,
_OPEN_DISTANCE_PC = 20_000.0  # or further away
_WIDEST_BOUND = 1.5  # half-number radius over Jacobi radius; in a wider group only a knot is bound


def _is_galaxy(radius_deg: float, parallax: Measured, distance: Measured) -> bool:
    if distance.is_known:
        least_pc = distance.value - 2 * distance.error
        widest_cluster_pc = _GALAXY_PC
    else:
        least_pc = PC_MAS / (max(parallax.value, 0) + 2 * parallax.error)
        widest_cluster_pc = _GALAXY_AT_LEAST_PC
    return bool(least_pc > _GALAXY_DISTANCE_PC and np.radians(radius_deg) * least_pc > widest_cluster_pc)


def nature_of(body: Body, parallax: Measured, distance: Measured, fit: IsochroneFit | None, weight: Weight) -> str:
    """Of any object but a stream."""
    if _is_galaxy(body.radius_deg, parallax, distance):
        return "galaxy"
    if body.fills_patch:  # the data show neither its size nor its centre
        return "unclear"
    if fit and fit.is_like_a_globular:
        return "globular"
    if weight.mass.value > _OPEN_MSUN or distance.value > _OPEN_DISTANCE_PC:
        return "unclear"
    if weight.bound_probability <= 1 - _SURE:
        return "moving group"
    is_too_wide = np.radians(body.radius_deg) * distance.value > _WIDEST_BOUND * weight.jacobi_pc.value
    return "open cluster" if weight.bound_probability >= _SURE and not is_too_wide else "unclear"
