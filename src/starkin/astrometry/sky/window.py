"""The window in parallax that the data fill."""

import numpy as np

from starkin.core.arrays import Array

OPEN = (-1e6, 1e6)  # mas; a window that cuts nothing
_OUTERMOST = 3  # stars whose spacing shows how far beyond them the edge may lie


def parallax_window(parallax: Array) -> tuple[float, float]:
    """The range of these parallaxes, widened at each end by the spacing of the outermost stars.

    Where the data were cut, stars crowd up to the edge and this finds it. Where they were not, the outermost stars are
    far apart, and the window is so wide that it changes nothing. So no cut needs to be declared or detected.
    """
    if len(parallax) <= 2 * _OUTERMOST or not np.isfinite(parallax).all():
        return OPEN
    ordered = np.sort(parallax)
    return 2 * ordered[0] - ordered[_OUTERMOST], 2 * ordered[-1] - ordered[-1 - _OUTERMOST]
