"""Climb to the peak of the posterior of some components, by damped Newton steps within bounds."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import kernel
from starkin.kernels.component_likelihood import log_ratio
from starkin.kernels.curvature import cholesky, solve

MEAN, WIDTH, LOW, HIGH, LARGEST_STEP = range(5)  # the rows of a table of priors, with a column for each parameter

_NEGLIGIBLE = 2e-4  # a probability; a thousand such stars pull on a component less than one member does
_MOST_STEPS = 40
_CONVERGED = 0.03  # nats that the next step promises, which is under 0.3 standard deviations
_ROUNDING = 2e-5  # of the value, in float32
_PADDING = 1e-4  # of the information's diagonal, which keeps the matrix positive despite that rounding
_SHORTEST = 0.02  # as a share of a Newton step
_LONGEST = 1.5  # the same; the information from the stars' gradients tends to be too large
_TRIAL_STEPS = 3  # before a climb may give up
_OPTIMISM = 4.0  # a climb gives up if this many times the promised gain would still not be enough


@kernel
def _add_priors(information: Array, widths: Array) -> Array:
    """The log posterior's curvature."""
    curvature = information.copy()
    for j in range(len(widths)):
        curvature[j, j] += _PADDING * curvature[j, j] + widths[j] ** -2
    return curvature


@kernel
def climb(data: Array, thetas: Array, priors: Array, needed: float) -> tuple[Array, float, Array]:
    """The best parameters, their log likelihood ratio, and the lower root of the log posterior's curvature there.

    The climb ends early if the ratio seems unable to reach `needed`.
    """
    size = thetas.size
    theta = thetas.ravel().copy()
    free = np.empty(size, np.bool_)
    slope = np.empty(size)
    precisions = np.empty(size)
    for j in range(size):
        theta[j] = min(max(theta[j], priors[LOW, j]), priors[HIGH, j])
        precisions[j] = priors[WIDTH, j] ** -2
    value, gradient, information = log_ratio(data, theta.reshape(thetas.shape), _NEGLIGIBLE)
    length = 1.0
    for turn in range(_MOST_STEPS):
        for j in range(size):
            slope[j] = gradient[j] + (priors[MEAN, j] - theta[j]) * precisions[j]
            free[j] = (theta[j] > priors[LOW, j] or slope[j] > 0) and (theta[j] < priors[HIGH, j] or slope[j] < 0)
            slope[j] *= free[j]
        step = solve(cholesky(_add_priors(information, priors[WIDTH]), free, precisions), slope)
        promise = 0.0
        allowed = length
        for j in range(size):
            promise += step[j] * slope[j] / 2
            allowed = min(allowed, priors[LARGEST_STEP, j] / (abs(step[j]) + 1e-30))
        falls_short = turn >= _TRIAL_STEPS and value + _OPTIMISM * promise < needed
        if falls_short or length < _SHORTEST or not promise > _CONVERGED + _ROUNDING * value:
            break

        trial = np.empty(size)
        prior_loss = 0.0
        for j in range(size):
            trial[j] = min(max(theta[j] + allowed * step[j], priors[LOW, j]), priors[HIGH, j])
            prior_loss += ((trial[j] - priors[MEAN, j]) ** 2 - (theta[j] - priors[MEAN, j]) ** 2) * precisions[j] / 2
        result = log_ratio(data, trial.reshape(thetas.shape), _NEGLIGIBLE)
        if result[0] - value > prior_loss:
            theta = trial
            value, gradient, information = result
            length = min(_LONGEST * length, _LONGEST)
        else:
            length = allowed / 3
    for j in range(size):
        free[j] = priors[LOW, j] < priors[HIGH, j]
    return theta.reshape(thetas.shape), value, cholesky(_add_priors(information, priors[WIDTH]), free, precisions)
