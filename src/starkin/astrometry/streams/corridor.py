"""The sky along a stream, in the stream's own frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from starkin.astrometry.streams.backdrop import Backdrop
from starkin.astrometry.streams.population import Diagram
from starkin.astrometry.streams.start import ACROSS, ALONG, MODULUS, OFFSET, frame_axes, in_frame
from starkin.core.arrays import Array
from starkin.core.distance import parallax_at
from starkin.io.stars import Stars
from starkin.kernels import star_matrix as m

SEGMENT_DEG = 3.0  # a stream may have another density in each; segment 0 is centred on the frame's origin
CELL_DEG = 1.0  # the length of a cell, in which all stars are counted
_ROWS = 80  # of cells, across the corridor
_ALIKE_CHI2 = 14.0  # within which a star's motion is near enough to the stream's for the star to be kept


def segment_of(along: Array) -> Array:
    return np.floor(along / SEGMENT_DEG + 0.5).astype(int)


@dataclass(frozen=True)
class Corridor:
    """Only the stars that move roughly like the stream are kept. All are counted in cells."""

    stars: Stars
    data: Array  # their star matrix, unpadded: X and U are along the frame, Y and V across it, and DENSITY is F · A
    diagram: Diagram
    cells: Array  # (3, cells): each one's longitude, its latitude, and its stars

    @classmethod
    def of(
        cls, backdrop: Backdrop, frame: Array, knots: Array, curves: Array, reach_deg: float, slack: float
    ) -> Corridor:
        """From the first of the `knots` to the last, and within `reach_deg` of the curves that are given at them.

        `slack` is the error in mas/yr that their motions may have.
        """
        patch = backdrop.patch
        along, across = in_frame(frame, backdrop.directions)
        offsets = across - np.interp(along, knots, curves[OFFSET])
        inside = np.flatnonzero(patch.real & (along >= knots[0]) & (along < knots[-1]) & (np.abs(offsets) < reach_deg))
        cells = _cells(along[inside], offsets[inside] / reach_deg, knots)
        cells[1] = reach_deg * cells[1] + np.interp(cells[0], knots, curves[OFFSET])

        # The patch's axes are turned to the frame's at each star.
        along = along[inside]
        across = across[inside]
        pole = frame[1] @ _map_axes_of(backdrop, inside).mT
        cos, sin = (pole[:, ::-1] / np.linalg.norm(pole, axis=1, keepdims=True)).T
        u = patch.data[m.U, inside]
        v = patch.data[m.V, inside]
        chi2 = (cos * u - sin * v - np.interp(along, knots, curves[ALONG])) ** 2
        chi2 += (sin * u + cos * v - np.interp(along, knots, curves[ACROSS])) ** 2
        variances = (patch.data[m.C_UU, inside] + patch.data[m.C_VV, inside]) / 2 + slack**2
        kept = np.flatnonzero(chi2 < _ALIKE_CHI2 * variances)
        columns = inside[kept]
        data = _turned(patch.data[:, columns], cos[kept], sin[kept])
        data[m.X] = along[kept]
        data[m.Y] = across[kept]

        middle = len(knots) // 2
        velocity = curves[[ALONG, ACROSS], middle] @ frame_axes(frame, knots[middle], curves[OFFSET, middle])[:2]
        data[m.DENSITY] = backdrop.against(velocity, float(parallax_at(curves[MODULUS, middle])))[columns]
        return cls(patch.stars.take(patch.source[columns]), data, backdrop.diagram.take(columns), cells)

    @classmethod
    def joined(cls, parts: Sequence[Corridor]) -> Corridor:
        return cls(
            np.concatenate([part.stars for part in parts]),
            np.concatenate([part.data for part in parts], axis=1),
            Diagram(*map(np.concatenate, zip(*(part.diagram for part in parts)))),
            np.concatenate([part.cells for part in parts], axis=1),
        )

    def __len__(self) -> int:
        return len(self.stars)

    def take(self, places: Array) -> Corridor:
        return Corridor(self.stars.take(places), self.data.take(places, axis=1), self.diagram.take(places), self.cells)


def _map_axes_of(backdrop: Backdrop, columns: Array) -> Array:
    """(columns, 2, 3): the directions of the map's x and y at each."""
    frame = backdrop.patch.frame
    outwards = backdrop.directions[columns]
    lean = (outwards + frame[2]) / (1 + outwards @ frame[2])[:, None]
    return frame[:2] - (outwards @ frame[:2].T)[:, :, None] * lean[:, None]


def _cells(along: Array, across: Array, knots: Array) -> Array:
    """Those that have stars, for places `across` from -1 to 1."""
    columns = ((along - knots[0]) / CELL_DEG).astype(int)
    counts = np.bincount(columns * _ROWS + ((across + 1) * (_ROWS / 2)).astype(int))
    filled = np.flatnonzero(counts)
    return np.array(
        [knots[0] + (filled // _ROWS + 0.5) * CELL_DEG, (filled % _ROWS + 0.5) * 2 / _ROWS - 1, counts[filled]]
    )


def _turned(data: Array, cos: Array, sin: Array) -> Array:
    """With each star's motion and errors turned anticlockwise by an angle of its own."""
    data = np.ascontiguousarray(data)
    for first, second in (m.U, m.V), (m.C_UP, m.C_VP):
        data[[first, second]] = cos * data[first] - sin * data[second], sin * data[first] + cos * data[second]
    uu, vv, uv = data[[m.C_UU, m.C_VV, m.C_UV]]
    data[m.C_UU] = cos**2 * uu - 2 * cos * sin * uv + sin**2 * vv
    data[m.C_VV] = sin**2 * uu + 2 * cos * sin * uv + cos**2 * vv
    data[m.C_UV] = cos * sin * (uu - vv) + (cos**2 - sin**2) * uv
    return data
