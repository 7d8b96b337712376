"""Flat maps of the sky whose ticks are right everywhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.report.figure import Layer, Panel, Rows, padded

PM_LABELS = "pmra (mas/yr)", "pmdec (mas/yr)"
_WIDEST_FLAT_DEG = 15.0  # out to which offsets on the stereographic map are angles, to within 0.6%
_ALL_AROUND = 0.2  # the length of the stars' mean direction, below which they have no middle
_DECIMALS = 5  # of a degree, on a map a degree across
BEYOND = 1.05  # a map reaches so many times as far as its furthest star,
LEAST_REACH_DEG = 1e-3  # and this far even if it has one star
_WIDE_MARGINS = (0.02, 0.03)  # of a wide map's range in longitude and in latitude, on each side


def places(table: Any) -> Array:
    return sphere.direction(np.asarray(table["ra"], float), np.asarray(table["dec"], float))


def _galactic(vectors: Array) -> tuple[Array, Array]:
    return sphere.ra_dec(vectors @ sphere.GALACTIC.T)


def _signed(angle_deg: Array) -> Array:
    """From -180 to 180."""
    return (angle_deg + 180) % 360 - 180


@dataclass(frozen=True)
class Chart:
    """Offsets from a centre, or Galactic longitude and latitude where it reaches too far for those."""

    centre: Array
    reach_deg: float

    @classmethod
    def around(cls, vectors: Array) -> Chart:
        if np.linalg.norm(vectors.sum(axis=0)) <= _ALL_AROUND * len(vectors):
            return cls(sphere.GALACTIC[0], 180.0)
        centre = sphere.mean_direction(vectors)
        return cls(centre, BEYOND * float(sphere.separation(vectors, centre).max()) + LEAST_REACH_DEG)

    @property
    def is_wide(self) -> bool:
        return self.reach_deg > _WIDEST_FLAT_DEG

    def project(self, vectors: Array) -> tuple[Array, Array]:
        if self.is_wide:
            longitude, y = _galactic(vectors)
            middle = _signed(_galactic(self.centre)[0])
            x = _signed(longitude - middle) + middle
        else:
            x, y = sphere.to_map(sphere.axes(*sphere.ra_dec(self.centre)), vectors)
        decimals = _DECIMALS - 1 - int(np.floor(np.log10(self.reach_deg)))
        return x.round(decimals), y.round(decimals)

    def placed(self, rows: Rows) -> Rows:
        """With the columns `_x` and `_y`."""
        x, y = self.project(places(rows))
        return rows.adding(_x=x, _y=y)

    def line(self, vectors: Array, colour: str, label: str) -> Layer:
        """It breaks at a NaN, and where it leaves one edge of the map for the other."""
        x, y = self.project(vectors)
        breaks = np.flatnonzero(np.abs(np.diff(x)) > 180) + 1
        return Layer("line", np.insert(x, breaks, np.nan), np.insert(y, breaks, np.nan), colour, label)

    def panel(self, layers: Sequence[Layer], title: str = "", wide: int = 1) -> Panel:
        if self.is_wide:
            x, y = (np.concatenate([[], *(layer.values(axis) for layer in layers)]) for axis in "xy")
            limits = padded(x, _WIDE_MARGINS[0])[::-1], padded(y, _WIDE_MARGINS[1])
            labels = "Galactic longitude (deg)", "Galactic latitude (deg)"
            return Panel(*labels, layers, title, *limits, wide=2, x_wraps=True)
        ra, dec = sphere.ra_dec(self.centre)
        span = np.array([-self.reach_deg, self.reach_deg])
        labels = f"degrees east of RA {ra:.2f}", f"degrees north of Dec {dec:+.2f}"
        return Panel(*labels, layers, title, -span, span, wide=wide, is_equal=True)


def sky_map(stars: Rows, label: str, marks: Sequence[tuple[Any, Any, str, str]] = (), title: str = "") -> Panel:
    """Stars in grey, under marks of (kind, table, colour, label). Each table has `ra` and `dec`."""
    chart = Chart.around(places(stars))
    layers = [Layer("specks", "_x", "_y", "grey", label, chart.placed(stars))]
    for kind, table, colour, name in marks:
        x, y = chart.project(places(table))
        layers.append(Layer(kind, x, y, colour, name))
    return chart.panel(layers, title, wide=2)
