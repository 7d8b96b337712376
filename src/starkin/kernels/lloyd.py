"""Lloyd's k-means in the plane, exactly, on an eight-way tree of boxes.

Each box keeps only the centres that could own one of its points (the filter of Kanungo et al. 2002), and a vector
tests all eight children of a box at once. A leaf is left with about three centres, however large k is.
"""

from typing import Any

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.hilbert import hilbert_order
from starkin.kernels.lanes import DOUBLES, bits, filled, load, lowest_bit, store, where

_LEAF = 32  # points
_FAN = DOUBLES  # children of a box
_MOST_LEVELS = 16
_TIE = 1e-9  # the share of a squared distance within which a centre is kept as a candidate
# The rows of `points`, and the columns of `sums`, whose last is padding.
_X = 0
_Y = 1
_LABEL = _COUNT = 2
_SUMS = 4
# The rows of `boxes`.
_X_LOW, _X_HIGH, _Y_LOW, _Y_HIGH = _EDGES = tuple(range(4))
# The columns of `levels`: the index of a level's first box, and how many it has.
_FIRST, _BOXES = range(2)


@kernel
def _boxes(x: Array, y: Array) -> tuple[Array, Array]:
    """The `boxes` (edges, boxes), leaves first, and their `levels`."""
    levels = np.zeros((_MOST_LEVELS, 2), np.int64)
    count = len(x) // _LEAF
    first = 0
    depth = 0
    while depth == 0 or levels[depth - 1, _BOXES] > _FAN:
        levels[depth, _FIRST] = first
        levels[depth, _BOXES] = count
        first += count + _FAN  # with room for a vector that reaches past the last box
        count = (count + _FAN - 1) // _FAN
        depth += 1
    boxes = np.zeros((len(_EDGES), first))
    for level in range(depth):
        for box in range(levels[level, _BOXES]):
            for edge in range(len(_EDGES)):
                if level == 0:
                    values = (x if edge < _Y_LOW else y)[box * _LEAF : (box + 1) * _LEAF]
                else:
                    below = boxes[edge, levels[level - 1, _FIRST] :][: levels[level - 1, _BOXES]]
                    values = below[box * _FAN : (box + 1) * _FAN]
                low = high = values[0]
                for value in values:
                    low = min(low, value)
                    high = max(high, value)
                boxes[edge, levels[level, _FIRST] + box] = low if edge in (_X_LOW, _Y_LOW) else high
    return boxes, levels[:depth]


@inline
def _squared(dx: Any, dy: Any) -> Any:
    return dx * dx + dy * dy


@inline
def _filter(boxes: Array, first: int, centres: Array, candidates: Array, level: int, count: int, masks: Array) -> None:
    """Set masks[level, j] to those of eight boxes in which the centre candidates[level, j] could own a point.

    It cannot if the centre nearest to the box's middle is nearer than it even at the corner that favours it most.
    """
    x_low = load(boxes, (_X_LOW, first))
    x_high = load(boxes, (_X_HIGH, first))
    y_low = load(boxes, (_Y_LOW, first))
    y_high = load(boxes, (_Y_HIGH, first))
    x_middle = x_best = (x_low + x_high) * 0.5
    y_middle = y_best = (y_low + y_high) * 0.5
    least = filled(boxes, np.inf)
    for j in range(count):
        x = centres[candidates[level, j], _X]
        y = centres[candidates[level, j], _Y]
        distance = _squared(x_middle - x, y_middle - y)
        x_best = where(distance < least, x, x_best)
        y_best = where(distance < least, y, y_best)
        least = min(distance, least)
    for j in range(count):
        x = centres[candidates[level, j], _X]
        y = centres[candidates[level, j], _Y]
        x_corner = where(x_best < x, x_high, x_low)
        y_corner = where(y_best < y, y_high, y_low)
        own = _squared(x_corner - x, y_corner - y)
        rival = _squared(x_corner - x_best, y_corner - y_best)
        masks[level, j] = bits(own <= rival * (1 + _TIE))


