"""The one test of whether two finds are the same object: their distance in phase space, and the stars they share."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from starkin.astrometry.candidate import Body, Candidate
from starkin.astrometry.sky.index import identities
from starkin.core import sphere
from starkin.core.arrays import Array

SAME = 3.6  # in units of the members' scatter. Nearer than this, many stars could be of either.
WITHIN = 3.6  # the same, in units of the wider one's scatter
_SHARED = 0.5  # of a find's members; a stronger find that holds more is the same,
_THINNER = 0.5  # unless it is a parent; but what has under this share of its density in phase space is no child
_SHARED_IF_NEAR = 0.3  # enough for two that are also near; neighbours in one scene share less
_CORE = 0.6  # the Gaussian width that matches the middle of a Plummer profile, over its radius
PARALLAX_WEIGHT = 0.4  # young clusters are drawn out along the line of sight, and a fit cuts them into slices
IN_LINE = 1 / _CORE  # one radius, in scatters; slices lie behind one another, so further apart the weight rises to 1
WIDE_PC = 17.0  # few clusters have a larger radius
SIZE_TOLERANCE = 0.4
_NEARBY_PARALLAX = 1.0  # mas; nearer than this, parallaxes are good enough to turn motions into velocities


class Strictness(NamedTuple):
    """In telling a repeat from a neighbour or a child."""

    near: float  # the distance within which two are near
    parent_share: float  # a stronger find is only a parent if under this share of its members are the weaker one's


FOR_OBJECTS = Strictness(SAME, 1 / 6)
FOR_SKETCHES = Strictness(1.2, 1 / 2)  # doubtful cases are left for their cone to merge or part


def _is_wide(body: Body) -> bool:
    """Without a parallax, nothing says that what fills a small field is a galaxy, and not a cluster's own halo."""
    return (body.is_sheet and not np.isnan(body.parallax)) or body.is_wider_than(WIDE_PC)


@dataclass(frozen=True)
class Bodies:
    """Many bodies as arrays, so that one can be compared with them all."""

    centres: Array
    space_velocities: Array
    parallaxes: Array
    scatters: Array  # (n, 3): how widely the members are seen to scatter on the sky, in motion and in parallax
    are_wide: Array  # as an association or a galaxy is

    @classmethod
    def of(cls, bodies: Sequence[Body]) -> Bodies:
        scatters = [
            (_CORE * one.radius_deg, np.hypot(one.dispersion, one.motion_blur), np.hypot(one.depth, one.parallax_blur))
            for one in bodies
        ]
        return cls(
            np.array([one.centre for one in bodies]).reshape(-1, 3),
            np.array([one.space_velocity for one in bodies]).reshape(-1, 3),
            np.array([one.parallax for one in bodies]),
            np.array(scatters).reshape(-1, 3),
            np.array([_is_wide(one) for one in bodies], bool),
        )

    def __getitem__(self, rows: Array | list[int]) -> Bodies:
        return Bodies(*(values[rows] for values in vars(self).values()))

    def _offsets(self, one: Bodies) -> Array:
        """(n, 3): how far each is from the one, on the sky, in motion and in parallax."""
        if not len(self.centres):
            return np.empty((0, 3))
        middle = self.centres + one.centres
        middle /= np.linalg.norm(middle, axis=1, keepdims=True) + 1e-30
        # Of two bodies with one velocity, the nearer moves faster across the sky.
        are_near = np.minimum(self.parallaxes, one.parallaxes) > _NEARBY_PARALLAX
        nearer = np.sqrt(np.divide(self.parallaxes, one.parallaxes, out=np.ones(len(middle)), where=are_near))[:, None]
        changes = np.array([self.space_velocities / by - one.space_velocities * by for by in (1, nearer)])
        across = changes - np.vecdot(changes, middle)[..., None] * middle
        motion = np.linalg.norm(across, axis=2).min(axis=0)
        parallax = np.fmax(np.abs(self.parallaxes - one.parallaxes), 0)  # 0 if either has none
        return np.column_stack([sphere.separation(self.centres, one.centres), motion, parallax])

    def _scaled_offsets(self, one: Bodies) -> Array:
        return self._offsets(one) / np.sqrt(self.scatters * one.scatters)

    def distances(self, one: Bodies) -> Array:
        """D² = Σ offset² / (scatter · the one's scatter), over the sky, motion and parallax.

        The offset in parallax has the weight 1 - (1 - PARALLAX_WEIGHT) exp(-(offset on the sky / IN_LINE)² / 2).

        A cluster may have a halo of any size, but is not the same as an association around it. If either is that wide,
        D² gains (log(ratio of scatters) / SIZE_TOLERANCE)², on the sky and in motion.
        """
        offsets = self._scaled_offsets(one)
        in_line = np.exp(-((offsets[:, 0] / IN_LINE) ** 2) / 2)
        offsets[:, 2] *= 1 - (1 - PARALLAX_WEIGHT) * in_line
        sizes = np.log(self.scatters / one.scatters)[:, :2] / SIZE_TOLERANCE
        return np.sqrt(np.vecdot(offsets, offsets) + np.vecdot(sizes, sizes) * (self.are_wide | one.are_wide))

    def kinematic_distances(self, one: Bodies) -> Array:
        """The same over motion and parallax alone, with their full weights."""
        return np.linalg.norm(self._scaled_offsets(one)[:, 1:], axis=1)

    def distances_within(self, one: Bodies) -> Array:
        """D in units of the larger scatter, which is small for a cluster anywhere in its association."""
        return np.linalg.norm(self._offsets(one) / np.maximum(self.scatters, one.scatters), axis=1)

    def contrasts(self, members: Array) -> Array:
        """Each body's density in phase space."""
        return members / np.prod(self.scatters ** [2, 2, 1], axis=1)


