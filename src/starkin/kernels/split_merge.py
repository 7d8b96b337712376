"""Moves that split and merge whole clusters, since single moves cannot mend a large one that has formed in two halves.

Two stars are the anchors of two parts. The others are allocated in a random order, each by how well it agrees with
the parts so far (sequential allocation: Dahl 2003). If q is the chance of that allocation, Metropolis and Hastings
accept a split with the chance min(1, R), and a merger with min(1, 1 / R), where

    R = posterior(apart) / (posterior(together) · q)
"""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import Model, add, agreement, begin, mixed_density, pool
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.gibbs import State, by_cluster, rename

_FEWEST = 6  # stars in a proposal; single moves mend smaller clusters
_ALWAYS_TRIED = 20  # stars. A larger cluster is picked more often and costs more, so it is tried less in proportion.
_MOST_LOG_ODDS = 30.0  # for either part, so that no allocation is impossible
_TOGETHER = 2  # the row of both parts in one, after each part's own


@inline
def _gather(members: Array, stars: Array, count: int, rng: np.random.Generator) -> int:
    """Shuffle the members in among stars[2:count], but for the two anchors before those. Returns the new count."""
    for star in members:
        if star != stars[0] and star != stars[1]:
            place = 2 + int(rng.random() * (count - 1))
            stars[count] = stars[place]
            stars[place] = star
            count += 1
    return count


@kernel
def _allocate(model: Model, stars: Array, sides: Array, draws: Array, parts: Array) -> tuple[float, int]:
    """Add the stars to the two `parts`, as `sides` has them or, if there are `draws`, by chance.

    Returns the log of the stars' agreements over q, and the size of the second part.
    """
    weights = np.empty((1, len(model.mask)), np.float32)
    begin(model, stars[0], parts, 0, weights, 0)
    begin(model, stars[1], parts, 1, weights, 0)
    log_ratio = -model.alone[stars[0]] - model.alone[stars[1]]
    seconds = 1
    for at in range(2, len(stars)):
        first = agreement(model, stars[at], parts, 0)
        second = agreement(model, stars[at], parts, 1)
        odds_of_first = (at - seconds) / seconds * np.exp(min(max(first - second, -_MOST_LOG_ODDS), _MOST_LOG_ODDS))
        if len(draws):
            sides[at] = draws[at] * (1 + odds_of_first) < 1
        chance = (1 if sides[at] else odds_of_first) / (1 + odds_of_first)
        log_ratio += (second if sides[at] else first) - np.log(chance)
        add(model, stars[at], parts, sides[at], parts, sides[at], weights, 0)
        seconds += sides[at]
    return log_ratio, seconds


@kernel
def split_and_merge(model: Model, state: State, anchors: Array, log_sizes: Array, rng: np.random.Generator) -> None:
    """For each pair of `anchors`, propose to split their cluster between them, or to merge their two."""
    labels, names, components, _, _ = state
    members, edges = by_cluster(labels)
    counts = edges[1:] - edges[:-1]
    empty_slots = list(np.flatnonzero(counts == 0))
    is_changed = np.zeros(len(labels), np.bool_)  # and so no longer as `members` has it
    stars = np.empty(len(labels), np.int64)
    sides = np.empty(len(labels), np.int64)
    parts = np.empty((3, 2, len(model.mask)), np.float32)
    logs = np.empty(len(model.axes))

    for pair in anchors:
        first = labels[pair[0]]
        second = labels[pair[1]]
        is_split = first == second
        size = counts[first] + (0 if is_split else counts[second])
        if is_changed[first] or is_changed[second] or size < _FEWEST or rng.random() * size > _ALWAYS_TRIED:
            continue
        stars[0] = pair[0]
        stars[1] = pair[1]
        gathered = _gather(members[edges[first] : edges[first + 1]], stars, 2, rng)
        if not is_split:
            _gather(members[edges[second] : edges[second + 1]], stars, gathered, rng)
        for at in range(size):
            sides[at] = at > 0 and labels[stars[at]] == second

        apart, seconds = _allocate(model, stars[:size], sides, rng.random(size if is_split else 0), parts)
        first_density, first_component = mixed_density(model, parts, 0, rng.random(), logs)
        second_density, second_component = mixed_density(model, parts, 1, rng.random(), logs)
        apart += first_density + second_density + log_sizes[size - seconds] + log_sizes[seconds]
        together = pool(model, stars[:size], parts, _TOGETHER) + log_sizes[size]
        if np.log(rng.random()) > (apart - together if is_split else together - apart):
            continue

        # The larger part keeps its slot, and so its name.
        is_second_larger = 2 * seconds > size
        is_changed[first] = True
        is_changed[second] = True
        if is_split:
            slot = empty_slots.pop()
            rename(names, slot)
            is_changed[slot] = True
            first = slot if is_second_larger else first
            second = second if is_second_larger else slot
            components[first] = first_component
            components[second] = second_component
        else:
            first = second = second if is_second_larger else first
        for at in range(size):
            labels[stars[at]] = second if sides[at] else first
