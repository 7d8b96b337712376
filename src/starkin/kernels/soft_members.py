"""The sums behind `chemistry/settle.py`, in which a star belongs to each of a few groups with some probability."""

from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import Model, add, agreement, rarity
from starkin.kernels.compiled import inline, kernel
from starkin.kernels.lanes import SINGLES, Vector, load, store

_LEAST_PRECISION = 1e-3  # of a group's centre, where a typical star brings 1
_MOST_OWN = 0.9  # of it may be one star's, so that a centre is left without that star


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
    seen = np.full(groups + 1, -1)
    stars, offered = [], []
    for i in range(len(labels)):
        for place in range(nearest.shape[1] + 1):
            k = labels[nearest[i, place - 1]] if place else labels[i]
            if k >= 0 and seen[k] != i:
                seen[k] = i
                stars.append(i)
                offered.append(k)
    return np.array(stars), np.array(offered)


@inline
def _precision(model: Model, i: int, sums: Array, k: int, c: int) -> Vector:
    """What a sure member brings to the centre, in the dimensions from c on. An outlier brings less."""
    variance = load(model.stars, (i, 1, c))
    offset = load(model.stars, (i, 0, c)) - load(sums, (k, 1, c)) / load(sums, (k, 0, c))
    return (model.freedom + 1) / (model.freedom * variance + offset * offset)


@kernel
def summed(model: Model, pairs: Pairs, before: Array) -> Array:
    """Each group's two rows of sums, as in `cluster_marginal.py`. Outliers are judged by the sums `before`."""
    sums = np.zeros_like(before)
    sums[:, 0] = _LEAST_PRECISION
    for i, k, probability in zip(pairs.star, pairs.group, pairs.probability):
        for c in range(0, len(model.mask), SINGLES):
            weight = _precision(model, i, before, k, c) * probability
            store(sums, (k, 0, c), load(sums, (k, 0, c)) + weight)
            store(sums, (k, 1, c), load(sums, (k, 1, c)) + weight * load(model.stars, (i, 0, c)))
    return sums


@kernel
def likeliest_components(model: Model, sums: Array) -> Array:
    """Of the field, for each group's centre."""
    mean = model.mask.copy()
    components = np.zeros(len(sums), np.int64)
    for k in range(len(sums)):
        best = -np.inf
        for component in range(len(model.axes)):
            value = model.log_shares[component] + rarity(model, sums, k, component, mean)
            if value > best:
                best = value
                components[k] = component
    return components


@kernel
def log_ratios(model: Model, pairs: Pairs, sums: Array, components: Array) -> Array:
    """For each pair, the star's density as one more of the group's other members, over its density alone."""
    width = len(model.mask)
    others = np.empty((2, 2, width), np.float32)  # without the star, and with all of it
    weights = np.empty((1, width), np.float32)
    mean = model.mask.copy()
    ratios = np.empty(len(pairs.star))
    for row, (i, k, probability) in enumerate(zip(pairs.star, pairs.group, pairs.probability)):
        for c in range(0, width, SINGLES):
            own = _precision(model, i, sums, k, c) * probability
            precision = load(sums, (k, 0, c))
            own = min(own, precision * _MOST_OWN)
            store(others, (0, 0, c), precision - own)
            store(others, (0, 1, c), load(sums, (k, 1, c)) - own * load(model.stars, (i, 0, c)))
        add(model, i, others, 0, 1, weights, 0)
        moved = rarity(model, others, 1, components[k], mean) - rarity(model, others, 0, components[k], mean)
        ratios[row] = agreement(model, i, others, 0) + moved
    return ratios
