"""The stars of one step along a stream, without those of clusters and galaxies."""

from collections.abc import Sequence

import numpy as np

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.model.field import fit_field
from starkin.astrometry.sky.index import Sky, count, directions
from starkin.astrometry.sky.patch import Patch
from starkin.astrometry.sky.tiers import are_far
from starkin.astrometry.streams.kalman import REACH_DEG, STEP_DEG, Filter, Step, aside
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import Stars
from starkin.kernels import star_matrix as m

# Every star is left out within the core, and those that move like the object within the halo.
_HOLE = np.dtype([("centre", "f8", 3), ("velocity", "f8", 3), *((name, "f8") for name in ("core", "halo", "spread"))])
_FIELD_STARS = 3000  # a step's cone is widened until it has about this many
_CROWDED = 800_000  # stars near a step, at which a track ends
_FIELD_ITERATIONS = 8  # fewer than for a cone, since every step fits a field of its own
_LEAST_BESIDE = 0.25  # of the stars; with fewer beside the track, as in a narrow strip, the field is fitted to all


def holes_of(objects: Sequence[Candidate]) -> Array:
    """For the objects that are too dense or too near to be part of a stream. Their faint members pass for far stars."""
    holes = []
    for found in objects:
        body, near = found.body, not found.body.is_far
        if body.kind == "compact" and (body.is_dense or near):
            radii = np.clip(np.sqrt(found.probability.sum()), 4, 20)  # beyond which a Plummer profile has one star
            holes.append(
                (body.centre, body.velocity, 4 * body.radius_deg * (not near), radii * body.radius_deg, body.dispersion)
            )
    return np.array(holes, _HOLE)


def _outside(stars: Stars, hole: Array) -> Stars:
    apart = sphere.separation(directions(stars), hole["centre"])
    close = stars[within := apart < hole["halo"]]
    pmra, pmdec = (sphere.axes(close["ra"], close["dec"])[:, :2] @ hole["velocity"]).T
    variance = close["pmra_error"] * close["pmdec_error"] + hole["spread"] ** 2
    within[within] = (close["pmra"] - pmra) ** 2 + (close["pmdec"] - pmdec) ** 2 < 20 * variance
    return stars.compress(~within & (apart > hole["core"]))


def _background(patch: Patch, kinematics: Array, width: float) -> Array:
    """F · A at each star, so that the stream's odds are t / (F · A): its density is t / A within the window.

    Cuts are made in pmra and pmdec, so both are found on a map with north up and not along the stream.
    """
    upright = Patch.of(patch.stars, patch.frame[2])
    beside = np.abs(patch.data[m.Y]) > aside(width)  # so that the field cannot absorb a rich stream
    weights = beside if beside.mean() > _LEAST_BESIDE else None
    field = fit_field(upright, iterations=_FIELD_ITERATIONS, weights=weights)
    motion = upright.frame[:2] @ (kinematics[:2] @ patch.frame[:2])
    return field.density() * m.window_shares(upright.data, np.array([*motion, kinematics[2]], np.float32))


def stretch_at(sky: Sky, holes: Array, step: Filter | Step) -> tuple[Stars, Array] | None:
    """The far stars, and their columns with the background's density; nothing if the data end or are too crowded."""
    frame = step.frame
    radius = np.hypot(STEP_DEG / 2, REACH_DEG)
    if not 0 < count(sky.spans_near(frame[2], radius)) < _CROWDED:
        return None
    stars = sky.surroundings(frame[2], radius, _FIELD_STARS)
    stars = stars.compress(are_far(stars))
    for hole in holes[sphere.separation(holes["centre"], frame[2]) < radius + holes["halo"]]:
        stars = _outside(stars, hole)
    if len(stars) < 50:
        return None
    patch = Patch.of(stars, frame)
    patch.data[m.DENSITY] = _background(patch, step.kinematics, step.width)
    inside = np.flatnonzero(
        patch.real & (np.abs(patch.data[m.X]) < STEP_DEG / 2) & (np.abs(patch.data[m.Y]) < REACH_DEG)
    )
    return (stars.take(patch.source[inside]), patch.data[:, inside]) if len(inside) >= 10 else None
