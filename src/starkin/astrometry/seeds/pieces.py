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
from starkin.astrometry.streams.ribbon import Ribbon
from starkin.astrometry.streams.start import Start, on_orbit
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import parallax_at
from starkin.io.stars import Stars
from starkin.kernels import star_matrix as m
from starkin.kernels.device import Device

SMALLEST_DEG = 0.9  # a patch with a smaller radius cannot show a piece
# Parallaxes cannot place a halo star, so each of these bands of distance is tried, with the colours that it implies.
_MODULI = (14.2, 15.2, 16.4)
_WITHIN_BAND = np.array([-0.6, -0.2, 0.2, 0.6])  # mag; the Sun's own motion is taken out for each
_HALF_LENGTHS_DEG = (2.5, 6.0)  # at least and at most,
_LENGTH_SHARE = 0.8  # or else this share of the patch's radius
_WIDTH_DEG = 0.3  # the trial profile falls to a quarter there
_DISPERSION = 0.12  # mas/yr,
_GRADIENT = 0.006  # and this share of the motion for each degree
_MEMBERS = 10  # of a trial piece
_LEVERAGES = (1.0, 15.0)  # the least of a scanned star. In data that were cut to a stream's motion, none has much.
_SCANNED = (6000, 1 / 8)  # stars, at least: so many, and this share of the chunk's
_ANCHORS = (600, 1 / 25)  # the same, at most
_LEAST_SCORE = 2.0
_PATIENCE = 3  # fits that may give no sure piece,
_PATIENCE_FOR_A_DEGREE = 1.0  # and so many more for each degree of the patch's radius
_COVERED_LENGTHS = 1.5  # an anchor within so many half lengths of one that was tried,
_COVERED_MOTION = 1.0  # and within so many mas/yr, is not tried
_ITERATIONS = 6
_LEAST_EVIDENCE = -2.0
_SURE_EVIDENCE = 10.0


@dataclass(frozen=True)
class Piece:
    start: Start
    evidence: float
    anchor: Stars


def _anchors(anchors: Anchors, core: Array, by_colour: Array) -> tuple[Array, Array]:
    """The columns to try, which are precise and have a stream's colours; and which stars are scanned."""
    fewest = min(int(_SCANNED[0] + _SCANNED[1] * len(core)), len(core))
    scanned = anchors.leverage > np.clip(np.partition(anchors.leverage, -fewest)[-fewest], *_LEVERAGES)
    able = np.flatnonzero(core & scanned)
    variances = (anchors.patch.data[m.C_UU, able] + _DISPERSION**2) / by_colour[able]
    most = int(_ANCHORS[0] + _ANCHORS[1] * core.sum())
    return np.sort(able[np.argsort(variances, kind="stable")[:most]]), scanned


def _forms(patch: Patch, anchors: Array, half_length: float, moduli: Array) -> Array:
    """(anchors, distances, 3): ellipses that lie along the way each anchor would move if the Sun stood still."""
    axes = sphere.map_axes(patch.frame, *patch.data[:2, anchors].astype(float))
    sun = axes[:, :2] @ (sphere.SUN_VELOCITY @ sphere.GALACTIC) / sphere.KM_S
    motions = patch.data[m.U : m.P, anchors].T[:, None] + sun[:, None] * parallax_at(moduli)[:, None]
    x, y = np.moveaxis(motions / (np.linalg.norm(motions, axis=2, keepdims=True) + 1e-9), -1, 0)
    along = half_length**-2
    across = _WIDTH_DEG**-2
    return np.stack([along * x**2 + across * y**2, along * y**2 + across * x**2, 2 * (along - across) * x * y], axis=-1)


def _fit(backdrop: Backdrop, start: Start, half_length: float) -> Ribbon | None:
    half = int(half_length / SEGMENT_DEG + 0.5)
    curves = Curves.of(start, knots_for(-half, half))
    reach = reach_for(start.width)
    slack = slack_of(curves, slice(None), start.dispersion)
    corridor = Corridor.of(backdrop, start.frame, curves.knots, curves.means, reach, slack)
    if not len(corridor):
        return None
    return Ribbon.of(start, corridor, reach, -half, half).with_best_population().fitted(_ITERATIONS)


def _scan(
    backdrop: Backdrop, by_colour: Array, modulus: float, core: Array, half_length: float, device: Device
) -> Array:
    """(4, anchors): the column of each, its best score in this band of distance, and that trial's share and modulus."""
    patch = backdrop.patch
    anchors = Anchors(patch, backdrop.density / by_colour, device)
    queue, scanned = _anchors(anchors, core, by_colour)
    if not len(queue):
        return np.empty((4, 0))
    spreads = np.hypot(_DISPERSION, _GRADIENT * half_length * np.hypot(*patch.data[m.U : m.P, queue]))
    moduli = modulus + _WITHIN_BAND
    scores, shares = anchors.scan(queue, _forms(patch, queue, half_length, moduli), spreads, _MEMBERS, scanned)
    best = np.arange(len(queue)), scores.argmax(axis=1)
    return np.array([queue, scores[best], shares[best], moduli[best[1]]])[:, scores[best] >= _LEAST_SCORE]


def find_pieces(patch: Patch, core: Array, known: Known, device: Device) -> list[Piece]:
    """The best few among far stars, from anchors in the `core` columns."""
    if patch.radius_deg < SMALLEST_DEG:
        return []
    diagram = diagram_of(patch)
    by_colour = [diagram.odds(modulus + _WITHIN_BAND[1:3, None]).mean(axis=0) for modulus in _MODULI]
    backdrop = Backdrop.of(patch, diagram, np.mean(by_colour, axis=0), known)
    half_length = float(np.clip(_LENGTH_SHARE * patch.radius_deg, *_HALF_LENGTHS_DEG))
    scans = [_scan(backdrop, *band, core, half_length, device) for band in zip(by_colour, _MODULI)]
    queue, scores, shares, moduli = np.concatenate(scans, axis=1)
    queue = queue.astype(int)

    velocities = velocities_of(patch.stars[patch.source[queue]])
    pieces = []
    failures = 0
    while failures < _PATIENCE + _PATIENCE_FOR_A_DEGREE * patch.radius_deg and np.isfinite(scores).any():
        best = scores.argmax()
        star = patch.data[:, queue[best]].astype(float)
        axes = sphere.map_axes(patch.frame, star[m.X], star[m.Y])
        start = on_orbit(axes[2], star[m.U : m.P] @ axes[:2], moduli[best])
        ribbon = _fit(backdrop, replace(start, share=float(shares[best])), half_length)
        offsets = patch.data[: m.P, queue] - star[: m.P, None]
        are_covered = np.hypot(*offsets[:2]) < _COVERED_LENGTHS * half_length
        are_covered &= np.hypot(*offsets[2:]) < _COVERED_MOTION
        if ribbon and ribbon.evidence > _LEAST_EVIDENCE:
            pieces.append(Piece(ribbon.restart(), ribbon.evidence, patch.stars[patch.source[queue[[best]]]]))
            are_covered |= pieces[-1].start.may_reach(backdrop.directions[queue], velocities)
        failures += not (ribbon and ribbon.evidence > _SURE_EVIDENCE)
        scores[are_covered] = -np.inf
    return pieces
