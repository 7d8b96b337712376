"""A table that holds one cluster and next to no field: a member list, or a tight cut about a cluster's motion.

The likelihood sets an object against the field around it, and so has nothing to say of such a table.
"""

from dataclasses import replace

import numpy as np
from scipy.spatial import ConvexHull

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.inference.bodies import at_its_members, body_from
from starkin.astrometry.inference.moves import settle
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.model.fit import Fit, fit_components, unbounded
from starkin.astrometry.model.likelihood import Observed, Parameters, component_covariance, component_mean
from starkin.astrometry.model.priors import typical_component, warmest_dispersion
from starkin.astrometry.plan import FEWEST_STARS
from starkin.astrometry.seeds.likelihood import add_likelihood_seeds
from starkin.astrometry.sky.index import directions
from starkin.astrometry.sky.patch import FINEST_DEG, Patch
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.stars import Stars
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m
from starkin.kernels.component_likelihood import evaluate
from starkin.kernels.device import CPU

FEWEST_IN_LIST = 10  # stars
MOST_IN_LIST = 200_000  # the richest globulars have fewer
_WIDEST_DEG = 80.0
_STRANGER = 8.0  # standard deviations; a star that is further out is surely field
_STRANGER_SHARE = 0.1  # of the stars, at most; and too few to model a field by
_DEEPEST = 0.1  # the spread in distance, as a share of the distance,
_DEEPEST_RADII = 3.0  # or this many of its radii
_FASTEST_KM_S = 100.0  # for the change in motion that perspective can give
_SAMPLE = 2000  # stars that are fitted
_NO_FIELD = 1e-12  # the background's share and density
_CLIMBS = 3  # each with the priors that the last one's parallax gives
_OVER_FIELD = 15.0  # nats; real fields that are cut to a narrow box, and so are cold too, seldom reach this
_MISFIT = 0.3  # nats a star, by which a field with objects in it may fit a real list better


def _are_few(are_strangers: Array) -> bool:
    return bool(are_strangers.sum() < min(_STRANGER_SHARE * len(are_strangers), FEWEST_STARS))


def _may_be_one(stars: Stars, radius_deg: float) -> bool:
    """A quick and lenient test, which nearly every field fails."""
    parallax = max(float(np.median(np.nan_to_num(stars["parallax"]))), 0)
    depth = parallax * max(_DEEPEST, np.radians(radius_deg))
    spread = warmest_dispersion(parallax) + np.radians(radius_deg) * _FASTEST_KM_S / sphere.KM_S * parallax
    speeds = np.hypot(stars["pmra"], stars["pmdec"])
    too_near = np.abs(stars["parallax"] - parallax) > _STRANGER * np.hypot(stars["parallax_error"], depth)
    return _are_few(too_near | (np.abs(speeds - np.median(speeds)) > _STRANGER * np.hypot(stars["pmra_error"], spread)))


def _as_one_component(scene: Scene) -> Fit:
    """All the stars, with their own centre and half-number radius."""
    patch = scene.patch
    data = m.gather(patch.data, np.flatnonzero(patch.real)[:: len(patch.stars) // _SAMPLE + 1])
    data[[m.DENSITY, m.TOTAL]] = _NO_FIELD
    middle = np.median(data[: m.P + 1], axis=1).astype(float)
    middle[m.P] = np.nanmedian(patch.stars["parallax"]) if patch.has_parallax else 0
    radius_deg = float(np.sqrt(np.median(patch.distance2(*middle[:2])) + FINEST_DEG**2))
    theta = typical_component(patch, middle[:2], radius_deg, len(patch.stars), middle[2:])
    bounds = unbounded()
    bounds[:, : p.U] = theta[: p.U]
    for _ in range(_CLIMBS):
        fit = fit_components(scene.field, data, theta[None], bounds=bounds)
        theta = fit.thetas[0]
    return fit


def _are_strangers(patch: Patch, own: Parameters) -> Array:
    stars = Observed.of(patch.data)
    offsets = stars.kinematics - component_mean(stars, own)
    pulls = np.linalg.solve(component_covariance(stars, own), offsets[..., None])[..., 0]
    return np.vecdot(offsets, pulls) > _STRANGER**2


def _is_like_a_cluster(own: Parameters) -> bool:
    radius = np.radians(np.exp(own.log_radius))
    is_shallow = np.exp(own.log_depth) * radius < max(_DEEPEST, _DEEPEST_RADII * radius)
    return bool(is_shallow and np.exp(own.log_dispersion) < warmest_dispersion(own.parallax))


def _gain_from_gathering(places: Array) -> float:
    """The log likelihood ratio for stars (2, n) that crowd towards the middle of their outline, against even ones.

    The share a of the outline's area that lies further in than a star is uniform, or has the density α a^(α - 1).
    """
    places = (places - places.mean(axis=1, keepdims=True)).T.astype(float)
    sides = ConvexHull(places, qhull_options="QJ").equations
    shares = (places @ sides[:, :2].T / -sides[:, 2]).max(axis=1) ** 2
    alpha = min(shares.mean() / (1 - shares.mean()), 1)
    return float(np.log(alpha * np.maximum(shares, 1 / len(shares)) ** (alpha - 1)).sum())


def _is_best_account(scene: Scene, theta: Array, members: Array) -> bool:
    """Against a field that merely fills the window; and then against a search, which may show several clusters."""
    alone = evaluate(scene.patch.data, theta)[1][members] + _NO_FIELD
    gain = np.log(alone / scene.density[members]).sum() + _gain_from_gathering(scene.patch.data[:2, members])
    if gain < _OVER_FIELD:
        return False
    add_likelihood_seeds(scene, scene.patch.real, CPU)
    settle(scene, scene.components)
    return bool(np.log(scene.density[members] / scene.total[members] / alone).mean() < _MISFIT)


def lone_object(stars: Stars) -> Candidate | None:
    """The one cluster that these stars belong to, if they do. It has no evidence."""
    places = directions(stars)
    centre = sphere.mean_direction(places)
    apart_deg = sphere.separation(places, centre)
    if len(stars) < FEWEST_IN_LIST or apart_deg.max() > _WIDEST_DEG or not _may_be_one(stars, np.median(apart_deg)):
        return None
    scene = Scene(patch := Patch.of(stars, centre))
    fit = _as_one_component(scene)
    theta = fit.thetas[0]
    are_strangers = _are_strangers(patch, Parameters(*theta))
    members = np.flatnonzero(patch.real & ~are_strangers)
    if not (_are_few(are_strangers[patch.real]) and _is_like_a_cluster(Parameters(*theta))):
        return None
    if not _is_best_account(scene, theta, members):
        return None
    certain = np.ones(len(members))
    body = at_its_members(patch, body_from(patch, theta, fit.covariances[0], members, certain), members, certain)
    errors = np.r_[np.full(2, body.radius_deg / np.sqrt(len(members))), body.errors[2:]]
    body = replace(body, members=float(len(members)), errors=errors)
    return Candidate(body, stars[np.sort(patch.source[members])], certain, certain, np.nan, np.nan, has_field=False)
