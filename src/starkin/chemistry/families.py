"""Birth clusters in chemistry and orbit together.

A family has a centre in both. Its stars are tight in chemistry, and may have any spread in orbit. At a star, the
number that is expected for each unit of the two is

    λ = N φ + Σ_families n · Π_elements t(z - centre, scale² variance) · N(x - orbit, spread² + E)

φ is the field, and z are the abundances in units of the siblings' scatter. A family's `scale` in each is near 1, but
not just 1: its stars share their distance and metallicity, and so the quality of their spectra. A fully mixed family
has the field's orbits in place of the last factor.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from starkin.chemistry.groups import FEWEST
from starkin.chemistry.space import VAGUE, Field, Space
from starkin.core.arrays import Array

# The priors are Gaussian in the logarithms.
_SCALE_WIDTH = 0.3
_SIZE_WIDTH = 2.0  # only steadies the fit; the true prior is n⁻²
_RAREST = 0.01  # this share of the stars count as no rarer than the next, since the field's tails are too thin

_LEAST_EVIDENCE = -3.0  # weak ones are kept too, so that chance can be measured
_LEAST_ODDS = 0.003  # of a star that is used in a fit,
_WIDENING = 1.4  # were the family this much wider
_REACH = 5.0  # of its spreads, within which stars are looked at
_STEPS = 7
_ROUNDS = 3  # of so many steps, on stars that are chosen anew
_SETTLED = 0.05  # the gain in log likelihood that is too small for another step
_LONGEST_STEP = 0.7  # in any logarithm


class Shape(NamedTuple):
    """A family's parameters. A mixed one has no orbit."""

    log_size: Array  # (1,)
    centre: Array
    log_scales: Array
    orbit: Array  # km/s
    log_spreads: Array

    def moved(self, step: Array) -> Shape:
        parts = np.split(step, np.cumsum([len(part) for part in self])[:-1])
        return Shape(*(part + change for part, change in zip(self, parts)))


@dataclass(frozen=True, eq=False)
class Family:
    shape: Shape
    stars: Array  # that could be members
    rates: Array  # its part of λ at each, over N φ
    evidence: float
    occam: float


class Sample(NamedTuple):
    values: Array  # z
    variances: Array
    log_chemistry: Array  # log N φ(z)
    speeds: Array  # 0 for a star that has no orbit
    covariances: Array
    log_orbit: Array  # log φ(x | z)
    known: Array

    def take(self, which: Array) -> Sample:
        return Sample(*(values[which] for values in self))


def log_student(chi2: Array, variances: Array, freedom: float) -> Array:
    """Summed over the last axis."""
    height = gammaln((freedom + 1) / 2) - gammaln(freedom / 2) - np.log(np.pi * freedom) / 2
    return (height - np.log(variances) / 2 - (freedom + 1) / 2 * np.log1p(chi2 / freedom)).sum(axis=-1)


