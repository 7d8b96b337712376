"""A collapsed Gibbs sampler over partitions of the stars, in which a star may join its neighbours' clusters.

A partition's prior is a product over its clusters, of exp(log_sizes[n]) for one of n stars; log_sizes[1] is 0.
Single moves cannot mend a large cluster that has formed in two halves, so whole clusters are also split and merged,
by sequential allocation (Dahl 2003).
"""

from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import Model, add, agreement, begin, mixed_rarity, pool, rarity
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, load, store

_NEGLIGIBLE = 7.0  # a choice this far below another in log odds is not worked out in full


class State(NamedTuple):
    labels: Array  # each star's cluster, a slot below n
    names: Array  # of each slot: a number that no earlier cluster had, then the last one given out
    components: Array  # of each slot
    sums: Array  # (n + 3, 2, width); the last three are scratch
    weights: Array  # (n + 1, width): the precisions that each star brought; the last is scratch


@inline
def _rename(names: Array, k: int) -> None:
    names[-1] += 1
    names[k] = names[-1]


@inline
def _remove(model: Model, state: State, i: int, k: int) -> None:
    for c in range(0, len(model.mask), SINGLES):
        weight = load(state.weights, (i, c))
        store(state.sums, (k, 0, c), max(load(state.sums, (k, 0, c)) - weight, 1e-6))
        store(state.sums, (k, 1, c), load(state.sums, (k, 1, c)) - weight * load(model.stars, (i, 0, c)))


@kernel
def by_cluster(labels: Array) -> tuple[Array, Array]:
    """The stars sorted by cluster, and where each cluster's begin."""
    edges, members = np.zeros(len(labels) + 2, np.int64), np.empty(len(labels), np.int64)
    for k in labels:
        edges[k + 2] += 1
    for k in range(len(labels)):
        edges[k + 2] += edges[k + 1]
    for i in range(len(labels)):
        members[edges[labels[i] + 1]] = i
        edges[labels[i] + 1] += 1
    return members, edges[:-1]


@kernel
def move_stars(model: Model, state: State, nearest: Array, log_sizes: Array, lone: Array, draws: Array) -> None:
    """Offer each star in turn its neighbours' clusters, or one of its own. `lone` is its component when alone."""
    labels, names, components, sums, weights = state
    size, mean = len(labels), model.mask.copy()
    members, edges = by_cluster(labels)
    counts, rarities = np.empty(size, np.int32), np.empty(size, np.float32)
    free, unused = np.empty(size, np.int32), 0
    for k in range(size):  # summing afresh keeps rounding from piling up
        counts[k] = edges[k + 1] - edges[k]
        if counts[k] == 0:
            free[unused], unused = k, unused + 1
            continue
        first = members[edges[k]]
        begin(model, first, sums, k, weights, first)
        for at in range(edges[k] + 1, edges[k + 1]):
            add(model, members[at], sums, k, k, weights, members[at])
        if counts[k] > 1 and draws[1, k] < 0.2:
            components[k] = mixed_rarity(model, sums, k, mean, draws[1, k] / 0.2)[1]
        rarities[k] = rarity(model, sums, k, components[k], mean)

    seen = np.full(size, -1, np.int32)
    offers, odds = np.empty(nearest.shape[1] + 1, np.int32), np.empty(nearest.shape[1] + 1)
    for i in range(size):
        own = labels[i]
        counts[own] -= 1
        if counts[own]:
            _remove(model, state, i, own)
            rarities[own] = rarity(model, sums, own, components[own], mean)
        offered, best = 0, 0.0
        for place in range(nearest.shape[1] + 1):
            k = labels[np.uint32(nearest[i, place - 1])] if place else own
            if seen[k] == i or counts[k] == 0:
                continue
            seen[k] = i
            value = log_sizes[counts[k] + 1] - log_sizes[counts[k]] + agreement(model, i, sums, k)
            if value > best - _NEGLIGIBLE:
                add(model, i, sums, k, size, weights, size)
                value += rarity(model, sums, size, components[k], mean) - rarities[k]
                if value > best - _NEGLIGIBLE:
                    offers[offered], odds[offered], offered, best = k, value, offered + 1, max(best, value)
        summed = np.exp(-best)
        for place in range(offered):
            odds[place] = np.exp(odds[place] - best)
            summed += odds[place]
        k, left = -1, draws[0, i] * summed
        for place in range(offered):
            left -= odds[place]
            if left < 0:
                k = offers[place]
                break
        if k >= 0:
            add(model, i, sums, k, k, weights, i)
            if counts[own] == 0:
                free[unused], unused = own, unused + 1
        else:
            k = own
            if counts[own]:
                k, unused = free[unused - 1], unused - 1
                _rename(names, k)
            begin(model, i, sums, k, weights, i)
            components[k] = lone[i]
        labels[i], counts[k] = k, counts[k] + 1
        rarities[k] = rarity(model, sums, k, components[k], mean)


