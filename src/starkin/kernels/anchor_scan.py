"""A quick likelihood ratio for "a cluster lies around this star and moves like it", for many stars."""

import numpy as np

from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import Array, kernel
from starkin.kernels.lanes import SINGLES, bits, filled, load, log, lowest_bit, store, total

_REACH = 3.0  # in standard deviations
_MOST = 300.0  # the cap on one star's odds, so that a wide binary is not a seed


@kernel
def scan(data: Array, anchors: Array, radii: Array, peaks: Array, spreads: Array) -> Array:
    """Scores (anchors, trials). Trial j of anchor i has Plummer radius radii[i, j] and central share peaks[i, j].

    Each run of 16 stars should be close in motion: it is skipped when its box is out of the anchor's reach.
    """
    runs = data.shape[1] // SINGLES
    boxes = np.full((4, runs + SINGLES), 1e9, np.float32)  # low U, low V, minus high U, minus high V
    for i in range(data.shape[1]):
        for axis in range(2):
            value, reach = data[m.U + axis, i], _REACH * np.sqrt(data[m.C_UU + axis, i])
            boxes[axis, i // SINGLES] = min(boxes[axis, i // SINGLES], value - reach)
            boxes[2 + axis, i // SINGLES] = min(boxes[2 + axis, i // SINGLES], -value - reach)
    scores, products = np.empty(radii.shape, np.float32), np.empty((radii.shape[1], SINGLES), np.float32)
    for j in range(len(anchors)):
        anchor, spread = data[:, anchors[j]], spreads[j] ** 2
        depth = (anchor[m.C_PP] + 2e-4 + (0.02 * anchor[m.P]) ** 2) * anchor[m.HAS_PARALLAX]
        own = anchor[m.C_UU] + spread, anchor[m.C_VV] + spread, depth, anchor[m.C_UV], anchor[m.C_UP], anchor[m.C_VP]
        reach = 0.5 * _REACH * np.sqrt(max(own[0], own[1]))
        for trial in range(len(products)):
            store(products, (trial, 0), filled(data, 1))
        for first in range(0, runs, SINGLES):
            gap = max(load(boxes, (0, first)) - anchor[m.U], load(boxes, (2, first)) + anchor[m.U])
            gap = max(gap, max(load(boxes, (1, first)) - anchor[m.V], load(boxes, (3, first)) + anchor[m.V]))
            near = bits(gap < reach)
            while near:
                i = (first + lowest_bit(near)) * SINGLES
                near &= near - 1
                (u, v, p), errors = m.kinematics(data, i)
                offset = u - anchor[m.U], v - anchor[m.V], (p - anchor[m.P]) * anchor[m.HAS_PARALLAX]
                chi2, height, _, _ = m.mismatch(offset, m.plus(errors, own))
                if bits(chi2 < 14) == 0:
                    continue
                ratio = height * m.student(chi2)[0] * load(data, (m.WEIGHT, i)) / load(data, (m.DENSITY, i))
                dx, dy = load(data, (m.X, i)) - anchor[m.X], load(data, (m.Y, i)) - anchor[m.Y]
                distance2 = dx * dx + dy * dy
                ratio = min(ratio, distance2 * 1e20)  # the anchor is no evidence for itself
                for trial in range(len(products)):
                    fall = radii[j, trial] ** 2 / (radii[j, trial] ** 2 + distance2)
                    odds = min(ratio * peaks[j, trial] * fall * fall, _MOST)
                    store(products, (trial, 0), min(load(products, (trial, 0)) * (1 + odds), 1e30))
        for trial in range(len(products)):
            scores[j, trial] = total(log(load(products, (trial, 0))))
    return scores
