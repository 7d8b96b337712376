"""The real background is clumpy at every scale. These are the clumps that can pass for an object.

Each is a component with a fixed shape and a free amplitude a ≥ 0, whose prior is half of a Gaussian.
"""

import numpy as np

from starkin.astrometry.model.field import least_variances
from starkin.astrometry.sky.patch import Patch
from starkin.core.arrays import Array
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import kernel
from starkin.kernels.component_likelihood import evaluate
from starkin.kernels.curvature import cholesky, solve

PATCHINESS = 0.5  # the share by which dust and the young disc raise the background under an object
LOOSE_GROUP = 0.15  # a patch of N stars holds loose groups of about this many times sqrt(N): 6 stars among 1,600
AT_REST = 0.066  # mas/yr; the systematic error of a mean motion in DR2, which has the largest (Lindegren et al. 2018)
_WIDER = 6.0  # the cold clump's radius, over the object's
_WARMER = 3.0  # the warm clump's dispersion, over the object's
_ABOVE_COLDEST = 1.5  # and over the least that the field can have
_WARM_DEPTH = 0.1  # its spread in distance, as a share of the distance
_MOST_ITERATIONS = 20  # of Newton's method
_LARGEST_FALL = 0.9  # of an amplitude, in one of them
_CONVERGED = 0.05  # nats


@kernel
def _newton_step(odds: Array, prior_odds: Array, weights: Array, scales: Array, amplitudes: Array) -> float:
    """Improve the amplitudes of `_best_gain`. Returns twice the gain that the step promised."""
    clumps = len(scales)
    slope = np.empty(clumps)
    curvature = np.zeros((clumps, clumps))
    for j in range(clumps):
        slope[j] = -amplitudes[j] / scales[j] ** 2
        curvature[j, j] = scales[j] ** -2
    least = np.diag(curvature).copy()
    for i in range(len(weights)):
        numerator = denominator = 1.0
        for j in range(clumps):
            numerator += amplitudes[j] * odds[j, i]
            denominator += amplitudes[j] * prior_odds[j, i]
        for j in range(clumps):
            score = odds[j, i] / numerator
            slope[j] += weights[i] * (score - prior_odds[j, i] / denominator)
            for k in range(j + 1):
                curvature[j, k] += weights[i] * score * odds[k, i] / numerator
    step = solve(cholesky(curvature, np.ones(clumps, np.bool_), least), slope)
    promise = 0.0
    for j in range(clumps):
        change = max(step[j], -_LARGEST_FALL * amplitudes[j])
        amplitudes[j] += change
        promise += change * slope[j]
    return promise


def _best_gain(odds: Array, prior_odds: Array, weights: Array, scales: Array) -> float:
    """max over a ≥ 0 of  Σ log[(1 + a · odds) / (1 + a · prior_odds)] - ½ |a / scales|²

    odds        (clumps, stars): each clump's s f over the background's density, at an amplitude of 1
    prior_odds  the same for s over the background's total
    """
    amplitudes = scales.copy()
    for _ in range(_MOST_ITERATIONS):
        if abs(_newton_step(odds, prior_odds, weights, scales, amplitudes)) < _CONVERGED:
            break
    log_ratio = weights @ np.log((1 + amplitudes @ odds) / (1 + amplitudes @ prior_odds))
    return max(float(log_ratio - ((amplitudes / scales) ** 2).sum() / 2), 0)


def clumps_at(patch: Patch, theta: Array) -> list[Array]:
    """One that is warm and in the object's place, and one that is as cold as the object but wide."""
    coldest = np.sqrt(least_variances(patch, theta[None, p.U : p.PARALLAX + 1])[0, 0])
    warm = theta.copy()
    warm[p.LOG_DISPERSION] = np.log(np.hypot(_WARMER * np.exp(theta[p.LOG_DISPERSION]), _ABOVE_COLDEST * coldest))
    added_depth = np.degrees(_WARM_DEPTH) / np.exp(theta[p.LOG_RADIUS])
    warm[p.LOG_DEPTH] = np.log(np.hypot(np.exp(theta[p.LOG_DEPTH]), added_depth))
    wide = theta.copy()
    wide[p.LOG_RADIUS] += np.log(_WIDER)
    wide[p.LOG_DEPTH] -= np.log(_WIDER)
    return [warm, wide]


def _background_with(data: Array, thetas: Array) -> tuple[Array, Array]:
    density = data[m.DENSITY].astype(float)
    total = data[m.TOTAL].astype(float)
    for theta in thetas:
        share, own = evaluate(data, theta)
        density += share * own
        total += share
    return density, total


def advantage_without(patch: Patch, data: Array, present: Array, absent: Array) -> float:
    """How much more the clumps help the scene without an object than the scene with it, in nats.

    present  the parameters of the components with the object, which is the first
    absent   those that remain without it
    """
    evaluated = [evaluate(data, clump) for clump in clumps_at(patch, present[0])]
    shares, densities = np.array(list(zip(*evaluated)), float)
    densities *= shares
    weights = data[m.WEIGHT].astype(float)
    without = _background_with(data, absent)
    with_it = _background_with(data, present)
    members = np.multiply(*evaluate(data, present[0])) / with_it[0] * weights
    # A clump shows most at the most precise member, so that is where it is compared with the background.
    scales = PATCHINESS / ((densities / without[0])[:, members >= members.max() / 3].max(axis=1) + 1e-30)
    gains = [_best_gain(densities / density, shares / total, weights, scales) for density, total in (without, with_it)]
    return max(gains[0] - gains[1], 0)


def _gain_if_even(odds: Array, total: Array, shares: Array, stars: float) -> float:
    """For a group with these relative `shares` at each star, whose prior has the scale of so many `stars`."""
    scale = stars / (shares / total).sum()
    return _best_gain((shares * odds)[None], (shares / total)[None], np.ones(len(total)), np.array([scale]))


def gain_from_loose_group(theta: Array, odds: Array, total: Array, faintness: Array) -> float:
    """What a group gains that moves like a component but is spread evenly over a whole patch, in nats.

    odds       its density in motion and parallax over the background's, at each star
    total      the background's share at each star
    faintness  of each star

    Among N stars, a loose group has about LOOSE_GROUP √N. Quasars are spread evenly too. They are faint, and may be any
    share of the stars, so a group with the motion μ may have the component's tilt and N exp(-|μ|² / 2 AT_REST²) stars.
    """
    gain = _gain_if_even(odds, total, np.ones(len(total)), LOOSE_GROUP * np.sqrt(len(total)))
    quasars = len(total) * np.exp(-(theta[p.U] ** 2 + theta[p.V] ** 2) / (2 * AT_REST**2))
    if quasars > 1:
        gain = max(gain, _gain_if_even(odds, total, (1 + theta[p.TILT] * faintness) ** 2, quasars))
    return gain