class FamilyScene:
    """A survey's field, and the families found in it so far."""

    def __init__(self, space: Space, field: Field) -> None:
        assert space.orbits and field.joint and field.spreads
        self.spreads = field.spreads
        orbits = space.orbits
        self.freedom = space.scatter.freedom
        # A filled gap lies at the field's peak, while a family sees it with a vague error.
        chemistry = field.chemistry.shares(space.values)[1] - space.missing.sum(axis=1) * np.log(VAGUE) / 2
        chemistry = np.maximum(chemistry, np.quantile(chemistry, _RAREST))
        self.size = len(space)
        chemistry += np.log(self.size) - np.linalg.slogdet(space.whitening)[1]
        in_orbit = np.nan_to_num(orbits.log_field(space.values, field.joint))
        speeds = np.nan_to_num(orbits.speeds)
        covariances = np.nan_to_num(orbits.covariances)
        self.stars = Sample(
            space.whitened(), space.whitened_variances(), chemistry, speeds, covariances, in_orbit, orbits.known
        )
        self._by_axis = np.ascontiguousarray(np.column_stack([self.stars.values, speeds]).T, np.float32)
        self._orbit_variances = np.ascontiguousarray(np.diagonal(covariances, axis1=1, axis2=2).T, np.float32)
        self._orbit_variances[:, ~orbits.known] = np.inf
        self._noise = self.stars.variances.mean(axis=1).astype(np.float32)
        self.total = np.ones(len(space))  # λ over N φ
        self.families: list[Family] = []

    def add(self, family: Family) -> None:
        self.families.append(family)
        self.total[family.stars] += family.rates

    def remove(self, family: Family) -> None:
        self.families.remove(family)
        self.total[family.stars] = np.maximum(self.total[family.stars] - family.rates, 1)

    def membership(self, family: Family) -> Array:
        return family.rates / self.total[family.stars]

    def rates(self, shape: Shape, stars: Sample) -> tuple[Array, Array]:
        """At each star, and the slopes of their logarithms in the parameters."""
        variances = stars.variances * np.exp(2 * shape.log_scales)
        offsets = stars.values - shape.centre
        chi2 = offsets**2 / variances
        robustness = (self.freedom + 1) / (self.freedom + chi2)
        logs = shape.log_size + log_student(chi2, variances, self.freedom) - stars.log_chemistry
        slopes = [np.ones((len(logs), 1)), robustness * offsets / variances, robustness * chi2 - 1]
        if len(shape.orbit):
            spreads2 = np.exp(2 * shape.log_spreads)
            weights = np.linalg.inv(stars.covariances + np.diag(spreads2))
            pulls = np.matvec(weights, stars.speeds - shape.orbit)
            in_orbit = np.log(np.linalg.det(weights / (2 * np.pi))) - np.vecdot(pulls, stars.speeds - shape.orbit)
            logs += stars.known * (in_orbit / 2 - stars.log_orbit)
            by_spread = spreads2 * (pulls**2 - np.diagonal(weights, axis1=1, axis2=2))
            slopes += [stars.known[:, None] * pulls, stars.known[:, None] * by_spread]
        return np.exp(logs), np.concatenate(slopes, axis=1)

    def _near(self, shape: Shape) -> Array:
        """The stars that would matter if the family were a little wider."""
        dimensions = len(shape.centre)
        near = np.arange(len(self.total))
        if len(shape.orbit):
            offsets2 = (self._by_axis[dimensions:] - shape.orbit[:, None].astype(np.float32)) ** 2
            variances = self._orbit_variances + np.exp(2 * shape.log_spreads)[:, None].astype(np.float32)
            near = np.flatnonzero((offsets2 < _REACH**2 * variances).all(axis=0))
        offsets = (self._by_axis[:dimensions].take(near, axis=1) - shape.centre[:, None]) / np.exp(shape.log_scales)[
            :, None
        ]
        near = near[np.minimum(offsets**2 / self._noise[near], _REACH**2).mean(axis=0) < _REACH**2 / 2]
        wider = np.log(_WIDENING)
        widened = shape._replace(log_scales=shape.log_scales + wider, log_spreads=shape.log_spreads + wider)
        return near[self.rates(widened, self.stars.take(near))[0] > _LEAST_ODDS]

    def _prior(self, shape: Shape) -> tuple[Array, Array]:
        """The prior's precision, and the parameters' offsets from its mean. The centre and the orbit are left free."""
        spreads = self.spreads.covariance[: len(shape.orbit), : len(shape.orbit)]
        free = np.zeros(len(shape.centre)), np.zeros(len(shape.orbit))
        offsets = np.concatenate(
            [[0], free[0], shape.log_scales, free[1], shape.log_spreads - self.spreads.means[: len(shape.orbit)]]
        )
        steadying = 1 / (2 * np.exp(2 * shape.log_spreads))
        precision = np.diag(np.r_[_SIZE_WIDTH**-2, free[0] + 0.5, free[0] + _SCALE_WIDTH**-2, steadying, free[1]])
        if len(shape.orbit):
            precision[-len(shape.orbit) :, -len(shape.orbit) :] = np.linalg.inv(spreads)
        return precision, offsets

    def _climb(self, shape: Shape) -> tuple[Family, bool]:
        """Steps of Fisher's scoring on the stars that are near now, and whether they have settled.

        log ratio = Σ log(1 + rate / total) - n
        """
        near = self._near(shape)
        stars = self.stars.take(near)
        totals = self.total[near]
        best = None
        best_score = -np.inf
        step = np.empty(0)
        for _ in range(_STEPS):
            rates, slopes = self.rates(shape, stars)
            membership = rates / (totals + rates)
            precision, offsets = self._prior(shape)
            log_ratio = np.log1p(rates / totals).sum() - np.exp(shape.log_size[0])
            score = log_ratio - offsets @ precision @ offsets / 2
            if best and score < best_score:
                step /= 3
            else:
                scores = slopes * membership[:, None]
                information = scores.T @ scores + precision
                gradient = scores.sum(axis=0) - precision @ offsets
                gradient[0] -= np.exp(shape.log_size[0])
                occam = score - log_ratio + self._log_prior_volume(shape, stars, membership, information)
                best = Family(shape, near, rates, log_ratio + occam, occam)
                best_score = score
                step = np.linalg.solve(information, gradient)
                if step @ gradient / 2 < _SETTLED:
                    return best, True
                logs = np.r_[
                    step[0], shape.moved(step).log_scales - shape.log_scales, step[len(step) - len(shape.orbit) :]
                ]
                step *= min(1, _LONGEST_STEP / np.abs(logs).max())
            shape = best.shape.moved(step)
        assert best
        return best, False

    def _log_prior_volume(self, shape: Shape, stars: Sample, membership: Array, information: Array) -> float:
        """Laplace's factor. A family lies where the field's stars do, and one of n stars has the prior 1 / n."""
        log_field = stars.log_chemistry - np.log(self.size) + stars.log_orbit * bool(len(shape.orbit))
        located = len(shape.centre) + len(shape.orbit)
        spreads = self.spreads.covariance[: len(shape.orbit), : len(shape.orbit)]
        widths = len(shape.centre) * np.log(_SCALE_WIDTH) + np.linalg.slogdet(spreads)[1] / 2
        volume = located * np.log(2 * np.pi) / 2 - np.linalg.slogdet(information)[1] / 2 - widths
        return float(volume + membership @ log_field / (membership.sum() + 1e-30) - shape.log_size[0])

    def fit(self, shape: Shape, least_evidence: float = _LEAST_EVIDENCE) -> Family | None:
        """A family that is not in the scene, fitted against it."""
        for _ in range(_ROUNDS):
            family, has_settled = self._climb(shape)
            shape = family.shape
            if shape.log_size[0] < np.log(FEWEST - 1):
                return None
            if has_settled:
                break
        return family if family.evidence > least_evidence else None

    def fit_members(self, stars: Array, weights: Array) -> Family | None:
        """From these stars, as a mixed family or as one with an orbit, whichever is better."""
        fits = (self.fit(self.shape_of(stars, weights, is_mixed)) for is_mixed in (True, False))
        return max(filter(None, fits), key=lambda family: family.evidence, default=None)

    def unfitted(self, shape: Shape) -> Family:
        near = self._near(shape)
        return Family(shape, near, self.rates(shape, self.stars.take(near))[0], -np.inf, -np.inf)

    def evidence_for(self, families: list[Family]) -> float:
        """For these together, which are not in the scene."""
        stars, inverse = np.unique(np.concatenate([family.stars for family in families]), return_inverse=True)
        rates = np.bincount(inverse, np.concatenate([family.rates for family in families]))
        costs = sum(np.exp(family.shape.log_size[0]) - family.occam for family in families)
        return float(np.log1p(rates / self.total[stars]).sum() - costs)

    def shape_of(self, stars: Array, weights: Array, is_mixed: bool = False) -> Shape:
        """A first guess from some members."""
        own = self.stars.take(stars)
        centre = np.average(own.values, axis=0, weights=weights)
        size = np.log([weights.sum()])
        if is_mixed or (weights @ own.known) < 1:
            return Shape(size, centre, 0 * centre, np.empty(0), np.empty(0))
        orbit = np.average(own.speeds, axis=0, weights=weights * own.known)
        variances = np.average((own.speeds - orbit) ** 2, axis=0, weights=weights * own.known)
        return Shape(size, centre, 0 * centre, orbit, np.log(variances + 1) / 2)
