"""Seeds of streams: short, thin pieces of old stars that move along their own length."""

from dataclasses import dataclass, replace

import numpy as np

from starkin.astrometry.seeds.anchors import Anchors
from starkin.astrometry.sky.index import velocities_of
from starkin.astrometry.sky.patch import Patch
from starkin.astrometry.streams.backdrop import Backdrop, Known, diagram_of
from starkin.astrometry.streams.corridor import SEGMENT_DEG, Corridor
from starkin.astrometry.streams.curves import Curves, knots_for
from starkin.astrometry.streams.grow import reach_for, slack_of
from starkin.astrometry.streams.population import modulus_at
from starkin.astrometry.streams.ribbon import Ribbon
from starkin.astrometry.streams.start import Start, on_orbit
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import Stars
from starkin.kernels import star_matrix as m
from starkin.kernels.device import Device

SMALLEST_DEG = 0.9  # a patch with a smaller radius cannot show a piece
# Parallaxes cannot place a halo star, so the Sun's own motion is taken out for each of these inverse distances.
_PARALLAXES = np.linspace(0.01, 0.25, 13)
_HALF_LENGTHS_DEG = (2.5, 6.0)  # at least and at most,
_LENGTH_SHARE = 0.8  # or else this share of the patch's radius
_WIDTH_DEG = 0.3  # the trial profile falls to a quarter there
_DISPERSION = 0.12  # mas/yr,
_GRADIENT = 0.006  # and this share of the motion for each degree
_MEMBERS = 10  # of a trial piece
_LEVERAGES = (1.0, 15.0)  # the least of a scanned star. In data that were cut to a stream's motion, none has much.
_SCANNED = (6000, 1 / 8)  # stars, at least: so many, and this share of the chunk's
_ANCHORS = (800, 1 / 15)  # the same, at most
_LEAST_SCORE = 2.0
_PATIENCE = 3  # fits that may give no sure piece,
_PATIENCE_FOR_A_DEGREE = 1.0  # and so many more for each degree of the patch's radius
_COVERED_LENGTHS = 1.5  # an anchor within so many half lengths of one that was tried,
_COVERED_MOTION = 1.0  # and within so many mas/yr, is not tried
_ITERATIONS = 6
_LEAST_EVIDENCE = -4.0
_SURE_EVIDENCE = 10.0


@dataclass(frozen=True)
class Piece:
    start: Start
    evidence: float
    anchor: Stars


def _anchors(anchors: Anchors, core: Array, by_colour: Array) -> tuple[Array, float]:
    """The columns to try, which are precise and have a stream's colours; and the least leverage of a scanned star."""
    scanned = min(int(_SCANNED[0] + _SCANNED[1] * len(core)), len(core))
    least = float(np.clip(np.partition(anchors.leverage, -scanned)[-scanned], *_LEVERAGES))
    able = np.flatnonzero(core & (anchors.leverage > least))
    variances = (anchors.patch.data[m.C_UU, able] + _DISPERSION**2) / by_colour[able]
    return np.sort(able[np.argsort(variances, kind="stable")[: int(_ANCHORS[0] + _ANCHORS[1] * core.sum())]]), least


def _forms(patch: Patch, anchors: Array, half_length: float) -> Array:
    """(anchors, distances, 3): ellipses that lie along the way each anchor would move if the Sun stood still."""
    axes = sphere.map_axes(patch.frame, *patch.data[:2, anchors].astype(float))
    sun = axes[:, :2] @ (sphere.SUN_VELOCITY @ sphere.GALACTIC) / sphere.KM_S
    motions = patch.data[m.U : m.P, anchors].T[:, None] + sun[:, None] * _PARALLAXES[:, None]
    x, y = np.moveaxis(motions / (np.linalg.norm(motions, axis=2, keepdims=True) + 1e-9), -1, 0)
    along, across = half_length**-2, _WIDTH_DEG**-2
    return np.stack([along * x**2 + across * y**2, along * y**2 + across * x**2, 2 * (along - across) * x * y], axis=-1)


def _fit(backdrop: Backdrop, start: Start, half_length: float) -> Ribbon | None:
    half = int(half_length / SEGMENT_DEG + 0.5)
    curves = Curves.of(start, knots_for(-half, half))
    reach, slack = reach_for(start.width), slack_of(curves, slice(None), start.dispersion)
    corridor = Corridor.of(backdrop, start.frame, curves.knots, curves.means, reach, slack)
    if not len(corridor):
        return None
    return Ribbon.of(start, corridor, reach, -half, half).with_best_population().fitted(_ITERATIONS)


def find_pieces(patch: Patch, core: Array, known: Known, device: Device) -> list[Piece]:
    """The best few among far stars, from anchors in the `core` columns."""
    if patch.radius_deg < SMALLEST_DEG:
        return []
    diagram = diagram_of(patch)
    by_colour = diagram.odds_at_any_distance()
    backdrop = Backdrop.of(patch, diagram, by_colour, known)
    anchors = Anchors(patch, backdrop.density / by_colour, device)
    queue, least = _anchors(anchors, core, by_colour)
    if not len(queue):
        return []
    half_length = float(np.clip(_LENGTH_SHARE * patch.radius_deg, *_HALF_LENGTHS_DEG))
    spreads = np.hypot(_DISPERSION, _GRADIENT * half_length * np.hypot(*patch.data[m.U : m.P, queue]))
    scores, shares = anchors.scan(queue, _forms(patch, queue, half_length), spreads, _MEMBERS, least)
    trials, scores = scores.argmax(axis=1), scores.max(axis=1)

    velocities = velocities_of(patch.stars[patch.source[queue]])
    pieces = []
    failures = 0
    while failures < _PATIENCE + _PATIENCE_FOR_A_DEGREE * patch.radius_deg and scores.max() >= _LEAST_SCORE:
        best = scores.argmax()
        star = patch.data[:, queue[best]].astype(float)
        axes = sphere.map_axes(patch.frame, star[m.X], star[m.Y])
        start = on_orbit(axes[2], star[m.U : m.P] @ axes[:2], modulus_at(_PARALLAXES[trials[best]]))
        ribbon = _fit(backdrop, replace(start, share=float(shares[best, trials[best]])), half_length)
        offsets = patch.data[: m.P, queue] - star[: m.P, None]
        are_covered = np.hypot(*offsets[:2]) < _COVERED_LENGTHS * half_length
        are_covered &= np.hypot(*offsets[2:]) < _COVERED_MOTION
        if ribbon and ribbon.evidence > _LEAST_EVIDENCE:
            pieces.append(Piece(ribbon.restart(), ribbon.evidence, patch.stars[patch.source[queue[[best]]]]))
            are_covered |= pieces[-1].start.may_reach(backdrop.directions[queue], velocities)
        failures += not (ribbon and ribbon.evidence > _SURE_EVIDENCE)
        scores[are_covered] = -np.inf
    return pieces
