"""Extend a piece both ways, step by step."""

from copy import deepcopy

import numpy as np

from starkin.astrometry.field import fit_field
from starkin.astrometry.patch import Patch
from starkin.astrometry.sky import Sky, count, directions
from starkin.astrometry.streams.kalman import REACH_DEG, STEP_DEG, Step, aside
from starkin.astrometry.streams.pieces import Piece, are_far
from starkin.kernels import sphere
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import Array
from starkin.tables.stars import Stars

_PATIENCE, _MOST_STEPS = 4, 60  # a gap of three steps is crossed
_FIELD_STARS, _CROWDED = 3000, 800_000


def _stretch(sky: Sky, frame: Array, holes: Array, width: float) -> tuple[Stars, Array] | None:
    """The far stars of one step, with the field's density at each; nothing if the data end or are too crowded."""
    radius = np.hypot(STEP_DEG / 2, REACH_DEG)
    if not 0 < count(sky.spans_near(frame[2], radius)) < _CROWDED:
        return None
    stars = sky.surroundings(frame[2], radius, _FIELD_STARS)
    stars = stars.compress(are_far(stars))
    for hole in holes[sphere.separation(holes[:, :3], frame[2]) < radius + holes[:, 3]]:
        stars = stars[sphere.separation(directions(stars), hole[:3]) > hole[3]]
    if len(stars) < 50:
        return None
    patch = Patch.of(stars, frame)
    beside = np.abs(patch.data[m.Y]) > aside(width)  # so that the field cannot absorb a rich stream
    patch.data[m.DENSITY] = fit_field(patch, beside if beside.mean() > 0.25 else None, rounds=12).density(patch)
    inside = np.flatnonzero(
        patch.real & (np.abs(patch.data[m.X]) < STEP_DEG / 2) & (np.abs(patch.data[m.Y]) < REACH_DEG)
    )
    return (stars.take(patch.source[inside]), patch.data[:, inside]) if len(inside) >= 10 else None


def follow(holes: Array, skies: list[Sky], piece: Piece) -> tuple[list[Step], float]:
    """The steps of the track in order, and the evidence of those that the seed did not choose.

    `holes` are the centres and radii of dense objects, whose stars are left out.
    """
    start = deepcopy(piece.start)
    if (stretch := _stretch(skies[0], start.frame, holes, start.width)) is None:
        return [], 0
    seed = start.begin(*stretch)
    sides, total = [], 0.0
    for sign in (1, -1) if max(seed.evidence - 1, piece.score - 4) > 0 else ():
        tracker, steps, gained, best = deepcopy(start), list[Step](), [0.0], 0
        while (
            len(steps) < min(best + _PATIENCE, _MOST_STEPS)
            and gained[-1] > gained[best] - 2.5 - min(piece.score + total + gained[best], 20) / 4
        ):
            tracker.predict(sign * STEP_DEG)
            if (stretch := _stretch(skies[0], tracker.frame, holes, tracker.width)) is None:
                break
            steps.append(tracker.update(*stretch))
            gained.append(gained[-1] + steps[-1].evidence)
            best = int(np.argmax(gained))
        sides.append(steps[: best + 1])  # one more, so that the end can be placed within it
        total += gained[best]
    return ([*sides[1][::-1], seed, *sides[0]], total) if sides else ([], 0)
