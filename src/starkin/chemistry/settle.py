"""Take the sampler's noise out of its groups, by iterating each star's probabilities until they agree with the rest.

A star's odds of being in a group of n other members, against being one of the N stars that are in none, are

    odds = (n + 1) (n / (n + 1)) ^ slope / N · p(star | the other members) / p(star | alone)

These are the sampler's own odds, with the other stars' probabilities in place of one draw of them (Asuncion et al.
2009). Chains that have found the same group thus end with the same members.
"""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import MEAN, Model
from starkin.kernels.soft_members import (
    Pairs,
    are_within_reach,
    likeliest_components,
    log_ratios,
    neighbours_groups,
    summed,
)

_ROUNDS = 4  # after each, stars are offered their neighbours' groups anew
_STEPS = 8  # in a round
_NEGLIGIBLE = 0.003  # a pair with a lower probability is dropped for the rest of its round
_LEAST_LOG_ODDS = -10.0  # of an offer, before its centre's density is counted; well below the log of _NEGLIGIBLE
_LEAST_ALONE = 0.05  # of the stars are taken to be in no group
_MOST_LOG_RATIO = 300.0  # whose exponential can still be summed


def _prior_odds(others: Array, in_groups: float, slope: float, stars: int) -> Array:
    """(n + 1) (n / (n + 1)) ^ slope / N"""
    alone = max(stars - in_groups, _LEAST_ALONE * stars)
    return (others + 1) * (others / (others + 1)) ** slope / alone


def _with_neighbours_groups(model: Model, nearest: Array, pairs: Pairs, clusters: Array, slope: float) -> Pairs:
    """These pairs and, with a probability of 0, each star with those of its neighbours' groups that it might join."""
    groups = len(clusters)
    labels = np.full(len(nearest), -1)
    members = pairs.take(pairs.probability >= 0.5)
    labels[members.star] = members.group
    star, group = neighbours_groups(nearest, labels, groups)
    sizes = np.bincount(pairs.group, pairs.probability, groups)
    least = _LEAST_LOG_ODDS - np.log(_prior_odds(sizes, sizes.sum(), slope, len(nearest)) + 1e-300)
    is_offered = are_within_reach(model, star, group, clusters, least)
    offered = star[is_offered].astype(int) * groups + group[is_offered]
    keys, rows = np.unique(np.r_[pairs.star * groups + pairs.group, offered], return_inverse=True)
    probability = np.bincount(rows[: len(pairs.star)], pairs.probability, len(keys))
    return Pairs(keys // groups, keys % groups, probability)


def _probabilities(pairs: Pairs, ratios: Array, slope: float, stars: int) -> Array:
    sizes = np.bincount(pairs.group, pairs.probability)
    others = np.maximum(sizes[pairs.group] - pairs.probability, 0)
    odds = _prior_odds(others, sizes.sum(), slope, stars) * np.exp(np.minimum(ratios, _MOST_LOG_RATIO))
    return odds / (1 + np.bincount(pairs.star, odds)[pairs.star])


def _plain_means(model: Model, pairs: Pairs, groups: int) -> Array:
    """As the rows of clusters."""
    clusters = np.ones((groups, 2, len(model.mask)), np.float32)
    sizes = np.bincount(pairs.group, pairs.probability, groups) + 1e-9
    for axis, values in enumerate(model.stars[pairs.star, MEAN].T):
        clusters[:, MEAN, axis] = np.bincount(pairs.group, pairs.probability * values, groups) / sizes
    return clusters


def settled(model: Model, nearest: Array, pairs: Pairs, slope: float) -> Pairs:
    """`slope` is that of the law of sizes, and `nearest` are each star's neighbours."""
    if not len(pairs.star):
        return pairs
    clusters = summed(model, pairs, _plain_means(model, pairs, pairs.group.max() + 1))
    for _ in range(_ROUNDS):
        pairs = _with_neighbours_groups(model, nearest, pairs, clusters, slope)
        components = likeliest_components(model, clusters)
        for _ in range(_STEPS):
            probability = _probabilities(pairs, log_ratios(model, pairs, clusters, components), slope, len(nearest))
            pairs = pairs._replace(probability=probability).take(probability > _NEGLIGIBLE)
            if not len(pairs.star):
                return pairs
            clusters = summed(model, pairs, clusters)
    return pairs
