"""Both taggers from end to end: groups, and how many as strong the same method finds by chance."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from starkin.chemistry import chance, dbscan, mixture
from starkin.chemistry.checks import held_out_check
from starkin.chemistry.mixture import Groups, Learned
from starkin.chemistry.scores import members_of
from starkin.chemistry.space import Space
from starkin.core.arrays import Array
from starkin.kernels.gaussians import Gaussians, fit_gaussians
from starkin.runs.threads import count_workers, map_threads

_LARGEST = 30


@dataclass(frozen=True)
class Twin:
    fitted: Array
    labels: Array


@dataclass(frozen=True)
class Tagging:
    groups: Groups
    log_expected_false: Array
    chance_scores: list[Array]  # of each rerun
    twin: Twin | None = None

    def first(self, count: int) -> Tagging:
        return replace(self, groups=self.groups.first(count), log_expected_false=self.log_expected_false[:count])


def _stand_out(points: Array, labels: Array, density: Gaussians) -> Array:
    """The stars of groups that are far denser than the survey around them."""
    sure, logs = np.zeros(len(points), bool), density.shares(points)[1]
    for stars in members_of(labels):
        if len(stars) >= 5:
            own = -np.log(2 * np.pi * np.e * points[stars].var(axis=0, ddof=1) + 1e-30).sum() / 2
            sure[stars] = own + np.log(len(stars) / len(points)) - logs[stars].mean() - 1 > mixture.SURE
    return sure


def tag_by_dbscan(
    points: Array, grouper_of: Callable[[Array], dbscan.Grouper], epsilon: float | None, seed: int
) -> tuple[Tagging, dbscan.Sweep]:
    """A group's strength is its size. `grouper_of` makes DBSCAN ready for the points, or for a smoothed copy."""
    grouper, rng = grouper_of(points), np.random.default_rng(seed)
    sweep = dbscan.sweep(grouper, epsilon)
    sizes = dbscan.group_sizes(sweep.labels)
    order = np.argsort(-sizes, kind="stable")
    stars = np.flatnonzero(sweep.labels >= 0)
    rank = np.argsort(order)[sweep.labels[stars]]
    groups = Groups(np.log(sizes[order]), np.sort(rank), stars[np.argsort(rank, kind="stable")], np.ones(len(stars)))
    # Siblings are about epsilon apart, which gives the size of the errors.
    whitening = np.eye(points.shape[1]) * np.sqrt(2 * grouper.dimensions) / sweep.epsilon
    density, reruns = fit_gaussians(points, rng), []
    sure = _stand_out(points, sweep.labels, density)
    for _ in range(chance.count_reruns(len(points))):
        smooth = chance.smoothed(points, density, whitening, sure, rng)
        labels = grouper_of(smooth).groups_at(sweep.epsilon)
        reruns.append(np.log(dbscan.group_sizes(labels)))
    return Tagging(groups, chance.log_expected_false(groups.evidence, reruns, np.log(3), 0.4), reruns), sweep


def smoothed_survey(learned: Learned, rng: np.random.Generator) -> Learned:
    values = chance.smoothed(
        learned.space.roughened(rng), learned.density, learned.space.whitening, learned.clustered, rng
    )
    return replace(learned, space=learned.space.with_values(values), chain=None)


def _misfit(reruns: list[Groups]) -> float:
    """The evidence per member that large groups get from faults in the smooth model alone."""
    sizes = np.concatenate([rerun.sizes for rerun in reruns])
    large = np.argsort(-sizes)[: min(_LARGEST * len(reruns), (sizes > dbscan.LARGE).sum())]
    rates = np.concatenate([rerun.evidence for rerun in reruns])[large] / sizes[large]
    return max(float(np.quantile(rates, 0.8)), 0) if len(large) >= 3 * len(reruns) else 0.0


def _without_some(learned: Learned, rng: np.random.Generator, workers: int | None) -> Twin:
    """Tag again without every fifth dimension, in order of information."""
    space, density = learned.space, learned.density
    fitted = np.argsort(np.argsort(space.scatter.typical / space.guess_variance)) % 5 != 2
    if fitted.sum() < 4:
        return Twin(np.ones_like(fitted), np.full(len(space), -1))
    density = Gaussians(density.weights, density.means[:, fitted], density.covariances[:, fitted][:, :, fitted])
    again = replace(learned, space=space.only(fitted), density=density, chain=None)
    return Twin(fitted, mixture.sample(again, rng, workers, sweeps=(3, 5)).labels(len(space)))


def tag_by_mixture(learned: Learned, seed: int, workers: int | None, twin: bool = False) -> Tagging:
    """With `twin`, also a second tagging on which some elements are left to check the groups."""

    def run(index: int) -> Any:
        rng = np.random.default_rng([seed, index])
        if index:
            return mixture.sample(smoothed_survey(learned, rng), rng, inner, sweeps=(5, 13))
        groups = mixture.sample(learned, rng, inner, sweeps=(2, 13), doing="Sampling groups")
        return groups, _without_some(learned, rng, inner) if twin else None

    runs = range(1 + chance.count_reruns(len(learned.space)))
    inner = -(-count_workers(workers) // len(runs))
    (groups, second), *reruns = map_threads(run, runs, workers)
    misfit = _misfit(reruns)
    groups, scores = groups.ranked(misfit), [rerun.ranked(misfit).evidence for rerun in reruns]
    return Tagging(groups, chance.log_expected_false(groups.evidence, scores, 0, 2.5), scores, second)


def check_held_out(
    tagging: Tagging, whole: Space, fitted: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """`held_out_check`, and the dimensions held out. If all were fitted, each group's twin is checked in its place."""
    groups = members_of(tagging.groups.labels(len(whole)))
    if tagging.twin:
        fitted, labels = tagging.twin.fitted, tagging.twin.labels
        twins = [*members_of(labels), np.empty(0, int)]
        votes = [Counter(labels[stars].tolist()).most_common(1)[0] for stars in groups]
        groups = [twins[name if count > len(stars) / 3 else -1] for (name, count), stars in zip(votes, groups)]
    if fitted.all():
        return np.full(len(groups), np.nan), np.full(len(groups), np.nan), ~fitted
    return *held_out_check(whole, fitted, groups, rng), ~fitted
