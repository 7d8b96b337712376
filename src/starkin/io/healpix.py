"""Nested HEALPix, by orders and unit vectors."""

import hpgeom
import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array

ORDER = 10  # of a sky's index: 3.4 arcminutes, which holds a few thousand stars in the bulge
FINEST_ORDER = 29  # that 64 bits can number: 0.4 mas
BASE_PIXELS = 12  # at order 0
_BASE_SIZE_DEG = 58.63  # the root of their area
TO_CORNER = 1.05  # of a pixel's size, from its centre to its farthest corner


def pixel_size_deg(order: int) -> float:
    return _BASE_SIZE_DEG / 2**order


def order_for(size_deg: float) -> int:
    """The coarsest order whose pixels are no larger than this, down to the index's."""
    return int(np.ceil(np.log2(_BASE_SIZE_DEG / np.clip(size_deg, pixel_size_deg(ORDER), _BASE_SIZE_DEG))))


def pixels_at(ra: Array, dec: Array, order: int = ORDER) -> Array:
    return hpgeom.angle_to_pixel(2**order, ra, dec)


def pixel_directions(pixels: Array, order: int = ORDER) -> Array:
    """(..., 3): their centres."""
    return np.stack(hpgeom.pixel_to_vector(2**order, pixels), axis=-1)


def pixel_corners(pixel: int, order: int) -> Array:
    """(4, 3): north, west, south and east."""
    return sphere.direction(*hpgeom.boundaries(2**order, pixel))


def children_of(pixels: Array, levels: int = 1) -> Array:
    """(pixels, children): those that each one holds, so many orders finer."""
    count = 1 << 2 * levels
    return count * pixels[:, None] + np.arange(count)


def random_directions(pixels: Array, order: int, rng: np.random.Generator) -> Array:
    """One anywhere in each of these pixels."""
    count = 1 << 2 * (FINEST_ORDER - order)
    return pixel_directions(count * pixels + rng.integers(count, size=len(pixels)), FINEST_ORDER)


def pixels_near(centre: Array, radius_deg: float, order: int) -> Array:
    """Sorted pixels that cover a cone, and a few more."""
    reach_deg = min(radius_deg + TO_CORNER * pixel_size_deg(order), 180)
    return hpgeom.query_circle(2**order, *sphere.ra_dec(centre), reach_deg)


def with_neighbours(pixels: Array, order: int) -> Array:
    pixels = np.union1d(pixels, hpgeom.neighbors(2**order, pixels))
    return pixels[pixels >= 0]  # a few pixels have seven neighbours, and the eighth is -1


def touching(pixels: Array, order: int) -> Array:
    """The places (2, n) of the pairs of these sorted pixels that are neighbours."""
    around = hpgeom.neighbors(2**order, pixels)
    places = np.minimum(np.searchsorted(pixels, around), len(pixels) - 1)
    are_there = pixels[places] == around
    return np.array([np.nonzero(are_there)[0], places[are_there]])
