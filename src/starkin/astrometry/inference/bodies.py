"""Between a patch's components and bodies, which are free of any patch."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from starkin.astrometry.candidate import LISTED, Body
from starkin.astrometry.inference.scene import Component, Scene
from starkin.astrometry.model.fit import fit_components, unbounded
from starkin.astrometry.model.priors import WIDEST_PROFILE, peak_share, typical_component
from starkin.astrometry.sky.patch import Patch
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.kernels import parameters as p
from starkin.kernels import star_matrix as m

# A profile describes an object's share of the stars. If that share is nearly all, or even, it says little of where the
# object is and how wide, and the members must say it.
_DOMINANT = 5.0  # members for each field star
_RICH = 100  # members
_EVEN = 0.8  # the profile's radius over the patch's
_SPREAD_OUT = 0.45  # the members' median distance from their centre, over the patch's radius; 0.7 for an even disc
_LUMP = 0.1  # a component with a smaller share of the members says nothing of how dense an object is
_CENTRING_STEPS = 12
_NARROWEST_CUT = 3.0  # standard deviations of the members; a narrower one takes over half of the information
_NO_BACKGROUND = 1e-6  # in units of the field


def _parallax_cut(patch: Patch, parallax: float, variances: Array, weights: Array) -> tuple[float, float] | None:
    """The data's range of parallax, if that would set a component's more than its members, of these variances, do."""
    if not patch.has_parallax:
        return None
    low, high = patch.parallax_range
    scatter = (weights @ (1 / variances) / weights.sum()) ** -0.5
    as_in_table = parallax + patch.mean_parallax_bias
    is_left_out = not low - scatter < as_in_table < high + scatter
    return (low, high) if is_left_out or high - low < _NARROWEST_CUT * scatter else None


def body_from(patch: Patch, theta: Array, covariance: Array, likely: Array, weights: Array) -> Body:
    here = sphere.map_axes(patch.frame, theta[p.X], theta[p.Y])
    to_sky = sphere.axes(*sphere.ra_dec(here[2]))[:2] @ here[:2].T
    radius_deg = float(np.exp(theta[p.LOG_RADIUS]))
    depth = np.hypot(np.exp(theta[p.LOG_DEPTH]) * np.radians(radius_deg) * theta[p.PARALLAX], p.PARALLAX_SCATTER)
    variances = [(to_sky @ covariance[at : at + 2, at : at + 2] @ to_sky.T).diagonal() for at in (p.X, p.U)]
    in_parallax = np.exp(2 * theta[p.LOG_ERROR_SCALE]) * patch.data[m.C_PP, likely] + depth**2
    log_errors = np.log(patch.data[m.C_UU : m.C_PP + 1].take(likely, axis=1)) / 2 + theta[p.LOG_ERROR_SCALE]
    blur_u, blur_v, blur_parallax = np.exp(log_errors @ weights / weights.sum())
    return Body(
        centre=here[2],
        velocity=theta[[p.U, p.V]] @ here[:2],
        parallax=theta[p.PARALLAX] if patch.has_parallax else np.nan,
        radius_deg=radius_deg,
        dispersion=float(np.exp(theta[p.LOG_DISPERSION])),
        depth=float(depth),
        errors=np.sqrt(np.r_[*variances, covariance.diagonal()[[p.PARALLAX, p.LOG_DISPERSION]]]),
        members=0.0,
        motion_blur=float(np.sqrt(blur_u * blur_v)),
        parallax_blur=float(blur_parallax),
        recession=theta[p.RECESSION],
        peak=float(peak_share(theta)),
        parallax_cut=_parallax_cut(patch, theta[p.PARALLAX], in_parallax, weights),
    )


def at_its_members(patch: Patch, body: Body, likely: Array, weights: Array) -> Body:
    """The body moved to the peak of its members, with their median distance from there as its radius."""
    places = patch.data[:2].take(likely, axis=1).astype(float)
    are_sure = weights > weights.max() / 2
    centre = places @ weights / weights.sum()
    for _ in range(_CENTRING_STEPS):
        apart2 = ((places - centre[:, None]) ** 2).sum(axis=0)
        radius2 = np.median(apart2[are_sure]) + 1e-12
        pulls = weights / (1 + 3 * apart2 / radius2) ** 2
        centre = places @ pulls / pulls.sum()
    place = sphere.map_axes(patch.frame, *centre)[2]
    recession = float(body.space_velocity @ place)
    velocity = body.space_velocity - recession * place
    return replace(body, centre=place, velocity=velocity, recession=recession, radius_deg=float(np.sqrt(radius2)))


def _as_one_component(scene: Scene, group: Sequence[Component], likely: Array, weights: Array) -> tuple[Array, Array]:
    """The first component's profile, with the kinematics that best fit all the members; and the covariance."""
    data = scene.background(likely)
    data[m.WEIGHT, : len(likely)] = weights
    data[m.DENSITY] *= _NO_BACKGROUND / data[m.TOTAL]
    data[m.TOTAL] = _NO_BACKGROUND
    profile = slice(p.U)
    bounds = unbounded()
    bounds[:, profile] = group[0].theta[profile]
    fit = fit_components(scene.field, data, group[0].theta[None], bounds=bounds)
    covariance = fit.covariances[0]
    covariance[profile, profile] = group[0].covariance[profile, profile]
    return fit.thetas[0], covariance


def body_of(scene: Scene, group: Sequence[Component]) -> Body:
    """The body of an object made of these components, the richest first."""
    patch = scene.patch
    probability = scene.membership(*group)
    likely = np.flatnonzero(probability >= min(LISTED, probability.max()))
    weights = probability[likely] + 1e-12
    fitted = _as_one_component(scene, group, likely, weights) if group[1:] else (group[0].theta, group[0].covariance)
    body = body_from(patch, *fitted, likely, weights)
    main = [group[0], *(one for one in group[1:] if scene.members(one) > _LUMP * probability.sum())]
    peak = max(float(peak_share(component.theta)) for component in main)
    body = replace(body, members=float(probability.sum()), peak=peak)

    is_even = min(component.radius_deg for component in main) > _EVEN * patch.radius_deg
    if is_even or group[1:] or (body.peak > _DOMINANT and body.members > _RICH):
        body = at_its_members(patch, body, likely, weights)
    if is_even and body.radius_deg > _SPREAD_OUT * patch.radius_deg:  # its true centre may lie outside the data
        errors = np.r_[body.radius_deg, body.radius_deg, body.errors[2:]]
        return replace(body, fills_patch=True, radius_deg=patch.radius_deg, errors=errors)
    return body


def start_for(patch: Patch, body: Body) -> Array:
    """Parameters on this patch for a body that was found on another."""
    place = np.array(sphere.to_map(patch.frame, body.centre))
    place *= patch.radius_deg / max(np.hypot(*place), patch.radius_deg)
    u, v, recession = sphere.map_axes(patch.frame, *place) @ body.space_velocity
    radius_deg = min(body.radius_deg * (1 + body.fills_patch), WIDEST_PROFILE * patch.radius_deg)
    theta = typical_component(patch, place, radius_deg, 1, np.array([u, v, np.nan_to_num(body.parallax)]))
    theta[p.LOG_AREA] = np.log(body.peak * np.pi * radius_deg**2)
    theta[p.RECESSION] = recession
    theta[p.LOG_DISPERSION] = np.log(body.dispersion)
    return theta
