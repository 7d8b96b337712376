"""The stars against which a stream is judged: far ones, outside clusters and galaxies, with their field."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.match.claims import Claims
from starkin.astrometry.model.field_fit import fit_field
from starkin.astrometry.plan import FEWEST_STARS
from starkin.astrometry.sky.index import Sky, count, directions
from starkin.astrometry.sky.patch import Patch
from starkin.astrometry.sky.tiers import are_far
from starkin.astrometry.streams.population import Diagram
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import Stars
from starkin.kernels import star_matrix as m

# Every star is left out within the core, and those that move like the object within the halo.
_HOLE = np.dtype([("centre", "f8", 3), ("velocity", "f8", 3), *((name, "f8") for name in ("core", "halo", "spread"))])
_CORE_RADII = 4.0
_HALO_RADII = (4.0, 20.0)  # at least and at most
_LIKE_MOTION = 2.0  # mas/yr; a stream that moves within this of an object loses its own stars in the halo
_ALIKE_CHI2 = 20.0
_FIELD_STARS = 3000  # a cone is widened until it has about this many
_CROWDED = 20_000  # stars for each square degree, among which no stream is sought
_MIDDLE_DEG = 1.0  # they are also counted within this radius, since the data may cover little of a wide cone
_ITERATIONS = 8  # fewer than for a cluster's cone, since every stretch of a stream fits a field of its own
_LEAST_WEIGHT = 0.1  # of any star in that fit
_LEAST_UNCLAIMED = 1e-4


class Known(NamedTuple):
    """What has been found so far, and is part of the background for a new stream."""

    holes: Array
    streams: Claims

    @classmethod
    def of(cls, objects: Sequence[Candidate], streams: Sequence[Candidate] = ()) -> Known:
        return cls(_holes_of(objects), Claims.of(streams))


def makes_hole(found: Candidate) -> bool:
    """Is it too dense or too near to be part of a stream? Even a near object's faint members pass for far stars."""
    return found.body.kind == "compact" and (found.body.is_dense or not found.body.is_far)


def _holes_of(objects: Sequence[Candidate]) -> Array:
    holes = []
    for found in filter(makes_hole, objects):
        body = found.body
        radii = np.clip(np.sqrt(found.probability.sum()), *_HALO_RADII)  # beyond which a Plummer profile has one star
        core = _CORE_RADII * body.radius_deg if body.is_far else 0.0
        holes.append((body.centre, body.velocity, core, radii * body.radius_deg, body.dispersion))
    return np.array(holes, _HOLE)


def _are_outside(stars: Stars, places: Array, hole: Array, velocity: Array) -> Array:
    """A stream with this `velocity` would show a false gap where its own stars are left out, unless all stars are."""
    cosines = places @ hole["centre"]
    within = cosines > np.cos(np.radians(hole["halo"]))
    if hole["core"] and np.linalg.norm(velocity - hole["velocity"]) < _LIKE_MOTION:
        return ~within
    close = stars[within]
    pmra, pmdec = (sphere.axes(close["ra"], close["dec"])[:, :2] @ hole["velocity"]).T
    variance = close["pmra_error"] * close["pmdec_error"] + hole["spread"] ** 2
    within[within] = (close["pmra"] - pmra) ** 2 + (close["pmdec"] - pmdec) ** 2 < _ALIKE_CHI2 * variance
    return ~within & (cosines <= np.cos(np.radians(hole["core"])))


def _is_crowded(sky: Sky, centre: Array, radius_deg: float) -> bool:
    return count(sky.spans_near(centre, radius_deg)) > _CROWDED * np.pi * radius_deg**2


def far_stars(sky: Sky, known: Known, centre: Array, radius_deg: float, velocity: Array) -> Stars | None:
    """Those of a cone, for a stream with this motion; None if the data end there, or are too crowded."""
    spans = sky.spans_near(centre, radius_deg)
    if not count(spans) or _is_crowded(sky, centre, radius_deg) or _is_crowded(sky, centre, _MIDDLE_DEG):
        return None
    if count(spans) < 2 * _FIELD_STARS:
        radius_deg = sky.radius_holding(centre, radius_deg, _FIELD_STARS)
        spans = sky.spans_near(centre, radius_deg)
    stars = sky.read(spans, where=are_far)
    places = directions(stars)
    kept = places @ centre > np.cos(np.radians(radius_deg))
    holes = known.holes
    for hole in holes[sphere.separation(holes["centre"], centre) < radius_deg + holes["halo"]]:
        kept &= _are_outside(stars, places, hole, velocity)
    return stars.compress(kept) if kept.sum() >= FEWEST_STARS else None


@dataclass(frozen=True)
class Backdrop:
    """Each array has an entry for each column of the patch, whose map has north up as cuts in motion do."""

    patch: Patch
    directions: Array
    diagram: Diagram
    density: Array  # F, with the known streams

    @classmethod
    def of(cls, patch: Patch, diagram: Diagram, weights: Array, known: Known) -> Backdrop:
        """The `weights` in the field's fit are odds from colour, since stars of a stream's colours move unlike most."""
        weights = weights / weights.mean()
        field = fit_field(patch, iterations=_ITERATIONS, weights=np.where(weights > 0, weights + _LEAST_WEIGHT, 0))
        unclaimed = np.maximum(1 - known.streams.on(patch.stars), _LEAST_UNCLAIMED)[patch.source]
        return cls(
            patch, directions(patch.stars)[patch.source], diagram, field.density() / unclaimed.astype(np.float32)
        )

    def against(self, velocity: Array, parallax: float) -> Array:
        """F · A for a stream with this motion, whose own density within the data's window is t / A."""
        mean = np.array([*self.patch.frame[:2] @ velocity, parallax], np.float32)
        return self.density * m.window_shares(self.patch.data, mean)


def diagram_of(patch: Patch) -> Diagram:
    return Diagram.of(patch.stars).take(patch.source)
