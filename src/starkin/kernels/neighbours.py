"""Each point's nearest neighbours, and their number within a radius, by the same blocks that DBSCAN uses."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.blocks import BLOCK, Blocks, box_gaps, distances, points_near_box, within
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, bits, lowest_bit, store


@inline
def _replace_worst(heaps: Array, lane: int, key: int) -> None:
    """Sift a key down a max-heap whose row ends in a zero."""
    at, size = 0, heaps.shape[1] - 1
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += heaps[lane, child + 1] > heaps[lane, child]
        if heaps[lane, child] <= key:
            break
        heaps[lane, at], at = heaps[lane, child], child
    heaps[lane, at] = key


@kernel
def fill_neighbours(blocks: Blocks, nearest: Array, first: int, last: int, most_blocks: int) -> None:
    """Fill the rows of `nearest` (n, k) for a range of blocks, in no order. Rows and entries are sorted positions.

    Exact if there are no more than `most_blocks`; otherwise only that many nearest blocks are searched.
    """
    _, values, low, high, _ = blocks
    size, k = nearest.shape
    gaps, middles = np.empty(len(values) + SINGLES, np.float32), (low + high) / np.float32(2)
    ranks = np.empty_like(gaps)
    # A key is a distance's bits, which sort as the distance does, above the neighbour's position.
    heaps, reach, found = np.zeros((BLOCK, k + 1), np.int64), np.empty(BLOCK, np.float32), np.empty(BLOCK, np.float32)
    reach_bits, found_bits = reach.view(np.int32), found.view(np.int32)
    for block in range(first, last):
        count = min(BLOCK, size - block * BLOCK)
        for lane in range(BLOCK):
            reach[lane] = 1e9 if lane < count else -1
            for place in range(k):
                heaps[lane, place] = np.int64(reach_bits[lane]) << 32
        for start in range(0, len(values), SINGLES):
            store(gaps, (start,), box_gaps(low, high, block, start))
            store(ranks, (start,), box_gaps(low, high, block, start) + 0.25 * box_gaps(middles, middles, block, start))
        for other in np.argsort(ranks[: len(values)])[:most_blocks]:
            lanes = points_near_box(values, low, high, block, other, reach) if gaps[other] < 1e9 else 0
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                squared = distances(values, block, lane, other)
                hits = within(squared, reach[lane]) & ~((other == block) << lane)
                if hits:
                    for part in range(4):
                        store(found, (part * SINGLES,), squared[part])
                while hits:
                    place = lowest_bit(hits)
                    hits &= hits - 1
                    if found[place] < reach[lane]:
                        _replace_worst(heaps, lane, np.int64(found_bits[place]) << 32 | other * BLOCK + place)
                        reach_bits[lane] = heaps[lane, 0] >> 32
        for lane in range(count):
            for place in range(k):
                nearest[block * BLOCK + lane, place] = heaps[lane, place] & 0xFFFFFFFF


@kernel
def count_neighbours(blocks: Blocks, radius: float) -> Array:
    """How many others lie within `radius` of each point, to single precision. The counts are by input row."""
    order, values, low, high, scale = blocks
    limit = np.float32((radius / scale) ** 2)
    reach = np.full(BLOCK, limit)
    counts = np.zeros(len(order), np.int64)
    for block in range(len(values)):
        for first in range(block, len(values), SINGLES):
            others = bits(box_gaps(low, high, block, first) <= limit)
            while others:
                other = first + lowest_bit(others)
                others &= others - 1
                lanes = points_near_box(values, low, high, block, other, reach)
                while lanes:
                    lane = lowest_bit(lanes)
                    lanes &= lanes - 1
                    hits = within(distances(values, block, lane, other), limit)
                    while hits:
                        i, j = block * BLOCK + lane, other * BLOCK + lowest_bit(hits)
                        hits &= hits - 1
                        if i < j:
                            counts[order[i]] += 1
                            counts[order[j]] += 1
    return counts
