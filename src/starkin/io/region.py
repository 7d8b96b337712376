"""A cone, a box or a polygon on the sky. Angles are in degrees."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.io.healpix import TO_CORNER, pixel_directions, pixel_size_deg

_WIDEST_POLYGON_DEG = 80.0  # from its middle; a gnomonic map ends at 90
_BOX_POINTS = (61, 31)  # along RA and Dec, from which a box's bounds are found,
_BETWEEN_POINTS = 1.02  # and the factor that allows for what lies between them
_IDENTIFIER_ERROR_DEG = 0.05  # a Gaia identifier places its star only roughly


class Region(ABC):
    @staticmethod
    def of(given: str | Sequence[float]) -> Region:
        """From RA, Dec and radius; or RA from, RA to, Dec from, Dec to; or RA and Dec of three or more corners."""
        message = (
            f"The region {given!r} must be RA,DEC,RADIUS or RA1,RA2,DEC1,DEC2 "
            "or RA,DEC of 3 or more corners, in degrees."
        )
        try:
            values = tuple(map(float, given.split(",") if isinstance(given, str) else given))
        except ValueError:
            raise InputError(message) from None
        require(np.isfinite(values).all(), message)
        match values:
            case ra, dec, radius if abs(dec) <= 90 and 0 < radius <= 180:
                return Cone(ra, dec, radius)
            case ra_from, ra_to, dec_from, dec_to if ra_from != ra_to and -90 <= dec_from < dec_to <= 90:
                return Box(ra_from, ra_to, dec_from, dec_to)
        require(len(values) >= 6 and len(values) % 2 == 0 and np.abs(values[1::2]).max() <= 90, message)
        polygon = Polygon(values)
        is_small = polygon.bounds[1] < _WIDEST_POLYGON_DEG
        require(is_small, f"A polygon must fit within {_WIDEST_POLYGON_DEG:g} degrees of its middle.")
        return polygon

    @property
    @abstractmethod
    def bounds(self) -> tuple[Array, float]:
        """The centre and radius of a cone that holds it."""

    @abstractmethod
    def contains(self, ra: Array, dec: Array) -> Array: ...

    @abstractmethod
    def adql(self) -> str:
        """As a condition in a query."""

    def may_touch(self, pixels: Array, order: int) -> bool:
        centre, radius = self.bounds
        reach = radius + TO_CORNER * pixel_size_deg(order) + _IDENTIFIER_ERROR_DEG
        return bool((sphere.separation(pixel_directions(pixels, order), centre) < reach).any())


def _cone_around(points: Array) -> tuple[Array, float]:
    centre = sphere.mean_direction(points)
    return centre, _BETWEEN_POINTS * float(sphere.separation(points, centre).max())


def _within_shape(shape: str, numbers: Sequence[float]) -> str:
    return f"1 = CONTAINS(POINT('ICRS', ra, dec), {shape}('ICRS', {', '.join(map(str, numbers))}))"


@dataclass(frozen=True)
class Cone(Region):
    ra: float
    dec: float
    radius: float

    @property
    def bounds(self) -> tuple[Array, float]:
        return sphere.direction(self.ra, self.dec), self.radius

    def contains(self, ra: Array, dec: Array) -> Array:
        return sphere.separation(sphere.direction(ra, dec), self.bounds[0]) <= self.radius

    def adql(self) -> str:
        return _within_shape("CIRCLE", (self.ra, self.dec, self.radius))


@dataclass(frozen=True)
class Box(Region):
    """It runs eastwards from its first RA, so that 350 to 10 crosses RA = 0."""

    ra_from: float
    ra_to: float
    dec_from: float
    dec_to: float

    @property
    def _width(self) -> float:
        return (self.ra_to - self.ra_from) % 360 or 360

    @property
    def bounds(self) -> tuple[Array, float]:
        ra = self.ra_from + np.linspace(0, self._width, _BOX_POINTS[0])
        dec = np.linspace(self.dec_from, self.dec_to, _BOX_POINTS[1])
        return _cone_around(sphere.direction(*np.meshgrid(ra, dec)).reshape(-1, 3))

    def contains(self, ra: Array, dec: Array) -> Array:
        return ((ra - self.ra_from) % 360 <= self._width) & (dec >= self.dec_from) & (dec <= self.dec_to)

    def adql(self) -> str:
        first = self.ra_from % 360
        last = first + self._width
        past_zero = f" OR ra <= {last - 360}" if last > 360 else ""
        return f"(ra BETWEEN {first} AND {last}{past_zero}) AND dec BETWEEN {self.dec_from} AND {self.dec_to}"


@dataclass(frozen=True)
class Polygon(Region):
    numbers: tuple[float, ...]  # the RA and Dec of each corner in turn

    @property
    def _corners(self) -> Array:
        return sphere.direction(np.array(self.numbers[::2]), np.array(self.numbers[1::2]))

    @property
    def bounds(self) -> tuple[Array, float]:
        return _cone_around(self._corners)

    def contains(self, ra: Array, dec: Array) -> Array:
        """On a gnomonic map the sides are straight. A ray from a point inside crosses an odd number of them."""
        centre, radius = self.bounds
        frame = sphere.axes(*sphere.ra_dec(centre))

        def on_map(directions: Array) -> Array:
            east, north, outwards = frame @ directions.T
            return np.array([east, north]) / np.maximum(outwards, 1e-9)

        places = sphere.direction(ra, dec)
        x, y = on_map(places)
        corners = on_map(self._corners).T
        is_odd = np.zeros(len(ra), bool)
        for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, axis=0)):
            is_level = (y0 > y) != (y1 > y)
            is_to_the_left = (x - x0) * (y1 - y0) < (y - y0) * (x1 - x0)
            is_odd ^= is_level & (is_to_the_left == (y1 > y0))
        return is_odd & (sphere.separation(places, centre) <= radius)

    def adql(self) -> str:
        return _within_shape("POLYGON", self.numbers)
