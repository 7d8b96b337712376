"""Where to try a moving group: at stars that have more neighbours in six dimensions than the field would give them."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import xlogy

from starkin.astrometry.space import parameters as p
from starkin.astrometry.space.scene import SpaceScene
from starkin.core.arrays import Array
from starkin.kernels.blocks import sort_into_blocks
from starkin.kernels.neighbours import count_neighbours

_BALLS = np.array([[45.0, 2.6], [20.0, 2.0]])  # radii in pc and km/s
_UNIT_BALL = np.pi**3 / 6  # the volume in six dimensions
_FEWEST_NEIGHBOURS = 3
_LEAST_SCORE = 5.0
_SLACK = 0.05  # neighbours that any star may have, as a companion is
_PROBES = 2000  # stars at which the density in space is measured,
_PROBE_NEIGHBOURS = 30  # by so many others among them
_CONTRAST = 5.0  # of a trial group over the field, at its own velocity


class Anchor(NamedTuple):
    star: int
    radius_pc: float
    radius_km_s: float


def _stars_per_pc3(positions: Array) -> Array:
    stride = len(positions) // _PROBES + 1
    probes = KDTree(positions[::stride])
    radii = probes.query(probes.data, [_PROBE_NEIGHBOURS + 1])[0][:, 0]
    densities = stride * _PROBE_NEIGHBOURS / (4 / 3 * np.pi * radii**3)
    return densities[probes.query(positions, eps=1)[1]]


def find_anchors(scene: SpaceScene) -> list[Anchor]:
    """The best first. With n neighbours where m are expected, the score is Poisson's: n log(n / m) - n + m."""
    stars = np.flatnonzero(scene.phases.has_radial_velocity & (scene.weights > 0.5))
    positions = scene.phases.positions[stars]
    velocities = scene.phases.space_velocities[stars]
    points = np.column_stack([positions, velocities])
    field = _stars_per_pc3(positions) * scene.field_density[stars]
    scores = []
    for ball in _BALLS:
        found = count_neighbours(sort_into_blocks(points / ball.repeat(3)), 1.0)
        expected = field * _UNIT_BALL * ball.prod() ** 3 + _SLACK
        is_excess = (found > expected) & (found >= _FEWEST_NEIGHBOURS)
        scores.append(is_excess * (xlogy(found, found / expected) - found + expected))
    balls, places = np.nonzero(np.array(scores) > _LEAST_SCORE)
    order = np.argsort(-np.array(scores)[balls, places], kind="stable")
    return [Anchor(stars[places[at]], *_BALLS[balls[at]]) for at in order]


def start_at(scene: SpaceScene, anchor: Anchor) -> Array:
    """The θ of a round group about the anchor."""
    theta = np.zeros(p.COUNT)
    velocity_volume = (np.sqrt(2 * np.pi) * anchor.radius_km_s / 2) ** 3
    theta[p.LOG_PEAK] = np.log(_CONTRAST * scene.field_density[anchor.star] * velocity_volume)
    theta[p.CENTRE] = scene.phases.positions[anchor.star]
    theta[p.EXTENT.start] = np.log(anchor.radius_pc / 2)
    theta[p.VELOCITY] = scene.phases.space_velocities[anchor.star]
    theta[p.DISPERSION.start] = np.log(p.DISPERSION_KM_S)
    return theta
