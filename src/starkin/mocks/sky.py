"""A Gaia-like cone, or the whole sky, with planted objects."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_PER_KPC
from starkin.io.healpix import (
    ORDER,
    children_of,
    order_for,
    pixel_directions,
    pixel_size_deg,
    pixels_at,
    pixels_near,
    random_directions,
)
from starkin.io.stars import CORRELATIONS, ERRORS, KINEMATICS, STAR, Stars
from starkin.mocks import galaxy, planted

PIECE_STARS = 1_000_000
RADII_DEG = (0.02, 180)  # of the cone, at least and at most
_COLUMNS = (
    "ra", "dec", *KINEMATICS, *ERRORS, *CORRELATIONS, "mag", "color", "radial_velocity", "radial_velocity_error"
)  # fmt: skip
_ARCHIVE_NAMES = {"mag": "phot_g_mean_mag", "color": "bp_rp"}
_ID_ORDER = 12  # a Gaia identifier is its star's HEALPix pixel at this order,
_ID_BITS = 35  # followed by so many bits
# The field is drawn in cells, of which so many span the cone's radius:
_CELLS_IN_NARROW = 12
_CELLS_IN_WIDE = 40
_WIDE_DEG = 10
_PROBE_LEVELS = 3  # a cell's pixels so many orders finer tell how much of it is inside the cone
_RADIUS_STEPS = 6  # towards the radius that holds a number of stars


class Kind(NamedTuple):
    """The ranges of a planted object's properties, within which each is drawn evenly in its logarithm."""

    kpc: tuple[float, float]
    members: tuple[int, int]
    radius_pc: tuple[float, float]
    km_s: tuple[float, float]


_OPEN = Kind(kpc=(1, 5), members=(25, 400), radius_pc=(1.5, 5), km_s=(0.3, 1))
_GLOBULAR = Kind(kpc=(5, 20), members=(200, 2000), radius_pc=(3, 8), km_s=(2, 6))
_DWARF = Kind(kpc=(60, 120), members=(100, 1000), radius_pc=(80, 250), km_s=(5, 10))
_STREAM = Kind(kpc=(7, 22), members=(100, 2000), radius_pc=(1, 1), km_s=(0.8, 2.5))  # its radius is not used
_STREAM_DEG = (15, 50)  # in length
_CYCLE = _OPEN, _OPEN, _GLOBULAR, _OPEN, _OPEN, _DWARF, _OPEN, _OPEN
# So that a cluster is whole, and has a field around it:
_INNER_SHARE = 0.8  # of the cone's radius holds every centre,
_RADII_IN_CONE = 5  # that radius is at least so many of the cluster's,
_STARS_FOR_A_MEMBER = 40  # and the cone has so many stars for each of its members,
_FEWEST_MEMBERS = 20  # unless that would leave fewer than this


class _Cells(NamedTuple):
    """HEALPix cells over a cone."""

    order: int
    pixels: Array
    counts: Array  # (cells, columns of `galaxy.star_counts`)
    inside: Array  # the share of each that is in the cone

    @classmethod
    def over(cls, centre: Array, radius_deg: float) -> _Cells:
        across = _CELLS_IN_NARROW if radius_deg < _WIDE_DEG else _CELLS_IN_WIDE
        order = min(order_for(radius_deg / across), ORDER)
        pixels = pixels_near(centre, radius_deg, order)
        counts = galaxy.star_counts(pixel_directions(pixels, order)) * pixel_size_deg(order) ** 2
        probes = pixel_directions(children_of(pixels, _PROBE_LEVELS), order + _PROBE_LEVELS)
        return cls(order, pixels, counts, (sphere.separation(probes, centre) < radius_deg).mean(axis=1))


class _Plan(NamedTuple):
    cells: _Cells
    sizes: Array  # the field stars of each cell,
    pieces: Array  # and the piece that it is in


def stars_within(centre: Array, radius_deg: float) -> float:
    cells = _Cells.over(centre, radius_deg)
    return float(cells.counts.sum(axis=1) @ cells.inside)


def radius_holding(centre: Array, stars: int) -> float:
    """In degrees."""
    radius = 1.0
    for _ in range(_RADIUS_STEPS):
        radius = float(np.clip(radius * (stars / max(stars_within(centre, radius), 1)) ** 0.5, *RADII_DEG))
    return radius


def as_table(stars: Stars, true_group: Array, first: int = 0) -> Table:
    """With the archive's column names. Identifiers start with the star's HEALPix pixel, as Gaia's do."""
    pixels = pixels_at(stars["ra"], stars["dec"], _ID_ORDER)
    table = Table({"source_id": (pixels << _ID_BITS) + first + np.arange(len(stars))})
    for name in _COLUMNS:
        table[_ARCHIVE_NAMES.get(name, name)] = stars[name]
    table["true_group"] = true_group
    return table


