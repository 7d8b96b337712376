"""A collapsed Gibbs sampler over partitions of the stars, in which a star may join its neighbours' clusters.

A partition's prior is a product over its clusters, of exp(log_sizes[n]) for one of n stars; log_sizes[1] is 0.
Against being alone, star i's odds of being in a cluster of n others are then (Neal 2000, algorithm 3)

    log odds = log_sizes[n + 1] - log_sizes[n] + agreement + centre density with the star - centre density without it
"""

from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import (
    Model,
    add,
    agreement,
    begin,
    best_agreement,
    centre_density,
    least_loss,
    mixed_density,
    remove,
)
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, exp, load, lowest_bit, store

_NEGLIGIBLE = 7.0  # a choice this far below another in log odds, one in a thousand, is not worked out in full
_REDRAWN = 0.2  # of the clusters draw their component of the field anew in a sweep, since that is costly
_LEAST_LOG = -20.0  # that `lanes.exp` takes
_ALONE = -1  # the choice of no cluster


class State(NamedTuple):
    """A partition of n stars. Each cluster has one of n slots."""

    labels: Array  # each star's slot
    names: Array  # of each slot: a number that no earlier cluster had; then the last one given out
    components: Array  # of the field, for each slot
    clusters: Array  # (n, 2, width), as in `cluster_marginal.py`
    weights: Array  # (n, width): the precisions that each star brought


class _Tally(NamedTuple):
    """What one sweep keeps at hand."""

    counts: Array  # of stars, in each slot
    densities: Array  # each slot's `centre_density`; NaN until it is needed
    log_growth: Array  # log_sizes[n + 1] - log_sizes[n]


class _Scratch(NamedTuple):
    """For one star's choice."""

    offers: Array  # slots
    log_odds: Array
    joined: Array  # each of those clusters, were the star in it
    weights: Array  # one row, which is not read


@inline
def rename(names: Array, k: int) -> None:
    names[-1] += 1
    names[k] = names[-1]


@kernel
def by_cluster(labels: Array) -> tuple[Array, Array]:
    """The stars sorted by cluster, and where each cluster's begin."""
    edges = np.zeros(len(labels) + 2, np.int64)
    members = np.empty(len(labels), np.int64)
    for k in labels:
        edges[k + 2] += 1
    for k in range(len(labels)):
        edges[k + 2] += edges[k + 1]
    for i in range(len(labels)):
        members[edges[labels[i] + 1]] = i
        edges[labels[i] + 1] += 1
    return members, edges[:-1]


@kernel
def _summed_afresh(model: Model, state: State, draws: Array) -> Array:
    """Make each cluster anew from its stars, so that rounding does not pile up. Returns each slot's count."""
    counts = np.zeros(len(state.labels), np.int32)
    for i, k in enumerate(state.labels):
        if counts[k]:
            add(model, i, state.clusters, k, state.clusters, k, state.weights, i)
        else:
            begin(model, i, state.clusters, k, state.weights, i)
        counts[k] += 1
    logs = np.empty(len(model.axes))
    for k in range(len(counts)):
        if counts[k] > 1 and draws[k] < _REDRAWN:
            state.components[k] = mixed_density(model, state.clusters, k, draws[k] / _REDRAWN, logs)[1]
    return counts


@inline
def _neighbours_clusters(labels: Array, nearest: Array, i: int, seen: Array, offers: Array) -> int:
    """Put star i's neighbours' clusters in `offers`. Returns a bit for the first place of each, but for its own."""
    firsts = 0
    seen[np.uint32(labels[i])] = i
    for place in range(nearest.shape[1]):
        k = np.uint32(labels[np.uint32(nearest[i, place])])
        offers[place] = k
        firsts |= (seen[k] != i) << place
        seen[k] = i
    return firsts


@inline
def _keep(offers: Array, places: int) -> int:
    """Move the offers at these bits to the front. Returns their number."""
    count = 0
    while places:
        offers[np.uint64(count)] = offers[np.uint64(lowest_bit(places))]
        count += 1
        places &= places - 1
    return count


