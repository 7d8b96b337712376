"""Fit components to a weighted sample of the stars, in which every possible member stands for itself alone."""

from dataclasses import dataclass, replace

import numpy as np

from starkin.astrometry.model.field import Field
from starkin.astrometry.model.fit import Fit, fit_components
from starkin.core.arrays import Array
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m
from starkin.kernels.component_likelihood import log_ratio
from starkin.kernels.thinning import bearing, drawn_by_chance

_WORTH_THINNING = 800  # stars
_SAMPLE = 300  # stars that show how many a component's profile covers,
_SAMPLE_PER_MEMBER = 10  # and so many for each member, so that they add a tenth to the variance of that profile
WIDENED = 2.0  # the factor on dispersion and depth by which a fit may grow before its stars are chosen again
_SURE_ODDS = 0.01  # of membership in the widened component, with which a star is always kept
_UNLIKE_ODDS = 5e-4  # below which a star bears on the profile alone
_MOST_BORROWED = 1.0  # nats that a fit may gain from the stars which one sampled star stands for


def thinned(data: Array, thetas: Array, detail: float = 1.0) -> Array:
    """The same matrix of stars with fewer columns, which are weighted to stand for them all.

    A star is kept with a chance that grows with its odds of membership, and with the components' share at its place.
    So every possible member stays, and the sums in the likelihood stay about as they were. With more `detail`, stars
    with that much lower odds count as possible members.
    """
    if data.shape[1] < _WORTH_THINNING:
        return data
    widened = thetas.copy()
    widened[:, [p.LOG_DISPERSION, p.LOG_DEPTH]] += np.log(WIDENED)
    odds, shares = bearing(data, widened)
    for_odds = odds * (detail / _SURE_ODDS)
    for_profile = shares * (_SAMPLE / (shares.sum() + 1e-30) + _SAMPLE_PER_MEMBER)
    chances = np.minimum(np.maximum(for_odds, for_profile), 1)
    columns = drawn_by_chance(chances)
    # The kernel passes quickly over a run of stars that are all unlike members.
    columns = columns[np.argsort(odds[columns] < _UNLIKE_ODDS, kind="stable")]
    fewer = m.gather(data, columns)
    fewer[m.WEIGHT, : len(columns)] /= chances[columns]
    return fewer


@dataclass(frozen=True)
class Sample:
    """A matrix of stars with their background, and the same thinned for some components."""

    field: Field
    whole: Array
    fewer: Array

    @classmethod
    def of(cls, field: Field, data: Array, thetas: Array) -> Sample:
        return cls(field, data, thinned(data, thetas))

    @property
    def is_thinned(self) -> bool:
        return self.fewer is not self.whole

    def _is_leaned_on(self, thetas: Array) -> bool:
        """Has a star that stands for many become a likely member? It would then pass for many members."""
        weights = self.fewer[m.WEIGHT]
        odds = bearing(self.fewer, thetas)[0] / np.maximum(weights, 1)
        return bool(((weights - 1) * np.log1p(odds)).max() > _MOST_BORROWED)

    def fit(self, thetas: Array, needed: float = -np.inf, bounds: Array | None = None) -> Fit:
        """As `fit_components`. A fit that has strayed too far for the sample is made again on all the stars."""
        fit = fit_components(self.field, self.fewer, thetas, needed, bounds)
        if self.is_thinned and fit.log_ratio >= needed and self._is_leaned_on(fit.thetas):
            return fit_components(self.field, self.whole, thetas, needed, bounds)
        return fit

    def exact(self, fit: Fit) -> Fit:
        """With the log ratio of all the stars, which is free of the sample's noise."""
        return replace(fit, log_ratio=log_ratio(self.whole, fit.thetas, np.inf)[0]) if self.is_thinned else fit