def lies_within(inner: Body, outers: Sequence[Body]) -> Array:
    return Bodies.of(outers).distances_within(Bodies.of([inner])) < WITHIN


def same_groups(bodies: Sequence[Body]) -> list[list[int]]:
    """Which bodies of one scene are one object, the richest of each group first.

    Each body joins the nearest denser one that is the same, so a halo joins one cluster and never links two.
    """
    every = Bodies.of(bodies)
    members = np.array([body.members for body in bodies])
    order = np.argsort(-every.contrasts(members), kind="stable")
    labels = np.arange(len(bodies))
    for rank, at in enumerate(order[1:], 1):
        distances = every[order[:rank]].distances(every[[at]])
        if distances.min() < SAME:
            labels[at] = labels[order[distances.argmin()]]
    richest_first = np.argsort(-members, kind="stable")
    return [richest_first[labels[richest_first] == label].tolist() for label in dict.fromkeys(labels.tolist())]


def shared(a: Candidate, b: Candidate) -> float:
    """The share of a's members that b holds too."""
    _, i, j = np.intersect1d(identities(a.stars), identities(b.stars), assume_unique=True, return_indices=True)
    return float(np.minimum(a.probability[i], b.probability[j]).sum() / max(a.probability.sum(), 1e-9))


def _is_repeat(weaker: Candidate, stronger: Candidate, is_near: bool, is_thinner: bool, parent_share: float) -> bool:
    held = shared(weaker, stronger)
    if is_near:
        return held > _SHARED_IF_NEAR
    return held > _SHARED and (is_thinner or shared(stronger, weaker) > parent_share)


def without_repeats(candidates: Sequence[Candidate], strictness: Strictness = FOR_OBJECTS) -> list[Candidate]:
    """Of finds from different patches, the strongest first, leaving out any that repeats a stronger one.

    The stronger must hold its stars, or they would be lost: some if the two are near, and otherwise most.
    """
    ordered = sorted(candidates, key=lambda candidate: -candidate.evidence)
    every = Bodies.of([candidate.body for candidate in ordered])
    contrasts = every.contrasts(np.array([candidate.body.members for candidate in ordered]))
    kept = np.zeros(len(ordered), bool)
    for at, candidate in enumerate(ordered):
        reach = 2 * WITHIN * np.maximum(every.scatters[:at, 0], every.scatters[at, 0])
        near = np.flatnonzero(kept[:at] & (sphere.separation(every.centres[:at], every.centres[at]) < reach))
        close = near[every[near].distances_within(every[[at]]) < 2 * WITHIN]
        are_near = every[close].distances(every[[at]]) < strictness.near
        are_thinner = contrasts[at] < _THINNER * contrasts[close]
        rivals = (ordered[other] for other in close)
        repeats = partial(_is_repeat, candidate, parent_share=strictness.parent_share)
        kept[at] = not any(map(repeats, rivals, are_near, are_thinner))
    return [candidate for candidate, keep in zip(ordered, kept) if keep]
