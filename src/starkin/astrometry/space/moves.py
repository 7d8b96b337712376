"""Add, refit, split and delete moving groups. Each move is judged by the evidence, less a price for each group."""

from collections.abc import Iterator

import numpy as np

from starkin.astrometry.model.priors import PRICE
from starkin.astrometry.space import parameters as p
from starkin.astrometry.space.likelihood import mean_velocities
from starkin.astrometry.space.phases import Phases
from starkin.astrometry.space.scene import FEWEST_MEMBERS, Component, SpaceScene
from starkin.astrometry.space.seeds import find_anchors, start_at
from starkin.core.arrays import Array
from starkin.kernels.space_group import ODD_KM_S, Group

_MOST_FAILURES = 25  # seeds in a row that give no group, after which the weaker ones are not tried
_CLAIMED = 2.0  # a star is no seed once the scene is so many times denser at it than the field is
_SPLIT_MEMBERS = 40.0  # a poorer group could not pay for a second part
_WARM_KM_S = 1.3  # a group with more than this along some axis may be two
_SPLIT_TURNS = 2  # in which each part is fitted against the other


def _grow(scene: SpaceScene) -> None:
    points = np.column_stack([scene.phases.positions, scene.phases.space_velocities])
    tried = np.empty((0, 6))
    failures = 0
    for anchor in find_anchors(scene):
        if scene.density[anchor.star] > _CLAIMED * scene.field_density[anchor.star]:
            continue
        radii = np.repeat([anchor.radius_pc, anchor.radius_km_s], 3)
        if (np.linalg.norm((tried - points[anchor.star]) / radii, axis=1) < 1).any():
            continue
        tried = np.vstack([tried, points[anchor.star]])
        component = scene.fit(start_at(scene, anchor), points[anchor.star, :3])
        if component and component.evidence > PRICE:
            scene.add(component)
            failures = 0
        elif (failures := failures + 1) > _MOST_FAILURES:
            return


def _refit_all(scene: SpaceScene) -> None:
    """The weakest first, so that a repeat goes before it can drag down what it repeats."""
    for component in sorted(scene.components, key=lambda one: one.evidence):
        scene.remove(component)
        refitted = scene.fit(component.theta, component.group.origin, rounds=2)
        if refitted and refitted.evidence > PRICE:
            scene.add(refitted)


def _velocity_offsets(phases: Phases, group: Group) -> Array:
    """From the group's mean at each star. A radial velocity that is missing or odd counts as agreeing."""
    offsets = phases.velocities - np.matvec(phases.axes, mean_velocities(group, phases.positions))
    return np.vecmat(np.where(np.abs(offsets) < ODD_KM_S, offsets, 0), phases.axes)


def _cuts(scene: SpaceScene, component: Component) -> Iterator[Array]:
    """Which stars are on one side of the middle: of its warmest direction if it is warm, and of its longest."""
    phases = scene.phases.take(component.alike)
    group = component.group
    variances, axes = np.linalg.eigh(group.covariance)
    if variances[-1] > _WARM_KM_S**2:
        yield _velocity_offsets(phases, group) @ axes[:, -1] > 0
    longest = np.linalg.eigh(np.cov(phases.positions.T, aweights=scene.membership(component)))[1][:, -1]
    yield (phases.positions - group.origin) @ longest > 0


def _halves(scene: SpaceScene, component: Component, is_ahead: Array) -> list[tuple[Array, Array]]:
    """θ and the origin for the members on each side of a cut."""
    phases = scene.phases.take(component.alike)
    membership = scene.membership(component)
    positions = phases.positions
    offsets = _velocity_offsets(phases, component.group)
    halves = []
    for weights in membership * is_ahead, membership * ~is_ahead:
        if weights.sum() > FEWEST_MEMBERS:
            origin = np.average(positions, axis=0, weights=weights)
            theta = p.moved(component.theta, origin - component.group.origin)
            theta[p.CENTRE] = origin
            theta[p.VELOCITY] += np.average(offsets, axis=0, weights=weights)
            theta[p.EXTENT] = p.logarithm(np.cov(positions.T, aweights=weights) + np.eye(3))
            halves.append((theta, origin))
    return halves


def _split(scene: SpaceScene, whole: Component, is_ahead: Array) -> list[Component]:
    """Put two parts in its place if they do better, and give them."""
    halves = _halves(scene, whole, is_ahead)
    if len(halves) < 2:
        return []
    scene.remove(whole)
    parts = [scene.component(*half) for half in halves]
    for part in parts:
        scene.add(part)
    for at in [0, 1] * _SPLIT_TURNS:
        scene.remove(parts[at])
        parts[at] = scene.fit(parts[at].theta, parts[at].group.origin, rounds=1) or parts[at]
        scene.add(parts[at])
    for part in parts:
        scene.remove(part)
    as_two = scene.log_ratio(parts) + sum(part.occam - PRICE for part in parts)
    is_better = as_two > scene.log_ratio([whole]) + whole.occam - PRICE
    for kept in parts if is_better else [whole]:
        scene.add(kept)
    return parts if is_better else []


def settle(scene: SpaceScene) -> None:
    _grow(scene)
    if not scene.components:
        return
    scene.refit_field()
    waiting = scene.components.copy()
    while waiting:
        whole = waiting.pop(0)
        if scene.membership(whole).sum() >= _SPLIT_MEMBERS:
            waiting += next(filter(None, (_split(scene, whole, cut) for cut in _cuts(scene, whole))), [])
    _refit_all(scene)
