"""Both taggers from end to end: groups, and how many as strong the same method finds by chance."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from starkin.chemistry import chance, dbscan, mixture
from starkin.chemistry.calibrate import calibrate
from starkin.chemistry.family_moves import as_groups, find_families, find_mixed_families
from starkin.chemistry.groups import SURE, Groups
from starkin.chemistry.mixture import Effort, Learned
from starkin.chemistry.orbits import SpreadPrior
from starkin.chemistry.scores import match_groups, members_of
from starkin.chemistry.settle import ROUNDS
from starkin.chemistry.space import Field, Space
from starkin.core.arrays import Array
from starkin.core.discovery import count_listed
from starkin.kernels.gaussians import Gaussians, fit_gaussians
from starkin.runs.threads import stream_threads, workers_each

_LARGEST = 30  # groups of each rerun show the smooth model's misfit,
_FEWEST_LARGE = 3  # if each has so many large ones;
_MISFIT_QUANTILE = 0.8  # it is this quantile of their evidence for each member
_FEWEST_STANDING_OUT = 5  # stars, to measure a group's density
_FULL = Effort(skipped=2, kept=5, settling=ROUNDS)
SHORT = Effort(skipped=0, kept=5, settling=ROUNDS)  # for a search that only checks something
_MOST_CHAINS = 4  # on the survey itself; a large one has as few as it has reruns
_FAMILY_ROUNDS = 2
_SURE_FAMILY = 12.0  # evidence
_USUAL_FDR = 0.05  # at which a group counts as real in the fit, whatever the user lists
_REMNANT = 0.5  # of a rerun's group's members, from one group of the survey
_TEACHERS_LISTED = 0.9  # of their stars must be in listed groups; the rest are at their groups' edges


@dataclass(frozen=True)
class Tagging:
    groups: Groups
    log_expected_false: Array
    chance_scores: list[Array]  # of each rerun
    misfit: float = 0.0  # as for `Groups.ranked`
    floor: tuple[float, float] = chance.BY_CHEMISTRY

    def chance_of(self, evidence: Array) -> Array:
        """The log of the mixture's chance groups with so much evidence."""
        return chance.log_expected_false(evidence, self.chance_scores, *self.floor)

    def listed(self, fdr: float) -> Tagging:
        count = count_listed(self.log_expected_false, fdr)
        return replace(self, groups=self.groups.first(count), log_expected_false=self.log_expected_false[:count])


def _stand_out(points: Array, labels: Array, density: Gaussians) -> Array:
    """The stars of groups that are far denser than the survey around them."""
    sure = np.zeros(len(points), bool)
    logs = density.shares(points)[1]
    for stars in members_of(labels):
        if len(stars) >= _FEWEST_STANDING_OUT:
            own = -np.log(2 * np.pi * math.e * points[stars].var(axis=0, ddof=1) + 1e-30).sum() / 2
            sure[stars] = own + np.log(len(stars) / len(points)) - logs[stars].mean() - 1 > SURE
    return sure


def tag_by_dbscan(
    points: Array, grouper_of: Callable[[Array], dbscan.Grouper], epsilon: float | None, seed: int
) -> tuple[Tagging, dbscan.Sweep]:
    """A group's strength is its size. `grouper_of` makes DBSCAN ready for the points, or for a smoothed copy."""
    grouper = grouper_of(points)
    rng = np.random.default_rng(seed)
    sweep = dbscan.sweep(grouper, epsilon)
    sizes = dbscan.group_sizes(sweep.labels)
    order = np.argsort(-sizes, kind="stable")
    stars = np.flatnonzero(sweep.labels >= 0)
    rank = np.argsort(order)[sweep.labels[stars]]
    groups = Groups(np.log(sizes[order]), np.sort(rank), stars[np.argsort(rank, kind="stable")], np.ones(len(stars)))
    # Siblings are about epsilon apart, which gives the size of the errors.
    whitening = np.eye(points.shape[1]) * np.sqrt(2 * grouper.dimensions) / sweep.epsilon
    density = fit_gaussians(points, rng)
    reruns = []
    sure = _stand_out(points, sweep.labels, density)
    for _ in range(chance.count_reruns(len(points))):
        smooth = chance.smoothed(points, density, whitening, sure, rng)
        labels = grouper_of(smooth).groups_at(sweep.epsilon)
        reruns.append(np.log(dbscan.group_sizes(labels)))
    return Tagging(groups, chance.log_expected_false(groups.evidence, reruns, *chance.BY_SIZE), reruns), sweep


