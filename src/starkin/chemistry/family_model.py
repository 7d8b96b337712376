"""The likelihood and priors of birth clusters in chemistry and orbit together. This is the kernels' specification.

A family has a centre in both. Its stars are tight in chemistry, and may have any spread in orbit. At a star, the
number that is expected for each unit of the two is

    λ = N φ + Σ_families n · Π_elements t(z - centre, scale² variance + G) · N(x - orbit, spread² + E)

φ is the field, and z are the abundances in units of the siblings' scatter. A family's `scale` in each is near 1, but
not just 1: its stars share their distance and metallicity, and so the quality of their spectra. G is the variance
that a star's missing elements add. A fully mixed family has the field's orbits in place of the last factor.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag
from scipy.special import gammaln

from starkin.chemistry.orbits import SpreadPrior
from starkin.core.arrays import Array
from starkin.kernels.family_rates import Sample

_SCALE_WIDTH = 0.3  # of the Gaussian prior on the logarithm of each scale
# The true priors on these are applied after a fit, and the following only steady it.
_SIZE_WIDTH = 2.0  # in the logarithm
_STEADY_VARIANCE = 2.0  # of the centre and of the orbit, over a member's own


@dataclass(frozen=True)
class Shape:
    """A family's parameters as one vector, in the order of the properties. A mixed one has no orbit and no spreads."""

    theta: Array
    elements: int

    @classmethod
    def of(cls, size: float, centre: Array, log_scales: Array, *orbit_and_log_spreads: Array) -> Shape:
        return cls(np.concatenate([[np.log(size)], centre, log_scales, *orbit_and_log_spreads]), len(centre))

    @property
    def size(self) -> float:
        """n, whose logarithm is fitted."""
        return float(np.exp(self.theta[0]))

    @property
    def centre(self) -> Array:
        return self.theta[1 : 1 + self.elements]

    @property
    def log_scales(self) -> Array:
        return self.theta[1 + self.elements : 1 + 2 * self.elements]

    @property
    def orbit(self) -> Array:
        """In km/s."""
        return self.theta[1 + 2 * self.elements :][: self.axes]

    @property
    def log_spreads(self) -> Array:
        return self.theta[len(self.theta) - self.axes :]

    @property
    def axes(self) -> int:
        """Of the orbit."""
        return len(self.theta) // 2 - self.elements

    @property
    def is_mixed(self) -> bool:
        return not self.axes

    def moved(self, step: Array) -> Shape:
        return Shape(self.theta + step, self.elements)

    def widened(self, factor: float) -> Shape:
        wider = Shape(self.theta.copy(), self.elements)
        wider.log_scales[:] += np.log(factor)
        wider.log_spreads[:] += np.log(factor)
        return wider


def log_student_height(freedom: float) -> float:
    return float(gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - np.log(np.pi * freedom) / 2)


def log_student(chi2: Array, variances: Array, freedom: float) -> Array:
    """Summed over the last axis."""
    tails = (freedom + 1) / 2 * np.log1p(chi2 / freedom)
    return (log_student_height(freedom) - np.log(variances) / 2 - tails).sum(axis=-1)


def log_rates(shape: Shape, stars: Sample, freedom: float) -> Array:
    """At each star, the log of a family's part of λ over N φ."""
    variances = (stars.variances - stars.of_gaps) * np.exp(2 * shape.log_scales) + stars.of_gaps
    chi2 = (stars.values - shape.centre) ** 2 / variances
    logs = np.log(shape.size) + log_student(chi2, variances, freedom) - stars.log_chemistry
    if shape.is_mixed:
        return logs
    covariances = stars.covariances + np.diag(np.exp(2 * shape.log_spreads))
    offsets = stars.speeds - shape.orbit
    chi2 = np.vecdot(offsets, np.matvec(np.linalg.inv(covariances), offsets))
    in_orbit = -(chi2 + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2
    return logs + stars.known * (in_orbit - stars.log_orbit)


class Prior(NamedTuple):
    """A Gaussian in the parameters of families with so many elements and axes."""

    means: Array
    precision: Array
    are_pulled: Array  # towards their means; the others are only steadied
    are_logarithms: Array
    log_volume: float  # turns the posterior's width into the share of the prior that it fills

    @classmethod
    def of(cls, elements: int, axes: int, spreads: SpreadPrior) -> Prior:
        covariance = spreads.covariance[:axes, :axes]
        lengths = [1, elements, elements, axes, axes]  # of the size, centre, scales, orbit and spreads
        means = np.r_[np.zeros(sum(lengths[:-1])), spreads.means[:axes]]
        diagonal = np.repeat([_SIZE_WIDTH**-2, 1 / _STEADY_VARIANCE, _SCALE_WIDTH**-2, 0], lengths[:-1])
        log_widths = elements * np.log(_SCALE_WIDTH) + np.linalg.slogdet(covariance)[1] / 2
        return cls(
            means=means,
            precision=block_diag(np.diag(diagonal), np.linalg.inv(covariance)),
            are_pulled=np.repeat([False, False, True, False, True], lengths),
            are_logarithms=np.repeat([True, False, True, False, True], lengths),
            log_volume=(elements + axes) * np.log(2 * np.pi) / 2 - log_widths,
        )

    def offsets(self, shape: Shape) -> Array:
        return (shape.theta - self.means) * self.are_pulled

    def precision_at(self, shape: Shape) -> Array:
        """With the orbit steadied in proportion to the family's spread."""
        precision = self.precision.copy()
        orbit = 1 + 2 * shape.elements + np.arange(shape.axes)
        precision[orbit, orbit] = np.exp(-2 * shape.log_spreads) / _STEADY_VARIANCE
        return precision
