"""Seeds of streams: short, thin pieces that move along their own length."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np

from starkin.astrometry.inference.bodies import body_of
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.seeds.anchors import Anchors
from starkin.astrometry.sky.tiers import are_far
from starkin.astrometry.streams.kalman import REACH_DEG, STEP_DEG, Filter, Step
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import Stars
from starkin.kernels import star_matrix as m
from starkin.kernels.device import Device

# Parallaxes cannot place a halo star, so the Sun's own motion is taken out for each of these inverse distances.
_PARALLAXES = np.linspace(0.01, 0.25, 13)
_HALF_LENGTHS, _WIDTH = (2.5, 6.0), 0.3  # degrees; the profile falls to a quarter there
_DISPERSION, _MEMBERS = 0.12, 10
_LEAST_SCORE, _MOST = 4.0, 8  # of the scan, and of the pieces that are then weighed in full
_LEAST_EVIDENCE = 3.0
_SMALLEST_DEG = 0.9  # a patch with a smaller radius cannot show a piece


@dataclass(frozen=True)
class Piece:
    frame: Array  # along the piece, across it, and outwards
    kinematics: Array  # motion along and across, and parallax
    start: Filter
    score: float
    anchor: Stars


def _headings(scene: Scene, anchors: Array) -> Array:
    """The direction on the map (anchors, distances, 2) in which each anchor would move if the Sun stood still."""
    data, axes = scene.patch.data, sphere.map_axes(scene.patch.frame, *scene.patch.data[:2, anchors].astype(float))
    sun = axes[:, :2] @ (sphere.SUN_VELOCITY @ sphere.GALACTIC) / sphere.KM_S
    motion = data[m.U : m.P, anchors].T[:, None] + sun[:, None] * _PARALLAXES[:, None]
    return motion / (np.linalg.norm(motion, axis=2, keepdims=True) + 1e-9)


def _weigh(scene: Scene, far: Array, start: Filter, long: bool) -> Step | None:
    """Run the filter on the scene's own stars, with a step to each side if it is `long`. The evidence is that of them
    all.
    """

    def stretch(frame: Array) -> Array | None:
        x, y = sphere.to_map(patch.frame, frame[2])
        turn = (frame[:2] @ sphere.map_axes(patch.frame, x, y)[:2].T).astype(np.float32)
        along, across = np.abs(turn @ (patch.data[:2] - np.array([[x], [y]], np.float32)))
        inside = np.flatnonzero(far & (along < STEP_DEG / 2) & (across < REACH_DEG))
        data = np.ascontiguousarray(patch.data.take(inside, axis=1))
        m.fill(data, patch.stars, patch.source[inside], frame)
        data[m.DENSITY] = scene.density[inside] / scene.total[inside]
        return data if len(inside) >= 10 else None

    patch = scene.patch
    if (stars := stretch(start.frame)) is None:
        return None
    seed = start.begin(stars)
    evidence = seed.evidence
    for sign in (1, -1) * (long and seed.evidence > 0):
        tracker = deepcopy(start)
        tracker.predict(sign * STEP_DEG)
        evidence += 0 if (stars := stretch(tracker.frame)) is None else tracker.update(stars).evidence
    return replace(seed, evidence=evidence)


def find_pieces(scene: Scene, core: Array, device: Device) -> list[Piece]:
    """The best few. Anything but dense objects is taken out of the background first, since it may be such a piece."""
    patch, data = scene.patch, scene.patch.data
    if patch.radius_deg < _SMALLEST_DEG:
        return []
    scene.exchange([one for one in scene.components if one.is_warm or not body_of(scene, [one]).is_dense], [])
    anchors = Anchors(scene, device)
    far = are_far(patch.stars)[patch.source] & (scene.total < 1.3) & patch.real
    anchors.leverage *= far
    # In data that were cut to a stream's motion no star is very telling, but then there are few.
    telling = float(np.clip(np.sort(anchors.leverage)[-min(len(anchors.leverage), 6000 + len(core) // 8)], 1, 15))
    able = np.flatnonzero(core & (anchors.leverage > telling))
    queue = np.sort(able[np.argsort(data[m.C_UU, able] + data[m.C_PP, able], kind="stable")[: 800 + core.sum() // 15]])
    if not len(queue):
        return []
    heading = _headings(scene, queue)
    x, y = heading[..., 0], heading[..., 1]
    half_length = float(np.clip(0.8 * patch.radius_deg, *_HALF_LENGTHS))
    along, across = half_length**-2, _WIDTH**-2
    forms = np.stack(
        [along * x * x + across * y * y, along * y * y + across * x * x, 2 * (along - across) * x * y], axis=-1
    )
    spreads = np.hypot(_DISPERSION, 0.006 * half_length * np.hypot(*data[m.U : m.P, queue]))
    scores, shares = anchors.scan(queue, forms, spreads, _MEMBERS, telling)
    trial, scores, pieces = scores.argmax(axis=1), scores.max(axis=1), []
    for _ in range(int(_MOST * max(1, patch.radius_deg / 5))):
        if scores[at := scores.argmax()] < _LEAST_SCORE:
            break
        star, (x, y) = data[:, queue[at]].astype(float), heading[at, trial[at]]
        turn = np.array([[x, y, 0], [-y, x, 0], [0, 0, 1]])
        frame = turn @ sphere.map_axes(patch.frame, star[m.X], star[m.Y])
        anchor = patch.stars[patch.source[queue[[at]]]]
        kinematics = np.r_[turn[:2, :2] @ star[m.U : m.P], _PARALLAXES[trial[at]]]
        step = _weigh(scene, far, Filter(frame, kinematics, float(shares[at, trial[at]])), half_length > STEP_DEG)
        if step and step.evidence > _LEAST_EVIDENCE:
            pieces.append(
                Piece(
                    step.frame, step.kinematics, Filter(step.frame, step.kinematics, step.share), step.evidence, anchor
                )
            )
        offsets = data[: m.P, queue] - star[: m.P, None]
        scores[(np.hypot(*offsets[:2]) < 1.5 * half_length) & (np.hypot(*offsets[2:]) < 1)] = -np.inf
    return pieces