@kernel
def split_and_merge(model: Model, state: State, pairs: Array, log_sizes: Array, draws: Array) -> None:
    """For each pair of stars, propose to split their cluster between them, or to merge their two."""
    labels, names, components, sums, weights = state
    size, mean = len(labels), model.mask.copy()
    members, edges = by_cluster(labels)
    touched, stars, side = np.zeros(size, np.bool_), np.empty(size, np.int64), np.empty(size, np.bool_)
    spare, turn = 0, 0
    for i, j in pairs:
        a, b, count = labels[i], labels[j], 2
        both = edges[a + 1] - edges[a] + (edges[b + 1] - edges[b]) * (a != b)
        turn = (turn + 1) % len(draws)
        # Large clusters are picked more often and cost more, so they are tried less.
        if touched[a] or touched[b] or both < 6 or draws[turn] * both > 20:
            continue
        stars[0], stars[1], side[0], side[1] = i, j, False, True
        for which in range(1 + (a != b)):
            k = b if which else a
            for star in members[edges[k] : edges[k + 1]]:
                if star != i and star != j:
                    turn = (turn + 1) % len(draws)
                    swap = 2 + int(draws[turn] * (count - 1))
                    stars[count], count = stars[swap], count + 1
                    stars[swap] = star
        begin(model, i, sums, size + 1, weights, size)
        begin(model, j, sums, size + 2, weights, size)
        firsts, proposal, apart = 1, 0.0, -model.alone[i] - model.alone[j]
        for at in range(2, count):
            star, turn = stars[at], (turn + 1) % len(draws)
            first, second = agreement(model, star, sums, size + 1), agreement(model, star, sums, size + 2)
            chance = 1 / (1 + firsts / (at - firsts) * np.exp(min(max(first - second, -30), 30)))
            side[at] = draws[turn] < chance if a == b else labels[star] == b
            proposal += np.log(chance if side[at] else 1 - chance + 1e-15)
            apart += second if side[at] else first
            add(model, star, sums, size + 1 + side[at], size + 1 + side[at], weights, size)
            firsts += not side[at]
        turn = (turn + 1) % len(draws)
        first, first_component = mixed_rarity(model, sums, size + 1, mean, draws[turn - 1])
        second, second_component = mixed_rarity(model, sums, size + 2, mean, draws[turn - 2])
        apart += first + second + log_sizes[firsts] + log_sizes[count - firsts] - proposal
        together = pool(model, stars[:count], sums, size, weights, mean) + log_sizes[count]
        if np.log(draws[turn]) > (apart - together if a == b else together - apart):
            continue
        larger_second = 2 * firsts < count  # the larger part keeps its name
        if a == b:
            while edges[spare + 1] > edges[spare] or touched[spare]:
                spare += 1
            _rename(names, spare)
            a, b = (spare, a) if larger_second else (a, spare)
            components[a], components[b] = first_component, second_component
            touched[a] = touched[b] = True
        else:
            touched[a] = touched[b] = True
            a = b = b if larger_second else a
        for at in range(count):
            labels[stars[at]] = b if side[at] else a
