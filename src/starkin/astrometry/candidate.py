"""What a search passes from step to step: seeds, and the objects that grow from them."""

from dataclasses import dataclass, replace

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_MAS, angle_deg, parallax_from_motion
from starkin.core.robust import weighted_median
from starkin.io.stars import Stars
from starkin.kernels.parameters import PARALLAX_SCATTER

TRACK = np.dtype(
    [
        (name, "f8")
        for name in (
            "along_deg", "ra", "dec", "pmra", "pmdec", "parallax", "members_per_deg", "distance_pc", "width_deg",
            "across_error_deg", "pmra_error", "pmdec_error", "parallax_error", "members_error_per_deg",
            "distance_error_pc", "width_error_deg",
        )
    ]
)  # fmt: skip
GAP = np.dtype([(name, "f8") for name in ("along_deg", "length_deg", "depth", "sigmas")])
# What only some objects know of their stars. The distance and the radial velocity are a star's if it is a member.
DETAILS = np.dtype(
    [
        (name, "f4")
        for name in (
            "tail_probability", "distance_pc", "predicted_radial_velocity", "predicted_radial_velocity_error",
            "along_deg", "across_deg",
        )
    ]
)  # fmt: skip
MEMBER = 0.5  # the least probability of a star that counts as a member
LISTED = 0.1  # the least probability of a listed member
COMOVING = 0.5  # the least motion_probability of any other listed star

LEAST_PARALLAX = 0.1  # mas; a parallax cannot place an object beyond about 10 kpc
FAR_PARALLAX = 0.3  # mas; beyond about 3 kpc, sizes are judged in degrees
_DEEPEST = 0.3  # of its distance, even for an association
_ASSOCIATION_PC = 25.0  # no bound cluster is this wide
_GALAXY_DEG = 1.0  # only a few diffuse galaxies are wider
_STREAM_DEG = 0.1  # no stretch of a stream is as small
_CROWDED = 3.0  # members for each field star; nor is one as crowded,
_RICH = 100  # with so many members
_DISC_LATITUDE_DEG = 10.0  # which the far disc reaches
_DISC_RISING = 0.4  # mas/yr across the plane, which its warp gives
_INSIDE_CHI2 = 7.8  # which holds 95% in three dimensions
_ALIKE_KM_S = 1.5  # by which a cluster's velocity may differ from its moving group's, besides the group's dispersion


@dataclass(frozen=True)
class Seed:
    chunk_id: int
    method: str
    stars: Stars


def no_details(stars: int) -> Array:
    return np.full(stars, np.nan, DETAILS)


@dataclass(frozen=True)
class InSpace:
    """A moving group, in pc and km/s from the Sun and along the Galactic axes."""

    position: Array  # the mean of its members'
    position_errors: Array
    velocity: Array  # at that place
    velocity_covariance: Array
    gradient: Array  # (3, 3): of each component of the velocity, along each axis
    extent: Array  # (3, 3): the covariance of its members' positions
    radius_pc: float  # that would hold half of them on the sky, from far away
    dispersion: float  # along one axis
    log_dispersion_error: float


