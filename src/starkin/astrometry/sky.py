"""Stars sorted along nested HEALPix, so that any part of the sky is a few slices."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from astropy import units
from astropy_healpix import core as healpix

from starkin.kernels import sphere
from starkin.kernels.compiled import Array
from starkin.tables.ledger import Ledger
from starkin.tables.stars import STAR, Stars

ORDER = 10  # of the index: 3.4 arcminutes, which holds a few thousand stars in the bulge
_FINEST = 29


def pixel_size_deg(order: int) -> float:
    return 58.63 / 2**order


def order_for(size_deg: float) -> int:
    """The coarsest order whose pixels are no larger than this, down to the index's."""
    return int(np.clip(np.ceil(np.log2(pixel_size_deg(0) / max(size_deg, 1e-6))), 0, ORDER))


def pixels_at(ra: Array, dec: Array, order: int = ORDER) -> Array:
    return healpix.lonlat_to_healpix(ra << units.deg, dec << units.deg, 2**order, order="nested")


def pixel_directions(pixels: Array, order: int = ORDER, dx: Any = 0.5, dy: Any = 0.5) -> Array:
    return np.stack(healpix.healpix_to_xyz(pixels, 2**order, dx, dy, order="nested"), axis=-1)


def pixels_near(centre: Array, radius_deg: float, order: int) -> Array:
    """Sorted pixels that cover a cone, and a few more."""
    pixels = np.arange(12)
    for level in range(order + 1):
        pixels = (4 * pixels[:, None] + np.arange(4)).ravel() if level else pixels
        reach = radius_deg + 1.05 * pixel_size_deg(level)
        pixels = pixels[sphere.separation(pixel_directions(pixels, level), centre) < reach]
    return pixels


def sort_stars(stars: Stars, ledger: Ledger) -> tuple[Stars, Array]:
    """The stars in an order that does not depend on the input's, each once; and their pixels."""
    keys = pixels_at(stars["ra"], stars["dec"], _FINEST)
    order = np.argsort(keys)
    keys = keys[order]
    same = np.r_[False, keys[1:] == keys[:-1]]
    tied = np.flatnonzero(same | np.roll(same, -1))
    rivals = stars[order[tied]]
    ranks = [rivals[name] for name in ("row", "file", "pmra_error", "errors_guessed", "pmdec", "pmra")]
    order[tied] = order[tied][np.lexsort([*ranks, keys[tied]])]
    stars, later = stars.take(order), np.flatnonzero(same)
    same[later] = np.logical_and(*(stars[name][later] == stars[name][later - 1] for name in ("pmra", "pmdec")))
    kept = ledger.keep(np.ones(len(stars), bool), ~same, "repeats of another row")
    return stars if kept.all() else stars[kept], keys[kept] >> 2 * (_FINEST - ORDER)


@dataclass(frozen=True)
class Sky:
    stars: Any  # Stars, or anything that gives them for a slice
    pixels: Array  # the occupied pixels, ascending
    starts: Array  # where each one's stars begin, and where the last one's end

    @classmethod
    def of(cls, stars: Stars, pixels: Array) -> "Sky":
        """From the results of `sort_stars`."""
        starts = np.flatnonzero(np.diff(pixels, prepend=-1))
        return cls(stars, pixels[starts], np.r_[starts, len(pixels)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def subset(self, kept: Array) -> "Sky":
        return Sky.of(self.stars[kept], np.repeat(self.pixels, np.diff(self.starts))[kept])

    def spans(self, pixels: Array, order: int = ORDER) -> Array:
        """(first, last + 1) for each run of stars in these sorted pixels."""
        edges = np.searchsorted(self.pixels, (pixels[:, None] + [0, 1]) << 2 * (ORDER - order))
        first, last = self.starts[edges[edges[:, 1] > edges[:, 0]]].T
        breaks = np.flatnonzero(first[1:] != last[:-1])
        return np.column_stack([np.r_[first[:1], first[breaks + 1]], np.r_[last[breaks], last[-1:]]])

    def read(self, spans: Array) -> Stars:
        stars, at = np.empty(count(spans), STAR), 0
        for first, last in spans:
            stars[at : at + last - first] = self.stars[first:last]
            at += last - first
        return stars

    def spans_near(self, centre: Array, radius_deg: float) -> Array:
        order = order_for(radius_deg / 6)
        return self.spans(pixels_near(centre, radius_deg, order), order)

    def cone(self, centre: Array, radius_deg: float) -> Stars:
        stars = self.read(self.spans_near(centre, radius_deg))
        return stars[directions(stars) @ centre > np.cos(np.radians(radius_deg))]


def count(spans: Array) -> int:
    return int(np.diff(spans).sum())


def directions(stars: Stars) -> Array:
    return sphere.direction(stars["ra"], stars["dec"])


def identities(stars: Stars) -> Array:
    """One integer per star, from its file and row."""
    return stars["file"].astype(np.int64) << 40 | stars["row"]
