"""Stars with sure parallaxes, as positions and velocities in space."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_MAS
from starkin.io.stars import UNQUOTED_KM_S, Stars
from starkin.kernels import space_group as k

_RADIAL_FLOOR_KM_S = 0.4  # from convection and gravitational redshift, which differ between stars
_ACROSS_FLOOR_KM_S = 0.2  # from the orbits of unseen companions


def radial_variances(stars: Stars) -> Array:
    return np.nan_to_num(stars["radial_velocity_error"], nan=UNQUOTED_KM_S).astype(float) ** 2 + _RADIAL_FLOOR_KM_S**2


def across_covariances(stars: Stars, distances: Array) -> Array:
    """(stars, 2, 2): of the velocities east and north in km/s, from all but the error of the distance in pc."""
    errors = sphere.KM_S_PC * distances[:, None] * np.column_stack([stars["pmra_error"], stars["pmdec_error"]])
    correlations = np.where(np.eye(2), 1, stars["pmra_pmdec_corr"][:, None, None])
    return errors[:, :, None] * errors[:, None] * correlations + _ACROSS_FLOOR_KM_S**2 * np.eye(2)


@dataclass(frozen=True)
class Phases:
    """In pc and km/s, from the Sun and along the Galactic axes."""

    positions: Array
    rows: Array  # as in `kernels/space_group.py`

    @classmethod
    def of(cls, stars: Stars) -> Phases:
        """The error of a distance is small beside a group, and counts only through the velocity that it scales."""
        distances = PC_MAS / stars["parallax"].astype(float)
        axes = sphere.galactic_axes(stars["ra"], stars["dec"])
        across = sphere.KM_S_PC * distances[:, None] * np.column_stack([stars["pmra"], stars["pmdec"]])
        by_distance = across * (stars["parallax_error"] / stars["parallax"])[:, None]
        covariances = across_covariances(stars, distances) + by_distance[:, :, None] * by_distance[:, None]
        errors = covariances[:, 0, 0], covariances[:, 1, 1], covariances[:, 0, 1], radial_variances(stars)
        rows = np.column_stack([axes.reshape(-1, k.VELOCITY), across, stars["radial_velocity"], *errors])
        return cls(axes[:, 2] * distances[:, None], rows)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, places: Array) -> Phases:
        return Phases(self.positions.take(places, axis=0), self.rows.take(places, axis=0))

    @property
    def axes(self) -> Array:
        """(stars, 3, 3), whose rows point east, north and outwards."""
        return self.rows[:, : k.VELOCITY].reshape(-1, 3, 3)

    @property
    def velocities(self) -> Array:
        """Along those axes."""
        return self.rows[:, k.VELOCITY : k.C_EE]

    @property
    def covariances(self) -> Array:
        """(stars, 3, 3): of those velocities."""
        covariances = np.zeros((len(self), 3, 3))
        for (a, b), column in {(0, 0): k.C_EE, (1, 1): k.C_NN, (0, 1): k.C_EN, (1, 0): k.C_EN, (2, 2): k.C_RR}.items():
            covariances[:, a, b] = self.rows[:, column]
        return covariances

    @cached_property
    def has_radial_velocity(self) -> Array:
        return np.isfinite(self.velocities[:, 2])

    @cached_property
    def space_velocities(self) -> Array:
        """U, V and W, in which a missing radial velocity counts as 0."""
        return np.vecmat(np.nan_to_num(self.velocities), self.axes)

    @cached_property
    def columns(self) -> Array:
        """(6, stars) in single precision: positions and those velocities, for the kernel that meets every star."""
        return np.ascontiguousarray(np.column_stack([self.positions, self.space_velocities]).T, np.float32)
