"""Lloyd's k-means in the plane, exactly, on an eight-way tree of boxes.

Each box keeps only the centres that could own one of its points (the filter of Kanungo et al. 2002), and a vector
tests all eight children of a box at once. A leaf is left with about three centres, however large k is.
"""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.hilbert import hilbert_order
from starkin.kernels.lanes import DOUBLES, bits, filled, load, lowest_bit, store, where

_LEAF = 32
_FAN = DOUBLES


@kernel
def _boxes(x: Array, y: Array) -> tuple[Array, Array]:
    """Boxes as rows (x low, x high, y low, y high), leaves first; and each level's first box and count."""
    levels, count, first = np.zeros((16, 2), np.int64), len(x) // _LEAF, 0
    depth = 0
    while depth == 0 or levels[depth - 1, 1] > _FAN:
        levels[depth, 0], levels[depth, 1] = first, count
        first, count, depth = first + count + _FAN, (count + _FAN - 1) // _FAN, depth + 1
    boxes = np.zeros((4, first))
    for level in range(depth):
        for box in range(levels[level, 1]):
            for row in range(4):
                if level == 0:
                    values = (x if row < 2 else y)[box * _LEAF : (box + 1) * _LEAF]
                else:
                    below = boxes[row, levels[level - 1, 0] :][: levels[level - 1, 1]]
                    values = below[box * _FAN : (box + 1) * _FAN]
                low = high = values[0]
                for value in values:
                    low, high = min(low, value), max(high, value)
                boxes[row, levels[level, 0] + box] = high if row % 2 else low
    return boxes, levels[:depth]


@inline
def _filter(boxes: Array, first: int, centres: Array, lists: Array, level: int, count: int, masks: Array) -> None:
    """Set masks[level, j] to those of eight boxes in which centre lists[level, j] could own a point."""
    x_low, x_high = load(boxes, (0, first)), load(boxes, (1, first))
    y_low, y_high = load(boxes, (2, first)), load(boxes, (3, first))
    x_middle, y_middle = (x_low + x_high) * 0.5, (y_low + y_high) * 0.5
    least, x_best, y_best = filled(boxes, np.inf), x_middle, y_middle
    for j in range(count):
        x, y = centres[lists[level, j], 0], centres[lists[level, j], 1]
        distance = (x_middle - x) * (x_middle - x) + (y_middle - y) * (y_middle - y)
        x_best, y_best = where(distance < least, x, x_best), where(distance < least, y, y_best)
        least = min(distance, least)
    for j in range(count):
        x, y = centres[lists[level, j], 0], centres[lists[level, j], 1]
        x_corner, y_corner = where(x_best < x, x_high, x_low), where(y_best < y, y_high, y_low)
        own = (x_corner - x) * (x_corner - x) + (y_corner - y) * (y_corner - y)
        rival = (x_corner - x_best) * (x_corner - x_best) + (y_corner - y_best) * (y_corner - y_best)
        masks[level, j] = bits(own <= rival * (1 + 1e-9))