@inline
def _drawn(log_odds: Array, count: int, draw: float) -> int:
    """The place of one of the first `count` choices, by their odds. `log_odds` is left as the odds."""
    best = log_odds[0]
    for place in range(1, count):
        best = max(best, log_odds[place])
    for start in range(0, count, SINGLES):
        store(log_odds, (start,), exp(min(max(load(log_odds, (start,)) - best, _LEAST_LOG), 0)))
    summed = np.float32(0)
    for place in range(count):
        summed += log_odds[place]
    left = draw * summed
    chosen = 0
    for place in range(count - 1):
        left -= log_odds[place]
        chosen += left >= 0
    return chosen


@inline
def _worth_offering(model: Model, state: State, tally: _Tally, i: int, offers: Array, count: int, least: float) -> int:
    """A bit for each of the first `count` offers whose log odds could be above the `least`. Most fail on this bound."""
    least -= best_agreement(model, i)
    places = 0
    for place in range(count):
        k = offers[place]
        most = tally.log_growth[np.uint32(tally.counts[k])] - least_loss(model, i, state.clusters, k)
        places |= (most > least) << place
    return places


@inline
def _fill_log_odds(model: Model, state: State, tally: _Tally, i: int, scratch: _Scratch, count: int) -> None:
    """Star i's, for the first `count` offers and then for being alone.

    Each term has a loop of its own, so that the processor can work on several offers at once.
    """
    offers, log_odds, joined, weights = scratch
    for place in range(count):
        add(model, i, state.clusters, offers[place], joined, place, weights, 0)
    for place in range(count):
        k = offers[place]
        if np.isnan(tally.densities[k]):
            tally.densities[k] = centre_density(model, state.clusters, k, state.components[k])
        log_prior = tally.log_growth[np.uint32(tally.counts[k])]
        log_odds[place] = log_prior + agreement(model, i, state.clusters, k) - tally.densities[k]
    for place in range(count):
        log_odds[place] += centre_density(model, joined, place, state.components[offers[place]])
    log_odds[count] = 0


@kernel
def move_stars(model: Model, state: State, nearest: Array, log_sizes: Array, lone: Array, draws: Array) -> None:
    """Offer each star in turn the clusters of its `nearest` (n, at most 62), or one of its own.

    `lone` is each star's component when it is alone, and `draws` (2, n) are uniform numbers.
    """
    labels, names, components, clusters, weights = state
    counts = _summed_afresh(model, state, draws[1])
    tally = _Tally(counts, np.full(len(labels), np.nan, np.float32), log_sizes[1:] - log_sizes[:-1])
    empty_slots = [np.int64(k) for k in range(len(counts)) if counts[k] == 0]
    seen = np.full(len(labels), -1, np.int32)
    offers = np.empty(nearest.shape[1] + 1, np.uint32)
    log_odds = np.zeros(len(offers) + SINGLES, np.float32)
    joined = np.empty((len(offers), 2, len(model.mask)), np.float32)
    scratch = _Scratch(offers, log_odds, joined, np.empty((1, len(model.mask)), np.float32))

    for i in range(len(labels)):
        # Take the star out of its cluster.
        own = np.uint32(labels[i])
        counts[own] -= 1
        staying = -np.inf  # the log odds of going back, but for the centre's density
        if counts[own]:
            remove(model, i, clusters, own, weights, i)
            tally.densities[own] = np.nan
            staying = tally.log_growth[counts[own]] + agreement(model, i, clusters, own)

        # Choose among those that it might join.
        count = _keep(offers, _neighbours_clusters(labels, nearest, i, seen, offers))
        rivals = _worth_offering(model, state, tally, i, offers, count, max(staying, 0.0) - _NEGLIGIBLE)
        choice = np.int64(own)
        if rivals or staying < _NEGLIGIBLE:
            offers[count] = own
            count = _keep(offers, rivals | (staying > -_NEGLIGIBLE) << count)
            _fill_log_odds(model, state, tally, i, scratch, count)
            place = _drawn(log_odds, count + 1, draws[0, i]) if count else 0
            choice = np.int64(offers[place]) if place < count else _ALONE

        # Put it there. A star that was alone keeps its slot, or gives it up.
        if choice == _ALONE:
            choice = np.int64(own)
            if counts[own]:
                choice = empty_slots.pop()
                rename(names, choice)
            begin(model, i, clusters, choice, weights, i)
            components[choice] = lone[i]
        else:
            add(model, i, clusters, choice, clusters, choice, weights, i)
            if counts[own] == 0:
                empty_slots.append(np.int64(own))
        labels[i] = choice
        counts[choice] += 1
        tally.densities[choice] = np.nan
