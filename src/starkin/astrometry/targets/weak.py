"""An object that is too weak to be found blind, at a place that was named in advance.

Nothing is climbed, so nothing depends on a start. Hypotheses h about its motion and parallax are drawn, and each is
summed over a grid of radii r and numbers of members n. That gives the Bayes factor

    B = Σ_h weight(h) Σ_r,n prior(r, n | h) Π_stars (1 + s Λ) / (1 + s)

s is the object's share at a star, and Λ the star's density under h over the background's. The object is either a
cluster or an old satellite in the halo, whose Λ has the odds from the star's colour too.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax, logsumexp, softmax

from starkin.astrometry.candidate import COMOVING, LISTED, Body, Candidate
from starkin.astrometry.inference.bodies import body_from
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.model import priors
from starkin.astrometry.targets import satellites
from starkin.astrometry.targets.hypotheses import TERMS, Hypotheses, Mixture, draw_hypotheses
from starkin.core.arrays import Array
from starkin.io.targets import Target
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m
from starkin.kernels.component_likelihood import evaluate

_POINTING_DEG = 0.1  # the radius that stands in for one that is not given
_RADII = np.geomspace(1 / 8, 2, 5)  # the grid, in units of that or of the given radius
_MEMBERS = np.array([4.0, 10, 25, 60])  # the grid; a richer object is found blind
_REACH = 4.0  # in the same units, for the stars that are used;
_MOST_STARS = 1200  # the nearest, if there are more
_NARROWER = 3.0  # the second draws lie about the first's best, with the errors of the most precise stars over this
_PRECISE_SHARE = 0.25  # of the stars; their errors set the width of the first trials about the best motion


class _Posterior(NamedTuple):
    hypotheses: Hypotheses
    ratios: Array  # Λ (draws, stars) by astrometry alone,
    with_colours: Array  # and with colours
    weights: Array  # (draws, radii, members)
    log_factor: float

    @property
    def by_draw(self) -> Array:
        return self.weights.sum(axis=(1, 2))


def radius_of(target: Target) -> float:
    return target.radius_deg if target.radius_deg > 0 else _POINTING_DEG


class _Trial:
    """The stars nearest to the centre of a scene's patch, where the target is."""

    def __init__(self, scene: Scene, target: Target, rng: np.random.Generator) -> None:
        self.patch = patch = scene.patch
        apart2 = np.where(patch.real, patch.distance2(0, 0), np.inf)
        within = (apart2 < (_REACH * radius_of(target)) ** 2).sum()
        count = np.clip(within, min(TERMS, len(patch.stars)), _MOST_STARS)
        self.columns = np.argsort(apart2, kind="stable")[:count]
        self.data = scene.background(self.columns)
        self.stars = patch.stars.take(patch.source[self.columns])
        self.radii = radius_of(target) * _RADII
        # s = n / (stars per square degree · π r²) / (1 + d² / r²)², as (radii, members, stars)
        profiles = (1 + apart2[self.columns] / self.radii[:, None] ** 2) ** -2 / (np.pi * self.radii[:, None] ** 2)
        self.shares = (_MEMBERS[:, None] * profiles[:, None] / patch.density_at(0, 0)).astype(np.float32)
        # A last row of ones serves the clusters.
        self.colour_odds = np.r_[satellites.colour_odds(self.stars, patch.stars, rng), np.ones((1, count))]

    def about_its_stars(self) -> Mixture:
        kinematics = self.data[m.U : m.P + 1, :TERMS].T.astype(float)
        variances = self.data[m.C_UU : m.C_PP + 1, :TERMS].T + priors.typical_dispersion(kinematics[:, 2:]) ** 2
        return Mixture(kinematics, np.sqrt(variances))

    def components(self, kinematics: Array) -> Array:
        thetas = np.tile(
            priors.typical_component(self.patch, np.zeros(2), self.radii[0], 1, np.zeros(3)), (len(kinematics), 1)
        )
        thetas[:, p.U : p.PARALLAX + 1] = kinematics
        thetas[:, p.LOG_DISPERSION] = np.log(priors.typical_dispersion(kinematics[:, 2]))
        return thetas

    def posterior(self, hypotheses: Hypotheses, use_colours: bool = True) -> _Posterior:
        count = len(self.columns)
        densities = np.array([evaluate(self.data, theta)[1] for theta in self.components(hypotheses.kinematics)])
        ratios = (densities / self.data[m.DENSITY])[:, :count]
        with_colours = (ratios * self.colour_odds[hypotheses.distance if use_colours else -1]).astype(np.float32)
        gains = np.array([[np.log1p(share * with_colours).sum(axis=1) for share in own] for own in self.shares])
        losses = np.log1p(self.shares / self.data[m.TOTAL, :count]).sum(axis=2)

        off_radius = (np.log(self.radii) - hypotheses.log_radius[:, None]) / hypotheses.log_width[:, None]
        off_members = np.log(_MEMBERS / priors.MEMBERS.median) / priors.MEMBERS.log_width
        log_prior = log_softmax(-(off_radius**2) / 2, axis=1)[..., None] + log_softmax(-(off_members**2) / 2)
        log_weights = hypotheses.log_weights[:, None, None] + log_prior + np.moveaxis(gains, -1, 0) - losses
        return _Posterior(hypotheses, ratios, with_colours, softmax(log_weights), float(logsumexp(log_weights)))

    def body(self, posterior: _Posterior, probability: Array) -> Body:
        """With the posterior's mean and variance, which take in all of its peaks."""
        kinematics = posterior.hypotheses.kinematics
        mean = posterior.by_draw @ kinematics
        (theta,) = self.components(mean[None])
        theta[p.LOG_RADIUS] = posterior.weights.sum(axis=(0, 2)) @ np.log(self.radii)
        variances = np.zeros(p.COUNT)
        variances[p.U : p.PARALLAX + 1] = posterior.by_draw @ (kinematics - mean) ** 2
        variances[[p.X, p.Y]] = np.exp(2 * theta[p.LOG_RADIUS])  # the place was given, and not measured
        body = body_from(self.patch, theta, np.diag(variances), self.columns, probability + 1e-12)
        return replace(body, members=float(probability.sum()))


