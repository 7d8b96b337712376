"""The share of a survey's clusters that a method recovers, even if the survey is too large to tag quickly.

Such a survey gets a smaller stand-in, whose errors are enlarged until its clusters stand out as little. What decides
recovery there is learned, and applied to the survey's own clusters.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from starkin.chemistry.dbscan import LARGE
from starkin.core.arrays import Array
from starkin.experiments.recovery import Errors, Trial
from starkin.mocks.survey import Design, Giants

DRAWS = 1000  # of the share
_MOST_TAGGED = 100_000  # stars
_CLUSTERS = 2000  # that stand for the survey's
_PROBES = 8  # stars of a cluster at which the survey's density is taken
_CONTRAST_TOLERANCE = 0.3  # in log odds, by which the stand-in's clusters may stand out more
_ERROR_STEP = 1.03  # the factor by which its errors grow at a time
_PSEUDO_COUNTS = (0.01, 0.5)  # recovered and missed: the beta prior of a share that is simply counted
# The logistic regression.
_FEWEST_OF_EACH = 3  # recovered clusters and missed ones, without which the share is simply counted
_PIVOT_MEMBERS = 30  # about which the logarithm of a size is taken
_PRIOR_PRECISION = 0.1  # of each coefficient, about 0
_NEWTON_STEPS = 30


def _contrasts(sizes: Array, centres: Array, errors: Errors, stars: int) -> Array:
    """How far each cluster's stars x stand above the density p of a survey of so many `stars`, in log odds:

    ln(size / stars) - ln det(2πe C) / 2 - <ln p(x)>

    C is the covariance of siblings, so that the middle term is the entropy of one cluster.
    """
    giants = Giants.built_in()
    covariance = errors.scatter.covariance
    of_centres = giants.centres_in(errors.own)
    of_stars = replace(of_centres, covariances=of_centres.covariances + covariance)
    probes = centres[:, [giants.elements.index(name) for name in errors.own]].repeat(_PROBES, axis=0)
    probes = probes + errors.draw(len(probes), np.random.default_rng(0))
    log_density = of_stars.shares(probes)[1].reshape(-1, _PROBES).mean(axis=1)
    entropy = np.linalg.slogdet(2 * np.pi * math.e * covariance)[1] / 2
    return np.log(sizes / stars) - entropy - log_density


def _features(sizes: Array, contrasts: Array) -> Array:
    return np.column_stack([np.ones(len(sizes)), contrasts, np.log(sizes / _PIVOT_MEMBERS)])


def _logistic_posterior(features: Array, outcomes: Array) -> tuple[Array, Array]:
    """The mode of β and the covariance about it (Laplace's approximation), by Newton's method, in

    P(recovered) = 1 / (1 + exp(-β · features))
    """
    prior = _PRIOR_PRECISION * np.eye(features.shape[1])
    beta = np.zeros(features.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = expit(features @ beta)
        gradient = features.T @ (outcomes - chance) - prior @ beta
        curvature = features.T * (chance * (1 - chance)) @ features + prior
        beta += np.linalg.solve(curvature, gradient)
    return beta, np.linalg.inv(curvature)


def recovered_shares(design: Design, sizes: Array, errors: Errors, method: str, seed: int) -> Array:
    """Draws of the share that "dbscan" or "mixture" recovers, of the clusters above 15 members. Those have `sizes`."""
    rng = np.random.default_rng(seed)
    sizes = rng.choice(sizes, _CLUSTERS) if len(sizes) else np.array([LARGE + 1])
    centres = Giants.built_in().draw_centres(len(sizes), False, rng)
    contrasts = _contrasts(sizes, centres, errors, design.stars)

    stars = min(design.stars, _MOST_TAGGED)
    highest_contrast = max(contrasts.mean(), 0) + _CONTRAST_TOLERANCE
    enlarged = errors
    while _contrasts(sizes, centres, enlarged, stars).mean() > highest_contrast:
        enlarged = enlarged.scaled(_ERROR_STEP)
    trial = Trial.of(replace(design, stars=stars, volume=design.volume * stars / design.stars), enlarged, seed)
    are_recovered = trial.recovered(trial.by_dbscan(1) if method == "dbscan" else trial.by_mixture(1))
    counts = np.array([are_recovered.sum(), (~are_recovered).sum()])
    if stars == design.stars or counts.min() < _FEWEST_OF_EACH:
        recovered, missed = counts + _PSEUDO_COUNTS
        return rng.beta(recovered, missed, DRAWS)

    own_sizes = np.bincount(trial.population.cluster)
    is_large = own_sizes > LARGE
    own_contrasts = _contrasts(own_sizes[is_large], trial.population.centres[is_large], enlarged, stars)
    mode, covariance = _logistic_posterior(_features(own_sizes[is_large], own_contrasts), are_recovered)
    betas = rng.multivariate_normal(mode, covariance, DRAWS)
    return expit(_features(sizes, contrasts) @ betas.T).mean(axis=0)
