"""What a search passes from step to step: seeds, and the objects that grow from them."""

from dataclasses import dataclass

import numpy as np

from starkin.kernels import sphere
from starkin.kernels.compiled import Array
from starkin.tables.stars import Stars

SYSTEMATIC_FLOOR = np.array([0.026, 0.026, 0.011])  # on a mean motion and parallax in DR3 (Lindegren et al. 2021)


@dataclass(frozen=True)
class Seed:
    chunk_id: int
    method: str
    stars: Stars


@dataclass(frozen=True)
class Body:
    """An object's place, motion and size, free of any patch."""

    kind: str
    centre: Array
    velocity: Array  # the proper motion as a vector, mas/yr
    parallax: float  # NaN if the stars have none
    radius_deg: float  # of the fitted profile
    dispersion: float  # mas/yr
    depth: float  # the spread in parallax
    errors: Array  # statistical: east and north (degrees), two motions, parallax, the log of the dispersion

    @property
    def motion(self) -> Array:
        return sphere.axes(*sphere.ra_dec(self.centre))[:2] @ self.velocity

    def is_same(self, other: "Body") -> bool:
        """Do the two overlap on the sky, in motion and in parallax?"""
        apart = sphere.separation(self.centre, other.centre)
        small, large = sorted((self.radius_deg, other.radius_deg))
        if self.kind != other.kind or apart > 2.5 * large + small:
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

    @property
    def evidence(self) -> float:
        return self.astrometric_evidence + self.photometric_evidence
