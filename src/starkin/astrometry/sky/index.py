"""Stars sorted along nested HEALPix, so that any part of the sky is a few slices."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.healpix import ORDER, order_for, pixels_at, pixels_near
from starkin.io.ledger import Ledger
from starkin.io.stars import STAR, Stars

WIDEST_DEG = 30.0  # the radius beyond which one flat map will not do
_FINEST = 29
_MOST_STARS = 1_000_000  # in one cone
_RAGGED = 1.2  # how much wider than a cone the pixels that cover it are
_WIDENING = (1.1, 3.0)  # the least and greatest factor in one step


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
    return stars if kept.all() else stars.compress(kept), keys[kept] >> 2 * (_FINEST - ORDER)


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
        return Sky.of(self.stars.compress(kept), np.repeat(self.pixels, np.diff(self.starts))[kept])

    def spans(self, pixels: Array, order: int = ORDER) -> Array:
        """(first, last + 1) for each run of stars in these sorted pixels."""
        edges = np.searchsorted(self.pixels, (pixels[:, None] + [0, 1]) << 2 * (ORDER - order))
        first, last = self.starts[edges[edges[:, 1] > edges[:, 0]]].T
        breaks = np.flatnonzero(first[1:] != last[:-1])
        return np.column_stack([np.r_[first[:1], first[breaks + 1]], np.r_[last[breaks], last[-1:]]])

    def read(self, spans: Array) -> Stars:
        # As plain bytes, which NumPy copies several times faster than records.
        return np.concatenate(
            [np.empty(0, np.uint8), *(self.stars[first:last].view(np.uint8) for first, last in spans)]
        ).view(STAR)

    def spans_near(self, centre: Array, radius_deg: float) -> Array:
        order = order_for(radius_deg / 6)
        return self.spans(pixels_near(centre, radius_deg, order), order)

    def cone(self, centre: Array, radius_deg: float) -> Stars:
        """The stars of a cone, which is narrowed if it has too many to hold."""
        spans = self.spans_near(centre, radius_deg)
        if count(spans) > _MOST_STARS:
            radius_deg *= np.sqrt(_MOST_STARS / count(spans))
            spans = self.spans_near(centre, radius_deg)
        stars = self.read(spans)
        return stars.compress(directions(stars) @ centre > np.cos(np.radians(radius_deg)))

    def sample(self, centre: Array | None, radius_deg: float, most: int) -> Stars:
        """For pictures: about `most` stars or fewer from a cone, or from everywhere."""
        spans = np.array([[0, len(self)]]) if centre is None else self.spans_near(centre, radius_deg)
        step = count(spans) // most + 1
        return np.concatenate([np.empty(0, STAR), *(self.stars[first:last:step] for first, last in spans)])

    def radius_holding(self, centre: Array, radius_deg: float, fewest: int) -> float:
        """This radius, or a wider one if it takes that to hold about `fewest` stars."""
        radius = min(radius_deg, WIDEST_DEG)
        wanted = min(fewest, len(self))
        while (stars := count(self.spans_near(centre, radius / _RAGGED))) < wanted and radius < WIDEST_DEG:
            radius = min(radius * np.clip(np.sqrt(wanted / (stars + 1)), *_WIDENING), WIDEST_DEG)
        return radius

    def surroundings(self, centre: Array, radius_deg: float, fewest: int) -> Stars:
        """A cone, widened until it has about `fewest` stars."""
        return self.cone(centre, self.radius_holding(centre, radius_deg, fewest))


def count(spans: Array) -> int:
    return int(np.diff(spans).sum())


def directions(stars: Stars) -> Array:
    return sphere.direction(stars["ra"], stars["dec"])


def identities(stars: Stars) -> Array:
    """One integer per star, from its file and row."""
    return stars["file"].astype(np.int64) << 40 | stars["row"]