@dataclass(frozen=True)
class Body:
    """An object's place, motion and size, free of any patch."""

    centre: Array  # a direction
    velocity: Array  # the proper motion as a vector, mas/yr
    parallax: float  # mas; NaN if the stars have none
    radius_deg: float  # that holds half of the members; a stream's Gaussian width
    dispersion: float  # mas/yr
    depth: float  # the spread in parallax, mas
    errors: Array  # statistical: east and north (degrees), two motions, parallax, the log of the dispersion
    members: float  # the sum of the probabilities
    motion_blur: float  # a typical member's error, mas/yr
    parallax_blur: float  # the same in mas
    recession: float = 0.0  # the radial velocity as a motion, mas/yr
    peak: float = 0.0  # members for each field star, at the centre
    fills_patch: bool = False  # it is spread evenly over the stars that it was fitted to
    parallax_cut: tuple[float, float] | None = None  # the data's, if that and not the stars would set the distance
    track: Array | None = None  # a stream's,
    gaps: Array | None = None  # and the gaps in it
    space: InSpace | None = None  # a moving group's, if it was fitted in space and not on the sky

    @property
    def motion(self) -> Array:
        """pmra and pmdec."""
        return sphere.axes(*sphere.ra_dec(self.centre))[:2] @ self.velocity

    @property
    def space_velocity(self) -> Array:
        """In mas/yr at the body's distance."""
        return self.velocity + self.recession * self.centre

    def offsets(self, stars: Stars) -> tuple[Array, Array]:
        """Each star's motion less that of the body at its place, in mas/yr: along the latter, and across it."""
        axes = sphere.axes(stars["ra"], stars["dec"])
        east, north = (axes[:, :2] @ self.space_velocity).T
        angle = np.arctan2(north, east)
        in_east = stars["pmra"] - east
        in_north = stars["pmdec"] - north
        cos = np.cos(angle)
        sin = np.sin(angle)
        return cos * in_east + sin * in_north, cos * in_north - sin * in_east

    @property
    def relative_depth(self) -> float:
        """The members' spread in distance, over the distance; without the part of `depth` that is Gaia's own."""
        own = np.sqrt(max(self.depth**2 - PARALLAX_SCATTER**2, 0))
        return float(min(own / self.parallax, _DEEPEST)) if self.parallax > LEAST_PARALLAX else 0.0

    @property
    def is_far(self) -> bool:
        return not self.parallax > FAR_PARALLAX

    @property
    def kind(self) -> str:
        if self.track is not None:
            return "stream"
        return "extended" if self.fills_patch or self.is_wider_than(_ASSOCIATION_PC) else "compact"

    def is_wider_than(self, radius_pc: float) -> bool:
        """Far objects are judged in degrees, since a galaxy is wider than any association."""
        if self.space:
            return self.space.radius_pc > radius_pc
        if np.isnan(self.parallax):
            widest_deg = np.maximum(angle_deg(radius_pc, parallax_from_motion(*self.motion)), _GALAXY_DEG)
            return bool(self.radius_deg > widest_deg)
        return bool(self.radius_deg > (_GALAXY_DEG if self.is_far else angle_deg(radius_pc, self.parallax)))

    def holds(self, other: Body) -> bool:
        """Does an object on the sky lie among this moving group's members, and move across the sky as they do?"""
        if not self.space or other.is_far or other.space or other.track is not None:
            return False
        distance = PC_MAS / other.parallax
        outwards = sphere.GALACTIC @ other.centre
        offset = distance * outwards - self.space.position
        if offset @ np.linalg.solve(self.space.extent, offset) > _INSIDE_CHI2:
            return False
        expected = self.space.velocity + self.space.gradient @ offset
        difference = sphere.KM_S_PC * distance * sphere.GALACTIC @ other.velocity - expected
        across = np.linalg.norm(difference - (difference @ outwards) * outwards)
        return bool(across < _ALIKE_KM_S + self.space.dispersion)

    @property
    def is_sheet(self) -> bool:
        """Far and wide, as a galaxy or its debris is. It may go on through many chunks."""
        return self.kind == "extended" and self.is_far

    @property
    def is_dense(self) -> bool:
        """Too small or too crowded to be a stretch of a stream or a ripple in a sheet."""
        is_crowded = self.peak > _CROWDED and self.members > _RICH
        return self.kind == "compact" and (self.radius_deg < _STREAM_DEG or is_crowded)

    @property
    def is_far_disc(self) -> bool:
        """A sheet in the Galactic plane that is staying there. Seen from afar, the disc is as cold as a galaxy."""
        pole = sphere.GALACTIC[2]
        rising = self.velocity @ pole + sphere.SUN_VELOCITY[2] / sphere.KM_S * np.fmax(self.parallax, 0)
        in_plane = abs(self.centre @ pole) < np.sin(np.radians(_DISC_LATITUDE_DEG))
        return bool(self.is_sheet and in_plane and abs(rising) < _DISC_RISING)


@dataclass(frozen=True, eq=False)
class Candidate:
    body: Body
    stars: Stars  # members, and stars further out that move like them
    probability: Array
    motion_probability: Array
    astrometric_evidence: float  # log Bayes factors
    photometric_evidence: float = 0.0
    # Against the same stars as a loose group with no centre in the data. Such a group has a sequence too.
    localised_evidence: float = np.inf
    stars_per_deg2: float = 0.0  # around it
    has_field: bool = True  # a member list has none, and so no evidence
    is_unsupported: bool = False  # a target that the data do not bear out
    colour_odds: Array | None = None  # by which each star's colour favours membership, if the search has found that
    parent: Candidate | None = None  # the object that it lies within, or the cluster whose tails a stream is
    details: Array | None = None  # of each star
    pieces: tuple[Body, ...] = ()  # of a sheet that was joined from several

    @property
    def evidence(self) -> float:
        return min(self.astrometric_evidence + self.photometric_evidence, self.localised_evidence)

    @property
    def half_number_radius_deg(self) -> float:
        """Of the members as they are seen. The body's radius is the same only if they are round, and all seen."""
        if not self.probability.sum():
            return self.body.radius_deg
        apart = sphere.separation(sphere.direction(self.stars["ra"], self.stars["dec"]), self.body.centre)
        return weighted_median(apart, self.probability)

    def detail(self, name: str) -> Array:
        """One of the DETAILS, which is NaN where it is not known."""
        return (no_details(len(self.stars)) if self.details is None else self.details)[name]

    @property
    def listed_probability(self) -> Array:
        """A member's own, and for a star further out that of being in the object or in its tails."""
        return self.probability + np.nan_to_num(self.detail("tail_probability")) * (self.probability < LISTED)

    def with_only(self, kept: Array) -> Candidate:
        names = "stars", "probability", "motion_probability", "colour_odds", "details"
        return replace(self, **{name: values[kept] for name in names if (values := getattr(self, name)) is not None})