@dataclass(frozen=True)
class MockSky:
    """Made piece by piece, each from its own random numbers, so that a sky need not fit in memory."""

    centre: Array
    radius_deg: float
    stars: int
    clusters: int
    streams: int
    seed: int

    def _inside(self, stars: Stars) -> Stars:
        return stars[sphere.separation(sphere.direction(stars["ra"], stars["dec"]), self.centre) < self.radius_deg]

    def _place(self, rng: np.random.Generator, reach: float) -> Array:
        """A random direction within this share of the cone's radius."""
        cosine = rng.uniform(np.cos(np.radians(reach * self.radius_deg)), 1)
        angle = rng.uniform(0, 2 * np.pi)
        sine = np.sqrt(1 - cosine**2)
        return np.array([sine * np.cos(angle), sine * np.sin(angle), cosine]) @ sphere.axes(*sphere.ra_dec(self.centre))

    def _object(self, index: int, rng: np.random.Generator) -> Stars:
        """The clusters come first, and then the streams."""
        centre = self._place(rng, _INNER_SHARE if self.radius_deg < 180 else 1)
        kind = _CYCLE[index % len(_CYCLE)] if index < self.clusters else _STREAM
        kpc, members, radius_pc, km_s = (np.exp(rng.uniform(*np.log(span))) for span in kind)
        if kind is _STREAM:
            velocity = planted.stream_velocity(centre, kpc, rng)
            length_deg = rng.uniform(*_STREAM_DEG)
            stars = planted.stream(centre, kpc, velocity, int(members), rng, length_deg=length_deg, km_s=km_s)
        else:
            position = centre @ sphere.GALACTIC.T * kpc + sphere.SUN
            population = galaxy.THIN_DISC if kind is _OPEN else galaxy.HALO
            velocity = galaxy.draw_velocities(position[None], np.array([population]), rng)[0]
            radius_pc = min(radius_pc, np.radians(self.radius_deg / _RADII_IN_CONE) * kpc * PC_PER_KPC)
            members = int(min(members, max(self.stars / _STARS_FOR_A_MEMBER, _FEWEST_MEMBERS)))
            stars = planted.cluster(centre, kpc, velocity, members, rng, radius_pc=radius_pc, km_s=km_s)
        return self._inside(light_up(stars, kind is not _OPEN, rng))

    @cached_property
    def _planted(self) -> tuple[Stars, Array]:
        """The stars of all objects, and the object of each."""
        objects = [
            self._object(i, np.random.default_rng([self.seed, 0, i])) for i in range(self.clusters + self.streams)
        ]
        groups = np.repeat(np.arange(len(objects)), [len(stars) for stars in objects])
        return np.concatenate([np.empty(0, STAR), *objects])[: self.stars], groups[: self.stars]

    @cached_property
    def _plan(self) -> _Plan:
        cells = _Cells.over(self.centre, self.radius_deg)
        wanted = cells.counts.sum(axis=1) * cells.inside
        field_stars = self.stars - len(self._planted[0])
        sizes = np.random.default_rng([self.seed, 1]).multinomial(field_stars, wanted / wanted.sum())
        pieces = np.unique(np.cumsum(sizes) // (PIECE_STARS + 1), return_inverse=True)[1]
        return _Plan(cells, sizes, pieces)

    @property
    def pieces(self) -> int:
        return int(self._plan.pieces[-1]) + 1

    def _field(self, index: int, rng: np.random.Generator) -> Stars:
        """The field stars of one piece."""
        cells, sizes, pieces = self._plan
        is_own = pieces == index
        counts = cells.counts[is_own]
        drawn = rng.multinomial(sizes[is_own], counts / counts.sum(axis=1, keepdims=True))
        cell, slot = np.divmod(np.repeat(np.arange(drawn.size), drawn.ravel()), drawn.shape[1])
        pixels = cells.pixels[is_own][cell]
        direction = np.empty((len(cell), 3))
        outside = np.arange(len(cell))
        while len(outside):  # a star that falls outside the cone is placed in its cell again
            direction[outside] = random_directions(pixels[outside], cells.order, rng)
            outside = outside[sphere.separation(direction[outside], self.centre) > self.radius_deg]
        return galaxy.field_stars(direction, slot, rng)

    def piece(self, index: int) -> Table:
        """Its field and planted stars, in random order."""
        rng = np.random.default_rng([self.seed, 2, index])
        cells, sizes, pieces = self._plan
        members, groups = self._planted
        homes = pieces[np.searchsorted(cells.pixels, pixels_at(members["ra"], members["dec"], cells.order))]
        field = self._field(index, rng)
        stars = np.concatenate([field, members[homes == index]])
        true_group = np.r_[np.full(len(field), -1), groups[homes == index]]
        order = rng.permutation(len(stars))
        earlier_stars = sizes[pieces < index].sum() + (homes < index).sum()
        return as_table(stars.take(order), true_group[order], earlier_stars)


def light_up(stars: Stars, old: bool, rng: np.random.Generator) -> Stars:
    """Give planted stars one population's photometry, and Gaia's errors to match."""
    stars["mag"], stars["color"] = planted.sequence(stars, old, rng)
    return galaxy.observe(stars, rng)
