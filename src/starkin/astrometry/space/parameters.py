"""A moving group's parameters, and their priors."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.matrix_exponential import exponential
from starkin.kernels.space_group import Group

# A symmetric matrix is written exp(2 Σ θ_k BASIS_k). The first θ is then the logarithm of the mean width, and the other
# five give the shape, with no direction preferred.
BASIS = np.array(
    [
        np.eye(3),
        np.diag([1, -1, 0]) / np.sqrt(2),
        np.diag([1, 1, -2]) / np.sqrt(6),
        *((np.outer(a, b) + np.outer(b, a)) / np.sqrt(2) for a, b in zip(np.eye(3), np.roll(np.eye(3), 1, axis=0))),
    ]
)
LOG_PEAK = 0
CENTRE = slice(1, 4)  # pc
EXTENT = slice(4, 10)  # of the profile, pc
VELOCITY = slice(10, 13)  # km/s, at the origin
GRADIENT = slice(13, 22)  # km/s for each pc
DISPERSION = slice(22, 28)  # km/s
COUNT = 28
# The kernels give 34 slopes. Those in the peak, the centre, the velocity and its gradient are slopes in θ as they are.
_BY_PRECISION = slice(4, 13)  # the others are in each element of the profile's precision,
_BY_COVARIANCE = slice(25, 34)  # and of the velocities' covariance
_PLAIN_SLOPES = np.zeros((_BY_COVARIANCE.stop, COUNT))
np.fill_diagonal(_PLAIN_SLOPES[:, : EXTENT.start], 1)
np.fill_diagonal(_PLAIN_SLOPES[_BY_PRECISION.stop :, VELOCITY.start : GRADIENT.stop], 1)

# The priors are Gaussian in θ. The medians are those of the young associations of Gagné et al. (2018).
EXTENT_PC = (16.0, 16.0, 10.0)
DISPERSION_KM_S = 0.9
WIDTHS = np.concatenate(
    [
        [1.5],  # in log peak
        [30.0] * 3,  # pc; this and the velocity's only steady the fit, and `fit_group` takes them out of the evidence
        [0.15, 0.25, 0.15, 0.25, 0.15, 0.15],  # in the extent, whose shape is freest within the Galactic plane
        [5.0] * 3,  # km/s
        [0.04] * 9,  # km/s for each pc: a group that has spread for 25 Myr, or that the Galaxy has sheared
        [0.4] + [0.3] * 5,  # in the logarithm of the dispersion, and in its shape
    ]
)


def prior_means(theta: Array, origin: Array) -> Array:
    means = np.zeros(COUNT)
    means[LOG_PEAK] = theta[LOG_PEAK]
    means[CENTRE] = origin
    means[EXTENT] = _USUAL_EXTENT
    means[VELOCITY] = theta[VELOCITY]
    means[DISPERSION.start] = np.log(DISPERSION_KM_S)
    return means


def logarithm(matrix: Array) -> Array:
    """The six θ of a symmetric matrix."""
    values, axes = np.linalg.eigh(matrix)
    return np.tensordot(BASIS, axes * np.log(values) @ axes.T / 2) / (BASIS**2).sum(axis=(1, 2))


def group_of(theta: Array, origin: Array) -> tuple[Group, Array]:
    """The group, and the matrix (34, COUNT) that turns the kernels' slopes into slopes in θ."""
    precision = exponential(theta[EXTENT], -2 * BASIS)
    covariance = exponential(theta[DISPERSION], 2 * BASIS)
    chain = _PLAIN_SLOPES.copy()
    chain[_BY_PRECISION, EXTENT] = precision[1:].reshape(len(BASIS), -1).T
    chain[_BY_COVARIANCE, DISPERSION] = covariance[1:].reshape(len(BASIS), -1).T
    gradient = theta[GRADIENT].reshape(3, 3)
    peak = np.exp(theta[LOG_PEAK])
    return Group(peak, theta[CENTRE], precision[0], origin, theta[VELOCITY], gradient, covariance[0]), chain


def moved(theta: Array, shift: Array) -> Array:
    """The same group, with its velocity given at an origin that is shifted by so many pc."""
    theta = theta.copy()
    theta[VELOCITY] += theta[GRADIENT].reshape(3, 3) @ shift
    return theta


_USUAL_EXTENT = logarithm(np.diag(EXTENT_PC) ** 2)
