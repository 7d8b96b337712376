"""Points of many dimensions, turned to their principal axes and sorted into kd blocks of 64.

Neighbour searches skip pairs of blocks by their boxes, skip points by the other block's box, and compare what is left
in float32, a whole block at a time.
"""

from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, Vector, bits, filled, load

BLOCK = 4 * SINGLES
_FAR = 1e15  # padding lies out of everything's reach, and its square still fits a float32
_BOX_AXES = 8  # the later axes are never split, so their boxes exclude nothing
_SAMPLE = BLOCK  # points of a span show which of its axes is widest
_AXES_SAMPLE = 4096  # points give the principal axes


class Blocks(NamedTuple):
    order: Array  # the input row of each sorted point
    values: Array  # (blocks, dimensions, BLOCK) float32, in units of `scale`
    low: Array  # (axes, blocks + padding)
    high: Array
    scale: float  # no point is further than this from the origin


def sort_into_blocks(points: Array) -> Blocks:
    """`points` is finite float64, (n, d) with n > 0."""
    sample = points[:: len(points) // _AXES_SAMPLE + 1]
    middle = sample.mean(axis=0)
    axes = np.linalg.eigh((sample - middle).T @ (sample - middle))[1][:, ::-1]
    turned = (points - middle) @ np.ascontiguousarray(axes)
    scale = float(np.sqrt(np.vecdot(turned, turned).max())) or 1.0
    turned /= scale
    order, values, low, high = _sort(turned.astype(np.float32))
    return Blocks(order, values, low, high, scale)


@kernel
def select(keys: Array, order: Array, start: int, stop: int, rank: int) -> None:
    """Quickselect: afterwards no key before `rank` exceeds one from `rank` on."""
    while stop - start > 1:
        a = keys[start]
        b = keys[(start + stop) // 2]
        c = keys[stop - 1]
        pivot = max(min(a, b), min(max(a, b), c))
        edge = start
        for equal in range(2):  # keys below the pivot; then, if there were none, those equal to it
            for i in range(start, stop):
                key = keys[i]
                row = order[i]
                keys[i] = keys[edge]
                order[i] = order[edge]
                keys[edge] = key
                order[edge] = row
                edge += key <= pivot if equal else key < pivot
            if edge > start:
                break
        if rank >= edge:
            start = edge
        elif equal:
            return
        else:
            stop = edge


@kernel
def _sort(points: Array) -> tuple[Array, Array, Array, Array]:
    size, dimensions = points.shape
    count = (size + BLOCK - 1) // BLOCK
    axes = min(dimensions, _BOX_AXES)
    order = np.arange(size)
    keys = np.empty(size, np.float32)
    spans = [(0, count)]
    while spans:
        first, last = spans.pop()
        if last - first < 2:
            continue
        start = first * BLOCK
        stop = min(last * BLOCK, size)
        middle = (first + last) // 2
        widest = 0
        width = -1.0
        step = (stop - start) // _SAMPLE
        for axis in range(axes):
            spread = 0.0
            for i in range(start, start + _SAMPLE * step, step):
                spread += abs(points[order[i], axis] - points[order[stop - 1 - i + start], axis])
            if spread > width:
                widest = axis
                width = spread
        for i in range(start, stop):
            keys[i] = points[order[i], widest]
        select(keys, order, start, stop, middle * BLOCK)
        spans.append((first, middle))
        spans.append((middle, last))
    values = np.full((count, dimensions, BLOCK), _FAR, np.float32)
    low = np.full((axes, count + SINGLES), _FAR, np.float32)
    high = np.full((axes, count + SINGLES), -_FAR, np.float32)
    for i in range(size):
        block = i // BLOCK
        for axis in range(dimensions):
            values[block, axis, i % BLOCK] = points[order[i], axis]
        for axis in range(axes):
            low[axis, block] = min(low[axis, block], points[order[i], axis])
            high[axis, block] = max(high[axis, block], points[order[i], axis])
    return order, values, low, high


@inline
def box_gaps(low: Array, high: Array, block: int, first: int) -> Vector:
    """Squared distances from one block's box to the boxes of 16 blocks from `first` on."""
    squared = filled(low, 0)
    for axis in range(len(low)):
        gap = max(max(load(low, (axis, first)) - high[axis, block], low[axis, block] - load(high, (axis, first))), 0)
        squared += gap * gap
    return squared


@inline
def points_near_box(values: Array, low: Array, high: Array, block: int, other: int, reach: Array) -> int:
    """A bit for each point of `block` that is within its own squared `reach` of the box of `other`."""
    near = 0
    for start in range(0, BLOCK, SINGLES):
        squared = filled(values, 0)
        for axis in range(len(low)):
            value = load(values, (block, axis, start))
            gap = value - min(max(value, low[axis, other]), high[axis, other])
            squared += gap * gap
        near |= bits(squared <= load(reach, (start,))) << start
    return near


@inline
def distances(values: Array, block: int, lane: int, other: int) -> tuple[Vector, Vector, Vector, Vector]:
    """Squared distances from one point to all 64 points of block `other`."""
    a = b = c = d = filled(values, 0)
    for axis in range(values.shape[1]):
        value = values[block, axis, np.uint64(lane)]
        p = load(values, (other, axis, 0)) - value
        q = load(values, (other, axis, SINGLES)) - value
        r = load(values, (other, axis, 2 * SINGLES)) - value
        s = load(values, (other, axis, 3 * SINGLES)) - value
        a = a + p * p
        b = b + q * q
        c = c + r * r
        d = d + s * s
    return a, b, c, d


@inline
def within(squared: tuple[Vector, Vector, Vector, Vector], limit: float) -> int:
    """A bit for each of the 64 distances that is at most `limit`."""
    a, b, c, d = squared
    return (
        bits(a <= limit)
        | bits(b <= limit) << SINGLES
        | bits(c <= limit) << 2 * SINGLES
        | bits(d <= limit) << 3 * SINGLES
    )
