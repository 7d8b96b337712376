"""The likelihood that stars share one centre, with that centre integrated out.

It is the product of two factors: how well the stars agree, given each one's errors; and how common their mean is,
under a mixture of Gaussians for the centres. Chemistry comes in units of a typical star's errors, padded to whole
vectors. A cluster is two rows of sums: its stars' precisions, and their values weighted by those.
"""

from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, filled, load, log, store, total


class Model(NamedTuple):
    stars: Array  # (n, 2, width): values, and variances
    alone: Array  # each star's log density as the only one of its cluster
    axes: Array  # (components, dimensions + 2, width): each one's principal axes, its mean along them, its variances
    log_shares: Array
    mask: Array  # 1 for real dimensions
    freedom: float  # errors follow Student's t with this many degrees
    log_height: float  # of that distribution over a Gaussian, summed over the dimensions


@inline
def rarity(model: Model, sums: Array, k: int, component: int, mean: Array) -> float:
    """The log density of cluster k's mean under one component. `mean` is scratch space."""
    axes, mask = model.axes, model.mask
    dimensions, blur, summed = axes.shape[1] - 2, filled(mask, 0), filled(mask, 0)
    for c in range(0, len(mask), SINGLES):
        store(mean, (c,), load(sums, (k, 1, c)) / load(sums, (k, 0, c)))
        blur += load(sums, (k, 0, c)) * load(mask, (c,))
    variance = dimensions / total(blur)
    for c in range(0, len(mask), SINGLES):
        even, odd = load(axes, (component, dimensions, c)), filled(mask, 0)
        for j in range(0, dimensions - 1, 2):
            even -= load(axes, (component, j, c)) * mean[j]
            odd -= load(axes, (component, j + 1, c)) * mean[j + 1]
        offset = even + odd - load(axes, (component, dimensions - 1, c)) * (mean[dimensions - 1] * (dimensions % 2))
        spread = load(axes, (component, dimensions + 1, c)) + variance
        summed += (offset * offset / spread + log(spread)) * load(mask, (c,))
    return -0.5 * total(summed)


@kernel
def mixed_rarity(model: Model, sums: Array, k: int, mean: Array, draw: float) -> tuple[float, int]:
    """The log density under the whole mixture, and a component drawn from its shares by a uniform number."""
    best, summed, chosen = -np.inf, 0.0, 0
    for component in range(len(model.axes)):
        value = model.log_shares[component] + rarity(model, sums, k, component, mean)
        if value > best - 12:
            share = np.exp(min(value - best, 0))
            summed, best = summed * np.exp(min(best - value, 0)) + share, max(best, value)
            chance = share / summed
            chosen, draw = (component, draw / chance) if draw < chance else (chosen, (draw - chance) / (1 - chance))
    return best + np.log(summed), chosen


@inline
def agreement(model: Model, i: int, sums: Array, k: int) -> float:
    """The log density of star i about cluster k's mean, over its density alone."""
    stars, summed = model.stars, filled(model.mask, 0)
    for c in range(0, len(model.mask), SINGLES):
        variance = 1 / load(sums, (k, 0, c))
        offset = load(stars, (i, 0, c)) - load(sums, (k, 1, c)) * variance
        variance += load(stars, (i, 1, c))
        tail = log(1 + offset * offset / (variance * model.freedom))
        summed += (log(variance) + tail * (model.freedom + 1)) * load(model.mask, (c,))
    return model.log_height - 0.5 * total(summed) - model.alone[i]


@inline
def begin(model: Model, i: int, sums: Array, k: int, weights: Array, row: int) -> None:
    """Make cluster k of star i alone, and put the precisions that it brought in weights[row]."""
    for c in range(0, len(model.mask), SINGLES):
        weight = 1 / load(model.stars, (i, 1, c))
        store(weights, (row, c), weight)
        store(sums, (k, 0, c), weight)
        store(sums, (k, 1, c), weight * load(model.stars, (i, 0, c)))


@inline
def add(model: Model, i: int, sums: Array, k: int, result: int, weights: Array, row: int) -> None:
    """Write cluster k plus star i to `result`. An outlying element counts less, as Student's t asks."""
    for c in range(0, len(model.mask), SINGLES):
        precision, weighted = load(sums, (k, 0, c)), load(sums, (k, 1, c))
        value, variance = load(model.stars, (i, 0, c)), load(model.stars, (i, 1, c))
        offset = value - weighted / precision
        weight = (model.freedom + 1) / (model.freedom + offset * offset / (variance + 1 / precision)) / variance
        store(weights, (row, c), weight)
        store(sums, (result, 0, c), precision + weight)
        store(sums, (result, 1, c), weighted + weight * value)


@kernel
def pool(model: Model, members: Array, sums: Array, k: int, weights: Array, mean: Array) -> float:
    """Sum the stars into cluster k. Returns the log ratio of their likelihood together to that each alone."""
    begin(model, members[0], sums, k, weights, members[0])
    ratio = -model.alone[members[0]]
    for i in members[1:]:
        ratio += agreement(model, i, sums, k)
        add(model, i, sums, k, k, weights, i)
    return ratio + mixed_rarity(model, sums, k, mean, 0.0)[0]


@kernel
def lone_densities(model: Model, draws: Array) -> tuple[Array, Array]:
    """Each star's log density as a cluster of one, and a component drawn for it."""
    width = len(model.mask)
    sums, weights, mean = np.empty((1, 2, width), np.float32), np.empty((1, width), np.float32), model.mask.copy()
    densities, components = np.empty(len(draws), np.float32), np.empty(len(draws), np.int32)
    for i in range(len(draws)):
        begin(model, i, sums, 0, weights, 0)
        densities[i], components[i] = mixed_rarity(model, sums, 0, mean, draws[i])
    return densities, components


@kernel
def group_ratios(model: Model, members: Array, edges: Array) -> Array:
    """`pool` for each of the groups members[edges[g] : edges[g + 1]]."""
    width, ratios = len(model.mask), np.empty(len(edges) - 1)
    sums, weights = np.empty((1, 2, width), np.float32), np.empty((len(model.stars), width), np.float32)
    for g in range(len(ratios)):
        ratios[g] = pool(model, members[edges[g] : edges[g + 1]], sums, 0, weights, model.mask.copy())
    return ratios


@kernel
def sibling_ratios(model: Model, members: Array) -> Array:
    """For every star, the log ratio of its likelihood as one more of these members to that as a stranger."""
    width, ratios, mean = len(model.mask), np.empty(len(model.stars)), model.mask.copy()
    sums, weights = np.empty((2, 2, width), np.float32), np.empty((len(model.stars), width), np.float32)
    pool(model, members, sums, 0, weights, mean)
    before = mixed_rarity(model, sums, 0, mean, 0.0)[0]
    for i in range(len(ratios)):
        add(model, i, sums, 0, 1, weights, 0)
        ratios[i] = agreement(model, i, sums, 0) + mixed_rarity(model, sums, 1, mean, 0.0)[0] - before
    return ratios
