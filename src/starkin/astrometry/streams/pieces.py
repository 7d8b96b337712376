"""Seeds of streams: short, thin pieces that move along their own length."""

from dataclasses import dataclass

import numpy as np

from starkin.astrometry.grow import Scene
from starkin.astrometry.likelihood_seeds import Anchors
from starkin.kernels import sphere
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import Array
from starkin.tables.stars import Stars

FARTHER_THAN = 0.3  # mas: streams are looked for beyond about 3 kpc
# Parallaxes cannot place a halo star, so the Sun's own motion is taken out for each of these inverse distances.
_PARALLAXES = np.linspace(0.01, 0.25, 13)
_HALF_LENGTH, _WIDTH = 2.5, 0.3  # degrees; the profile falls to a quarter there
_DISPERSION, _MEMBERS = 0.12, 10
_LEAST_SCORE, _MOST = 6.5, 5
_SMALLEST_DEG = 0.9  # a patch with a smaller radius cannot show a piece


@dataclass(frozen=True)
class Piece:
    frame: Array  # along the piece, across it, and outwards
    kinematics: Array  # motion along and across, and parallax
    share: float  # members per field star on its ridge
    score: float
    anchor: Stars


def are_far(parallax: Array, error: Array) -> Array:
    return ~(parallax - 2 * error > FARTHER_THAN)


def _headings(scene: Scene, anchors: Array) -> Array:
    """The direction on the map (anchors, distances, 2) in which each anchor would move if the Sun stood still."""
    data, axes = scene.patch.data, sphere.map_axes(scene.patch.frame, *scene.patch.data[:2, anchors].astype(float))
    sun = axes[:, :2] @ (sphere.SUN_VELOCITY @ sphere.GALACTIC) / sphere.KM_S
    motion = data[m.U : m.P, anchors].T[:, None] + sun[:, None] * _PARALLAXES[:, None]
    return motion / (np.linalg.norm(motion, axis=2, keepdims=True) + 1e-9)


def find_pieces(scene: Scene, core: Array) -> list[Piece]:
    """The best few. Anything but dense objects is taken out of the background first, since it may be such a piece."""
    patch, data = scene.patch, scene.patch.data
    if patch.radius_deg < _SMALLEST_DEG:
        return []
    scene.lay([part for part in scene.parts if part.owner >= 0 and scene.parts[part.owner].fit.is_dense])
    anchors = Anchors(scene)
    anchors.power *= are_far(data[m.P], np.sqrt(data[m.C_PP])) * (data[m.TOTAL] < 1.3)
    # In data that were cut to a stream's motion no star is very telling, but then there are few.
    telling = float(np.clip(np.sort(anchors.power)[-min(len(anchors.power), 6000 + len(core) // 8)], 1, 25))
    best = np.argsort(-anchors.power * core * (data[m.FAINTNESS] < 0.2))[: 500 + core.sum() // 40]
    queue = np.sort(best[core[best] & (anchors.power[best] > telling)])
    if not len(queue):
        return []
    heading = _headings(scene, queue)
    x, y = heading[..., 0], heading[..., 1]
    along, across = _HALF_LENGTH**-2, _WIDTH**-2
    forms = np.stack(
        [along * x * x + across * y * y, along * y * y + across * x * x, 2 * (along - across) * x * y], axis=-1
    )
    spreads = np.hypot(_DISPERSION, 0.015 * np.hypot(*data[m.U : m.P, queue]))
    scores, shares = anchors.scan(queue, forms, spreads, _MEMBERS, telling)
    trial, scores, pieces = scores.argmax(axis=1), scores.max(axis=1), []
    while scores.max() > _LEAST_SCORE and len(pieces) < _MOST * (1 + patch.radius_deg / 10):
        at = scores.argmax()
        star, (x, y) = data[:, queue[at]].astype(float), heading[at, trial[at]]
        turn = np.array([[x, y, 0], [-y, x, 0], [0, 0, 1]])
        frame = turn @ sphere.map_axes(patch.frame, star[m.X], star[m.Y])
        anchor = patch.stars[patch.source[queue[[at]]]]
        kinematics = np.r_[turn[:2, :2] @ star[m.U : m.P], _PARALLAXES[trial[at]]]
        pieces.append(Piece(frame, kinematics, float(shares[at, trial[at]]), float(scores[at]), anchor))
        offsets = data[: m.P, queue] - star[: m.P, None]
        scores[(np.hypot(*offsets[:2]) < 2 * _HALF_LENGTH) & (np.hypot(*offsets[2:]) < 1)] = -np.inf
    return pieces
