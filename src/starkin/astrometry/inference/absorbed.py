"""Moves between the field and a component. The field is fitted first, and so absorbs much of any large object."""

from collections.abc import Sequence

import numpy as np

from starkin.astrometry.inference.scene import Component, Scene
from starkin.astrometry.model.field import Field, least_variances
from starkin.astrometry.model.field_fit import fit_field
from starkin.astrometry.model.priors import PRICE, TERM_PRICE
from starkin.core.arrays import Array
from starkin.kernels import star_matrix as m
from starkin.kernels.lanes import SINGLES
from starkin.kernels.parameters import PARALLAX_SCATTER

FEWEST_FOR_A_TERM = 15  # stars; fewer never pay for a term of the field
_LARGE_STARS = 40  # an object has bent the field if it has this many stars,
_LARGE_SHARE = 0.02  # and this share of all
_GENEROUS = 5.0  # a component's odds against a field that has absorbed it are too low by about this factor
_TOO_COLD = 6.0  # no term can stand in for a component if its members' variance, errors included, would grow so much
_FRESH_ITERATIONS = 10
_FEW_ITERATIONS = 2
_TERM_ITERATIONS = 4
_MOST_TURNS = 3
_LOST = 30.0  # in log likelihood; of 438 real warm claims that lost more in their first turn, 17 were kept in the end
_SETTLED = 0.04  # the change in a component's members


def fit_field_without(scene: Scene, claimed: Array) -> None:
    """Fit the field afresh, leaving out each star by its probability of being `claimed`."""
    scene.set_field(fit_field(scene.patch, iterations=_FRESH_ITERATIONS, weights=1 - claimed))


def generous_membership(scene: Scene) -> Array:
    """Each star's probability of being in any component, allowing for what the field has absorbed."""
    odds = _GENEROUS * (scene.density / scene.field_density - 1)
    return odds / (1 + odds)


def _release(scene: Scene, component: Component, claimed: Array, least: float = -np.inf) -> Component:
    """Fit the field without a component's stars, and then the two in turn.

    A warm one gets no further turn while the scene's log likelihood is below `least`.
    """
    fit_field_without(scene, claimed)
    for _ in range(_MOST_TURNS):
        before = scene.members(component)
        component = scene.refit(component)
        scene.refit_field(_FEW_ITERATIONS)
        is_settled = abs(scene.members(component) - before) < _SETTLED * before
        if is_settled or (component.is_warm and scene.log_likelihood() < least):
            break
    return component


def release_if_large(scene: Scene, component: Component) -> None:
    """For a component that has just been added."""
    members = scene.membership(component)
    from_field = members @ (scene.field_density / scene.without([component])[0])
    if from_field > max(_LARGE_STARS, _LARGE_SHARE * len(scene.patch.stars), members.sum() / 2):
        _release(scene, component, generous_membership(scene))


def claim(scene: Scene, theta: Array, marks: Array) -> bool:
    """Try a component on marked stars that the field has absorbed. Returns whether it stays."""
    field = scene.field
    before = scene.log_likelihood()
    claimed = 1 - (1 - np.minimum(marks, 1)) * scene.field_density / scene.density
    component = scene.component(theta)
    scene.exchange([], [component])
    component = _release(scene, component, claimed, before - _LOST)
    gain = scene.log_likelihood() - before
    if gain > 0 and gain + scene.fit(component.theta[None], [component])[0].occam > PRICE:
        return not give_to_field(scene, component)
    scene.exchange([component], [])
    scene.set_field(field)
    return False


def with_a_term_instead(scene: Scene, group: Sequence[Component], enough: float) -> tuple[Field, float]:
    """The field if it takes these components in with one more term, and the log posterior that is lost by that.

    The loss leaves out the components' own Occam factor. One of `enough` or more may be understated.
    """
    patch = scene.patch
    members = scene.membership(*group)
    in_field = scene.field_density / scene.density * patch.real
    classes = np.repeat(patch.classes, SINGLES)
    by_class = (np.bincount(classes, members) + 1e-9) / (np.bincount(classes, in_field) + 1)
    by_node = (patch.basis @ members + 1) / (patch.basis @ in_field * members.sum() / (in_field.sum() + 1e-9) + 1)
    spreads = np.array([group[0].dispersion, group[0].dispersion, PARALLAX_SCATTER])
    start = scene.field.with_term(group[0].kinematics, np.diag(spreads**2 / 2), by_class, by_node)

    def refitted(density: Array, total: Array) -> tuple[Field, float]:
        rest = density - scene.field_density
        field = fit_field(patch, start, _TERM_ITERATIONS, components=rest, free=slice(1))
        return field, float(np.log((field.density() + rest) / total) @ patch.real) - TERM_PRICE

    field, without = refitted(*scene.without(group))
    loss = scene.log_likelihood() - without
    if loss < enough:
        # Among many stars, one more term helps whether or not the components are there. That is no loss of theirs.
        loss = max(loss, refitted(scene.density, scene.total)[1] - without)
    return field, loss


def may_be_field(scene: Scene, group: Sequence[Component]) -> bool:
    """Could one more term of the field stand in for these components, the richest first?"""
    members = scene.membership(*group)
    if members.sum() < FEWEST_FOR_A_TERM:
        return False
    coldest = least_variances(scene.patch, group[0].kinematics[None])[0, 0]
    variances = scene.patch.data[m.C_UU]
    widening = members @ np.log((coldest + variances) / (group[0].dispersion ** 2 + variances)) / members.sum()
    return bool(widening < np.log(_TOO_COLD))


def give_to_field(scene: Scene, component: Component) -> bool:
    """Let the field take a component in, unless the scene is better as it is. Returns whether it did."""
    if component.is_warm or not may_be_field(scene, [component]):
        return False
    enough = PRICE - scene.fit(component.theta[None], [component])[0].occam
    field, loss = with_a_term_instead(scene, [component], enough)
    if loss > enough:
        return False
    scene.exchange([component], [])
    scene.set_field(field)
    return True
