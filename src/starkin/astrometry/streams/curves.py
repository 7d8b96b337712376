"""Smooth curves along a stream, as Gaussian processes about its first guess."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from starkin.astrometry.streams.corridor import SEGMENT_DEG
from starkin.astrometry.streams.start import ACROSS, ALONG, CURVES, MODULUS, Start
from starkin.core.arrays import Array

KNOT_DEG = SEGMENT_DEG / 2
_BEND_DEG = 25.0  # the length over which a curve's slope changes
_WIGGLE_DEG = 5.0  # and that of its small irregularities
# For the offset, the two motions and the modulus, in their own units:
_LEVELS = np.array([0.2, 0.25, 0.25, 1.0])  # the first guess's errors
_SLOPES = np.array([0.0, 0.03, 0.03, 0.015])  # and those of its slopes, for each degree
_WIGGLES = np.array([0.1, 0.05, 0.05, 0.02])
_SLOPE_BY_MOTION = 0.012  # more for each mas/yr, as a radial velocity or a change in distance gives
_JUST_INSIDE = 1e-4  # of a step between knots, so that every place has a knot beyond it


def knots_for(first: int, last: int) -> Array:
    """At the ends and the middle of each of these segments."""
    return KNOT_DEG * np.arange(2 * first - 1, 2 * last + 2)


class Places(NamedTuple):
    """Where stars lie among the knots."""

    lower: Array
    beyond: Array  # that knot, from 0 to 1

    @classmethod
    def of(cls, along: Array, knots: Array) -> Places:
        place = np.clip((along - knots[0]) / KNOT_DEG, 0, len(knots) - 1 - _JUST_INSIDE)
        return cls(place.astype(int), place % 1)

    def values(self, at_knots: Array) -> Array:
        below = at_knots.take(self.lower, axis=-1)
        return below + self.beyond * (at_knots.take(self.lower + 1, axis=-1) - below)

    def sums(self, values: Array, knots: int) -> Array:
        return np.bincount(self.lower, values * (1 - self.beyond), knots) + np.bincount(
            self.lower + 1, values * self.beyond, knots
        )

    def products(self, weights: Array, knots: int) -> Array:
        """(knots, knots): Σ weight · b bᵀ, where b are a star's weights on the knots."""
        between = np.bincount(self.lower, weights * self.beyond * (1 - self.beyond), knots - 1)
        matrix = np.diag(between, 1) + np.diag(between, -1)
        return matrix + np.diag(self.sums(weights, knots) - matrix.sum(axis=1))


def prior_covariances(start: Start, knots: Array) -> Array:
    """(curves, knots, knots): a level, a bend that leaves the origin where it is, and wiggles."""
    apart2 = np.subtract.outer(knots, knots) ** 2
    from_origin = np.exp(-(knots**2) / (2 * _BEND_DEG**2))
    bends = np.exp(-apart2 / (2 * _BEND_DEG**2)) - np.outer(from_origin, from_origin)
    by_motion = _SLOPE_BY_MOTION * np.hypot(start.levels[ALONG], start.levels[ACROSS])
    slopes = _SLOPES + np.array([start.heading_error, by_motion, by_motion, 0])
    widening = np.array([1 + 2 * start.width, 1, 1, 1])  # a wide stream has a less certain middle
    levels, slopes, wiggles = (values[:, None, None] for values in (_LEVELS * widening, slopes, _WIGGLES * widening))
    return levels**2 + (slopes * _BEND_DEG) ** 2 * bends + wiggles**2 * np.exp(-apart2 / (2 * _WIGGLE_DEG**2))


@dataclass(frozen=True)
class Curves:
    """The posterior of the curves at the knots, given the stars' Gaussian summary of the log likelihood:

    pullsᵀ d - dᵀ information d / 2,    d = curve - first guess
    """

    start: Start
    knots: Array
    prior: Array  # K: (curves, knots, knots)
    information: Array  # H: the same shape
    pulls: Array  # (curves, knots)

    @classmethod
    def of(cls, start: Start, knots: Array) -> Curves:
        prior = prior_covariances(start, knots)
        return cls(start, knots, prior, np.zeros_like(prior), np.zeros((CURVES, len(knots))))

    def extended(self, knots: Array) -> Curves:
        """On more knots, about which no star has yet said anything."""
        wider = Curves.of(self.start, knots)
        own = slice(np.searchsorted(knots, self.knots[0]), np.searchsorted(knots, self.knots[-1]) + 1)
        wider.information[:, own, own] = self.information
        wider.pulls[:, own] = self.pulls
        return wider

    def at_modulus(self, modulus: float) -> Curves:
        """With another first guess at the distance, and without what the stars have said of that."""
        is_modulus = np.arange(CURVES) == MODULUS
        start = replace(self.start, levels=np.where(is_modulus, modulus, self.start.levels))
        information = self.information * ~is_modulus[:, None, None]
        return replace(self, start=start, information=information, pulls=self.pulls * ~is_modulus[:, None])

    @cached_property
    def _gain(self) -> Array:
        """(1 + H K)⁻¹"""
        return np.linalg.inv(np.eye(len(self.knots)) + self.information @ self.prior)

    @cached_property
    def _weights(self) -> Array:
        return np.matvec(self._gain, self.pulls)

    @cached_property
    def departures(self) -> Array:
        """d = K (1 + H K)⁻¹ pulls"""
        return np.matvec(self.prior, self._weights)

    @cached_property
    def means(self) -> Array:
        return self.start.curves(self.knots) + self.departures

    @cached_property
    def variances(self) -> Array:
        return np.maximum(np.vecdot(self.prior, self._gain.mT), 0)

    @property
    def occam(self) -> float:
        """The log of the share of the prior that the posterior fills: -(dᵀ K⁻¹ d + log |1 + H K|) / 2."""
        return float(np.linalg.slogdet(self._gain)[1].sum() - np.vecdot(self.departures, self._weights).sum()) / 2

    def stepped(self, places: Places, slopes: Array, curvatures: Array) -> Curves:
        """One step of Newton's method, from each star's slopes and curvatures (curves, stars) of the log likelihood."""
        information = np.array([places.products(own, len(self.knots)) for own in curvatures])
        pulls = np.array([places.sums(own, len(self.knots)) for own in slopes])
        return replace(self, information=information, pulls=pulls + np.matvec(information, self.departures))
