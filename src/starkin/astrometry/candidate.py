"""What a search passes from step to step: seeds, and the objects that grow from them."""

from dataclasses import dataclass

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import Stars

SYSTEMATIC_FLOOR = np.array([0.026, 0.026, 0.011])  # on a mean motion and parallax in DR3 (Lindegren et al. 2021)
TRACK = np.dtype([(name, "f8") for name in ("along_deg", "ra", "dec", "pmra", "pmdec", "parallax", "members_per_deg")])
ASSOCIATION_PC = 25.0  # no bound cluster is this wide
_PLANE, _WARP = np.sin(np.radians(10)), 0.4  # the latitude, and the motion in mas/yr, that the far disc can reach
_GALAXY_DEG = 1.0  # only a few diffuse galaxies are wider


@dataclass(frozen=True)
class Seed:
    chunk_id: int
    method: str
    stars: Stars


@dataclass(frozen=True)
class Body:
    """An object's place, motion and size, free of any patch."""

    fills_patch: bool
    centre: Array
    velocity: Array  # the proper motion as a vector, mas/yr
    parallax: float  # NaN if the stars have none
    radius_deg: float  # of the fitted profile
    dispersion: float  # mas/yr
    depth: float  # the spread in parallax
    errors: Array  # statistical: east and north (degrees), two motions, parallax, the log of the dispersion
    track: Array | None = None  # a stream's, whose radius_deg is its Gaussian width

    @property
    def motion(self) -> Array:
        return sphere.axes(*sphere.ra_dec(self.centre))[:2] @ self.velocity

    @property
    def radius_pc(self) -> float:
        """At least this, since a parallax cannot place anything beyond 10 kpc."""
        return float(1000 * np.radians(self.radius_deg) / np.fmax(self.parallax, 0.1))

    @property
    def kind(self) -> str:
        if self.track is not None:
            return "stream"
        too_wide = self.radius_pc > ASSOCIATION_PC if self.parallax > 0.3 else self.radius_deg > _GALAXY_DEG
        return "extended" if self.fills_patch or too_wide else "compact"

    @property
    def moves_with_the_far_disc(self) -> bool:
        """Is it distant, in the Galactic plane and staying there? Seen from afar, the disc is as cold as a galaxy."""
        rising = self.velocity @ sphere.GALACTIC[2] + sphere.SUN_VELOCITY[2] / sphere.KM_S * np.fmax(self.parallax, 0)
        return bool(abs(self.centre @ sphere.GALACTIC[2]) < _PLANE and abs(rising) < _WARP and not self.parallax > 0.3)

    def stands_out_from(self, other: "Body") -> bool:
        """Is this a cluster within something too broad to be one, such as an association or a galaxy?"""
        broad = other.fills_patch or other.radius_pc > ASSOCIATION_PC / 2
        return broad and self.radius_deg < other.radius_deg / 3 and self.dispersion < 1.5 * other.dispersion

    def is_same(self, other: "Body") -> bool:
        """Do the two overlap on the sky, in motion and in parallax?"""
        apart = sphere.separation(self.centre, other.centre)
        small, large = sorted((self.radius_deg, other.radius_deg))
        if apart > 2.5 * large + small:
            return False
        errors = np.hypot(np.hypot(self.errors, other.errors)[2:5], SYSTEMATIC_FLOOR)
        # Perspective turns the motion across an object, by an amount that depends on its unknown radial velocity.
        turning = np.radians(apart) * (np.linalg.norm(self.velocity) + 5 * np.nan_to_num(abs(self.parallax)))
        motion = np.hypot(1.5 * np.hypot(self.dispersion, other.dispersion) + turning / 2, 3 * errors[:2].max())
        parallax = np.hypot(2 * np.hypot(self.depth, other.depth), 3 * errors[2])
        return bool(np.linalg.norm(self.velocity - other.velocity) < motion) and not (
            abs(self.parallax - other.parallax) > parallax
        )


@dataclass(frozen=True)
class Candidate:
    body: Body
    astrometric_evidence: float  # log Bayes factors
    photometric_evidence: float
    stars: Stars  # members, and stars further out that move like them
    probability: Array
    motion_probability: Array
    is_dense: bool = False
    parent: "Candidate | None" = None  # the cluster whose tails a stream is

    @property
    def evidence(self) -> float:
        return self.astrometric_evidence + self.photometric_evidence
