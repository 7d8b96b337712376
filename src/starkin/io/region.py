"""A cone, a box or a polygon on the sky."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.io.healpix import pixel_directions, pixel_size_deg


@dataclass(frozen=True)
class Region:
    """In degrees: RA, Dec and radius; or RA from, RA to, Dec from, Dec to; or RA and Dec of three or more corners."""

    numbers: tuple[float, ...]

    @classmethod
    def of(cls, given: str | Sequence[float]) -> Region:
        message = (
            f"The region {given!r} must be RA,DEC,RADIUS or RA1,RA2,DEC1,DEC2 "
            "or RA,DEC of 3 or more corners, in degrees."
        )
        try:
            values = tuple(map(float, given.split(",") if isinstance(given, str) else given))
        except ValueError:
            raise InputError(message) from None
        size = len(values)
        require(np.isfinite(values).all() and (size == 3 or (size >= 4 and size % 2 == 0)), message)
        require(np.abs(values[2:] if size == 4 else values[1::2]).max() <= 90, message)
        require(
            {3: 0 < values[2] <= 180, 4: values[2] < values[-1] and values[0] != values[1]}.get(size, True), message
        )
        region = cls(values)
        require(size < 6 or region.bounds[1] < 80, "A polygon must fit within 80 degrees of its middle.")
        return region

    @property
    def _span(self) -> float:
        """A box's, eastwards from its first RA, so that 350 to 10 crosses RA = 0."""
        return (self.numbers[1] - self.numbers[0]) % 360 or 360

    @property
    def bounds(self) -> tuple[Array, float]:
        """A cone that holds it."""
        values = self.numbers
        if len(values) == 3:
            return sphere.direction(*values[:2]), values[2]
        if len(values) == 4:
            points = sphere.direction(
                *np.meshgrid(values[0] + np.linspace(0, self._span, 61), np.linspace(*values[2:], 31))
            ).reshape(-1, 3)
        else:
            points = sphere.direction(np.array(values[::2]), np.array(values[1::2]))
        return sphere.mean_direction(points), 1.02 * float(
            sphere.separation(points, sphere.mean_direction(points)).max()
        )

    def contains(self, ra: Array, dec: Array) -> Array:
        values, (centre, radius) = self.numbers, self.bounds
        if len(values) == 4:
            return ((ra - values[0]) % 360 <= self._span) & (dec >= values[2]) & (dec <= values[3])
        places = sphere.direction(ra, dec)
        inside = sphere.separation(places, centre) <= radius
        if len(values) > 4:  # on a gnomonic map its sides are straight; count those that a ray crosses
            frame, odd = sphere.axes(*sphere.ra_dec(centre)), np.zeros(len(ra), bool)
            (x, y), corners = (
                frame[:2] @ v.T / np.maximum(frame[2] @ v.T, 1e-9)
                for v in (places, sphere.direction(np.array(values[::2]), np.array(values[1::2])))
            )
            for (x0, y0), (x1, y1) in zip(corners.T, np.roll(corners.T, 1, axis=0)):
                odd ^= ((y0 > y) != (y1 > y)) & (((x - x0) * (y1 - y0) - (y - y0) * (x1 - x0) < 0) == (y1 > y0))
            inside &= odd
        return inside

    def may_touch(self, pixels: Array, order: int) -> bool:
        """With room for Gaia's identifiers, which place a star only roughly."""
        centre, radius = self.bounds
        return bool(
            (
                sphere.separation(pixel_directions(pixels, order), centre) < radius + 1.1 * pixel_size_deg(order) + 0.05
            ).any()
        )

    def adql(self) -> str:
        values = self.numbers
        if len(values) == 4:
            first, last = values[0] % 360, values[0] % 360 + self._span
            across = f"ra BETWEEN {first} AND {last}" + (f" OR ra <= {last - 360}" if last > 360 else "")
            return f"({across}) AND dec BETWEEN {values[2]} AND {values[3]}"
        shape = "CIRCLE" if len(values) == 3 else "POLYGON"
        return f"1 = CONTAINS(POINT('ICRS', ra, dec), {shape}('ICRS', {', '.join(map(str, values))}))"
