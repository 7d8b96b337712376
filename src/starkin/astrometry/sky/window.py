"""The window in motion and parallax that the data fill. No cut needs to be declared."""

import numpy as np
from scipy.spatial import ConvexHull

from starkin.core.arrays import Array
from starkin.kernels.star_matrix import NO_EDGE

OPEN = (-NO_EDGE, NO_EDGE)  # a window that cuts nothing
_OUTERMOST = 3  # stars whose spacing shows how far beyond them the edge may lie
_TAIL = 0.01  # the share of stars at each end
_CUT = 0.25  # a tail that is shorter than this share of the width between the tails has been cut


def window_of(values: Array) -> tuple[float, float]:
    """The range of these values, widened at each end by the spacing of the outermost stars.

    Where the data were cut, stars crowd up to the edge and this finds it. Where they were not, the outermost stars are
    far apart, and the window is so wide that it changes nothing.
    """
    if len(values) <= 2 * _OUTERMOST or not np.isfinite(values).all():
        return OPEN
    ordered = np.sort(values)
    return 2 * ordered[0] - ordered[_OUTERMOST], 2 * ordered[-1] - ordered[-1 - _OUTERMOST]


def motion_window(motions: Array) -> Array | None:
    """(2, 2): the lowest and then the highest motions (2, stars) in the data.

    It is None if no edge was cut, which saves the kernels' time. A cut of another shape, such as a circle, becomes
    a box of the same area.
    """
    ordered = np.sort(motions, axis=1)
    edges = np.array([window_of(row) for row in ordered], float).T
    tail = int(_TAIL * motions.shape[1])
    bulk = ordered[:, [tail, -1 - tail]].T
    are_cut = np.abs(edges - bulk) < _CUT * (bulk[1] - bulk[0])
    if not are_cut.any():
        return None
    if are_cut.all():
        filled = ConvexHull(motions.T, qhull_options="QJ").volume / np.ptp(motions, axis=1).prod()
        edges = edges.mean(axis=0) + (edges - edges.mean(axis=0)) * np.sqrt(filled)
    return edges
