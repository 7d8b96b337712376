"""From a set of marked stars to the start of a fit."""

from typing import NamedTuple

import numpy as np

from starkin.astrometry.model.priors import typical_component, typical_dispersion
from starkin.astrometry.sky.patch import Patch
from starkin.core.arrays import Array
from starkin.core.robust import weighted_median
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m

_SIDE = 48  # cells across the patch
_STEPS = (1, 2, 4, 8)  # cells; a window is two steps by two, so that windows overlap
_START_DISPERSION = 0.15  # mas/yr, which lets the fit reach the true mean
_PRECISE = 0.2  # mas/yr; stars with smaller errors weigh the same


class Gathering(NamedTuple):
    excess: float  # standard deviations
    x: float
    y: float
    size_deg: float


def gathering(patch: Patch, marks: Array) -> Gathering:
    """Where the marked stars are most over-represented. `marks` are each column's probability."""
    marks = marks * patch.real
    stars = len(patch.stars)
    mean = marks.sum() / stars
    variance = max(float(marks @ marks) / stars - mean**2, 1e-9)
    x, y = patch.data[:2]
    cells = patch.cells(_SIDE, x, y)
    counts = [np.bincount(cells, weights, _SIDE**2) for weights in (patch.real, marks)]
    options = []
    for step in _STEPS:
        grids = [grid.reshape(_SIDE // step, step, -1, step).sum(axis=(1, 3)) for grid in counts]
        inside, marked = (grid[1:, 1:] + grid[1:, :-1] + grid[:-1, 1:] + grid[:-1, :-1] for grid in grids)
        excess = (marked - mean * inside) / np.sqrt(variance * inside * (1 - inside / stars) + 1)
        options.append((float(excess.max()), step, np.unravel_index(excess.argmax(), excess.shape)))
    excess, step, corner = max(options)
    width = 2 * patch.radius_deg * step / _SIDE
    middle_x, middle_y = (np.array(corner) + 1) * width - patch.radius_deg
    weights = (np.maximum(abs(x - middle_x), abs(y - middle_y)) < width) * (marks + 1e-9)
    weights /= max(weights.sum(), 1e-30)
    return Gathering(excess, float(weights @ x), float(weights @ y), width)


def start_from(patch: Patch, marks: Array) -> Array:
    """Parameters for an object made of the marked stars."""
    _, x, y, size_deg = gathering(patch, marks)
    nearness = (1 + patch.distance2(x, y) / size_deg**2) ** -2
    weights = marks * patch.real * nearness / (patch.data[m.C_UU] + _PRECISE**2) + 1e-12
    kinematics = patch.data[m.U : m.P + 1]
    middle = np.array([weighted_median(row, weights) for row in kinematics])
    theta = typical_component(patch, np.array([x, y]), size_deg, marks.sum() + 1, middle)
    theta[p.LOG_DISPERSION] = np.log(np.hypot(_START_DISPERSION, typical_dispersion(middle[2])))
    return theta
