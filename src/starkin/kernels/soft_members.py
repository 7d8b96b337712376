"""The sums behind `chemistry/settle.py`, in which a star belongs to each of a few groups with some probability."""

from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import (
    MEAN,
    VARIANCE,
    Model,
    add,
    agreement,
    best_agreement,
    centre_density,
    least_loss,
    lone_densities,
    remove,
    robust_weight,
)
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, Vector, load, store

_LEAST_PRECISION = 1e-3  # of a group's centre, where a typical star brings 1
_MOST_OWN = 0.9  # of it may be one star's, so that a centre is left without that star
_BATCH = 64  # pairs take each step together, so that the processor need not wait for one pair's last step


class Pairs(NamedTuple):
    """A row for each star in each group that it may belong to."""

    star: Array
    group: Array
    probability: Array

    def take(self, which: Array) -> Pairs:
        return Pairs(self.star[which], self.group[which], self.probability[which])


@kernel
def neighbours_groups(nearest: Array, labels: Array, groups: int) -> tuple[Array, Array]:
    """Each star, paired once with each group that holds it or one of its neighbours. A label of -1 is no group."""
    seen = np.full(groups + 1, -1)  # the star that was last offered each group, after an entry for none
    stars = np.empty(nearest.size + len(labels), np.int32)
    offered = np.empty_like(stars)
    count = 0
    for i in range(len(labels)):
        seen[0] = i
        for place in range(nearest.shape[1] + 1):
            k = labels[np.uint32(nearest[i, place - 1])] if place else labels[i]
            if seen[np.uint64(k + 1)] != i and k >= 0:
                stars[count] = i
                offered[count] = k
                count += 1
                seen[np.uint64(k + 1)] = i
    return stars[:count], offered[:count]


@kernel
def are_within_reach(model: Model, stars: Array, groups: Array, clusters: Array, least: Array) -> Array:
    """For each star and group, whether their `agreement` could be above the `least` of that group."""
    answers = np.empty(len(stars), np.bool_)
    best = 0.0
    for row, (i, k) in enumerate(zip(stars, groups)):
        if row == 0 or i != stars[row - 1]:
            best = best_agreement(model, i)
        answers[row] = best - least_loss(model, i, clusters, k) > least[k]
    return answers


@inline
def _precision(model: Model, i: int, clusters: Array, k: int, c: int) -> Vector:
    """What a sure member brings to the mean, in the dimensions from c on."""
    variance = load(model.stars, (i, VARIANCE, c))
    offset = load(model.stars, (i, MEAN, c)) - load(clusters, (k, MEAN, c))
    return robust_weight(model, offset, variance) / variance


@kernel
def summed(model: Model, pairs: Pairs, before: Array) -> Array:
    """Each group's two rows, as in `cluster_marginal.py`. Outliers are judged by the means `before`.

    With each star's probability p and precision w:  V = 1 / Σ p w,  m = V Σ p w x
    """
    precisions = np.full((len(before), len(model.mask)), _LEAST_PRECISION, np.float32)
    weighted = np.zeros_like(precisions)
    for i, k, probability in zip(pairs.star, pairs.group, pairs.probability):
        for c in range(0, len(model.mask), SINGLES):
            weight = _precision(model, i, before, k, c) * probability
            store(precisions, (k, c), load(precisions, (k, c)) + weight)
            store(weighted, (k, c), load(weighted, (k, c)) + weight * load(model.stars, (i, MEAN, c)))
    clusters = np.empty_like(before)
    for k in range(len(clusters)):
        for c in range(0, len(model.mask), SINGLES):
            store(clusters, (k, MEAN, c), load(weighted, (k, c)) / load(precisions, (k, c)))
            store(clusters, (k, VARIANCE, c), 1 / load(precisions, (k, c)))
    return clusters


def likeliest_components(model: Model, clusters: Array) -> Array:
    """Of the field, for each group's centre."""
    return lone_densities(model._replace(stars=clusters), np.zeros(len(clusters)))[2]


@kernel
def log_ratios(model: Model, pairs: Pairs, clusters: Array, components: Array) -> Array:
    """For each pair, the star's density as one more of the group's other members, over its density alone."""
    width = len(model.mask)
    others = np.empty((2 * _BATCH, 2, width), np.float32)  # groups without their star, and then with all of it
    weights = np.empty((1, width), np.float32)
    ratios = np.empty(len(pairs.star))
    for first in range(0, len(ratios), _BATCH):
        rows = range(first, min(first + _BATCH, len(ratios)))
        for row in rows:
            i = pairs.star[row]
            k = pairs.group[row]
            at = row - first
            for c in range(0, width, SINGLES):
                blur = load(clusters, (k, VARIANCE, c))
                brought = _precision(model, i, clusters, k, c) * pairs.probability[row]
                store(weights, (0, c), min(brought, _MOST_OWN / blur))
                store(others, (at, MEAN, c), load(clusters, (k, MEAN, c)))
                store(others, (at, VARIANCE, c), blur)
            remove(model, i, others, at, weights, 0)
        for row in rows:
            add(model, pairs.star[row], others, row - first, others, _BATCH + row - first, weights, 0)
        for row in rows:
            ratios[row] = agreement(model, pairs.star[row], others, row - first)
        for row in rows:
            component = components[pairs.group[row]]
            ratios[row] += centre_density(model, others, _BATCH + row - first, component)
            ratios[row] -= centre_density(model, others, row - first, component)
    return ratios
