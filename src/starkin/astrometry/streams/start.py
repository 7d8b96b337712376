"""A first guess at a stream: one place on it, and how its orbit goes on from there."""

from dataclasses import dataclass

import numpy as np

from starkin.astrometry.streams.population import USUAL_REDDENING
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import modulus_of, parallax_at
from starkin.kernels.orbits import KPC_PER_KM_S_MYR, integrate

# A stream is four curves along it.
OFFSET = 0  # from the great circle of its frame, degrees
ALONG, ACROSS = 1, 2  # its motion in that frame, mas/yr
MODULUS = 3  # its distance modulus
CURVES = 4

_ARC_DEG = 4.0  # to each side, over which an orbit's slopes are taken,
_LONGEST_MYR = 40.0  # unless that takes longer than this
_FASTEST_KM_S = 400.0  # of a stream across the sky
_STEPS = 6
_STEEPEST = np.array([1.0, 0.4, 0.4, 0.06])  # for each degree; an orbit at its turning point has no useful slope
_MOST_CURVATURE = 0.03  # for each degree

_REACH_DEG = 30.0  # within which a place may be taken for the same stream:
_ASIDE_DEG = 0.4  # if it lies this near to the stream's line,
_ASIDE_WIDTHS = 2.0  # and so many of its widths further,
_ASIDE_SLOPE = 0.15  # and so much further for each degree along;
_CHANGE = 0.5  # and if it moves within so many mas/yr of it,
_CHANGE_SLOPE = 0.04  # and so many more for each degree,
_CHANGE_SHARE = 0.02  # and this share of the stream's motion for each degree


@dataclass(frozen=True)
class Start:
    frame: Array  # rows: along the stream, across it, and outwards
    levels: Array  # of the curves at the frame's origin
    slopes: Array  # for each degree
    curvature: float = 0.0  # of the offset
    share: float = 0.01  # members for each field star, on the track
    width: float = 0.2  # degrees
    dispersion: float = 0.1  # mas/yr
    reddening: float = USUAL_REDDENING
    heading_error: float = 0.1  # radians

    @property
    def velocity(self) -> Array:
        """The proper motion as a vector."""
        return self.levels[[ALONG, ACROSS]] @ self.frame[:2]

    @property
    def furthest_modulus(self) -> float:
        """Further away, its motion would carry it out of the Galaxy, whichever way the Sun's is added."""
        sun = np.linalg.norm(self.frame[:2] @ (sphere.SUN_VELOCITY @ sphere.GALACTIC))
        kpc = (_FASTEST_KM_S + sun) / (sphere.KM_S * np.linalg.norm(self.velocity) + 1e-9)
        return float(modulus_of(kpc))

    def may_reach(self, directions: Array, velocities: Array, reach_deg: float = _REACH_DEG) -> Array:
        """Could each of these be on the same stream, given how much a stream bends and changes its motion?"""
        apart = sphere.separation(directions, self.frame[2])
        aside = np.degrees(np.abs(directions @ self.frame[1]))
        change = np.linalg.norm(velocities - self.velocity, axis=1)
        is_ahead = (apart < reach_deg) & (aside < _ASIDE_DEG + _ASIDE_WIDTHS * self.width + _ASIDE_SLOPE * apart)
        return is_ahead & (change < _CHANGE + apart * (_CHANGE_SLOPE + _CHANGE_SHARE * np.linalg.norm(self.velocity)))

    def curves(self, along: Array) -> Array:
        curves = self.levels[:, None] + self.slopes[:, None] * along
        curves[OFFSET] += self.curvature / 2 * along**2
        return curves


def in_frame(frame: Array, directions: Array) -> tuple[Array, Array]:
    """Longitudes from -180 to 180 degrees, and latitudes."""
    along, across, out = frame @ directions.T
    return np.degrees(np.arctan2(along, out)), np.degrees(np.arcsin(np.clip(across, -1, 1)))


def frame_axes(frame: Array, along: Array | float, across: Array | float) -> Array:
    """(..., 3, 3), whose rows point along the frame's longitude, along its latitude, and outwards, at these places."""
    return sphere.axes(along, across) @ frame[[2, 0, 1]]


def on_orbit(direction: Array, velocity: Array, modulus: float, rising_km_s: float = 0.0) -> Start:
    """For stars in this direction with this proper motion, as a vector.

    `rising_km_s` is their radial velocity as it would be if the Sun stood still. Seen so, they move along their stream.
    """
    kpc = 1 / parallax_at(modulus)
    sun = sphere.SUN_VELOCITY @ sphere.GALACTIC
    across_sky = sphere.KM_S * kpc * velocity + sun - (sun @ direction) * direction
    speed = np.linalg.norm(across_sky) + 1e-9
    frame = np.array([across_sky / speed, np.cross(direction, across_sky / speed), direction])

    position = sphere.GALACTIC @ direction * kpc + sphere.SUN
    now = np.r_[position, sphere.GALACTIC @ (across_sky + rising_km_s * direction)]
    myr = min(np.radians(_ARC_DEG) * kpc / (speed * KPC_PER_KM_S_MYR), _LONGEST_MYR)
    ends = integrate(np.array([now, now]), np.array([-myr, myr]) / _STEPS, _STEPS)[:, -1]
    places = (ends[:, :3] - sphere.SUN) @ sphere.GALACTIC
    distances = np.linalg.norm(places, axis=1, keepdims=True)
    along, offsets = in_frame(frame, places / distances)
    seen_from_sun = ends[:, 3:] @ sphere.GALACTIC - sun
    motions = np.matvec(frame_axes(frame, along, offsets), seen_from_sun) / (sphere.KM_S * distances)
    values = np.column_stack([offsets, motions[:, :2], modulus_of(distances)])
    span = along[1] - along[0] + 1e-9
    slopes = np.clip((values[1] - values[0]) / span, -_STEEPEST, _STEEPEST)
    slopes[OFFSET] = 0
    curvature = np.clip(offsets.sum() / (span / 2) ** 2, -_MOST_CURVATURE, _MOST_CURVATURE)
    return Start(frame, np.r_[0, frame[:2] @ velocity, modulus], slopes, float(curvature))
