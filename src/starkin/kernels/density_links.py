"""Exact DBSCAN in one pass over the pairs, in memory that does not depend on epsilon.

A link between two points already known to be core joins their sets at once. Any other link is stored, and since it
brings one of its ends closer to being core, at most n * min_samples are ever stored.
"""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.blocks import BLOCK, Blocks, box_gaps, distances, points_near_box, within
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, bits, lowest_bit

_ROUNDING = 2e-6  # bounds float32's error in a distance, in units of the blocks' scale
_WIDEST = 4.0  # in those units, a radius that holds every pair with room to spare


@inline
def _root(parent: Array, i: int) -> int:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@inline
def _join(parent: Array, i: int, j: int) -> None:
    i = _root(parent, i)
    j = _root(parent, j)
    parent[max(i, j)] = min(i, j)


@inline
def _squared(points: Array, i: int, j: int) -> float:
    squared = 0.0
    for axis in range(points.shape[1]):
        squared += (points[i, axis] - points[j, axis]) ** 2
    return squared


@inline
def _settled(parent: Array, counts: Array, block: int, min_samples: int) -> bool:
    """Are all of the block's points core, and in one set?"""
    for i in range(block * BLOCK, min((block + 1) * BLOCK, len(parent))):
        if counts[i] + 1 < min_samples or _root(parent, i) != _root(parent, block * BLOCK):
            return False
    return True


@kernel
def find_links(
    points: Array, blocks: Blocks, eps: float, min_samples: int, share: int, shares: int
) -> tuple[Array, Array, Array]:
    """One thread's share of the pairs: neighbour counts, sets and stored links, all by sorted position."""
    order, values, low, high, scale = blocks
    size = len(order)
    radius = min(eps / scale, _WIDEST)
    slack = _ROUNDING * (1 + radius * values.shape[1] / SINGLES)
    outer = np.float32((radius + slack) ** 2)
    inner = np.float32((radius - slack) ** 2 if radius > slack else -1)
    reach = np.full(BLOCK, outer)
    counts = np.zeros(size, np.int32)
    parent = np.arange(size, dtype=np.int32)
    links = np.empty((size * min(min_samples - 1, size), 2), np.int32)
    stored = 0
    settled = np.zeros(len(values), np.bool_)
    for block in range(share, len(values), shares):
        for first in range(block, len(values), SINGLES):
            others = bits(box_gaps(low, high, block, first) <= outer)
            while others:
                other = first + lowest_bit(others)
                others &= others - 1
                if settled[block] and settled[other] and _root(parent, block * BLOCK) == _root(parent, other * BLOCK):
                    continue
                lanes = points_near_box(values, low, high, block, other, reach)
                found = 0
                while lanes:
                    lane = lowest_bit(lanes)
                    lanes &= lanes - 1
                    squared = distances(values, block, lane, other)
                    hits = within(squared, outer)
                    if hits == 0:
                        continue
                    i = block * BLOCK + lane
                    sure = within(squared, inner)
                    while hits:
                        place = lowest_bit(hits)
                        hits &= hits - 1
                        j = other * BLOCK + place
                        if j <= i or not (sure >> place & 1 or _squared(points, order[i], order[j]) <= eps * eps):
                            continue
                        found += 1
                        if min(counts[i], counts[j]) + 1 < min_samples:
                            links[stored, 0] = i
                            links[stored, 1] = j
                            stored += 1
                        elif parent[i] != parent[j]:
                            _join(parent, i, j)
                        counts[i] += 1
                        counts[j] += 1
                if found >= BLOCK:
                    settled[block] = settled[block] or _settled(parent, counts, block, min_samples)
                    settled[other] = settled[other] or _settled(parent, counts, other, min_samples)
    return counts, parent, links[:stored]


@kernel
def label(points: Array, order: Array, core: Array, parents: Array, links: Array) -> Array:
    """Merge the threads' sets, and give each border point to its nearest core point. Labels are by input row."""
    size = len(order)
    parent = parents[0]
    for share in range(1, len(parents)):
        for i in range(size):
            _join(parent, i, parents[share, i])
    nearest = np.full(size, -1)
    least = np.full(size, np.inf)
    for link in range(len(links)):
        i = links[link, 0]
        j = links[link, 1]
        if core[i] and core[j]:
            _join(parent, i, j)
        elif core[i] or core[j]:
            border, rival = (j, i) if core[i] else (i, j)
            squared = _squared(points, order[border], order[rival])
            closer = squared < least[border]
            if squared == least[border]:  # coordinates break a tie, since row order must not
                for axis in range(points.shape[1]):
                    difference = points[order[rival], axis] - points[order[nearest[border]], axis]
                    closer = difference < 0 if difference else closer
            if closer:
                nearest[border] = rival
                least[border] = squared
    position = np.empty(size, np.int64)
    names = np.full(size, -1)
    count = 0
    for i in range(size):
        position[order[i]] = i
    for i in position:
        if core[i] and names[_root(parent, i)] < 0:
            names[_root(parent, i)] = count
            count += 1
    labels = np.full(size, -1)
    for i in range(size):
        if core[i] or nearest[i] >= 0:
            labels[order[i]] = names[_root(parent, i if core[i] else nearest[i])]
    return labels