@inline
def _nearest(points: Array, first: int, centres: Array, candidates: Array, row: int, count: int, before: Array) -> int:
    """Relabel one leaf. Returns a bit for each point that changed, and leaves the old labels in `before`."""
    changed = 0
    for start in range(0, _LEAF, 2 * DOUBLES):  # two vectors a turn, 0 and 1, to halve the loop's overhead
        at0 = first + start
        at1 = at0 + DOUBLES
        x0 = load(points, (_X, at0))
        y0 = load(points, (_Y, at0))
        x1 = load(points, (_X, at1))
        y1 = load(points, (_Y, at1))
        least0 = least1 = filled(points, np.inf)
        label0 = label1 = filled(points, 0)
        for j in range(count):
            centre = candidates[row, j]
            x = centres[centre, _X]
            y = centres[centre, _Y]
            distance0 = _squared(x0 - x, y0 - y)
            distance1 = _squared(x1 - x, y1 - y)
            label0 = where(distance0 < least0, centre, label0)
            label1 = where(distance1 < least1, centre, label1)
            least0 = min(distance0, least0)
            least1 = min(distance1, least1)
        old0 = load(points, (_LABEL, at0))
        old1 = load(points, (_LABEL, at1))
        changed |= (bits(label0 != old0) | bits(label1 != old1) << DOUBLES) << start
        store(before, (start,), old0)
        store(before, (start + DOUBLES,), old1)
        store(points, (_LABEL, at0), label0)
        store(points, (_LABEL, at1), label1)
    return changed


@kernel
def _assign(points: Array, size: int, boxes: Array, levels: Array, centres: Array, sums: Array) -> int:
    """Give each point its nearest centre, moving it between the sums. Returns how many moved.

    The tree is walked depth first, and `cursor` holds the next box of each level.
    """
    top = len(levels) - 1
    k = len(centres)
    # Row `level` holds the centres offered to the boxes at that level; the last row, those of the current leaf.
    candidates = np.empty((top + 2, k + 1), np.uint32)
    masks = np.empty((top + 1, k), np.uint8)
    counts = np.zeros(top + 1, np.int64)
    cursor = np.zeros(top + 1, np.int64)
    before = np.empty(_LEAF)
    for j in range(k):
        candidates[top, j] = j
    counts[top] = k
    _filter(boxes, levels[top, _FIRST], centres, candidates, top, k, masks)
    level = top
    moved = 0
    while cursor[0] < levels[0, _BOXES]:
        box = cursor[level]
        row = level - 1 if level else top + 1
        count = 0
        for j in range(counts[level]):
            candidates[row, count] = candidates[level, j]
            count += masks[level, j] >> (box % _FAN) & 1
        cursor[level] += 1
        if level:
            level -= 1
            counts[level] = count
            _filter(boxes, levels[level, _FIRST] + box * _FAN, centres, candidates, level, count, masks)
            continue
        changed = _nearest(points, box * _LEAF, centres, candidates, row, count, before)
        while changed:
            lane = lowest_bit(changed)
            changed &= changed - 1
            i = box * _LEAF + lane
            if i < size:
                old = np.uint32(before[lane])
                new = np.uint32(points[_LABEL, i])
                x = points[_X, i]
                y = points[_Y, i]
                sums[old, _X] -= x
                sums[old, _Y] -= y
                sums[old, _COUNT] -= 1
                sums[new, _X] += x
                sums[new, _Y] += y
                sums[new, _COUNT] += 1
                moved += 1
        while level < top and cursor[level] % _FAN == 0:
            level += 1
    return moved


@kernel
def lloyd(x: Array, y: Array, centres: Array, iterations: int) -> Array:
    """Move `centres` (k, 2) in place, and return each point's nearest final centre.

    Ties go to the lower index, and a centre that has no points stays where it is.
    """
    size = len(x)
    k = len(centres)
    order = hilbert_order(x, y)
    points = np.empty((3, (size + _LEAF - 1) // _LEAF * _LEAF))
    for i in range(points.shape[1]):
        source = order[min(i, size - 1)]  # the last point fills up the last leaf
        points[_X, i] = x[source]
        points[_Y, i] = y[source]
        points[_LABEL, i] = k
    boxes, levels = _boxes(points[_X], points[_Y])
    sums = np.zeros((k + 1, _SUMS))  # the spare row owns the points at first
    for iteration in range(iterations + 1):
        if _assign(points, size, boxes, levels, centres, sums) == 0 or iteration == iterations:
            break
        for j in range(k):
            if sums[j, _COUNT]:
                centres[j, _X] = sums[j, _X] / sums[j, _COUNT]
                centres[j, _Y] = sums[j, _Y] / sums[j, _COUNT]
    labels = np.empty(size, np.int64)
    for i in range(size):
        labels[order[i]] = int(points[_LABEL, i])
    return labels


def random_start(points: Array, k: int, rng: np.random.Generator) -> Array:
    """Centres on random points, as in FAISS. The gap test needs these: k-means++ would make it fire on blank sky."""
    return points[rng.choice(len(points), k, replace=False)]
