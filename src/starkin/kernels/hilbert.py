"""Sort points in a plane along a Hilbert curve, so that each run of them fills a small box."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import kernel

_STEP_BITS = 5  # of a coordinate, that one look-up in the table covers; two look-ups make the curve
_SIDE = 1 << _STEP_BITS  # cells along the table's square
_CELLS = _SIDE * _SIDE  # in that square, and along each axis of the whole curve
_TURN_BITS = 2  # that give the curve's orientation in a square: whether it is flipped, and whether x and y are swapped
_TURNS = 1 << _TURN_BITS
_SAMPLE = 512  # values, about, that give a coordinate's middle and scale
_HALF_RANGE = _CELLS / 2 - 0.1  # in cells; a little short, so that the largest value has a cell too


def _curve_table() -> Array:
    """For each orientation and cell: its place along the curve, followed by the bits of the orientation within it."""
    turn, x, y = np.meshgrid(np.arange(_TURNS), np.arange(_SIDE), np.arange(_SIDE), indexing="ij")
    swap = turn & 1
    flip = turn >> 1
    place = np.zeros_like(turn)
    for bit in reversed(range(_STEP_BITS)):
        right = (np.where(swap, y, x) >> bit & 1) ^ flip
        up = (np.where(swap, x, y) >> bit & 1) ^ flip
        place = place << 2 | (3 * right) ^ up
        swap ^= 1 - up
        flip ^= right & (1 - up)
    return (place << _TURN_BITS | flip << 1 | swap).astype(np.int16)


_CURVE = _curve_table()


@kernel
def _cells(values: Array) -> Array:
    """Squash a heavy-tailed coordinate into cells that are finest around its mean, by d / (<|d|> + |d|)."""
    sample = values[:: len(values) // _SAMPLE + 1]
    middle = sample.mean()
    scale = 1e-300
    for value in sample:
        scale += abs(value - middle) / len(sample)
    cells = np.empty(len(values), np.uint16)
    for i in range(len(values)):
        offset = values[i] - middle
        cells[i] = int(_HALF_RANGE * (1 + offset / (scale + abs(offset))))
    return cells


@kernel
def hilbert_order(x: Array, y: Array) -> Array:
    """The indices that sort the points. A two-pass radix sort, so linear in their number."""
    column = _cells(x)
    row = _cells(y)
    coarse = np.empty_like(column)
    fine = np.empty_like(column)
    for i in range(len(x)):
        entry = _CURVE[0, column[i] >> _STEP_BITS, row[i] >> _STEP_BITS]
        coarse[i] = entry >> _TURN_BITS
        fine[i] = _CURVE[entry & (_TURNS - 1), column[i] & (_SIDE - 1), row[i] & (_SIDE - 1)] >> _TURN_BITS
    order = np.arange(len(x), dtype=np.uint32)
    spare = np.empty(len(x), np.uint32)
    for digit in (fine, coarse):
        start = np.zeros(_CELLS + 1, np.uint32)
        for value in digit:
            start[value + 1] += 1
        for value in range(_CELLS):
            start[value + 1] += start[value]
        for i in order:
            spare[start[digit[i]]] = i
            start[digit[i]] += 1
        order, spare = spare, order
    return order
