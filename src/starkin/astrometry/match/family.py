"""Among the listed objects: which lies within which, and how they share their stars."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from starkin.astrometry.candidate import COMOVING, FAR_PARALLAX, LISTED, Body, Candidate
from starkin.astrometry.match.sameness import Bodies
from starkin.astrometry.sky.index import identities
from starkin.core.arrays import Array

_CHILD = 4.5  # a child is this near to its parent, in units of the larger one's scatter
_PARALLAX_FLOOR = 0.043  # mas; of a mean in DR2, which has the highest (Lindegren et al. 2018)
CERTAIN = 1 - 1e-6  # the most that a star's probabilities add up to, so that rounding cannot take them past 1


def _is_on_sky(found: Candidate) -> bool:
    """Do a place and a radius on the sky describe it?"""
    return found.body.track is None and found.body.space is None


def _with_mean_parallax(body: Body) -> Body:
    """Faint members' parallaxes scatter over the whole Galaxy, but their mean still says where the body is."""
    return replace(body, parallax_blur=float(np.hypot(body.errors[4], _PARALLAX_FLOOR)))


def parents_of(objects: Sequence[Candidate]) -> Array:
    """For each object, the richer one that it lies most deeply within, or -1. A stream's parent is its cluster."""
    every = Bodies.of([_with_mean_parallax(found.body) for found in objects])
    members = np.array([found.body.members * _is_on_sky(found) for found in objects])
    places = {id(found): at for at, found in enumerate(objects)}
    parents = np.array([places.get(id(found.parent), -1) for found in objects], int)
    for at, found in enumerate(objects):
        reach = np.radians(np.minimum(_CHILD * np.maximum(every.scatters[:, 0], every.scatters[at, 0]), 180))
        richer = np.flatnonzero((members > members[at]) & (every.centres @ every.centres[at] > np.cos(reach)))
        if _is_on_sky(found) and len(richer):
            distances = every[richer].distances_within(every[[at]])
            parents[at] = richer[distances.argmin()] if distances.min() < _CHILD else -1
    # Of the moving groups that an object lies in, the poorest is the nearest of kin.
    for at in sorted(
        (at for at, found in enumerate(objects) if found.body.space), key=lambda at: objects[at].body.members
    ):
        group = objects[at].body
        may_be_child = (parents < 0) & (every.parallaxes > FAR_PARALLAX) & (members < group.members)
        for child in np.flatnonzero(may_be_child).tolist():
            parents[child] = at if group.holds(objects[child].body) else -1
    return parents


def with_stars_shared(objects: Sequence[Candidate]) -> list[Candidate]:
    """The same objects, with no star's probabilities adding up to more than 1.

    Within one scene they never do. Objects from different scenes may each claim a star, and then share it:

        p_j = odds_j / (1 + Σ odds)
    """
    if not objects:
        return []
    star = np.unique(np.concatenate([identities(found.stars) for found in objects]), return_inverse=True)[1]
    probability = np.minimum(np.concatenate([found.probability for found in objects]).astype(float), CERTAIN)
    odds = probability / (1 - probability)
    is_overclaimed = np.bincount(star, probability)[star] > CERTAIN
    probability = np.where(is_overclaimed, odds / (1 + np.bincount(star, odds)[star]), probability)
    ends = np.cumsum([len(found.stars) for found in objects])
    results = []
    for found, own in zip(objects, np.split(probability, ends[:-1])):
        results.append(
            replace(found, probability=own).with_only((own >= LISTED) | (found.motion_probability >= COMOVING))
        )
    return results
