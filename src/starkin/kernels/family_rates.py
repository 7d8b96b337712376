"""A family's rate at each star, and its slopes. This is the fast twin of `log_rates` in `chemistry/family_model.py`."""

from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import inline, kernel

_REACH = np.float32(5)  # of a family's spreads, within which stars are looked at


class Sample(NamedTuple):
    """A survey's stars, one a row."""

    values: Array  # z
    variances: Array
    of_gaps: Array  # the part of those that comes from missing elements, which no family's scale changes
    log_chemistry: Array  # log N φ(z)
    speeds: Array  # x, with up to three axes; 0 for a star that has no orbit
    covariances: Array  # E
    log_orbit: Array  # log φ(x | z)
    known: Array  # whether it has an orbit

    def take(self, which: Array) -> Sample:
        return Sample(*(values[which] for values in self))


@inline
def _in_orbit(stars: Sample, i: int, orbit: Array, spreads2: Array, scratch: Array, slopes: Array) -> float:
    """log N(x - orbit, spread² + E), with its slopes in the orbit and then in the log spreads.

    `scratch` (4, 3) starts as the identity above a row of zeros, so that an axis which is lacking changes nothing.
    """
    axes = len(orbit)
    for j in range(axes):
        for k in range(axes):
            scratch[j, k] = stars.covariances[i, j, k]
        scratch[j, j] += spreads2[j]
        scratch[3, j] = stars.speeds[i, j] - orbit[j]
    covariance = scratch[0, 0], scratch[1, 1], scratch[2, 2], scratch[0, 1], scratch[0, 2], scratch[1, 2]
    chi2, height, pull, inverse = m.mismatch((scratch[3, 0], scratch[3, 1], scratch[3, 2]), covariance)
    for j in range(axes):
        slopes[j] = pull[j]
        slopes[axes + j] = spreads2[j] * (pull[j] ** 2 - inverse[j])
    return np.log(height) - (chi2 + axes * np.log(2 * np.pi)) / 2


@kernel
def rates(theta: Array, stars: Sample, rows: Array, freedom: float, log_height: float) -> tuple[Array, Array]:
    """At these rows of the stars: the rates, and the slopes (rows, parameters) of their logarithms.

    `theta` is as in `Shape`, and `log_height` is the peak of Student's t in one dimension.
    """
    elements = stars.values.shape[1]
    first_orbit = 1 + 2 * elements
    axes = (len(theta) - first_orbit) // 2
    scales2 = np.exp(2 * theta[1 + elements : first_orbit])
    orbit = theta[first_orbit : first_orbit + axes]
    spreads2 = np.exp(2 * theta[first_orbit + axes :])
    scratch = np.eye(3 + 1, 3)
    results = np.empty(len(rows))
    slopes = np.zeros((len(rows), len(theta)))
    for at, i in enumerate(rows):
        slopes[at, 0] = 1
        volume = 1.0
        tails = 1.0
        for j in range(elements):
            scaled = (stars.variances[i, j] - stars.of_gaps[i, j]) * scales2[j]
            variance = scaled + stars.of_gaps[i, j]
            offset = stars.values[i, j] - theta[1 + j]
            pull = (freedom + 1) * offset / (freedom * variance + offset * offset)
            slopes[at, 1 + j] = pull
            slopes[at, 1 + elements + j] = (pull * offset - 1) * scaled / variance
            volume *= variance
            tails *= 1 + offset * offset / (freedom * variance)
        in_chemistry = elements * log_height - (np.log(volume) + (freedom + 1) * np.log(tails)) / 2
        log_rate = theta[0] + in_chemistry - stars.log_chemistry[i]
        if axes and stars.known[i]:
            log_rate += _in_orbit(stars, i, orbit, spreads2, scratch, slopes[at, first_orbit:]) - stars.log_orbit[i]
        results[at] = np.exp(log_rate)
    return results, slopes


@kernel
def are_near_in_orbit(speeds: Array, variances: Array, orbit: Array, spreads2: Array) -> Array:
    """Which stars are within reach along every axis. `speeds` and their `variances` are (axes, stars)."""
    are_near = np.ones(speeds.shape[1], np.bool_)
    for j in range(len(orbit)):
        for i in range(len(are_near)):
            offset = speeds[j, i] - np.float32(orbit[j])
            are_near[i] &= offset * offset < _REACH * _REACH * (variances[j, i] + np.float32(spreads2[j]))
    return are_near


@kernel
def are_near_in_chemistry(values: Array, precisions: Array, centre: Array, scales2: Array) -> Array:
    """Which stars are within reach in about half of the elements or more. `values` are (elements, stars)."""
    summed = np.zeros(values.shape[1], np.float32)
    for j in range(len(centre)):
        middle = np.float32(centre[j])
        per_scale2 = np.float32(1 / scales2[j])
        for i in range(len(summed)):
            offset = values[j, i] - middle
            summed[i] += min(offset * offset * per_scale2 * precisions[i], _REACH * _REACH)
    return summed < len(centre) * _REACH * _REACH / 2
