"""Birth clusters that are like a survey's own stars, to plant in it."""

from dataclasses import replace

import numpy as np

from starkin.chemistry.mixture import Learned
from starkin.chemistry.orbits import MIXED_SHARE, SPREADS_KM_S
from starkin.chemistry.scores import match_groups
from starkin.chemistry.space import Field, Space
from starkin.chemistry.tagging import SHORT, Tagging, find_groups
from starkin.core.arrays import Array

PLANTED_SHARE = 0.1  # of a survey's stars are planted at once, at most, so that they do not change it
_DETECTED = 0.5  # of a group's members, from one cluster


def _orbits_for(learned: Learned, centres: Array, cluster: Array, borrowed: Space, rng: np.random.Generator) -> Space:
    """Each cluster has an orbit that suits its chemistry, and a spread from the prior. A mixed one has the field's."""
    joint = learned.field.joint
    orbits = borrowed.orbits
    if not (joint and orbits):
        return borrowed
    spreads = SPREADS_KM_S[rng.integers(len(SPREADS_KM_S), size=len(centres)), : orbits.dimensions]
    speeds = joint.sample_given(centres, rng)[cluster] + spreads[cluster] * rng.standard_normal(orbits.speeds.shape)
    variances, axes = np.linalg.eigh(np.nan_to_num(orbits.covariances))
    speeds += np.matvec(axes, np.sqrt(np.abs(variances)) * rng.standard_normal(speeds.shape))
    is_mixed = (rng.random(len(centres)) < MIXED_SHARE)[cluster]
    speeds[is_mixed] = joint.sample_given(centres[cluster[is_mixed]], rng)
    return replace(borrowed, orbits=replace(orbits, speeds=np.where(orbits.known[:, None], speeds, np.nan)))


def plant_in_survey(learned: Learned, sizes: Array, rng: np.random.Generator) -> tuple[Space, Array]:
    """The survey with clusters added after its stars, and the truth. Members borrow real stars' errors and gaps."""
    space = learned.space
    density = learned.field.chemistry
    cluster = np.repeat(np.arange(len(sizes)), sizes)
    spreads, turns = space.spread_of_centres(density)
    colouring = np.linalg.inv(space.whitening)
    without_errors = replace(density, covariances=colouring.T @ (turns * spreads[:, None]) @ turns.mT @ colouring)
    centres = without_errors.sample(len(sizes), rng)

    lenders = rng.integers(len(space), size=len(cluster))
    members = _orbits_for(learned, centres, cluster, space.take(lenders), rng)
    both = space.take(np.r_[np.arange(len(space)), lenders])
    if space.orbits and members.orbits:
        both = replace(both, orbits=space.orbits.followed_by(members.orbits))
    values = np.r_[space.values, centres[cluster] + members.errors(rng)]
    return both.with_values(values), np.r_[np.full(len(space), -1), cluster]


def search_planted(
    learned: Learned, tagging: Tagging, fdr: float, sizes: Array, rng: np.random.Generator, workers: int | None
) -> tuple[Array, Array]:
    """Plant clusters, fit the field anew and search blind. Gives the listed groups' labels, and the truth.

    The survey's own `tagging` says what chance gives. New reruns would hold the remains of all the planted clusters.
    """
    space, truth = plant_in_survey(learned, sizes, rng)
    field = replace(Field.of(space, ~np.pad(learned.clustered, (0, sizes.sum()))), spreads=learned.field.spreads)
    planted = replace(learned, space=space, field=field, chain=None)
    groups = find_groups(planted, rng, workers, SHORT).ranked(tagging.misfit)
    listed = groups.first(int(np.sum(tagging.chance_of(groups.evidence) <= np.log(fdr))))
    return listed.labels(len(space)), truth


def are_detected(labels: Array, truth: Array) -> Array:
    """For each planted cluster, whether a group is mostly made of its stars. That group may hold only its core."""
    sizes = np.bincount(truth + 1)[1:]
    matches = match_groups(labels[labels >= 0], truth[labels >= 0], sizes)
    return np.isin(np.arange(len(sizes)), matches["cluster"][matches["homogeneity"] >= _DETECTED])
