"""Stars sorted along nested HEALPix, so that any part of the sky is a few slices."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from starkin.astrometry.sky.repeats import are_first
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.healpix import FINEST_ORDER, ORDER, order_for, pixel_size_deg, pixels_at, pixels_near
from starkin.io.ledger import Ledger
from starkin.io.rounding import blurred, rounding_steps
from starkin.io.stars import CORRELATIONS, ERRORS, KINEMATICS, STAR, Stars, as_given

WIDEST_DEG = 30.0  # the radius beyond which one flat map will not do
_PIXEL_DEG = pixel_size_deg(ORDER)
_MOST_STARS = 500_000  # in one cone; a fit takes 600 bytes for each
_ROW_BITS = 40  # of a star's identity
_PIXELS_IN_RADIUS = 6  # at least, of those that cover a cone,
_RAGGED = 1.2  # which are then this much wider than it
_WIDENING = (1.1, 3.0)  # the least and greatest factor in one step

_FINEST_STEP = 0.05  # mas/yr or mas; a finer lattice is lost in Gaia's errors and in any object's dispersion
_COARSE = 1.5  # errors; a smaller step adds under a tenth to them
_COARSE_IF_GUESSED = 0.3  # since a fit may shrink guessed errors


def _unround(stars: Stars, ledger: Ledger) -> None:
    """Spread the motions and parallaxes that were rounded more coarsely than their errors."""
    for name, error in zip(KINEMATICS, ERRORS):
        steps = rounding_steps(as_given(stars, name), _FINEST_STEP)
        if not steps.any():
            continue
        steps *= steps > np.where(stars["errors_guessed"], _COARSE_IF_GUESSED, _COARSE) * stars[error]
        before = stars[error].copy()
        stars[name], stars[error] = blurred(stars[name], before, steps, np.random.default_rng(KINEMATICS.index(name)))
        for correlation in (one for one in CORRELATIONS if name in one):
            stars[correlation] *= before / stars[error]
        if steps.any():
            ledger.note(f"Values of {name} were rounded to {steps.max():g}, which was added to their errors.")


def sort_stars(stars: Stars, ledger: Ledger) -> tuple[Stars, Array]:
    """The stars in an order that does not depend on the input's, each once and off any lattice; and their pixels."""
    keys = pixels_at(stars["ra"], stars["dec"], FINEST_ORDER)
    order = np.argsort(keys)
    keys = keys[order]
    same = np.r_[False, keys[1:] == keys[:-1]]
    tied = np.flatnonzero(same | np.roll(same, -1))
    rivals = stars[order[tied]]
    ranks = [rivals[name] for name in ("row", "file", "mag", "parallax", "pmra_error", "pmdec", "pmra")]
    order[tied] = order[tied][np.lexsort([*ranks, keys[tied]])]
    stars = stars.take(order)
    kept = ledger.keep(np.ones(len(stars), bool), are_first(stars), "repeats of another row")
    stars = stars if kept.all() else stars.compress(kept)
    _unround(stars, ledger)
    return stars, keys[kept] >> 2 * (FINEST_ORDER - ORDER)


def joined(parts: Iterable[Stars]) -> Stars:
    """As plain bytes, which NumPy copies several times faster than records."""
    return np.concatenate([np.empty(0, np.uint8), *(part.view(np.uint8) for part in parts)]).view(STAR)


