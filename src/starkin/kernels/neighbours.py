"""Each point's nearest neighbours, and their number within a radius, by the same blocks that DBSCAN uses."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.blocks import BLOCK, Blocks, box_gaps, distances, points_near_box, select, within
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, bits, load, lowest_bit, store, where

_UNREACHED = 1e9  # a squared distance beyond any between points, which lie within 1 of the origin
_MIDDLES_WEIGHT = 0.25  # of the distance between two boxes' middles, beside their gap, in the order of a search


@inline
def _insert(lists: Array, lane: int, squared: float, position: int) -> None:
    """Into a point's sorted list of squared distances, lists[lane, 0, 1:], and of positions, lists[lane, 1, 1:].

    Each place keeps its entry, takes the new one, or takes the one before it. Place 0 is below every distance.
    """
    for start in range(lists.shape[2] - SINGLES, 0, -SINGLES):
        before = load(lists, (lane, 0, start - 1))
        own = load(lists, (lane, 0, start))
        moved = where(before <= squared, position, load(lists, (lane, 1, start - 1)))
        store(lists, (lane, 1, start), where(own <= squared, load(lists, (lane, 1, start)), moved))
        store(lists, (lane, 0, start), min(max(before, squared), own))


@kernel
def _least(keys: Array, count: int) -> Array:
    """The places of so many least keys, in order. The keys are moved about."""
    places = np.arange(len(keys))
    if count < len(keys):
        select(keys, places, 0, len(keys), count)
    return places[np.argsort(keys[:count])]


@kernel
def fill_neighbours(blocks: Blocks, nearest: Array, first: int, last: int, most_blocks: int) -> None:
    """Fill the rows of `nearest` (n, k) for a range of blocks, nearest first. Rows and entries are sorted positions.

    Exact if there are no more than `most_blocks`; otherwise only that many nearest blocks are searched. Positions pass
    through float32, so n is below 2²⁴.
    """
    _, values, low, high, _ = blocks
    size, k = nearest.shape
    middles = (low + high) / np.float32(2)
    ranks = np.empty(len(values) + SINGLES, np.float32)
    lists = np.empty((BLOCK, 2, 1 + -(-k // SINGLES) * SINGLES), np.float32)
    reach = np.empty(BLOCK, np.float32)  # the squared distance to each point's last neighbour so far
    found = np.empty(BLOCK, np.float32)
    for block in range(first, last):
        count = min(BLOCK, size - block * BLOCK)
        lists[:] = _UNREACHED
        lists[:, 0, 0] = -1
        reach[:count] = _UNREACHED
        reach[count:] = -1
        for start in range(0, len(values), SINGLES):
            between_middles = box_gaps(middles, middles, block, start)
            store(ranks, (start,), box_gaps(low, high, block, start) + _MIDDLES_WEIGHT * between_middles)
        for other in _least(ranks[: len(values)], most_blocks):
            lanes = points_near_box(values, low, high, block, other, reach)
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                squared = distances(values, block, lane, other)
                hits = within(squared, reach[lane]) & ~((other == block) << lane)
                if not hits:
                    continue
                for part in range(len(squared)):
                    store(found, (part * SINGLES,), squared[part])
                while hits:
                    place = lowest_bit(hits)
                    hits &= hits - 1
                    _insert(lists, lane, found[place], other * BLOCK + place)
                reach[lane] = lists[lane, 0, k]
        for lane in range(count):
            for place in range(k):
                nearest[block * BLOCK + lane, place] = lists[lane, 1, place + 1]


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
                        i = block * BLOCK + lane
                        j = other * BLOCK + lowest_bit(hits)
                        hits &= hits - 1
                        if i < j:
                            counts[order[i]] += 1
                            counts[order[j]] += 1
    return counts
