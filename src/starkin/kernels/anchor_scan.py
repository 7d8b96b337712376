"""A quick likelihood ratio for "an object lies around this star and moves like it", for many stars."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, Vector, bits, filled, load, log, lowest_bit, store, total, where

FARTHEST = 10.0  # chi squared beyond which a star does not count
PARALLAX_SPREAD = 0.014  # mas, that Gaia's systematic errors add
DEPTH = 0.02  # of a trial cluster, as a share of its distance
_MOST = 300.0  # the cap on one star's odds, so that a wide binary is not a seed
_ALL_BUT_ANCHOR = 1e15  # times q, a cap that is 0 at the anchor and binds nowhere else
_MOST_PRODUCT = 1e35  # of a lane's odds, within float32
_NOWHERE = 1e9  # mas/yr; the box of a run that has no stars
_LOW, _HIGH, _VARIANCE = range(3)


@inline
def spread_of(anchor: Array, dispersion: float) -> m.Six:
    """The covariance of members about the anchor, before their own errors."""
    depth = (anchor[m.C_PP] + PARALLAX_SPREAD**2 + (DEPTH * anchor[m.P]) ** 2) * anchor[m.HAS_PARALLAX]
    uu = anchor[m.C_UU] + dispersion**2
    vv = anchor[m.C_VV] + dispersion**2
    return uu, vv, depth, anchor[m.C_UV], anchor[m.C_UP], anchor[m.C_VP]


@inline
def trial_odds(ratio: Vector, dx: Vector, dy: Vector, forms: Array, peaks: Array, j: int, trial: int) -> Vector:
    """The odds of membership at an offset from the anchor, which is no evidence for itself."""
    q = dx * dx * forms[j, trial, 0] + dy * dy * forms[j, trial, 1] + dx * dy * forms[j, trial, 2]
    return min(min(ratio * peaks[j, trial] / ((1 + q) * (1 + q)), _MOST), q * _ALL_BUT_ANCHOR)


@kernel
def _boxes(data: Array) -> Array:
    """(2, 3, runs): along each motion, the least and greatest value in each run of stars, and the greatest variance."""
    boxes = np.zeros((2, 3, data.shape[1] // SINGLES + SINGLES), np.float32)
    boxes[:, _LOW] = _NOWHERE
    boxes[:, _HIGH] = -_NOWHERE
    for axis in range(2):
        for i in range(data.shape[1]):
            run = i // SINGLES
            boxes[axis, _LOW, run] = min(boxes[axis, _LOW, run], data[m.U + axis, i])
            boxes[axis, _HIGH, run] = max(boxes[axis, _HIGH, run], data[m.U + axis, i])
            boxes[axis, _VARIANCE, run] = max(boxes[axis, _VARIANCE, run], data[m.C_UU + axis, i])
    return boxes


@inline
def _within_reach(boxes: Array, first: int, motion: float, variance: float) -> int:
    """A bit for each of 16 runs that may have a star within FARTHEST along this axis."""
    gap = max(max(load(boxes, (_LOW, first)) - motion, motion - load(boxes, (_HIGH, first))), 0)
    return bits(gap * gap < FARTHEST * (variance + load(boxes, (_VARIANCE, first))))


@kernel
def scan(data: Array, anchors: Array, forms: Array, peaks: Array, spreads: Array) -> Array:
    """Scores (anchors, trials). Trial j of anchor i has the central share peaks[i, j], which falls as (1 + q) ** -2
    with q = forms[i, j] · (x², y², xy).

    Each run of 16 stars should be close in motion: it is skipped when its box is out of the anchor's reach.
    """
    runs = data.shape[1] // SINGLES
    boxes = _boxes(data)
    scores = np.empty(peaks.shape, np.float32)
    products = np.empty((peaks.shape[1], SINGLES), np.float32)
    for j in range(len(anchors)):
        anchor = data[:, anchors[j]]
        own = spread_of(anchor, spreads[j])
        for trial in range(len(products)):
            store(products, (trial, 0), filled(data, 1))
        for first in range(0, runs, SINGLES):
            near = _within_reach(boxes[0], first, anchor[m.U], own[0])
            near &= _within_reach(boxes[1], first, anchor[m.V], own[1])
            while near:
                i = (first + lowest_bit(near)) * SINGLES
                near &= near - 1
                (u, v, p), errors = m.kinematics(data, i)
                offset = u - anchor[m.U], v - anchor[m.V], (p - anchor[m.P]) * anchor[m.HAS_PARALLAX]
                chi2, height, _, _ = m.mismatch(offset, m.plus(errors, own))
                if bits(chi2 < FARTHEST) == 0:
                    continue
                ratio = height * m.student(chi2)[0] * load(data, (m.WEIGHT, i)) / load(data, (m.DENSITY, i))
                ratio = where(chi2 > FARTHEST, 0, ratio)
                dx = load(data, (m.X, i)) - anchor[m.X]
                dy = load(data, (m.Y, i)) - anchor[m.Y]
                for trial in range(len(products)):
                    odds = trial_odds(ratio, dx, dy, forms, peaks, j, trial)
                    store(products, (trial, 0), min(load(products, (trial, 0)) * (1 + odds), _MOST_PRODUCT))
        for trial in range(len(products)):
            scores[j, trial] = total(log(load(products, (trial, 0))))
    return scores
