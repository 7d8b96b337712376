"""The stars around an object, and how much of the sky there the data cover."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from starkin.astrometry.candidate import MEMBER, Body, Candidate
from starkin.astrometry.cones import tier_for
from starkin.astrometry.sky.index import WIDEST_DEG, Sky, identities
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import angle_deg
from starkin.io.stars import Stars

_RADII = 7.0  # of the object, that the surroundings reach,
_REACH_PC = 20.0  # or this far, which is beyond most clusters' tides
_COMOVING_CHI2 = 11.3  # which holds 99% in three dimensions
_LIKE_PARALLAX_CHI2 = 4.0  # beyond which a field star is hardly like the members, as it lies on another sequence
_PRECISE_SHARE = 0.9  # of the members; a star with larger errors than theirs would add only background
_MOST_STARS = 3000  # that outline the footprint or stand for the field
NO_CUT_MAG = -30.0  # brighter than any star
_BRIGHTEST_STARS = 10  # beyond the first. In most real member lists they span 1 to 4 mag, and under 0.6 after a cut.
_MARGIN_PER_MAG = 6.0  # large, since a supergiant may be far brighter than any other star
_ANGLES = (np.arange(48) + 0.5) * 2 * np.pi / 48
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


@dataclass(frozen=True)
class Surroundings:
    reach_deg: float
    comoving_deg: Array  # from the centre, of each star that moves like the object; position has no part in choosing it
    edges_deg: Array  # from the centre to the edge of the data, in evenly spread directions
    field: Stars  # a sample of the stars that are not members
    likeness: Array  # of each to the object in motion and parallax, from 0 to 1
    brightest: float = NO_CUT_MAG  # the data hold no star that is brighter, whether or not there is one

    def coverage(self, radii_deg: Array) -> Array:
        """The share of each circle about the centre that lies within the data."""
        return (radii_deg[:, None] < self.edges_deg).mean(axis=1)


def reach_deg(body: Body) -> float:
    return min(float(np.fmax(_RADII * body.radius_deg, angle_deg(_REACH_PC, body.parallax))), WIDEST_DEG)


def places_about(body: Body, stars: Stars) -> Array:
    """(2, stars): degrees east and north of the centre."""
    frame = sphere.axes(*sphere.ra_dec(body.centre))
    return np.array(sphere.to_map(frame, sphere.direction(stars["ra"], stars["dec"])))


def _edges(places: Array) -> Array:
    """By the convex hull of the stars. If the centre is outside it, nothing is covered."""
    outermost = places.T[(_DIRECTIONS @ places).argmax(axis=1)]
    sides = ConvexHull(outermost, qhull_options="QJ").equations
    outwards = sides[:, :2] @ _DIRECTIONS.T
    return np.maximum((-sides[:, 2:] / np.maximum(outwards, 1e-12)).min(axis=0), 0)


def _bright_limit(magnitudes: Array) -> float:
    """If the data were cut, stars crowd up to the cut. If not, the brightest are far apart, and it has no effect.

    limit = the brightest G - _MARGIN_PER_MAG · (the range of the brightest stars)²
    """
    ordered = np.sort(magnitudes[np.isfinite(magnitudes)])
    if len(ordered) <= _BRIGHTEST_STARS:
        return NO_CUT_MAG
    range_mag = ordered[_BRIGHTEST_STARS] - ordered[0]
    return max(float(ordered[0] - _MARGIN_PER_MAG * range_mag**2), NO_CUT_MAG)


def _mismatch(body: Body, stars: Stars, error_scale: float) -> tuple[Array, Array]:
    """Each star's chi squared as a member, in motion and in parallax."""
    along, across = body.offsets(stars)
    variance = error_scale**2 * stars["pmra_error"] * stars["pmdec_error"] + body.dispersion**2
    by_depth = body.relative_depth * np.linalg.norm(body.velocity)
    in_parallax = (stars["parallax"] - body.parallax) ** 2 / (
        (error_scale * stars["parallax_error"]) ** 2 + body.depth**2
    )
    return along**2 / (variance + by_depth**2) + across**2 / variance, np.nan_to_num(in_parallax)


def surroundings_of(skies: Sequence[Sky], found: Candidate, strangers: Array) -> Surroundings:
    """`strangers` are the identities of other objects' members, which are left out."""
    body = found.body
    reach = reach_deg(body)
    stars = skies[tier_for(skies, body)].cone(body.centre, reach)
    if len(stars) < len(found.stars) / 2:  # as for a wide sheet that is centred in a hole of the data
        stars = found.stars
    places = places_about(body, stars)
    step = len(stars) // _MOST_STARS + 1
    # A member list has no edge but that of its members, and is taken to be whole.
    edges = _edges(places[:, ::step]) if found.has_field else np.full(len(_ANGLES), reach)

    errors = np.sqrt(found.stars["pmra_error"] * found.stars["pmdec_error"])
    error_scale = body.motion_blur / np.exp(np.average(np.log(errors), weights=found.probability))
    worst = np.quantile(errors, _PRECISE_SHARE, weights=found.probability, method="inverted_cdf")
    in_motion, in_parallax = _mismatch(body, stars, error_scale)
    is_comoving = (in_motion + in_parallax < _COMOVING_CHI2) & (stars["pmra_error"] * stars["pmdec_error"] <= worst**2)
    is_comoving[is_comoving] = ~np.isin(identities(stars[is_comoving]), strangers)

    members = identities(found.stars[found.probability >= MEMBER])
    field = np.flatnonzero(~np.isin(identities(stars[::step]), members)) * step
    likeness = (1 + in_parallax[field] / _LIKE_PARALLAX_CHI2) ** -3 * (1 + in_motion[field] / _COMOVING_CHI2) ** -0.5
    brightest = _bright_limit(stars["mag"])
    return Surroundings(reach, np.hypot(*places[:, is_comoving]), edges, stars[field], likeness, brightest)
