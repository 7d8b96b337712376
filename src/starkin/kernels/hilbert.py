"""Sort points in a plane along a Hilbert curve, so that each run of them fills a small box."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import kernel

_BITS = 10


def _curve_table() -> Array:
    """For each of 4 orientations and 32 x 32 cells: four times the place along the curve, plus the next orientation."""
    state, x, y = np.meshgrid(np.arange(4), np.arange(32), np.arange(32), indexing="ij")
    swap, flip, place = state & 1, state >> 1, np.zeros_like(state)
    for bit in range(4, -1, -1):
        right, up = (np.where(swap, y, x) >> bit & 1) ^ flip, (np.where(swap, x, y) >> bit & 1) ^ flip
        place = place << 2 | (3 * right) ^ up
        swap, flip = swap ^ (1 - up), flip ^ (right & (1 - up))
    return (place << 2 | flip << 1 | swap).astype(np.int16)


_CURVE = _curve_table()


@kernel
def _cells(values: Array) -> Array:
    """Squash a heavy-tailed coordinate into 1,024 cells, finest around its mean."""
    sample = values[:: len(values) // 512 + 1]
    middle = sample.mean()
    scale = 1e-300
    for value in sample:
        scale += abs(value - middle) / len(sample)
    cells = np.empty(len(values), np.uint16)
    for i in range(len(values)):
        offset = values[i] - middle
        cells[i] = int(511.9 * (1 + offset / (scale + abs(offset))))
    return cells


@kernel
def hilbert_order(x: Array, y: Array) -> Array:
    """The indices that sort the points. A two-pass radix sort, so linear in their number."""
    column, row = _cells(x), _cells(y)
    coarse, fine = np.empty_like(column), np.empty_like(column)
    for i in range(len(x)):
        entry = _CURVE[0, column[i] >> 5, row[i] >> 5]
        coarse[i], fine[i] = entry >> 2, _CURVE[entry & 3, column[i] & 31, row[i] & 31] >> 2
    order, spare = np.arange(len(x), dtype=np.uint32), np.empty(len(x), np.uint32)
    for digit in (fine, coarse):
        start = np.zeros((1 << _BITS) + 1, np.uint32)
        for value in digit:
            start[value + 1] += 1
        for value in range(1 << _BITS):
            start[value + 1] += start[value]
        for i in order:
            spare[start[digit[i]]] = i
            start[digit[i]] += 1
        order, spare = spare, order
    return order
