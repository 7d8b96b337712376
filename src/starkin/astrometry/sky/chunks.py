"""Cut the sky into chunks that adapt to its density (Gökçen et al. 2024, section 3.1)."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from starkin.astrometry.sky.index import WIDEST_DEG, Sky, count, directions
from starkin.astrometry.sky.islands import Island
from starkin.astrometry.sky.tiers import FAR_TIER
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.healpix import (
    BASE_PIXELS,
    ORDER,
    order_for,
    pixel_corners,
    pixel_directions,
    pixel_size_deg,
    with_neighbours,
)
from starkin.io.stars import Stars

CHUNK_STARS = 45_000  # the paper's 1.47 billion stars in 33,000 chunks
DISC_LATITUDE = 20.0
_WIDE_DEG = 10.0  # across a wider chunk the field changes too much, unless its stars are too few to show it
_MARGIN = 0.25  # of a chunk's radius, at most
_FEWEST = 4000  # stars; a sliver's margin widens until the field can be modelled,
_MARGIN_DOUBLINGS = 3  # but no more often than this,
_COARSEST_ORDER = 4  # nor beyond these pixels, of 3.7°

_FIRST_SHIFTED = 0.7  # a shifted chunk's radius over the first chunk's, to start with: as wide as that one's cell,
_WIDEST_SHIFTED = 2.0  # and at most
_WIDENING = 1.2  # in each step,
_TO_CHOOSE_FROM = 1.5  # until its pixels hold this many times the stars that it takes
_AT_CORNER = 0.25  # of its radius, within which there must be a star
_CORNER_DECIMALS = 7  # to which two unit vectors must agree


@dataclass(frozen=True)
class Chunk:
    spans: Array  # its stars, in the sky's order
    centre: Array
    radius_deg: float
    halo: bool
    corners: Array  # of its HEALPix cell; none for a chunk that is the whole input or is itself shifted
    tier: int = 0  # 0 for all stars, then those of nearby stars, then FAR_TIER
    nearest: int = 0  # a shifted chunk is this many of the spans' stars, those nearest its centre
    is_whole: bool = False  # it is all of its field, and so gives finished objects

    def __len__(self) -> int:
        return self.nearest or count(self.spans)

    @property
    def set_name(self) -> str:
        if self.nearest:
            return "shifted"
        return {0: "first", FAR_TIER: "far"}.get(self.tier, "nearby")

    def stars(self, sky: Sky) -> Stars:
        stars = sky.read(self.spans)
        if self.nearest:
            stars = stars[np.sort(np.argsort(-directions(stars) @ self.centre, kind="stable")[: self.nearest])]
        return stars

    def spans_with_margin(self, sky: Sky) -> Array:
        """Its stars and those in a ring of small pixels around them."""
        pixels = np.concatenate([sky.pixels[slice(*edges)] for edges in np.searchsorted(sky.starts, self.spans)])
        finest = order_for(_MARGIN * self.radius_deg)
        spans = self.spans
        for order in range(finest, max(finest - _MARGIN_DOUBLINGS, _COARSEST_ORDER) - 1, -1):
            wider = sky.spans(with_neighbours(np.unique(pixels >> 2 * (ORDER - order)), order), order)
            if order < finest and count(wider) > 2 * CHUNK_STARS:
                break
            spans = wider
            if count(spans) >= min(_FEWEST, len(sky)):
                break
        return spans


def _in_halo(vectors: Array) -> Array:
    return np.abs(vectors @ sphere.GALACTIC[2]) > np.sin(np.radians(DISC_LATITUDE))


def _corners(cell: int, depth: int) -> Array:
    """`depth` counts halvings of a base pixel, so an odd one means two neighbouring pixels."""
    order = (depth + 1) // 2
    if depth % 2 == 0:
        return pixel_corners(cell, order)
    first = pixel_corners(2 * cell, order)
    second = pixel_corners(2 * cell + 1, order)  # which lies to the north-east
    return np.array([second[0], first[1], first[2], second[3]])


def plan_chunks(sky: Sky, tier: int = 0, island: Island | None = None) -> list[Chunk]:
    """Halve HEALPix cells until each holds about CHUNK_STARS, disc and halo apart. A small field is one chunk."""
    chunks: list[Chunk] = []

    def add(pixels: Array, sizes: Array, cell: int, depth: int) -> bool:
        if sizes.sum() > CHUNK_STARS * 2**0.5 and depth < 2 * ORDER:
            return False
        vectors = pixel_directions(pixels)
        centre = sphere.mean_direction(vectors, sizes)
        radius = float(sphere.separation(vectors, centre).max()) + pixel_size_deg(ORDER) / 2
        if radius > (WIDEST_DEG if 0 < tier < FAR_TIER or sizes.sum() < _FEWEST else _WIDE_DEG):
            return False
        corners = _corners(cell, depth) if depth >= 0 else np.empty((0, 3))
        halo = np.average(_in_halo(vectors), weights=sizes) > 0.5
        chunks.append(Chunk(sky.spans(pixels), centre, radius, bool(halo), corners, tier))
        return True

    def split(pixels: Array, sizes: Array, cell: int, depth: int) -> None:
        if len(pixels) and not add(pixels, sizes, cell, depth):
            middle = np.searchsorted(pixels, (2 * cell + 1) << (2 * ORDER - depth - 1))
            split(pixels[:middle], sizes[:middle], 2 * cell, depth + 1)
            split(pixels[middle:], sizes[middle:], 2 * cell + 1, depth + 1)

    own = island.holds(sky.pixels) if island else slice(None)
    all_pixels = sky.pixels[own]
    all_sizes = np.diff(sky.starts)[own]
    if len(all_pixels) and not add(all_pixels, all_sizes, 0, -1):
        edges = np.searchsorted(all_pixels, np.arange(BASE_PIXELS + 1) << 2 * ORDER)
        for base, (first, last) in enumerate(pairwise(edges)):
            pixels = all_pixels[first:last]
            sizes = all_sizes[first:last]
            halo = _in_halo(pixel_directions(pixels))
            for region in ~halo, halo:
                split(pixels[region], sizes[region], base, 0)
    return [replace(chunks[0], is_whole=True)] if len(chunks) == 1 and tier == 0 else chunks


def _chunk_at(sky: Sky, corner: Array, first_radius_deg: float) -> Chunk | None:
    """The CHUNK_STARS stars nearest to a corner of a chunk with this radius; None if the corner is outside the data."""
    radius_deg = _FIRST_SHIFTED * first_radius_deg
    if not count(sky.spans_near(corner, _AT_CORNER * radius_deg)):
        return None
    widest_deg = min(_WIDEST_SHIFTED * first_radius_deg, WIDEST_DEG)
    spans = sky.spans_near(corner, radius_deg)
    while count(spans) < _TO_CHOOSE_FROM * CHUNK_STARS and radius_deg < widest_deg:
        radius_deg *= _WIDENING
        spans = sky.spans_near(corner, radius_deg)
    size = min(CHUNK_STARS, count(spans))
    return Chunk(spans, corner, radius_deg, bool(_in_halo(corner)), np.empty((0, 3)), nearest=size)


def shifted_chunks(sky: Sky, chunks: list[Chunk]) -> list[Chunk]:
    """The second set, in which the first one's corners are centres. A corner that several share is used once."""
    by_corner: dict[tuple[float, ...], Chunk | None] = {}
    for chunk in chunks:
        for corner in chunk.corners:
            key = tuple(np.round(corner, _CORNER_DECIMALS))
            is_near = sphere.separation(corner, chunk.centre) < _WIDEST_SHIFTED * chunk.radius_deg
            if is_near and key not in by_corner:
                by_corner[key] = _chunk_at(sky, corner, chunk.radius_deg)
    return [chunk for chunk in by_corner.values() if chunk is not None]
