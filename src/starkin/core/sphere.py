"""Directions on the sky, and flat maps of a patch of it. Angles are in degrees."""

from typing import Any

import numpy as np

from starkin.core.arrays import Array

KM_S = 4.740470  # km/s for 1 mas/yr at 1 kpc
KM_S_PC = KM_S / 1000  # and at 1 pc
# Rows are the Galactic axes in ICRS (Hipparcos catalogue, volume 1, section 1.5.3).
GALACTIC = np.array(
    [
        [-0.0548755604, -0.8734370902, -0.4838350155],
        [+0.4941094279, -0.4448296300, +0.7469822445],
        [-0.8676661490, -0.1980763734, +0.4559837762],
    ]
)
# The Sun in those axes, from the Galactic centre: kpc and km/s (GRAVITY Collaboration 2018; Drimmel & Poggio 2018).
SUN, SUN_VELOCITY = np.array([-8.122, 0, 0.021]), np.array([12.9, 245.6, 7.78])
type Angle = Array | float


def _along_last(parts: list[Any]) -> Array:
    """As `np.stack` on the last axis, which is slow for single numbers."""
    return np.stack(parts, axis=-1) if parts[0].ndim else np.array(parts)


def direction(ra: Angle, dec: Angle) -> Array:
    """Unit vectors (..., 3)."""
    ra = np.radians(ra)
    dec = np.radians(dec)
    across = np.cos(dec)
    return _along_last([across * np.cos(ra), across * np.sin(ra), np.sin(dec)])


def ra_dec(vectors: Array) -> tuple[Array, Array]:
    x, y, z = (vectors[..., axis] for axis in range(3))
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def axes(ra: Angle, dec: Angle) -> Array:
    """(..., 3, 3), whose rows point east, north and outwards."""
    ra = np.radians(ra)
    dec = np.radians(dec)
    cos_ra = np.cos(ra)
    sin_ra = np.sin(ra)
    cos_dec = np.cos(dec)
    sin_dec = np.sin(dec)
    rows = [-sin_ra, cos_ra, 0 * ra, -sin_dec * cos_ra, -sin_dec * sin_ra, cos_dec]
    return _along_last([*rows, cos_dec * cos_ra, cos_dec * sin_ra, sin_dec]).reshape(*np.shape(ra), 3, 3)


def galactic_axes(ra: Angle, dec: Angle) -> Array:
    """The same `axes`, with their components along the Galactic ones."""
    return (axes(ra, dec).reshape(-1, 3) @ GALACTIC.T).reshape(*np.shape(ra), 3, 3)


def separation(a: Array, b: Array) -> Array:
    """The angle between unit vectors."""
    chords = a - b
    return np.degrees(2 * np.arcsin(np.minimum(np.sqrt(np.einsum("...i,...i", chords, chords)) / 2, 1)))


def velocities(frames: Array, pmra: Array, pmdec: Array) -> Array:
    """Proper motions as vectors (n, 3), given the stars' `axes`."""
    return pmra[:, None] * frames[:, 0] + pmdec[:, None] * frames[:, 1]


def mean_direction(vectors: Array, weights: Array | None = None) -> Array:
    mean = np.average(vectors, axis=0, weights=weights) + 1e-15
    return mean / np.linalg.norm(mean)


def to_map(frame: Array, vectors: Array) -> tuple[Array, Array]:
    """The stereographic map about the centre of `frame`. It keeps angles, so a motion only needs turning."""
    x, y, z = frame @ np.moveaxis(vectors, -1, 0)
    return np.degrees(2 * x / (1 + z)), np.degrees(2 * y / (1 + z))


def map_axes(frame: Array, x: Angle, y: Angle) -> Array:
    """(..., 3, 3), whose rows point along the map's x, along its y, and outwards, at a place on the map."""
    u = np.radians(x) / 2
    v = np.radians(y) / 2
    rows = [
        1 - u * u + v * v,
        -2 * u * v,
        -2 * u,
        -2 * u * v,
        1 + u * u - v * v,
        -2 * v,
        2 * u,
        2 * v,
        1 - u * u - v * v,
    ]
    return (_along_last(rows) / (1 + u * u + v * v)[..., None]).reshape(*np.shape(u), 3, 3) @ frame
