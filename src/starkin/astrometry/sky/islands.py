"""The separate fields of an input, such as several cones. Each is searched as it would be alone."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from starkin.astrometry.sky.index import Sky
from starkin.core.arrays import Array
from starkin.core.pairs import linked_groups
from starkin.io.healpix import BASE_PIXELS, ORDER, children_of, pixel_directions, touching

_FEWEST_STARS = 20  # a smaller group is a few strays of the nearest field
_FILLED = 5  # stars in a typical pixel, for an empty one to be a gap and not chance
_MOST_PIXELS = 3000  # a gap that is too narrow to show with so many does no harm


@dataclass(frozen=True)
class Island:
    pixels: Array  # sorted
    order: int
    stars: int

    def holds(self, pixels: Array) -> Array:
        """Which of these pixels of a sky's index lie on it."""
        return np.isin(pixels >> 2 * (ORDER - self.order), self.pixels)


def _parts(pixels: Array, counts: Array, order: int) -> Array:
    """A label for each pixel, the same for all unless they fall into well-filled groups that do not touch."""
    labels = linked_groups(touching(pixels, order), len(pixels))
    large = np.flatnonzero(np.bincount(labels, counts) >= _FEWEST_STARS)
    has_few_strays = labels.max() < 2 * len(large)
    if len(large) < 2 or not has_few_strays or any(np.median(counts[labels == one]) < _FILLED for one in large):
        return 0 * labels
    places = pixel_directions(pixels, order)
    in_large = np.isin(labels, large)
    return labels[in_large][KDTree(places[in_large]).query(places)[1]]


def _islands_in(sky: Sky, pixels: Array, order: int) -> list[Island]:
    """Look for gaps with ever finer pixels."""
    counts = sky.counts(pixels, order)
    while order < ORDER and len(pixels) < _MOST_PIXELS and counts.sum() > 2 * _FILLED * len(pixels):
        order += 1
        pixels = children_of(pixels).ravel()
        counts = sky.counts(pixels, order)
        pixels = pixels[counts > 0]
        counts = counts[counts > 0]
        if len(pixels) > 1 and np.ptp(labels := _parts(pixels, counts, order)):
            return [one for label in np.unique(labels) for one in _islands_in(sky, pixels[labels == label], order)]
    return [Island(pixels, order, int(counts.sum()))]


def islands_of(sky: Sky) -> list[Island]:
    return _islands_in(sky, np.flatnonzero(sky.counts(np.arange(BASE_PIXELS), 0)), 0)
