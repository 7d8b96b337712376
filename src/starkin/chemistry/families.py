"""Fit families, as `family_model.py` defines them, against a survey's field and against one another."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from starkin.chemistry.family_model import Prior, Shape, log_student_height
from starkin.chemistry.groups import FEWEST
from starkin.chemistry.space import Field, Space
from starkin.core.arrays import Array
from starkin.kernels import family_rates
from starkin.kernels.family_rates import Sample

_RAREST = 0.01  # this share of the stars count as no rarer than the next, since the field's tails are too thin
_LEAST_EVIDENCE = -3.0  # weak ones are kept too, so that chance can be measured
_LEAST_ODDS = 0.003  # of a star that is used in a fit,
_WIDENING = 1.4  # were the family this much wider
_STEPS = 7
_ROUNDS = 3  # of so many steps, on stars that are chosen anew
_SETTLED = 0.05  # the gain in log likelihood that is too small for another step
_LONGEST_STEP = 0.7  # in any logarithm


@dataclass(frozen=True, eq=False)
class Family:
    shape: Shape
    stars: Array  # that could be members
    rates: Array  # its part of λ at each, over N φ
    evidence: float
    occam: float


class _Point(NamedTuple):
    """The posterior at one shape."""

    shape: Shape
    rates: Array
    log_ratio: float  # of the likelihood
    log_prior: float
    gradient: Array
    information: Array

    @property
    def height(self) -> float:
        return self.log_ratio + self.log_prior


def _sample_of(space: Space, field: Field) -> Sample:
    assert space.orbits and field.joint
    chemistry = space.log_densities(field)
    chemistry = np.maximum(chemistry, np.quantile(chemistry, _RAREST))
    columns = Sample(
        values=space.whitened(),
        variances=space.whitened_variances(),
        of_gaps=space.variances_of_gaps(),
        log_chemistry=chemistry + np.log(len(space)) - np.linalg.slogdet(space.whitening)[1],
        speeds=np.nan_to_num(space.orbits.speeds),
        covariances=np.nan_to_num(space.orbits.covariances),
        log_orbit=np.nan_to_num(space.orbits.log_field(space.values, field.joint)),
        known=space.orbits.known,
    )
    return Sample(*map(np.ascontiguousarray, columns))


class _Sieve:
    """A quick test of all stars against a family, which few pass."""

    def __init__(self, stars: Sample) -> None:
        variances = np.where(stars.known[:, None], np.diagonal(stars.covariances, axis1=1, axis2=2), np.inf)
        self._values = np.ascontiguousarray(stars.values.T, np.float32)
        self._precisions = (1 / stars.variances.mean(axis=1)).astype(np.float32)
        self._speeds = np.ascontiguousarray(stars.speeds.T, np.float32)
        self._variances = np.ascontiguousarray(variances.T, np.float32)

    def passing(self, shape: Shape) -> Array:
        scales2 = np.exp(2 * shape.log_scales)
        spreads2 = np.exp(2 * shape.log_spreads)
        in_chemistry = family_rates.are_near_in_chemistry(self._values, self._precisions, shape.centre, scales2)
        in_orbit = family_rates.are_near_in_orbit(self._speeds, self._variances, shape.orbit, spreads2)
        return np.flatnonzero(in_chemistry & in_orbit)


class FamilyScene:
    """A survey's field, and the families found in it so far."""

    def __init__(self, space: Space, field: Field) -> None:
        assert space.orbits and field.spreads
        self.spreads = field.spreads
        self.freedom = float(space.scatter.freedom)
        self.stars = _sample_of(space, field)
        self.total = np.ones(len(space))  # λ over N φ
        self.families: list[Family] = []
        self._sieve = _Sieve(self.stars)
        self._log_height = log_student_height(self.freedom)
        elements = space.values.shape[1]
        self._priors = {axes: Prior.of(elements, axes, field.spreads) for axes in (0, space.orbits.dimensions)}

    def add(self, family: Family) -> None:
        self.families.append(family)
        self.total[family.stars] += family.rates

    def remove(self, family: Family) -> None:
        self.families.remove(family)
        self.total[family.stars] = np.maximum(self.total[family.stars] - family.rates, 1)

    def membership(self, family: Family) -> Array:
        return family.rates / self.total[family.stars]

    def rates(self, shape: Shape, rows: Array) -> tuple[Array, Array]:
        """At these stars, and the slopes of their logarithms in the parameters."""
        return family_rates.rates(shape.theta, self.stars, rows, self.freedom, self._log_height)

    def _near(self, shape: Shape) -> Array:
        """The stars that would matter if the family were a little wider."""
        near = self._sieve.passing(shape)
        return near[self.rates(shape.widened(_WIDENING), near)[0] > _LEAST_ODDS]

    def _point(self, shape: Shape, near: Array) -> _Point:
        """log ratio = Σ log(1 + rate / total) - n"""
        prior = self._priors[shape.axes]
        precision = prior.precision_at(shape)
        offsets = prior.offsets(shape)
        pull = precision @ offsets
        rates, slopes = self.rates(shape, near)
        odds = rates / self.total[near]
        scores = slopes * (odds / (1 + odds))[:, None]
        gradient = scores.sum(axis=0) - pull
        gradient[0] -= shape.size
        log_ratio = np.log1p(odds).sum() - shape.size
        return _Point(shape, rates, log_ratio, -(offsets @ pull) / 2, gradient, scores.T @ scores + precision)

    def _climb(self, shape: Shape, near: Array) -> tuple[_Point, bool]:
        """Steps of Fisher's scoring on these stars, and whether they have settled."""
        are_logarithms = self._priors[shape.axes].are_logarithms
        best = point = self._point(shape, near)
        for turn in range(_STEPS):
            if point.height >= best.height:
                best = point
                step = np.linalg.solve(best.information, best.gradient)
                if step @ best.gradient / 2 < _SETTLED:
                    return best, True
                step *= min(1, _LONGEST_STEP / np.abs(step[are_logarithms]).max())
            else:
                step /= 3
            if turn + 1 < _STEPS:
                point = self._point(best.shape.moved(step), near)
        return best, False

    def _occam(self, peak: _Point, near: Array) -> float:
        """By Laplace's method. A family lies where the field's stars do, and one of n stars has the prior 1 / n."""
        log_field = self.stars.log_chemistry[near] - np.log(len(self.total))
        if not peak.shape.is_mixed:
            log_field += self.stars.log_orbit[near]
        membership = peak.rates / (self.total[near] + peak.rates)
        for_place = membership @ log_field / (membership.sum() + 1e-30)
        log_volume = self._priors[peak.shape.axes].log_volume - np.linalg.slogdet(peak.information)[1] / 2
        return float(peak.log_prior + log_volume + for_place - np.log(peak.shape.size))

    def fit(self, shape: Shape, least_evidence: float = _LEAST_EVIDENCE) -> Family | None:
        """A family that is not in the scene, fitted against it."""
        for _ in range(_ROUNDS):
            near = self._near(shape)
            peak, has_settled = self._climb(shape, near)
            shape = peak.shape
            if shape.size < FEWEST - 1:
                return None
            if has_settled:
                break
        occam = self._occam(peak, near)
        family = Family(shape, near, peak.rates, peak.log_ratio + occam, occam)
        return family if family.evidence > least_evidence else None

    def fit_members(self, stars: Array, weights: Array) -> Family | None:
        """From these stars, as a mixed family or as one with an orbit, whichever is better."""
        fits = (self.fit(self.shape_of(stars, weights, is_mixed)) for is_mixed in (True, False))
        return max(filter(None, fits), key=lambda family: family.evidence, default=None)

    def unfitted(self, shape: Shape) -> Family:
        near = self._near(shape)
        return Family(shape, near, self.rates(shape, near)[0], -np.inf, -np.inf)

    def evidence_for(self, families: list[Family]) -> float:
        """For these together, which are not in the scene."""
        stars, inverse = np.unique(np.concatenate([family.stars for family in families]), return_inverse=True)
        rates = np.bincount(inverse, np.concatenate([family.rates for family in families]))
        costs = sum(family.shape.size - family.occam for family in families)
        return float(np.log1p(rates / self.total[stars]).sum() - costs)

    def shape_of(self, stars: Array, weights: Array, is_mixed: bool = False) -> Shape:
        """A first guess from some members."""
        own = self.stars.take(stars)
        centre = np.average(own.values, axis=0, weights=weights)
        if is_mixed or (weights @ own.known) < 1:
            return Shape.of(weights.sum(), centre, 0 * centre)
        orbit = np.average(own.speeds, axis=0, weights=weights * own.known)
        variances = np.average((own.speeds - orbit) ** 2, axis=0, weights=weights * own.known)
        return Shape.of(weights.sum(), centre, 0 * centre, orbit, np.log(variances + 1) / 2)
