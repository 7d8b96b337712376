"""Search the stars near the Sun for moving groups, and reconcile them with what was found on the sky."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from starkin.astrometry.candidate import LISTED, Body, Candidate, InSpace, no_details
from starkin.astrometry.match.claims import Claims
from starkin.astrometry.sky.index import Sky, directions
from starkin.astrometry.sky.tiers import NEARBY_PARALLAXES
from starkin.astrometry.sky.window import motion_window
from starkin.astrometry.space import parameters as p
from starkin.astrometry.space.likelihood import mean_velocities
from starkin.astrometry.space.moves import settle
from starkin.astrometry.space.phases import Phases
from starkin.astrometry.space.scene import Component, SpaceScene
from starkin.astrometry.tails.cluster import Debris
from starkin.astrometry.tails.shells import positions_of
from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.core.distance import PC_MAS
from starkin.core.robust import weighted_median
from starkin.io.stars import STAR, Stars, as_given
from starkin.kernels import space_group as k

LEAST_PARALLAX = 4.0  # mas. Further away a group is small on the sky, and is found there.
CLUSTER_PC = 7.0  # an object on the sky with a smaller radius keeps its stars, and a wider one may be part of a group
_FEWEST_VELOCITIES = 1500  # radial ones, to model the field
_MOST_STARS = 500_000  # of more, the nearest are used
_NARROWEST_DEG = 12.0  # the stars' median angle from their middle; in a smaller field, one flat map does as well
_BLOCK = 1_000_000  # stars that are read at a time
_HELD = 0.5  # of an object's stars; a group that holds more has taken its place
_IN_DEBRIS = 0.7  # of a group's members; true debris has at least so many in the body of the model
_RICHEST_TAILS = 2.0  # times the cluster's members; a richer group is the family, and the cluster is a knot in it
_PROJECTED = 0.77  # a half-number radius on the sky, over that in space


def _nearby_stars(skies: list[Sky]) -> Stars:
    sky = skies[len(NEARBY_PARALLAXES)]
    stars = np.empty(0, STAR)
    for first in range(0, len(sky), _BLOCK):
        block = sky.read(np.array([[first, min(first + _BLOCK, len(sky))]]))
        stars = np.concatenate([stars, block.compress(block["parallax"] > LEAST_PARALLAX)])
        if len(stars) > _MOST_STARS:
            stars = stars.compress(stars["parallax"] > np.partition(stars["parallax"], -_MOST_STARS)[-_MOST_STARS])
    return stars


def _can_be_searched(stars: Stars) -> bool:
    """The field's model needs radial velocities, a wide sky, and motions that were not cut."""
    if np.isfinite(stars["radial_velocity"]).sum() < _FEWEST_VELOCITIES:
        return False
    places = directions(stars[:: len(stars) // _FEWEST_VELOCITIES])
    is_wide = np.median(sphere.separation(places, sphere.mean_direction(places))) > _NARROWEST_DEG
    return bool(is_wide) and motion_window(np.array([as_given(stars, "pmra"), as_given(stars, "pmdec")])) is None


def _in_space(component: Component, positions: Array, membership: Array) -> InSpace:
    group = component.group
    covariance = component.covariance
    assert covariance is not None
    offsets = positions - group.origin
    return InSpace(
        position=group.origin,
        position_errors=np.sqrt(membership @ offsets**2) / membership.sum(),
        velocity=group.velocity,
        velocity_covariance=covariance[p.VELOCITY, p.VELOCITY],
        gradient=group.gradient,
        extent=(offsets.T * membership) @ offsets / membership.sum(),
        radius_pc=_PROJECTED * weighted_median(np.linalg.norm(offsets, axis=1), membership),
        dispersion=float(np.sqrt(np.trace(group.covariance) / 3)),
        log_dispersion_error=float(np.sqrt(covariance[p.DISPERSION.start, p.DISPERSION.start])),
    )


def _body(space: InSpace, stars: Stars, membership: Array) -> Body:
    """The group as a point at its centre would be seen."""
    distance = float(np.linalg.norm(space.position))
    centre = space.position @ sphere.GALACTIC / distance
    axes = sphere.galactic_axes(*sphere.ra_dec(centre))
    mas_per_km_s = 1 / (sphere.KM_S_PC * distance)
    motion = space.velocity @ sphere.GALACTIC * mas_per_km_s
    east_pc, north_pc, out_pc = np.sqrt(axes**2 @ space.position_errors**2)
    motion_errors = np.sqrt(np.diag(axes @ space.velocity_covariance @ axes.T))[:2] * mas_per_km_s
    on_sky = np.degrees(np.array([east_pc, north_pc]) / distance)
    return Body(
        centre=centre,
        velocity=motion - (motion @ centre) * centre,
        parallax=PC_MAS / distance,
        radius_deg=weighted_median(sphere.separation(directions(stars), centre), membership),
        dispersion=space.dispersion * mas_per_km_s,
        depth=PC_MAS * np.sqrt(axes[2] @ space.extent @ axes[2]) / distance**2,
        errors=np.r_[on_sky, motion_errors, 1000 * out_pc / distance**2, space.log_dispersion_error],
        members=float(membership.sum()),
        motion_blur=weighted_median(stars["pmra_error"], membership),
        parallax_blur=weighted_median(stars["parallax_error"], membership),
        recession=float(motion @ centre),
        space=space,
    )


def _candidate(scene: SpaceScene, stars: Stars, component: Component) -> Candidate:
    membership = scene.membership(component)
    is_listed = membership >= LISTED
    listed = component.alike[is_listed]
    membership = membership[is_listed]
    phases = scene.phases.take(listed)
    group = component.group
    outwards = phases.axes[:, 2]
    details = no_details(len(listed))
    details["distance_pc"] = np.linalg.norm(phases.positions, axis=1)
    details["predicted_radial_velocity"] = np.vecdot(outwards, mean_velocities(group, phases.positions))
    details["predicted_radial_velocity_error"] = np.sqrt(np.vecdot(outwards, outwards @ group.covariance))
    # The odds from velocity alone, as if the members were spread evenly over the stars within reach.
    odds = membership.sum() / len(component.near) * k.densities(phases.positions, phases.rows, group)
    return Candidate(
        body=_body(_in_space(component, phases.positions, membership), stars[listed], membership),
        stars=stars.take(listed),
        probability=membership,
        motion_probability=odds / (odds + scene.field_density[listed]),
        astrometric_evidence=component.evidence,
        details=details,
    )


def is_cluster(found: Candidate) -> bool:
    return found.body.kind == "compact" and not found.body.is_wider_than(CLUSTER_PC)


def find_groups(skies: list[Sky], claims: Claims) -> list[Candidate]:
    """`claims` are those of the clusters, whose stars are not the groups' to take."""
    stars = _nearby_stars(skies)
    if not _can_be_searched(stars):
        return []
    scene = SpaceScene(Phases.of(stars), np.maximum(1 - claims.on(stars), 0))
    settle(scene)
    return [_candidate(scene, stars, component) for component in scene.components]


def _share_in(debris: Debris, group: Candidate) -> float:
    """Of the group's members, each with the group's mean velocity at its place."""
    space = group.body.space
    assert space
    positions = positions_of(group)
    velocities = space.velocity + (positions - space.position) @ space.gradient.T
    return float(np.average(debris.holds(positions, velocities), weights=group.probability))


def _tails_among(groups: Sequence[Candidate], cluster: Candidate) -> list[Candidate]:
    """The groups whose members lie and move as the cluster's debris would."""
    able = [group for group in groups if group.body.members < _RICHEST_TAILS * cluster.body.members]
    if not able or cluster.body.parallax < LEAST_PARALLAX / 2:
        return []
    debris = Debris.of(cluster)
    spaces = [group.body.space for group in able if group.body.space]
    centres = np.array([(space.position, space.velocity) for space in spaces])
    around = compress(able, debris.holds(centres[:, 0], centres[:, 1]))
    return [group for group in around if _share_in(debris, group) > _IN_DEBRIS]


def with_groups(
    objects: Sequence[Candidate], groups: Sequence[Candidate], clusters: Sequence[Candidate]
) -> list[Candidate]:
    """A group in a cluster's debris is its tails. A loose object whose stars the groups hold is part of them."""
    tails = {group for cluster in clusters for group in _tails_among(groups, cluster)}
    claims = Claims.of(groups)
    kept = [found for found in objects if not _is_held(found, claims)]
    return kept + [group for group in groups if group not in tails]


def _is_held(found: Candidate, claims: Claims) -> bool:
    if not found.body.parallax > LEAST_PARALLAX / 2:
        return False
    held = np.minimum(found.probability, claims.on(found.stars)).sum()
    return bool(held > _HELD * found.probability.sum())
