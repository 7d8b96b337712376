"""The orbits of a survey's stars, and the likelihood that some of them are one family's."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from starkin.core.arrays import Array
from starkin.kernels.gaussians import Gaussians

# Stars that have left a cluster drift apart alike in all three, or most in angular momentum, as migration moves them.
SPREADS_KM_S = np.array(
    [[spread, spread * migration, spread] for spread in (1, 1.7, 3, 5, 8, 13, 20, 32) for migration in (1, 2.5)]
)
MIXED_SHARE = 0.3  # of clusters are fully mixed, and have orbits like the field's
_SPREAD_KM_S = 5.0  # of a family, before any has been seen,
_SPREAD_WIDTHS = (0.8, 0.3)  # to within these in the logarithm: all together, and each about that
_PRIOR_FAMILIES = 3  # that this counts for
_RAREST = 0.005  # this share of the stars, on the rarest orbits, count as no rarer than the next


class SpreadPrior(NamedTuple):
    """A Gaussian in the logarithms of a family's spreads in km/s."""

    means: Array
    covariance: Array

    @classmethod
    def of(cls, log_spreads: Array) -> SpreadPrior:
        """As these families (n, dimensions) have them, and broad where they are few."""
        count, dimensions = log_spreads.shape
        usual = _SPREAD_WIDTHS[0] ** 2 + _SPREAD_WIDTHS[1] ** 2 * np.eye(dimensions)
        means = (log_spreads.sum(axis=0) + np.log(_SPREAD_KM_S)) / (count + 1)
        offsets = log_spreads - means
        return cls(means, (offsets.T @ offsets + _PRIOR_FAMILIES * usual) / (count + _PRIOR_FAMILIES))


_UNIFORM_VARIANCE = 1 / 12  # of a value that lies anywhere within a step of 1


@dataclass(frozen=True)
class Orbits:
    """In km/s: three actions as `chemistry/actions.py` writes them, or an energy alone."""

    speeds: Array  # (stars, dimensions); NaN for a star that has no orbit
    covariances: Array

    @classmethod
    def unknown(cls, stars: int, dimensions: int) -> Orbits:
        return cls(np.full((stars, dimensions), np.nan), np.zeros((stars, dimensions, dimensions)))

    @property
    def known(self) -> Array:
        return np.isfinite(self.speeds[:, 0])

    @property
    def dimensions(self) -> int:
        return int(self.speeds.shape[1])

    def take(self, which: Array) -> Orbits:
        return Orbits(self.speeds[which], self.covariances[which])

    def followed_by(self, other: Orbits) -> Orbits:
        return Orbits(
            np.concatenate([self.speeds, other.speeds]), np.concatenate([self.covariances, other.covariances])
        )

    def means_of(self, groups: list[Array]) -> Orbits:
        """Each group's mean orbit, with the error that its members' scatter implies."""
        means = Orbits.unknown(len(groups), self.dimensions)
        for at, stars in enumerate(groups):
            if len(speeds := self.speeds[stars[self.known[stars]]]) > 1:
                means.speeds[at] = speeds.mean(axis=0)
                means.covariances[at] = np.cov(speeds.T) / len(speeds)
        return means

    def log_field(self, abundances: Array, joint: Gaussians) -> Array:
        """The log density of each orbit among the field's stars of its chemistry. `joint` models both."""
        known = self.known
        both = joint.shares(np.column_stack([abundances[known], self.speeds[known]]))[1]
        logs = np.full(len(known), np.nan)
        logs[known] = both - joint.marginal(np.arange(abundances.shape[1])).shares(abundances[known])[1]
        return np.maximum(logs, np.nanquantile(logs, _RAREST))


def log_ratios_by_spread(orbits: Orbits, log_field: Array) -> Array:
    """For each trial spread S, the likelihood of these stars as one family over that as strangers:

        q̄ ∫ Π_i N(x_i - μ, S + E_i) dμ / Π_i q_i

    q_i is the field's density at a star's orbit x_i. The prior q̄ of the family's place is their geometric mean.
    """
    speeds = orbits.speeds[orbits.known]
    covariances = orbits.covariances[orbits.known]
    log_field = log_field[orbits.known]
    if len(speeds) < 2:
        return np.zeros(len(SPREADS_KM_S))
    spreads = SPREADS_KM_S[:, None, : orbits.dimensions, None] ** 2 * np.eye(orbits.dimensions)
    weights = np.linalg.inv(spreads + covariances)
    summed = weights.sum(axis=1)
    offsets = speeds - np.matvec(np.linalg.inv(summed), np.matvec(weights, speeds).sum(axis=1))[:, None]
    at_mean = (np.linalg.slogdet(weights / (2 * np.pi))[1] - np.vecdot(offsets, np.matvec(weights, offsets))).sum(
        axis=1
    )
    return (at_mean - np.linalg.slogdet(summed / (2 * np.pi))[1]) / 2 + log_field.mean() - log_field.sum()


def summed_over_spreads(by_spread: Array) -> float:
    """The same, summed over the spreads and the chance that the family is fully mixed."""
    shares = np.r_[MIXED_SHARE, np.full(len(by_spread), (1 - MIXED_SHARE) / len(by_spread))]
    return float(logsumexp(np.r_[0, by_spread], b=shares))


def escaped_ratios(given: Orbits, others: Orbits, log_field: Array) -> Array:
    """For each of the `others`, the log likelihood of its orbit if it has left the given stars, over the field's.

    Those that have left may have any spread of the prior, however tight the given stars are.
    """
    given = given.take(given.known)
    if not len(given.speeds):
        return np.zeros(len(log_field))
    identity = np.eye(given.dimensions)
    scatter = np.atleast_2d(np.cov(given.speeds.T)) if len(given.speeds) > 1 else 0 * identity
    weights = np.linalg.inv(given.covariances + np.diag(scatter.diagonal()) + SPREADS_KM_S.min() ** 2 * identity)
    doubt = np.linalg.inv(weights.sum(axis=0))
    offsets = others.speeds[others.known] - doubt @ np.matvec(weights, given.speeds).sum(axis=0)
    summed = np.zeros(len(offsets))
    for spread in SPREADS_KM_S[:, : given.dimensions]:
        # The errors' correlations are left out, which errs on the wide side.
        variances = spread**2 + doubt.diagonal() + np.diagonal(others.covariances, axis1=1, axis2=2)[others.known]
        summed += np.exp(
            -(offsets**2 / variances + np.log(2 * np.pi * variances)).sum(axis=1) / 2 - log_field[others.known]
        )
    ratios = np.zeros(len(log_field))
    ratios[others.known] = np.log(MIXED_SHARE + (1 - MIXED_SHARE) * summed / len(SPREADS_KM_S))
    return ratios


def spread_of(orbits: Orbits, log_field: Array) -> tuple[float, float]:
    """A family's spread in km/s, and its error. Both are NaN if it is more probably mixed."""
    by_spread = log_ratios_by_spread(orbits, log_field)
    if np.log(MIXED_SHARE) - summed_over_spreads(by_spread) > np.log(0.5) or orbits.known.sum() < 2:
        return np.nan, np.nan
    weights = np.exp(by_spread - by_spread.max())
    logs = np.log(SPREADS_KM_S[:, : orbits.dimensions]).mean(axis=1)
    mean = np.average(logs, weights=weights)
    grid_variance = np.diff(np.log(SPREADS_KM_S[::2, 0])).mean() ** 2 * _UNIFORM_VARIANCE
    return float(np.exp(mean)), float(
        np.exp(mean) * np.sqrt(np.average((logs - mean) ** 2, weights=weights) + grid_variance)
    )
