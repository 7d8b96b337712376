"""Take the sampler's noise out of its groups, by iterating each star's probabilities until they agree with the rest.

A star's odds of being in a group of n other members, against being one of the N stars that are in none, are

    odds = (n + 1) (n / (n + 1)) ^ slope / N · p(star | the other members) / p(star | alone)

These are the sampler's own odds, with the other stars' probabilities in place of one draw of them (Asuncion et al.
2009). Chains that have found the same group thus end with the same members.
"""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import Model
from starkin.kernels.soft_members import Pairs, likeliest_components, log_ratios, neighbours_groups, summed

_ROUNDS = 4  # after each, stars are offered their neighbours' groups anew
_STEPS = 8  # in a round
_NEGLIGIBLE = 0.003  # a pair with a lower probability is dropped for the rest of its round
_LEAST_ALONE = 0.05  # of the stars are taken to be in no group
_MOST_LOG_RATIO = 300.0  # whose exponential can still be summed


def _with_neighbours_groups(pairs: Pairs, nearest: Array, groups: int) -> Pairs:
    labels = np.full(len(nearest), -1)
    members = pairs.take(pairs.probability >= 0.5)
    labels[members.star] = members.group
    star, group = neighbours_groups(nearest, labels, groups)
    keys, rows = np.unique(np.r_[pairs.star * groups + pairs.group, star * groups + group], return_inverse=True)
    probability = np.bincount(rows[: len(pairs.star)], pairs.probability, len(keys))
    return Pairs(keys // groups, keys % groups, probability)


def _probabilities(pairs: Pairs, ratios: Array, slope: float, stars: int) -> Array:
    sizes = np.bincount(pairs.group, pairs.probability)
    others = np.maximum(sizes[pairs.group] - pairs.probability, 0)
    alone = max(stars - sizes.sum(), _LEAST_ALONE * stars)
    odds = (others + 1) * (others / (others + 1)) ** slope / alone * np.exp(np.minimum(ratios, _MOST_LOG_RATIO))
    return odds / (1 + np.bincount(pairs.star, odds)[pairs.star])


def _first_sums(model: Model, pairs: Pairs, groups: int) -> Array:
    """About each group's plain mean."""
    sums = np.ones((groups, 2, len(model.mask)), np.float32)
    sums[:, 0] = np.bincount(pairs.group, pairs.probability, groups)[:, None] + 1e-9
    for axis, values in enumerate(model.stars[pairs.star, 0].T):
        sums[:, 1, axis] = np.bincount(pairs.group, pairs.probability * values, groups)
    return sums


def settled(model: Model, nearest: Array, pairs: Pairs, slope: float) -> Pairs:
    """`slope` is that of the law of sizes, and `nearest` are each star's neighbours."""
    if not len(pairs.star):
        return pairs
    groups = pairs.group.max() + 1
    sums = _first_sums(model, pairs, groups)
    for _ in range(_ROUNDS):
        pairs = _with_neighbours_groups(pairs, nearest, groups)
        components = likeliest_components(model, sums)
        for _ in range(_STEPS):
            sums = summed(model, pairs, sums)
            probability = _probabilities(pairs, log_ratios(model, pairs, sums, components), slope, len(nearest))
            pairs = pairs._replace(probability=probability).take(probability > _NEGLIGIBLE)
            if not len(pairs.star):
                return pairs
    return pairs