def _with_short_slide(learned: Learned, values: Array, rng: np.random.Generator) -> Array:
    """The shortest slide that parts siblings: a longer one would smooth away artefacts, which make false groups."""
    own_whitening = np.diag(learned.space.scatter.own**-0.5)
    return chance.smoothed(values, learned.field.chemistry, own_whitening, learned.clustered, rng, sideways=False)


def smoothed_survey(learned: Learned, rng: np.random.Generator) -> Learned:
    space = learned.space
    field = learned.field
    values = space.roughened(rng)
    result = _with_short_slide(learned, values, rng)
    if space.orbits and field.joint:
        known = space.orbits.known
        speeds = space.orbits.speeds.copy()
        both = np.column_stack([values, speeds])[known]
        # Siblings who keep their common orbit are parted only by the full slide.
        both = chance.smoothed(both, field.joint, space.whitening, learned.clustered[known], rng)
        result[known], speeds[known] = np.split(both, [values.shape[1]], axis=1)
        space = replace(space, orbits=replace(space.orbits, speeds=speeds))
    return replace(learned, space=space.with_values(result), chain=None)


def find_groups(
    learned: Learned, rng: np.random.Generator, workers: int | None, effort: Effort, chains: int = 1
) -> Groups:
    by_chemistry = mixture.sample(learned, rng, workers, effort, chains)
    if not learned.space.orbits:
        return by_chemistry
    return as_groups(find_families(learned.space, learned.field, by_chemistry, workers))


def _chance_groups(learned: Learned, rng: np.random.Generator, workers: int | None, effort: Effort) -> Groups:
    """Those of one rerun.

    With orbits, the full slide also smooths away the clumps in chemistry that pass for fully mixed families. So such
    families are sought again after the short slide, which keeps them.
    """
    groups = find_groups(smoothed_survey(learned, rng), rng, workers, effort)
    if not learned.space.orbits:
        return groups
    space = learned.space.with_values(_with_short_slide(learned, learned.space.roughened(rng), rng))
    by_chemistry = mixture.sample(replace(learned, space=space, chain=None), rng, workers, effort, 1)
    return groups.pooled_with(as_groups(find_mixed_families(space, learned.field, by_chemistry)), len(space))


def _learn_from_families(learned: Learned, may_calibrate: bool, workers: int | None) -> Learned:
    """With orbits far more clusters are sure. They are taken out of the field, and may teach the scatter."""
    space = learned.space
    field = learned.field
    teachers = learned.teachers
    for turn in range(_FAMILY_ROUNDS):
        scene = find_families(space, field, Groups.none(), workers)
        groups = as_groups(scene)
        is_drawn = np.random.default_rng(0).random(len(groups.star)) < groups.probability
        is_drawn &= groups.evidence[groups.group] > _SURE_FAMILY
        stars = groups.star[is_drawn]
        labels = groups.group[is_drawn]
        if may_calibrate and not turn:
            space = calibrate(space, stars, labels, "listed groups", mixture.weight_of(space.scatter))
            teachers = teachers if space is learned.space else groups.star[is_drawn & (groups.probability >= 0.5)]
        clustered = learned.clustered | np.isin(np.arange(len(space)), stars)
        spreads = [one.shape.log_spreads for one in scene.families if one.evidence > _SURE_FAMILY]
        prior = SpreadPrior.of(np.reshape(spreads, (-1, len(scene.spreads.means))))
        field = replace(Field.of(space, ~clustered, field), spreads=prior)
    return replace(learned, space=space, field=field, clustered=clustered, teachers=teachers)


