"""Climb to the peak of the posterior of some components, by damped Newton steps within bounds."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.compiled import kernel
from starkin.kernels.component_likelihood import log_ratio

MEAN, WIDTH, LOW, HIGH, LARGEST_STEP = range(5)  # the rows of a table of priors, with a column for each parameter

_MOST_STEPS = 40
_CONVERGED = 0.03  # nats that the next step promises
_ROUNDING = 2e-5  # of the value, in float32
_PADDING = 1e-4  # of the information's diagonal, which keeps the matrix positive despite that rounding
_SHORTEST = 0.02  # as a share of a Newton step
_LONGEST = 1.5  # the same; the information from the stars' gradients tends to be too large
_TRIAL_STEPS = 3  # before a climb may give up
_OPTIMISM = 4.0  # a climb gives up if this many times the promised gain would still not be enough


@kernel
def _cholesky(information: Array, free: Array, widths: Array) -> Array:
    """The lower root of the log posterior's curvature. Parameters that are not free keep only their prior's."""
    size = len(widths)
    root = np.zeros((size, size))
    for j in range(size):
        for k in range(j + 1):
            value = information[j, k] if free[j] and free[k] else 0.0
            if j == k:
                value += _PADDING * value + widths[j] ** -2
            for earlier in range(k):
                value -= root[j, earlier] * root[k, earlier]
            root[j, k] = np.sqrt(max(value, widths[j] ** -2)) if j == k else value / root[k, k]
    return root


@kernel
def _solve(root: Array, right: Array) -> Array:
    result = right.copy()
    for j in range(len(result)):
        for k in range(j):
            result[j] -= root[j, k] * result[k]
        result[j] /= root[j, j]
    for j in range(len(result) - 1, -1, -1):
        for k in range(j + 1, len(result)):
            result[j] -= root[k, j] * result[k]
        result[j] /= root[j, j]
    return result


@kernel
def climb(data: Array, thetas: Array, priors: Array, needed: float) -> tuple[Array, float, Array]:
    """The best parameters, their log likelihood ratio, and the lower root of the log posterior's curvature there.

    The climb ends early if the ratio seems unable to reach `needed`.
    """
    size = thetas.size
    theta = thetas.ravel().copy()
    free = np.empty(size, np.bool_)
    slope = np.empty(size)
    for j in range(size):
        theta[j] = min(max(theta[j], priors[LOW, j]), priors[HIGH, j])
    value, gradient, information = log_ratio(data, theta.reshape(thetas.shape))
    length = 1.0
    for turn in range(_MOST_STEPS):
        for j in range(size):
            slope[j] = gradient[j] + (priors[MEAN, j] - theta[j]) / priors[WIDTH, j] ** 2
            free[j] = (theta[j] > priors[LOW, j] or slope[j] > 0) and (theta[j] < priors[HIGH, j] or slope[j] < 0)
            slope[j] *= free[j]
        step = _solve(_cholesky(information, free, priors[WIDTH]), slope)
        promise = 0.0
        allowed = length
        for j in range(size):
            promise += step[j] * slope[j] / 2
            allowed = min(allowed, priors[LARGEST_STEP, j] / (abs(step[j]) + 1e-30))
        hopeless = turn >= _TRIAL_STEPS and value + _OPTIMISM * promise < needed
        if hopeless or length < _SHORTEST or not promise > _CONVERGED + _ROUNDING * value:
            break
        trial = np.empty(size)
        prior_loss = 0.0
        for j in range(size):
            trial[j] = min(max(theta[j] + allowed * step[j], priors[LOW, j]), priors[HIGH, j])
            offsets2 = (trial[j] - priors[MEAN, j]) ** 2 - (theta[j] - priors[MEAN, j]) ** 2
            prior_loss += offsets2 / priors[WIDTH, j] ** 2
        result = log_ratio(data, trial.reshape(thetas.shape))
        if result[0] - value > prior_loss / 2:
            theta = trial
            value, gradient, information = result
            length = min(_LONGEST * length, _LONGEST)
        else:
            length = allowed / 3
    for j in range(size):
        free[j] = priors[LOW, j] < priors[HIGH, j]
    return theta.reshape(thetas.shape), value, _cholesky(information, free, priors[WIDTH])
