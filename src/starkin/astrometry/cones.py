"""Fit the chunks' finds again on cones of their own, so that neither a chunk's edge nor its width leaves a mark."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from starkin.astrometry.candidate import Body, Candidate
from starkin.astrometry.inference import absorbed, moves
from starkin.astrometry.inference.bodies import start_for
from starkin.astrometry.inference.objects import candidates
from starkin.astrometry.inference.scene import Scene
from starkin.astrometry.match.sameness import SAME, WITHIN, Bodies
from starkin.astrometry.model.field_fit import fit_field
from starkin.astrometry.plan import FEWEST_STARS
from starkin.astrometry.sky.index import Sky, count
from starkin.astrometry.sky.patch import Patch
from starkin.astrometry.sky.tiers import NEARBY_PARALLAXES
from starkin.core import sphere
from starkin.core.arrays import Array

CONE_STARS = 6000  # at least, to model the field
CONE_RADII = 5.0  # of the object that a cone is centred on, at least
_INNER_RADII = 3.0  # a cone also serves another object if it holds this many of its radii,
_INNER_SHARE = 0.7  # if that object's centre is within this share of the cone's radius,
_SMALLER = 3.0  # and if a wide object has not made the cone wider than the other needs by more than this factor
# A cone with more stars than these passes on to each tier of nearby stars in turn. The first lacks a cluster's faint
# members, and so is only for one that is too wide for the largest cone of all stars to hold two of its radii.
_CROWDED_STARS = (4_500_000, 30_000, 30_000)
_INSIDE_TIER = 1.5  # an object's parallax must be this many times the tier's least
_NEIGHBOURHOOD = 1.4 * WITHIN  # objects nearer than this in phase space are in one another's scenes,
_HUGE = 1000  # and so are those with this many members
_OWN = 2.0  # a result this near to a body that the cone serves is the cone's to give, even if a neighbour is nearer
_GROWTH = 6.0  # one that has grown by more than this factor is too wide for the cone


@dataclass(frozen=True)
class Cone:
    tier: int
    centre: Array
    radius_deg: float
    served: list[Body]  # those that it is for
    neighbours: list[Body]  # those that could disturb their fits


def tier_for(skies: Sequence[Sky], body: Body) -> int:
    """The set of stars on which a body is judged: all, or the nearby ones if all are too many."""
    tier = 0
    for nearer, least, most in zip(range(1, len(skies)), NEARBY_PARALLAXES, _CROWDED_STARS):
        is_inside = body.parallax > _INSIDE_TIER * least
        if is_inside and count(skies[tier].spans_near(body.centre, CONE_RADII * body.radius_deg)) > most:
            tier = nearer
    return tier


def _neighbours(bodies: Sequence[Body], every: Bodies, served: Array, touching: Array) -> list[Body]:
    """Of the bodies that touch a cone, nearest first, those that matter to the ones it serves."""
    distances = np.min([every[touching].distances_within(every[[at]]) for at in served], axis=0)
    kept: list[int] = []
    for at, distance in zip(touching, distances):
        # A sheet comes from every chunk that it crosses, and one is enough.
        sheets = [other for other in kept if bodies[other].is_sheet and bodies[at].is_sheet]
        if (distance < _NEIGHBOURHOOD or bodies[at].members > _HUGE) and not (
            every[sheets].distances(every[[at]]) < SAME
        ).any():
            kept.append(at)
    return [bodies[at] for at in kept]


def plan_cones(skies: Sequence[Sky], bodies: Sequence[Body]) -> Iterator[Cone]:
    """Cones that serve each body once, centred on those that come first. Sheets are only ever neighbours."""
    every = Bodies.of(bodies)
    radii = np.array([body.radius_deg for body in bodies])
    tiers = np.array([tier_for(skies, body) for body in bodies])
    waiting = np.array([not body.is_sheet for body in bodies], bool)
    for at, body in enumerate(bodies):
        if not waiting[at]:
            continue
        tier = int(tiers[at])
        wanted = CONE_RADII * body.radius_deg
        radius = skies[tier].radius_holding(body.centre, wanted, CONE_STARS)
        apart = sphere.separation(every.centres, body.centre)
        served = waiting & (apart + _INNER_RADII * radii < radius) & (apart < _INNER_SHARE * radius)
        if radius <= wanted:
            served &= _SMALLER * radii > body.radius_deg
        served &= tiers >= tier  # a thinner tier than it needs would cost an object its faint members
        served[at] = True
        waiting &= ~served
        touching = np.flatnonzero((apart < radius + radii) & ~served)
        touching = touching[np.argsort(apart[touching], kind="stable")]
        own = np.flatnonzero(served)
        yield Cone(
            tier, body.centre, radius, [bodies[one] for one in own.tolist()], _neighbours(bodies, every, own, touching)
        )


def _is_own(cone: Cone, body: Body) -> bool:
    """Is this result the cone's to give? A neighbour's is not, since the scene lacks that one's own neighbours."""
    served = Bodies.of(cone.served)
    result = Bodies.of([body])
    is_nearest = served.distances(result).min() < Bodies.of(cone.neighbours).distances(result).min(initial=np.inf)
    still_fits = body.radius_deg < _GROWTH * np.array([one.radius_deg for one in cone.served])
    return bool(((served.distances_within(result) < (WITHIN if is_nearest else _OWN)) & still_fits).any())


def search_cone(skies: list[Sky], cone: Cone) -> list[Candidate]:
    stars = skies[cone.tier].cone(cone.centre, cone.radius_deg)
    if len(stars) < FEWEST_STARS:
        return []
    patch = Patch.of(stars, cone.centre)
    scene = Scene(patch, fit_field(patch, iterations=0))
    scene.exchange([], [scene.component(start_for(patch, body)) for body in cone.served + cone.neighbours])
    absorbed.fit_field_without(scene, absorbed.generous_membership(scene))
    refitted = [scene.refit(component) for component in scene.components]
    moves.settle(scene, refitted[: len(cone.served)])

    return candidates(scene, partial(_is_own, cone))
