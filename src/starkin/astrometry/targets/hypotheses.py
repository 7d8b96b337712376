"""Draws of a weak object's motion and parallax, with the weights that make them stand for its prior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.model import priors
from starkin.astrometry.model.field import Field
from starkin.astrometry.targets import satellites
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import angle_deg
from starkin.io.targets import Target

DRAWS = 600  # of each kind of object
TERMS = 100  # of each mixture
SATELLITE_SHARE = 0.3  # of other people's candidates; the rest are clusters
_GIVEN_MOTION = (0.2, 2.0)  # mas/yr and km/s, by which a given motion may be off
_GIVEN_PARALLAX = (0.05, 0.05)  # mas and a share of it, the same
_GIVEN_RADIUS_LOG_WIDTH = 0.5
_IMPLIED_PARALLAX_DOUBT = 0.6  # a share of it, since clusters' speeds across the sky spread by so much


def _given(target: Target) -> Array:
    """Its two motions and its parallax, or NaN for each that it lacks."""
    return np.array([target.pmra, target.pmdec, target.parallax])


class Mixture(NamedTuple):
    """Equally likely Gaussians in the two motions and the parallax."""

    means: Array  # (terms, 3)
    widths: Array

    def by_term(self, points: Array) -> Array:
        """(points, terms): the densities, along as many axes as the points have."""
        means, widths = (values[:, : points.shape[1]] for values in self)
        chi2 = (((points[:, None] - means) / widths) ** 2).sum(axis=2)
        return np.exp(-chi2 / 2) / np.prod(np.sqrt(2 * np.pi) * widths, axis=1)

    def narrowed_to(self, target: Target) -> Mixture:
        """With the target's own motion and parallax, where it has them."""
        parallax = np.fmax(target.parallax, 0)
        in_motion = np.hypot(_GIVEN_MOTION[0], _GIVEN_MOTION[1] / sphere.KM_S * parallax)
        slack = np.array([in_motion, in_motion, np.hypot(_GIVEN_PARALLAX[0], _GIVEN_PARALLAX[1] * parallax)])
        given = _given(target)
        return Mixture(
            np.where(np.isfinite(given), given, self.means), np.where(np.isfinite(given), slack, self.widths)
        )


class Hypotheses(NamedTuple):
    kinematics: Array  # (draws, 3)
    log_weights: Array  # prior over proposal, over the number of draws
    log_radius: Array  # the mean of its prior, in degrees,
    log_width: Array  # and the width
    distance: Array  # a satellite's, as an index of its distances; -1 for a cluster


def _drawn(proposals: Sequence[Mixture], axes: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points (draws, axes), as many from each mixture; and the log of their number for each unit of volume there."""
    count = DRAWS // len(proposals)
    terms = [(one, rng.permutation(max(count, len(one.means)))[:count] % len(one.means)) for one in proposals]
    points = np.concatenate([rng.normal(one.means[at, :axes], one.widths[at, :axes]) for one, at in terms])
    return points, np.log(count * sum(one.by_term(points).mean(axis=1) for one in proposals))


def _like_the_field(field: Field, target: Target) -> Mixture:
    """Each of the field's terms counts by its share, times its density at whatever the target's own values are.

    A small field has no term for its few nearby stars. So if the motion is given, every second term has the parallax
    that this implies.
    """
    widths = np.sqrt(field.covariances.diagonal(0, 1, 2))
    log_densities = -np.nansum(((_given(target) - field.means) / widths) ** 2 / 2 + np.log(widths), axis=1)
    shares = np.cumsum(softmax(np.log(field.by_class.mean(axis=0) + 1e-300) + log_densities))
    terms = np.searchsorted(shares, (np.arange(TERMS) + 0.5) / TERMS * shares[-1])
    prior = Mixture(field.means[terms], widths[terms])
    if np.isfinite(implied := priors.assumed_parallax(*_given(target)[:2])):
        prior.means[::2, 2] = implied
        prior.widths[::2, 2] = _IMPLIED_PARALLAX_DOUBT * implied
    return prior.narrowed_to(target)


def _clusters(scene: Scene, target: Target, guesses: list[Mixture], rng: np.random.Generator) -> Hypotheses:
    """A cluster moves as the field's stars do."""
    prior = _like_the_field(scene.field, target)
    points, log_proposal = _drawn([prior, *guesses], 3 if scene.patch.has_parallax else 2, rng)
    log_prior = np.log((1 - SATELLITE_SHARE) * prior.by_term(points).mean(axis=1) + 1e-300)
    kinematics = np.column_stack([points, priors.assumed_parallax(points[:, 0], points[:, 1])])[:, :3]
    log_radius = np.log(priors.typical_radius_deg(kinematics[:, 2]))
    log_width = np.full(len(points), priors.HALF_NUMBER_RADIUS_PC.log_width)
    return Hypotheses(kinematics, log_prior - log_proposal, log_radius, log_width, np.full(len(points), -1))


def _satellites(scene: Scene, target: Target, guesses: list[Mixture], rng: np.random.Generator) -> Hypotheses:
    parallaxes = 1 / satellites.DISTANCES_KPC
    means = np.column_stack([satellites.mean_motions(scene.patch.frame), parallaxes])
    prior = Mixture(means, np.outer(satellites.MOTION_SPREADS, np.ones(3))).narrowed_to(target)
    points, log_proposal = _drawn([prior, *guesses], 2, rng)
    # Each draw takes a distance that suits its motion, and the parallax if one was given.
    by_distance = prior.by_term(points) * np.exp(-(((parallaxes - prior.means[:, 2]) / prior.widths[:, 2]) ** 2) / 2)
    summed = np.cumsum(by_distance + 1e-300, axis=1)
    distance = (summed < rng.random((len(points), 1)) * summed[:, -1:]).sum(axis=1)
    log_prior = np.log(SATELLITE_SHARE * summed[:, -1] / len(parallaxes))
    log_radius = np.log(angle_deg(satellites.RADIUS_PC.median, parallaxes[distance]))
    log_width = np.full(len(points), satellites.RADIUS_PC.log_width)
    kinematics = np.column_stack([points, parallaxes[distance]])
    return Hypotheses(kinematics, log_prior - log_proposal, log_radius, log_width, distance)


def draw_hypotheses(scene: Scene, target: Target, guesses: list[Mixture], rng: np.random.Generator) -> Hypotheses:
    """Of both kinds. `guesses` say where to draw besides the prior, which changes only the weights."""
    kinds = _clusters(scene, target, guesses, rng), _satellites(scene, target, guesses, rng)
    both = Hypotheses(*map(np.concatenate, zip(*kinds)))
    if target.radius_deg > 0:
        both.log_radius[:] = np.log(target.radius_deg)
        both.log_width[:] = _GIVEN_RADIUS_LOG_WIDTH
    return both