@kernel
def _assign(points: Array, size: int, boxes: Array, levels: Array, centres: Array, sums: Array) -> int:
    """Give each point (rows: x, y, label) its nearest centre, moving it between the sums. Returns how many moved."""
    top, k = len(levels) - 1, len(centres)
    # Row `level` holds the centres offered to the boxes at that level; the last row, those of the current leaf.
    lists, masks = np.empty((top + 2, k + 1), np.uint32), np.empty((top + 1, k), np.uint8)
    counts, cursor = np.zeros(top + 1, np.int64), np.zeros(top + 1, np.int64)
    before = np.empty(_LEAF)
    for j in range(k):
        lists[top, j] = j
    counts[top] = k
    _filter(boxes, levels[top, 0], centres, lists, top, k, masks)
    level, moved = top, 0
    while cursor[0] < levels[0, 1]:
        box, count, target = cursor[level], 0, level - 1 if level else top + 1
        for j in range(counts[level]):
            lists[target, count] = lists[level, j]
            count += masks[level, j] >> (box % _FAN) & 1
        cursor[level] += 1
        if level:
            level -= 1
            counts[level] = count
            _filter(boxes, levels[level, 0] + box * _FAN, centres, lists, level, count, masks)
            continue
        changed = _nearest(points, box * _LEAF, centres, lists, target, count, before)
        while changed:
            lane = lowest_bit(changed)
            changed &= changed - 1
            i = box * _LEAF + lane
            if i < size:
                old, new = np.uint32(before[lane]), np.uint32(points[2, i])
                sums[old, 0], sums[old, 1] = sums[old, 0] - points[0, i], sums[old, 1] - points[1, i]
                sums[new, 0], sums[new, 1] = sums[new, 0] + points[0, i], sums[new, 1] + points[1, i]
                sums[old, 2] -= 1
                sums[new, 2] += 1
                moved += 1
        while level < top and cursor[level] % _FAN == 0:
            level += 1
    return moved


@inline
def _nearest(points: Array, first: int, centres: Array, lists: Array, row: int, count: int, before: Array) -> int:
    """Relabel one leaf. Returns a bit for each point that changed, and leaves the old labels in `before`."""
    changed = 0
    for start in range(0, _LEAF, 2 * DOUBLES):  # two vectors a turn, to halve the loop's overhead
        i, j = first + start, first + start + DOUBLES
        x0, y0, x1, y1 = load(points, (0, i)), load(points, (1, i)), load(points, (0, j)), load(points, (1, j))
        least0 = least1 = filled(points, np.inf)
        label0 = label1 = filled(points, 0)
        for place in range(count):
            centre = lists[row, place]
            x, y = centres[centre, 0], centres[centre, 1]
            distance0 = (x0 - x) * (x0 - x) + (y0 - y) * (y0 - y)
            distance1 = (x1 - x) * (x1 - x) + (y1 - y) * (y1 - y)
            label0, label1 = where(distance0 < least0, centre, label0), where(distance1 < least1, centre, label1)
            least0, least1 = min(distance0, least0), min(distance1, least1)
        old0, old1 = load(points, (2, i)), load(points, (2, j))
        changed |= (bits(label0 != old0) | bits(label1 != old1) << DOUBLES) << start
        store(before, (start,), old0)
        store(before, (start + DOUBLES,), old1)
        store(points, (2, i), label0)
        store(points, (2, j), label1)
    return changed


@kernel
def lloyd(x: Array, y: Array, centres: Array, iterations: int) -> Array:
    """Move `centres` (k, 2) in place, and return each point's nearest final centre.

    Ties go to the lower index, and a centre that has no points stays where it is.
    """
    size, k = len(x), len(centres)
    order = hilbert_order(x, y)
    points = np.empty((3, (size + _LEAF - 1) // _LEAF * _LEAF))
    for i in range(points.shape[1]):
        source = order[min(i, size - 1)]
        points[0, i], points[1, i], points[2, i] = x[source], y[source], k
    boxes, levels = _boxes(points[0], points[1])
    sums = np.zeros((k + 1, 4))  # x, y, count, padding; the spare row owns the points at first
    for iteration in range(iterations + 1):
        if _assign(points, size, boxes, levels, centres, sums) == 0 or iteration == iterations:
            break
        for j in range(k):
            if sums[j, 2]:
                centres[j, 0], centres[j, 1] = sums[j, 0] / sums[j, 2], sums[j, 1] / sums[j, 2]
    labels = np.empty(size, np.int64)
    for i in range(size):
        labels[order[i]] = int(points[2, i])
    return labels


def random_start(points: Array, k: int, rng: np.random.Generator) -> Array:
    """Centres on random points, as in FAISS. The gap test needs these: k-means++ would make it fire on blank sky."""
    return points[rng.choice(len(points), k, replace=False)]
