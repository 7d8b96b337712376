"""Extend a piece both ways, step by step."""

from copy import deepcopy

import numpy as np

from starkin.astrometry.seeds.pieces import Piece
from starkin.astrometry.sky.index import Sky
from starkin.astrometry.streams.kalman import STEP_DEG, Step
from starkin.astrometry.streams.stretch import stretch_at
from starkin.core.arrays import Array

_ONE_STEP = 5.0  # the evidence that one step can give alone
_PATIENCE, _MOST_STEPS = 4, 60  # a gap of three steps is crossed


def follow(holes: Array, skies: list[Sky], piece: Piece) -> tuple[list[Step], float]:
    """The steps of the track in order, and the evidence of those that the seed did not choose."""
    start = deepcopy(piece.start)
    if (stretch := stretch_at(skies[0], holes, start)) is None:
        return [], 0
    seed = start.begin(stretch[1])
    sides, total = [], 0.0
    for sign in (1, -1) if max(seed.evidence - 1, piece.score - 4) > 0 else ():
        tracker, steps, gained, best = deepcopy(start), list[Step](), [0.0], 0
        while (
            len(steps) < min(best + _PATIENCE, _MOST_STEPS)
            and gained[-1] > gained[best] - 2.5 - min(piece.score + total + gained[best], 20) / 4
        ):
            tracker.predict(sign * STEP_DEG)
            if (stretch := stretch_at(skies[0], holes, tracker)) is None:
                break
            steps.append(tracker.update(stretch[1]))
            gained.append(gained[-1] + steps[-1].evidence)
            best = int(np.argmax(gained))
        sides.append(steps[: best + 1])  # one more, so that the end can be placed within it
        total += gained[best]
    if not sides:
        return [], 0
    # One step that far outweighs the rest has crossed a clump or another stream.
    second, first = np.sort([0, 0, *(step.evidence for side in sides for step in side)])[-2:]
    return [*sides[1][::-1], seed, *sides[0]], total - max(first - 2 * max(second, seed.evidence) - _ONE_STEP, 0)
