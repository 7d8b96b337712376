"""A patch of sky on a flat map, laid out for the kernels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starkin.astrometry.sky.window import OPEN, motion_window, window_of
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import Stars, as_given
from starkin.kernels import star_matrix as m
from starkin.kernels.hilbert import hilbert_order
from starkin.kernels.lanes import SINGLES

# Classes of precision end at these quantiles of the error in motion. The last class holds the bad solutions, which a
# cut in distance lets through at any parallax.
_CLASS_EDGES = np.array([0.05, 0.13, 0.27, 0.45, 0.7, 0.92])
_FEW_STARS = 2000  # a patch with no more uses every second edge
_QUANTILE_SAMPLE = 4000  # stars
_USABLE_SHARE = 0.1  # of the stars must have a parallax, or a colour, for the patch to use them

# The field varies between the nodes of a square grid. It must not follow an object, so the nodes are kept further
# apart than a dwarf galaxy is wide.
_NODE_SPACING_DEG = 0.7  # at least
_NODE_STARS = 400  # for each node, at least
_MOST_NODES = 4  # on a side

_CELL_STARS = 150  # in each cell of the map of density
_FULLEST_BIAS = 1.1  # by which the fullest of nine such cells exceeds their mean
FINEST_DEG = 1e-3  # the least radius of a patch or an object, which is a few times what Gaia can resolve


def _classes_of_precision(stars: Stars) -> Array:
    """Stars without a parallax get classes of their own."""
    error = stars["pmra_error"] * stars["pmdec_error"]
    quantiles = _CLASS_EDGES if len(stars) > _FEW_STARS else _CLASS_EDGES[1::2]
    edges = np.quantile(error[:: len(stars) // _QUANTILE_SAMPLE + 1], quantiles)
    return (2 * np.searchsorted(edges, error) + np.isnan(stars["parallax"])).astype(np.uint8)


@dataclass(frozen=True)
class Patch:
    """Columns of `data` run through classes of precision, and within each along a Hilbert curve in motion.

    Each class is padded to whole vectors with weightless copies.
    """

    stars: Stars
    frame: Array  # the map's x, its y and outwards, at the centre
    data: Array  # as in `kernels/star_matrix.py`
    source: Array  # the star in each column
    classes: Array  # of each vector of columns
    real: Array  # False for padding

    @classmethod
    def of(cls, stars: Stars, frame: Array) -> Patch:
        """`frame` is the map's axes, or just its centre if north is to be up."""
        if frame.ndim == 1:
            frame = sphere.axes(*sphere.ra_dec(frame))
        kind = _classes_of_precision(stars)
        order = hilbert_order(stars["pmra"].astype(float), stars["pmdec"].astype(float))
        order = order[np.argsort(kind[order], kind="stable")]
        sizes = np.bincount(kind)
        sizes = sizes[sizes > 0]
        ends = np.cumsum(sizes)
        widths = -(-sizes // SINGLES) * SINGLES
        place = np.concatenate([first + np.arange(width) for first, width in zip(ends - sizes, widths)])
        last = np.repeat(ends - 1, widths)
        source = order[np.minimum(place, last)]
        windows = [window_of(own) for own in np.split(as_given(stars, "parallax")[order], ends[:-1])]

        data = np.ones((m.ROWS, len(source)), np.float32)
        m.fill(data, stars.take(source), frame)
        data[m.FAINTNESS] = np.repeat((2 * ends - sizes) / len(stars) - 1, widths)
        edges = data[m.WINDOW_LOW : m.WINDOW_HIGH + 3].reshape(2, 3, -1)
        edges[:, :2] = np.array(OPEN)[:, None, None]
        motions = np.array([as_given(stars, "pmra"), as_given(stars, "pmdec")])
        if (window := motion_window(motions)) is not None:
            # Cuts are made in pmra and pmdec, from which the map's axes turn a little at each star.
            edges[:, :2] = window[..., None] + data[m.U : m.P] - motions[:, source]
        edges[:, 2] = np.repeat(np.transpose(windows), widths, axis=1) - stars["parallax_bias"][source]
        data[m.WEIGHT] = place <= last
        return cls(stars, frame, data, source, np.repeat(np.arange(len(sizes)), widths // SINGLES), place <= last)

    @cached_property
    def radius_deg(self) -> float:
        return max(float(np.sqrt(self.distance2(0, 0).max())), FINEST_DEG)

    @cached_property
    def galactic_pole(self) -> Array:
        """In the map's axes."""
        return self.frame @ sphere.GALACTIC[2]

    @cached_property
    def least_latitude_deg(self) -> float:
        """How near the patch comes to the Galactic plane."""
        return max(float(np.degrees(np.arcsin(min(abs(self.galactic_pole[2]), 1)))) - self.radius_deg, 0.0)

    @cached_property
    def has_parallax(self) -> bool:
        return bool(self.data[m.HAS_PARALLAX].mean() > _USABLE_SHARE)

    @cached_property
    def parallax_range(self) -> tuple[float, float]:
        """As the table had them."""
        parallaxes = as_given(self.stars, "parallax")
        return float(np.nanmin(parallaxes)), float(np.nanmax(parallaxes))

    @cached_property
    def mean_parallax_bias(self) -> float:
        return float(self.stars["parallax_bias"].mean())

    @cached_property
    def has_colours(self) -> bool:
        return bool(np.isfinite(self.stars["color"]).mean() > _USABLE_SHARE)

    @cached_property
    def errors_guessed(self) -> bool:
        return bool(self.stars["errors_guessed"].mean() > 0.5)

    @cached_property
    def class_variances(self) -> Array:
        """(classes, 3): each class's typical variances in motion and parallax."""
        firsts = SINGLES * np.flatnonzero(np.diff(self.classes, prepend=-1))
        logs = np.add.reduceat(np.log(self.data[m.C_UU : m.C_PP + 1]), firsts, axis=1, dtype=float)
        return np.exp(logs / (SINGLES * np.bincount(self.classes))).T.copy()

    @cached_property
    def basis(self) -> Array:
        """(nodes, columns): the weights that interpolate linearly between the nodes of the field's grid."""
        by_stars = int(np.sqrt(len(self.stars) / _NODE_STARS))
        by_width = int(2 * self.radius_deg / _NODE_SPACING_DEG) + 1
        side = min(by_stars, by_width, _MOST_NODES)
        if side < 2:
            return np.ones((1, len(self.real)), np.float32)
        tents = []
        for values in self.data[[m.X, m.Y]]:
            place = (values - values.min()) * ((side - 1) / (np.ptp(values) + 1e-9))
            tents.append(np.maximum(1 - np.abs(place - np.arange(side, dtype=np.float32)[:, None]), 0))
        return (tents[0][:, None] * tents[1]).reshape(side * side, -1)

    def distance2(self, x: float, y: float) -> Array:
        """Each column's squared distance from a place on the map."""
        return (self.data[m.X] - np.float32(x)) ** 2 + (self.data[m.Y] - np.float32(y)) ** 2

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
        return np.maximum(fullest / _FULLEST_BIAS, 1) * (side / (2 * self.radius_deg)) ** 2

    def density(self, x: Array, y: Array) -> Array:
        """Rough stars per square degree."""
        return self._densities.ravel()[self.cells(len(self._densities), x, y)]

    def density_at(self, x: float, y: float) -> float:
        """`density` at one place."""
        side = len(self._densities)
        column, row = [int(min(max((float(v) / self.radius_deg + 1) * side / 2, 0), side - 1)) for v in (x, y)]
        return float(self._densities.item(column, row))
