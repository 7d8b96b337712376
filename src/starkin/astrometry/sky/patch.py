"""A patch of sky laid out for the kernels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starkin.astrometry.model.photometry import magnitudes
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import Stars
from starkin.kernels import star_matrix as m
from starkin.kernels.hilbert import hilbert_order
from starkin.kernels.lanes import SINGLES

_CLASS_EDGES = (0.05, 0.13, 0.27, 0.45, 0.7)  # quantiles of the error in motion
_CELL_STARS = 150


@dataclass(frozen=True)
class Patch:
    """Columns of `data` run through classes of precision, and within each along a Hilbert curve in motion.

    Each class is padded to whole vectors with weightless copies. Only the background rows of `data` ever change.
    """

    stars: Stars
    frame: Array  # the map's x, its y and outwards, at the centre
    data: Array
    source: Array  # the star in each column
    classes: Array  # of each vector of columns
    real: Array  # False for padding

    @classmethod
    def of(cls, stars: Stars, frame: Array) -> "Patch":
        """`frame` is the map's axes, or just its centre if north is to be up."""
        error = stars["pmra_error"] * stars["pmdec_error"]
        edges = np.quantile(error[:: len(stars) // 4000 + 1], _CLASS_EDGES[:: 1 if len(stars) > 2000 else 2])
        kind = np.searchsorted(edges, error).astype(np.uint8)
        order = hilbert_order(stars["pmra"].astype(float), stars["pmdec"].astype(float))
        order = order[np.argsort(kind[order], kind="stable")]
        sizes = np.bincount(kind)
        sizes = sizes[sizes > 0]
        padded, ends = -(-sizes // SINGLES) * SINGLES, np.cumsum(sizes)
        place = np.concatenate([np.arange(width) + end - size for width, size, end in zip(padded, sizes, ends)])
        last = np.repeat(ends - 1, padded)
        source, frame = order[np.minimum(place, last)], frame if frame.ndim == 2 else sphere.axes(*sphere.ra_dec(frame))
        data = np.ones((m.ROWS, len(source)), np.float32)
        m.fill(data, stars, source, frame)
        data[m.FAINTNESS], data[m.WEIGHT] = np.repeat((2 * ends - sizes) / len(stars) - 1, padded), place <= last
        return cls(stars, frame, data, source, np.repeat(np.arange(len(sizes)), padded // SINGLES), place <= last)

    @cached_property
    def radius_deg(self) -> float:
        return max(float(np.sqrt((self.data[m.X] ** 2 + self.data[m.Y] ** 2).max())), 1e-3)

    @cached_property
    def has_parallax(self) -> bool:
        return bool(self.data[m.HAS_PARALLAX].mean() > 0.1)

    @cached_property
    def photometry(self) -> tuple[Array, Array]:
        return magnitudes(self.stars)[self.source], self.stars["color"][self.source]

    @cached_property
    def has_photometry(self) -> bool:
        return bool(np.isfinite(np.add(*self.photometry)).mean() > 0.1)

    @cached_property
    def errors_guessed(self) -> bool:
        return bool(self.stars["errors_guessed"].mean() > 0.5)

    def cells(self, side: int, x: Array, y: Array) -> Array:
        """Places on a square grid over the patch."""
        column, row = (np.clip((v / self.radius_deg + 1) * (side / 2), 0, side - 1).astype(np.intp) for v in (x, y))
        return column * side + row

    @cached_property
    def _densities(self) -> Array:
        side = int(np.sqrt(len(self.stars) / _CELL_STARS)) + 1
        counts = np.bincount(self.cells(side, *self.data[:2]), self.real, side * side).reshape(side, side)
        # The fullest neighbour, since a cell on the footprint's edge is partly empty.
        fullest = np.lib.stride_tricks.sliding_window_view(np.pad(counts, 1), (3, 3)).max(axis=(2, 3))
        return np.maximum(0.9 * fullest, 1) * (side / (2 * self.radius_deg)) ** 2

    def density(self, x: Array, y: Array) -> Array:
        """Rough stars per square degree."""
        return self._densities.ravel()[self.cells(len(self._densities), x, y)]

    def distance2(self, x: float, y: float) -> Array:
        return (self.data[m.X] - np.float32(x)) ** 2 + (self.data[m.Y] - np.float32(y)) ** 2

    def clump(self, marks: Array) -> tuple[float, float, float, float]:
        """Where marked stars are most over-represented: the excess in standard deviations, x, y and the size."""
        marks, (x, y) = marks * self.real, self.data[:2]
        mean = marks.sum() / len(self.stars)
        variance = max(float(marks @ marks) / len(self.stars) - mean**2, 1e-9)
        best = (-np.inf, 0, 0)
        finest = self.cells(48, x, y)
        counts, sums = (np.bincount(finest, weights, 48 * 48).reshape(48, 48) for weights in (self.real, marks))
        for step in 1, 2, 4, 8:  # windows of two by two steps, so that they overlap
            grids = [grid.reshape(48 // step, step, -1, step).sum(axis=(1, 3)) for grid in (counts, sums)]
            size, found = (grid[1:, 1:] + grid[1:, :-1] + grid[:-1, 1:] + grid[:-1, :-1] for grid in grids)
            excess = (found - mean * size) / np.sqrt(variance * size * (1 - size / len(self.stars)) + 1)
            best = max(best, (excess.max(), int(excess.argmax()), step))
        excess, place, step = best
        width = 2 * self.radius_deg * step / 48
        column, row = divmod(place, 48 // step - 1)
        near = (abs(x + self.radius_deg - (column + 1) * width) < width) * (marks + 1e-9)
        near *= abs(y + self.radius_deg - (row + 1) * width) < width
        weights = near / max(near.sum(), 1e-30)
        return float(excess), float(weights @ x), float(weights @ y), width