def _misfit(reruns: list[Groups]) -> float:
    """The evidence per member that large groups get from faults in the smooth model alone."""
    sizes = np.concatenate([rerun.sizes for rerun in reruns])
    large = np.argsort(-sizes)[: min(_LARGEST * len(reruns), (sizes > dbscan.LARGE).sum())]
    rates = np.concatenate([rerun.evidence for rerun in reruns])[large] / sizes[large]
    return max(float(np.quantile(rates, _MISFIT_QUANTILE)), 0) if len(large) >= _FEWEST_LARGE * len(reruns) else 0.0


def _origins(rerun: Groups, labels: Array) -> Array:
    """For each group of a rerun, the survey's group that gave it half of its stars; inf if none did."""
    members = rerun.probability >= 0.5
    matches = match_groups(rerun.group[members], labels[rerun.star[members]], np.bincount(labels + 1)[1:])
    return np.where(matches["homogeneity"] >= _REMNANT, matches["cluster"], np.inf)


def chance_scores(groups: Groups, reruns: list[Groups], stars: int, floor: tuple[float, float]) -> list[Array]:
    """The evidence of the reruns' groups, but for those that are what the smoothing has left of a listed group.

    Leaving those out may list more, and so on (the step-down of Westfall & Young 1993). It cannot list a first group.
    """
    labels = groups.labels(stars)
    origins = [_origins(rerun, labels) for rerun in reruns]
    listed = 0
    while True:
        scores = [rerun.evidence[origin >= listed] for rerun, origin in zip(reruns, origins)]
        count = count_listed(chance.log_expected_false(groups.evidence, scores, *floor), _USUAL_FDR)
        if count <= listed:
            return scores
        listed = count


def _against_chance(groups: Groups, reruns: list[Groups], space: Space) -> Tagging:
    misfit = _misfit(reruns)
    groups = groups.ranked(misfit)
    floor = chance.WITH_ORBITS if space.orbits else chance.BY_CHEMISTRY
    scores = chance_scores(groups, [rerun.ranked(misfit) for rerun in reruns], len(space), floor)
    return Tagging(groups, chance.log_expected_false(groups.evidence, scores, *floor), scores, misfit, floor)


def tag_by_mixture(learned: Learned, seed: int, workers: int | None) -> Tagging:
    """The `seed` is the sampler's. The smoothed surveys are a yardstick, and are the same for every seed."""
    most_reruns = chance.count_reruns(len(learned.space))
    chains = min(most_reruns, _MOST_CHAINS)
    effort = _FULL._replace(settling=chains * _FULL.settling)  # which a small survey can afford too
    inner = workers_each(workers, 1 + most_reruns)

    def run(index: int) -> Groups:
        """The survey's groups, and then each rerun's."""
        rng = np.random.default_rng([0 if index else seed, index])
        if index:
            return _chance_groups(learned, rng, inner, effort)
        return find_groups(learned, rng, inner, effort, chains)

    runs = stream_threads(run, range(1 + most_reruns), workers)
    groups = next(runs)
    reruns = []
    for rerun in runs:
        reruns.append(rerun)
        tagging = _against_chance(groups, reruns, learned.space)
        if chance.are_enough(tagging.chance_scores, tagging.listed(_USUAL_FDR).groups.evidence):
            break
    return tagging


def learn(space: Space, may_calibrate: bool, workers: int | None) -> Learned:
    """Its random numbers are always the same, so that a seed changes neither the model nor the yardstick for chance."""
    learned = mixture.learn(space, may_calibrate, np.random.default_rng(0), workers)
    return _learn_from_families(learned, may_calibrate, workers) if space.orbits else learned


def learn_from_listed(
    space: Space, may_calibrate: bool, seed: int, workers: int | None
) -> tuple[Learned, Tagging | None]:
    """Learn the model. The survey's own groups may change its scatter only if they are themselves listed.

    So if it was changed, the survey is tagged, and that tagging is given too.
    """
    learned = learn(space, may_calibrate, workers)
    if not len(learned.teachers):
        return learned, None
    tagging = tag_by_mixture(learned, seed, workers)
    labels = tagging.listed(_USUAL_FDR).groups.labels(len(space))
    if (labels[learned.teachers] >= 0).mean() >= _TEACHERS_LISTED:
        return learned, tagging
    return learn(space, False, workers), None
