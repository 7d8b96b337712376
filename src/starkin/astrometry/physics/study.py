"""All the physics of the listed objects, one object at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from starkin.astrometry.candidate import MEMBER, Candidate
from starkin.astrometry.physics.ages import IsochroneFit, fit_isochrone
from starkin.astrometry.physics.colours import diagram_of, photometric_probability
from starkin.astrometry.physics.masses import Weight, star_masses, weigh
from starkin.astrometry.physics.measured import UNKNOWN, Measured
from starkin.astrometry.physics.nature import nature_of
from starkin.astrometry.physics.structure import King, fit_ellipse, fit_king
from starkin.astrometry.physics.surroundings import Surroundings, reach_deg, surroundings_of
from starkin.astrometry.pipeline import Executor, map_in_batches
from starkin.astrometry.sky.index import Sky, identities
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import MAG_PER_E_FOLD, PC_MAS, parallax_at
from starkin.io.isochrones import Isochrones, built_in
from starkin.io.surveys.declaration import Floors

ISOCHRONE = np.dtype([(name, "f4") for name in ("initial_mass_msun", "mag", "color")])
_PARALLAX_OVER_ERROR = 5  # for a distance to be its inverse
_LIKE_SIZE = 3.0  # a neighbour that is wider by more than this factor is a background, and is left in


@dataclass(frozen=True)
class Physics:
    distance: Measured = UNKNOWN  # pc
    nature: str = "unclear"
    fit: IsochroneFit | None = None
    isochrone: Array = field(default_factory=lambda: np.empty(0, ISOCHRONE))
    weight: Weight = field(default_factory=Weight)
    king: King | None = None
    ellipticity: Measured = UNKNOWN
    position_angle: Measured = UNKNOWN
    # For each of the object's stars
    mass_msun: Array | float = np.nan
    mass_error_msun: Array | float = np.nan
    photometric_probability: Array | float = np.nan


def parallax_of(found: Candidate, floors: Floors) -> Measured:
    parallax = found.body.parallax
    return Measured(parallax, found.body.errors[4]).with_floor(floors.parallax) if np.isfinite(parallax) else UNKNOWN


def by_astrometry(found: Candidate, floors: Floors) -> Physics:
    """What is known without any physics: a distance, if the parallax is good."""
    parallax = parallax_of(found, floors)
    if (track := found.body.track) is not None:
        middle = track[len(track) // 2]
        return Physics(Measured(middle["distance_pc"], middle["distance_error_pc"]), "stream")
    is_precise = parallax.value > _PARALLAX_OVER_ERROR * parallax.error
    is_usable = is_precise and not found.is_unsupported and not found.body.parallax_cut
    # A moving group's centre may be at the Sun, and is then known as well as anywhere.
    if not (is_usable or found.body.space):
        return Physics()
    distance = Measured(PC_MAS / parallax.value, PC_MAS * parallax.error / parallax.value**2)
    return Physics(distance, "moving group") if found.body.space else Physics(distance)


def _strangers(objects: Sequence[Candidate], centres: Array, radii: Array, at: int) -> Array:
    """The members of the neighbours that would disturb one object's profile."""
    apart = sphere.separation(centres, centres[at])
    are_near = (apart > radii[at]) & (apart < reach_deg(objects[at].body) + radii) & (radii < _LIKE_SIZE * radii[at])
    near = [objects[other] for other in np.flatnonzero(are_near).tolist()]
    members = [identities(found.stars)[found.probability >= MEMBER] for found in near]
    return np.concatenate([np.empty(0, int), *members])


def _study_group(found: Candidate, around: Surroundings, physics: Physics, floors: Floors, grid: Isochrones) -> Physics:
    """Each star is brought to the distance of the centre, which for that purpose has no error of its own.

    The stars are seen to a different depth at each distance, so the sum of their masses is only a lower limit. Its
    interlopers are at their own distances too, and so lie on the field's main sequence, where they look like age.
    """
    made = diagram_of(found, around)
    in_field = made[0].field_density() if made else None
    fit = fit_isochrone(found, Measured(found.body.parallax, floors.parallax), grid, in_field, around.brightest)
    if not fit:
        return physics
    masses, errors = star_masses(found, fit)
    weight = Weight(Measured(limit=float(np.nansum(masses * found.probability))))
    return replace(physics, fit=fit, isochrone=_points_of(fit), weight=weight, mass_msun=masses, mass_error_msun=errors)


def _points_of(fit: IsochroneFit) -> Array:
    return np.rec.fromarrays(fit.curve, dtype=ISOCHRONE).view(np.ndarray)


def study(skies: Sequence[Sky], found: Candidate, strangers: Array, floors: Floors, grid: Isochrones) -> Physics:
    physics = by_astrometry(found, floors)
    if found.body.kind == "stream" or not len(found.stars):  # a stream's probabilities already use colours
        return replace(physics, photometric_probability=found.probability)
    around = surroundings_of(skies, found, strangers)
    physics = replace(physics, photometric_probability=photometric_probability(found, around))
    if found.is_unsupported:
        return physics
    if found.body.space:
        return _study_group(found, around, physics, floors, grid)

    if not found.body.fills_patch:  # or else its shape would be that of the data
        ellipticity, position_angle = fit_ellipse(found, around)
        physics = replace(physics, ellipticity=ellipticity, position_angle=position_angle)
        physics = replace(physics, king=fit_king(around, found.body.radius_deg))
    parallax = parallax_of(found, floors)
    if found.body.parallax_cut:  # the cut would set the distance, and through it all the rest
        return physics
    if fit := fit_isochrone(found, parallax, grid, brightest=around.brightest):
        pc = float(PC_MAS / parallax_at(fit.modulus.value))
        masses, errors = star_masses(found, fit)
        physics = replace(
            physics,
            distance=Measured(pc, pc * fit.modulus.error / MAG_PER_E_FOLD),
            fit=fit,
            isochrone=_points_of(fit),
            weight=weigh(found, masses, fit, physics.king, pc) if physics.king else Weight(),
            mass_msun=masses,
            mass_error_msun=errors,
        )
    nature = nature_of(found.body, parallax, physics.distance, fit, physics.weight)
    # Gaia misses most stars in a globular's centre, and stars are a small part of a galaxy's mass.
    weights = {"globular": Weight(bound_probability=physics.weight.bound_probability), "galaxy": Weight()}
    return replace(physics, nature=nature, weight=weights.get(nature, physics.weight))


def _study_one(floors: Floors, grid: Isochrones | None, skies: list[Sky], job: tuple[Candidate, Array]) -> Physics:
    return study(skies, *job, floors, grid or built_in())


def study_all(
    executor: Executor, objects: Sequence[Candidate], floors: Floors, grid: Isochrones | None
) -> list[Physics]:
    """Without a `grid`, the built-in one is used."""
    centres = np.array([found.body.centre for found in objects])
    radii = np.array([found.body.radius_deg for found in objects])
    jobs = [(found, _strangers(objects, centres, radii, at)) for at, found in enumerate(objects)]
    return map_in_batches(executor, partial(_study_one, floors, grid), jobs, "Fitting ages and masses")