@dataclass(frozen=True)
class Sky:
    stars: Any  # Stars, or anything that gives them for a slice
    pixels: Array  # the occupied pixels, ascending
    starts: Array  # where each one's stars begin, and where the last one's end

    @classmethod
    def of(cls, stars: Stars, pixels: Array) -> Sky:
        """From the results of `sort_stars`."""
        starts = np.flatnonzero(np.diff(pixels, prepend=-1))
        return cls(stars, pixels[starts], np.r_[starts, len(pixels)])

    def __len__(self) -> int:
        return int(self.starts[-1])

    def subset(self, kept: Array) -> Sky:
        return Sky.of(self.stars.compress(kept), np.repeat(self.pixels, np.diff(self.starts))[kept])

    def counts(self, pixels: Array, order: int) -> Array:
        """The stars in each of these pixels."""
        edges = np.searchsorted(self.pixels, (pixels[:, None] + [0, 1]) << 2 * (ORDER - order))
        return np.diff(self.starts[edges])[:, 0]

    def spans(self, pixels: Array, order: int = ORDER) -> Array:
        """(first, last + 1) for each run of stars in these sorted pixels."""
        edges = np.searchsorted(self.pixels, (pixels[:, None] + [0, 1]) << 2 * (ORDER - order))
        first, last = self.starts[edges[edges[:, 1] > edges[:, 0]]].T
        breaks = np.flatnonzero(first[1:] != last[:-1])
        return np.column_stack([np.r_[first[:1], first[breaks + 1]], np.r_[last[breaks], last[-1:]]])

    def read(self, spans: Array, where: Callable[[Stars], Array] | None = None) -> Stars:
        """The stars of these spans, or those of them that pass a test."""
        parts = (self.stars[first:last] for first, last in spans)
        kept = (part.compress(where(part)) for part in parts) if where else parts
        return joined(kept)

    def spans_near(self, centre: Array, radius_deg: float) -> Array:
        order = order_for(radius_deg / _PIXELS_IN_RADIUS)
        return self.spans(pixels_near(centre, radius_deg, order), order)

    def _narrowed(self, centre: Array, radius_deg: float) -> tuple[float, Array]:
        """A radius that holds not too many stars, and its spans."""
        spans = self.spans_near(centre, radius_deg)
        while count(spans) > _RAGGED**2 * _MOST_STARS and radius_deg > _PIXEL_DEG:
            radius_deg *= np.sqrt(_MOST_STARS / count(spans))
            spans = self.spans_near(centre, radius_deg)
        return radius_deg, spans

    def cone(self, centre: Array, radius_deg: float) -> Stars:
        """The stars of a cone, which is narrowed if it has too many to hold."""
        radius_deg, spans = self._narrowed(centre, radius_deg)
        stars = self.read(spans)
        return stars.compress(directions(stars) @ centre > np.cos(np.radians(radius_deg)))

    def sample(self, centres: Array | None, radius_deg: float, most: int) -> tuple[Stars, float]:
        """For pictures: `most` stars or fewer from about these cones, or from everywhere; and one in how many."""
        spans = np.array([[0, len(self)]])
        if centres is not None:
            order = order_for(radius_deg / 3)
            pixels = np.concatenate([pixels_near(centre, radius_deg, order) for centre in centres])
            spans = self.spans(np.unique(pixels), order)
        step = count(spans) // most + 1
        before = np.cumsum(np.r_[0, np.diff(spans).ravel()])  # so that the steps run on from span to span
        starts = spans[:, 0] + -before[:-1] % step
        parts = (self.stars[first:last:step] for first, last in zip(starts, spans[:, 1]) if first < last)
        stars = joined(map(np.ascontiguousarray, parts))
        return stars, count(spans) / max(len(stars), 1)

    def radius_holding(self, centre: Array, radius_deg: float, fewest: int) -> float:
        """This radius, or a wider one if it takes that to hold about `fewest` stars; but none that holds too many."""
        radius = min(radius_deg, WIDEST_DEG)
        wanted = min(fewest, len(self))
        while (stars := count(self.spans_near(centre, radius / _RAGGED))) < wanted and radius < WIDEST_DEG:
            radius = min(radius * np.clip(np.sqrt(wanted / (stars + 1)), *_WIDENING), WIDEST_DEG)
        return self._narrowed(centre, radius)[0] if stars > _MOST_STARS else radius

    def surroundings(self, centre: Array, radius_deg: float, fewest: int) -> Stars:
        """A cone, widened until it has about `fewest` stars."""
        return self.cone(centre, self.radius_holding(centre, radius_deg, fewest))


def count(spans: Array) -> int:
    return int(np.diff(spans).sum())


def directions(stars: Stars) -> Array:
    return sphere.direction(stars["ra"], stars["dec"])


def velocities_of(stars: Stars) -> Array:
    """Their proper motions as vectors."""
    return sphere.velocities(sphere.axes(stars["ra"], stars["dec"]), stars["pmra"], stars["pmdec"])


def identities(stars: Stars) -> Array:
    """One integer per star, from its file and row."""
    return stars["file"].astype(np.int64) << _ROW_BITS | stars["row"]
