"""Take the sampler's noise out of its groups, by iterating each star's probabilities until they agree with the rest.

A star's odds of being in a group of n other members, against being one of the N stars that are in none, are

    odds = (n + 1) (n / (n + 1)) ^ slope / N · p(star | the other members) / p(star | alone)

These are the sampler's own odds, with the other stars' probabilities in place of one draw of them (Asuncion et al.
2009). Chains that have found the same group thus end with the same members.
"""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import MEAN, VARIANCE, Model
from starkin.kernels.soft_members import (
    Pairs,
    are_within_reach,
    likeliest_components,
    log_ratios,
    neighbours_groups,
    summed,
)

ROUNDS = 4  # after each, the groups that still move are offered their neighbours anew
_STEPS = 8  # in a round
_STILL = 0.05  # a group has settled if a round moves its size (stars) and its mean (its errors) by less than this
_NEGLIGIBLE = 0.003  # a pair with a lower probability is dropped for the rest of its round
_LEAST_LOG_ODDS = -10.0  # of an offer, before its centre's density is counted; well below the log of _NEGLIGIBLE
_LEAST_ALONE = 0.05  # of the stars are taken to be in no group
_MOST_LOG_RATIO = 300.0  # whose exponential can still be summed


def _prior_odds(others: Array, slope: float, alone: float) -> Array:
    return (others + 1) * (others / (others + 1)) ** slope / alone


def _with_neighbours_groups(model: Model, nearest: Array, pairs: Pairs, clusters: Array, prior_odds: Array) -> Pairs:
    """These pairs and, with a probability of 0, each star with those of its neighbours' groups that it might join."""
    groups = len(clusters)
    labels = np.full(len(nearest), -1)
    members = pairs.take(pairs.probability >= 0.5)
    labels[members.star] = members.group
    star, group = neighbours_groups(nearest, labels, groups)
    is_offered = are_within_reach(model, star, group, clusters, _LEAST_LOG_ODDS - np.log(prior_odds + 1e-300))
    offered = star[is_offered].astype(int) * groups + group[is_offered]
    keys, rows = np.unique(np.r_[pairs.star * groups + pairs.group, offered], return_inverse=True)
    probability = np.bincount(rows[: len(pairs.star)], pairs.probability, len(keys))
    return Pairs(*np.divmod(keys, groups), probability)


def _iterated(
    model: Model, pairs: Pairs, clusters: Array, elsewhere: Array, slope: float, alone: float
) -> tuple[Pairs, Array]:
    """The pairs after a round of steps, and their odds. `elsewhere` are each star's odds in all the other groups."""
    groups, numbers = np.unique(pairs.group, return_inverse=True)
    pairs = pairs._replace(group=numbers)
    clusters = clusters[groups]
    components = likeliest_components(model, clusters)
    for _ in range(_STEPS):
        others = np.maximum(np.bincount(pairs.group, pairs.probability)[pairs.group] - pairs.probability, 0)
        ratios = np.minimum(log_ratios(model, pairs, clusters, components), _MOST_LOG_RATIO)
        odds = _prior_odds(others, slope, alone) * np.exp(ratios)
        probability = odds / (1 + elsewhere[pairs.star] + np.bincount(pairs.star, odds)[pairs.star])
        is_kept = probability > _NEGLIGIBLE
        pairs = pairs._replace(probability=probability).take(is_kept)
        odds = odds[is_kept]
        clusters = summed(model, pairs, clusters)
    return pairs._replace(group=groups[pairs.group]), odds


def _plain_means(model: Model, pairs: Pairs, groups: int) -> Array:
    """As the rows of clusters."""
    clusters = np.ones((groups, 2, len(model.mask)), np.float32)
    sizes = np.bincount(pairs.group, pairs.probability, groups) + 1e-9
    for axis, values in enumerate(model.stars[pairs.star, MEAN].T):
        clusters[:, MEAN, axis] = np.bincount(pairs.group, pairs.probability * values, groups) / sizes
    return clusters


def settled(model: Model, nearest: Array, pairs: Pairs, slope: float, most_rounds: int = ROUNDS) -> Pairs:
    """`slope` is that of the law of sizes, and `nearest` are each star's neighbours.

    A weak group may creep for many rounds. The others meanwhile keep their odds, unless it takes their stars.
    """
    stars = len(nearest)
    groups = pairs.group.max(initial=-1) + 1
    clusters = summed(model, pairs, _plain_means(model, pairs, groups))
    sizes = np.bincount(pairs.group, pairs.probability, groups)
    odds = np.zeros(len(pairs.star))
    is_moving = np.ones(groups, bool)
    for _ in range(most_rounds):
        is_still = ~is_moving[pairs.group]
        if is_still.all():
            break
        still = pairs.take(is_still)
        elsewhere = np.bincount(still.star, odds[is_still], stars)
        alone = max(stars - sizes.sum(), _LEAST_ALONE * stars)
        prior_odds = _prior_odds(sizes, slope, alone)
        moving = _with_neighbours_groups(model, nearest, pairs.take(~is_still), clusters, prior_odds)
        moving, moving_odds = _iterated(model, moving, clusters, elsewhere, slope, alone)
        star = np.r_[still.star, moving.star]
        odds = np.r_[odds[is_still], moving_odds]
        pairs = Pairs(star, np.r_[still.group, moving.group], odds / (1 + np.bincount(star, odds)[star]))

        old_clusters = clusters
        old_sizes = sizes
        clusters = summed(model, pairs, clusters)
        sizes = np.bincount(pairs.group, pairs.probability, groups)
        shifts2 = (clusters[:, MEAN] - old_clusters[:, MEAN]) ** 2 / clusters[:, VARIANCE] @ model.mask
        is_moving = (shifts2 > _STILL**2) | (np.abs(sizes - old_sizes) > _STILL)
    return pairs