def weigh_target(scene: Scene, target: Target) -> Candidate:
    """The object at the centre of the scene's patch, averaged over the posterior. Its evidence is log B."""
    rng = np.random.default_rng(0)
    trial = _Trial(scene, target, rng)
    stars = trial.about_its_stars()
    first = trial.posterior(draw_hypotheses(scene, target, [stars, stars], rng))
    best = first.hypotheses.kinematics[rng.choice(len(first.by_draw), TERMS, p=first.by_draw)]
    near_best = Mixture(best, np.tile(np.quantile(stars.widths, _PRECISE_SHARE, axis=0), (TERMS, 1)))
    nearer = Mixture(best, near_best.widths / _NARROWER)
    posterior = trial.posterior(draw_hypotheses(scene, target, [stars, near_best, nearer], rng))

    by_draw = posterior.by_draw
    share = np.tensordot(posterior.weights, trial.shares) / (by_draw[:, None] + 1e-300)
    all_odds = share * posterior.ratios, share * posterior.with_colours, share.mean(axis=1)[:, None] * posterior.ratios
    probability, with_colours, by_motion = (by_draw @ (odds / (1 + odds)) for odds in all_odds)
    colour_odds = with_colours * (1 - probability) / (probability * (1 - with_colours) + 1e-12)
    astrometric = trial.posterior(posterior.hypotheses, use_colours=False).log_factor
    listed = np.flatnonzero((probability >= LISTED) | (by_motion >= COMOVING))
    return Candidate(
        body=trial.body(posterior, probability),
        stars=trial.stars[listed],
        probability=probability[listed],
        motion_probability=by_motion[listed],
        astrometric_evidence=astrometric,
        photometric_evidence=posterior.log_factor - astrometric,
        colour_odds=colour_odds[listed],
    )
