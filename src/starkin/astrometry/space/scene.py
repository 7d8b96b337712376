"""A field with moving groups in it, and the fit of one group against all the rest."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from starkin.astrometry.space import parameters as p
from starkin.astrometry.space.field import fit_velocity_field
from starkin.astrometry.space.phases import Phases
from starkin.core.arrays import Array
from starkin.kernels import space_group as k
from starkin.kernels.curvature import cholesky, solve

FEWEST_MEMBERS = 6.0  # expected; fewer are a multiple star
_REACH_CHI2 = 20.0  # at which the profile has fallen to 1 / 1,700
_REACH_SIGMAS = 3.5  # of the greatest dispersion, across the sky,
_REACH_KM_S = 1.0  # and so much more, for errors and for the fit to move
_WIDENING = 1.3  # a fit uses the stars that would matter if the group were this much wider and warmer:
_LEAST_ODDS = 0.02  # those with these odds of membership,
_SAMPLE = 400  # and this many to stand for all the stars, where only their positions count
_STEPS = 6  # before the stars within reach are chosen again
_ROUNDS = 4  # of so many steps
_SETTLED = 0.1  # a step that is expected to gain less than this in log likelihood is the last
_LONGEST_STEP = 1.5  # in units of the priors' widths
_HOPELESS = 8.0  # a fit that gains less in its first round is given up
_PRECISIONS = p.WIDTHS**-2  # of the priors
_PRIOR_INFORMATION = np.diag(_PRECISIONS)
_ALL_FREE = np.ones(p.COUNT, bool)


@dataclass(frozen=True, eq=False)
class Component:
    theta: Array
    group: k.Group
    near: Array  # the stars within reach,
    shares: Array  # and s at each
    alike: Array  # those of them that move like it,
    densities: Array  # and s · f at each
    # Once it has been fitted:
    covariance: Array | None = None  # of theta
    log_ratio: float = 0.0  # of the likelihood with it over that without
    occam: float = -np.inf  # the log of the share of the prior that the posterior fills, for one group to a star

    @property
    def evidence(self) -> float:
        return self.log_ratio + self.occam


class _Point(NamedTuple):
    """What the climb knows at one θ."""

    theta: Array
    log_ratio: float
    log_posterior: float
    slopes: Array
    information: Array
    membership: Array


class SpaceScene:
    """`weights` are below 1 for stars that a cluster already holds."""

    def __init__(self, phases: Phases, weights: Array) -> None:
        self.phases = phases
        self.weights = weights
        self.field = fit_velocity_field(phases, weights)
        self.field_density = self.field.density(phases)
        self.density = self.field_density.copy()  # F + Σ s f
        self.total = np.ones(len(phases))  # 1 + Σ s
        self.components: list[Component] = []

    def add(self, component: Component) -> None:
        self.components.append(component)
        self.density[component.alike] += component.densities
        self.total[component.near] += component.shares

    def remove(self, component: Component) -> None:
        self.components.remove(component)
        alike = component.alike
        self.density[alike] = np.maximum(self.density[alike] - component.densities, self.field_density[alike])
        self.total[component.near] -= component.shares

    def membership(self, component: Component) -> Array:
        """Of the stars that move like a component of the scene."""
        return self.weights[component.alike] * component.densities / self.density[component.alike]

    def refit_field(self) -> None:
        """Without the groups' members, part of whom it took in at first."""
        self.field = fit_velocity_field(self.phases, self.weights * self.field_density / self.density, self.field)
        refitted = self.field.density(self.phases)
        self.density = np.maximum(self.density - self.field_density, 0) + refitted
        self.field_density = refitted

    def _within_reach(self, group: k.Group) -> tuple[Array, Array, Array]:
        """Every star's chi squared in the profile, the stars within reach, and those that also move like the group."""
        km_s = _REACH_SIGMAS * np.sqrt(np.linalg.eigvalsh(group.covariance)[-1]) + _REACH_KM_S
        chi2, speeds2 = k.mismatches(self.phases.columns, group)
        are_near = chi2 < _REACH_CHI2
        return chi2, np.flatnonzero(are_near), np.flatnonzero(are_near & (speeds2 < float(km_s) ** 2))

    def _stars_for_fit(self, group: k.Group) -> tuple[Array, Array, Array]:
        """Those that could become members; and a sample of all, with how many stars each stands for."""
        chi2, near, alike = self._within_reach(group)
        stars = self.phases.take(alike)
        warmer = group._replace(covariance=group.covariance * _WIDENING**2)
        densities = k.shares(chi2[alike] / _WIDENING**2, group.peak) * k.densities(stars.positions, stars.rows, warmer)
        sample, counts = k.sample_by_profile(chi2[near] / _WIDENING**2, _SAMPLE)
        return alike[densities > _LEAST_ODDS * self.density[alike]], near[sample], counts

    def _climb(self, theta: Array, origin: Array) -> tuple[_Point, Array, bool]:
        """A few steps of Fisher's scoring, with the stars' outer products for the information.

        Gives the best point, the stars that move like the group, and whether the climb has settled.

        log ratio = Σ log(1 + s f / density) - Σ log(1 + s / total)
        """
        alike, near, counts = self._stars_for_fit(p.group_of(theta, origin)[0])
        stars = self.phases.take(alike)
        backgrounds = self.density[alike]
        weights = self.weights[alike]
        sample = self.phases.positions[near]
        totals = self.total[near]
        means = p.prior_means(theta, origin)

        def evaluate(theta: Array) -> _Point:
            group, chain = p.group_of(theta, origin)
            shares, by_place = k.profile(stars.positions, group)
            densities, by_velocity = k.motion(stars.positions, stars.rows, group)
            odds = shares * densities / backgrounds
            membership = weights * odds / (1 + odds)
            scores = np.concatenate([by_place, by_velocity], axis=1) * membership[:, None]
            sample_shares, by_sample = k.profile(sample, group)
            expected = counts * sample_shares / (totals + sample_shares)
            log_ratio = weights @ np.log1p(odds) - counts @ np.log1p(sample_shares / totals)
            pulls = (theta - means) / p.WIDTHS
            slopes = scores.sum(axis=0) @ chain - expected @ by_sample @ chain[: by_sample.shape[1]] - pulls / p.WIDTHS
            information = chain.T @ (scores.T @ scores) @ chain + _PRIOR_INFORMATION
            return _Point(theta, log_ratio, log_ratio - pulls @ pulls / 2, slopes, information, membership)

        best = evaluate(theta)
        trust = 1.0
        for _ in range(_STEPS):
            step = solve(cholesky(best.information, _ALL_FREE, _PRECISIONS), best.slopes)
            if step @ best.slopes / 2 < _SETTLED:
                return best, alike, True
            trial = evaluate(best.theta + step * trust * min(1, _LONGEST_STEP / np.abs(step / p.WIDTHS).max()))
            is_better = trial.log_posterior > best.log_posterior
            best = trial if is_better else best
            trust = min(2 * trust, 1) if is_better else trust / 3
        return best, alike, False

    def _occam(self, best: _Point, group: k.Group, shares: Array) -> float:
        """Laplace's factor. A group lies and moves as any one star does, which replaces the steadying priors:

        log [prior(θ) √|2π covariance|] + log [stars for each pc³ · F(velocity)] + Σ log(√(2π) steadying width)
        """
        laplace = best.log_posterior - best.log_ratio - np.linalg.slogdet(best.information)[1] / 2
        laplace -= np.log(p.WIDTHS).sum()
        volume = (2 * np.pi) ** 1.5 / np.sqrt(np.linalg.det(group.precision))
        stars_per_pc3 = shares.sum() / group.peak / volume
        (in_velocity,) = self.field.density_at(group.origin[None], group.velocity[None])
        steadying = np.log(np.sqrt(2 * np.pi) * np.r_[p.WIDTHS[p.CENTRE], p.WIDTHS[p.VELOCITY]]).sum()
        return float(laplace + np.log(stars_per_pc3 * in_velocity) + steadying)

    def component(self, theta: Array, origin: Array) -> Component:
        """One that has not been fitted."""
        group = p.group_of(theta, origin)[0]
        chi2, near, alike = self._within_reach(group)
        stars = self.phases.take(alike)
        densities = k.shares(chi2[alike], group.peak) * k.densities(stars.positions, stars.rows, group)
        return Component(theta, group, near, k.shares(chi2[near], group.peak), alike, densities)

    def log_ratio(self, components: list[Component]) -> float:
        """Of the likelihood with these, which are not in the scene, over that without."""
        added = np.zeros((2, len(self.phases)))
        for component in components:
            added[0, component.alike] += component.densities
            added[1, component.near] += component.shares
        alike = np.flatnonzero(added[0] > 0)
        near = np.flatnonzero(added[1] > 0)
        gained = self.weights[alike] @ np.log1p(added[0, alike] / self.density[alike])
        return float(gained - np.log1p(added[1, near] / self.total[near]).sum())

    def fit(self, theta: Array, origin: Array, rounds: int = _ROUNDS) -> Component | None:
        """A component that is not in the scene, fitted against it. Its origin follows the mean of its members."""
        for _ in range(rounds):
            best, alike, has_settled = self._climb(theta, origin)
            if best.membership.sum() < FEWEST_MEMBERS / 2 or best.log_ratio < _HOPELESS:
                return None
            middle = best.membership @ self.phases.positions.take(alike, axis=0) / best.membership.sum()
            theta = p.moved(best.theta, middle - origin)
            origin = middle
            if has_settled:
                break
        if best.membership.sum() < FEWEST_MEMBERS:
            return None
        component = self.component(theta, origin)
        occam = self._occam(best, component.group, component.shares)
        return replace(component, covariance=np.linalg.inv(best.information), log_ratio=best.log_ratio, occam=occam)
