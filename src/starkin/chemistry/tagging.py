"""Both taggers from end to end: groups, and how many as strong the same method finds by chance."""

from dataclasses import dataclass, replace

import numpy as np

from starkin.chemistry import chance, dbscan, mixture
from starkin.chemistry.checks import held_out_check
from starkin.chemistry.mixture import Groups, Learned
from starkin.chemistry.scores import members_of
from starkin.chemistry.space import Space
from starkin.kernels.blocks import sort_into_blocks
from starkin.kernels.compiled import Array
from starkin.kernels.gaussians import Gaussians, fit_gaussians
from starkin.runs.threads import count_workers, map_threads

_DENSE_BLOB = 0.02  # a group with this share of the survey is the disc itself


@dataclass(frozen=True)
class Tagging:
    groups: Groups
    log_expected_false: Array
    chance_scores: list[Array]  # of each rerun

    def first(self, count: int) -> "Tagging":
        return Tagging(self.groups.first(count), self.log_expected_false[:count], self.chance_scores)


def tag_by_dbscan(
    points: Array, epsilon: float | None, min_samples: int, seed: int, workers: int | None
) -> tuple[Tagging, dbscan.Sweep]:
    """A group's strength is its size."""
    sweep, rng = dbscan.sweep(points, epsilon, min_samples, workers), np.random.default_rng(seed)
    sizes = dbscan.group_sizes(sweep.labels)
    order = np.argsort(-sizes, kind="stable")
    stars = np.flatnonzero(sweep.labels >= 0)
    rank = np.argsort(order)[sweep.labels[stars]]
    groups = Groups(np.log(sizes[order]), np.sort(rank), stars[np.argsort(rank, kind="stable")], np.ones(len(stars)))
    own = np.r_[sizes, 1][sweep.labels]
    lone = (rng.random(len(points)) * own < dbscan.LARGE / 3) | (own > _DENSE_BLOB * len(points))
    density, reruns = fit_gaussians(points[lone], rng), []
    for _ in range(chance.count_reruns(len(points))):
        smooth = chance.smoothed(points, density, ~lone, rng)
        labels = dbscan.density_groups(smooth, sort_into_blocks(smooth), sweep.epsilon, min_samples, workers)
        reruns.append(np.log(dbscan.group_sizes(labels)))
    return Tagging(groups, chance.log_expected_false(groups.evidence, reruns, 0.3), reruns), sweep


def smoothed_survey(learned: Learned, rng: np.random.Generator) -> Learned:
    values = chance.smoothed(learned.space.roughened(rng), learned.density, learned.clustered, rng)
    return replace(learned, space=learned.space.with_values(values), labels=np.arange(len(values)))


def tag_by_mixture(learned: Learned, seed: int, workers: int | None) -> Tagging:
    def run(index: int) -> Groups:
        rng = np.random.default_rng([seed, index])
        if index == 0:
            return mixture.sample(learned, rng, inner, "Sampling groups")
        return mixture.sample(smoothed_survey(learned, rng), rng, inner)

    runs = range(1 + chance.count_reruns(len(learned.space)))
    inner = -(-count_workers(workers) // len(runs))
    groups, *reruns = map_threads(run, runs, workers)
    scores = [rerun.evidence for rerun in reruns]
    # Evidence is a log Bayes factor, whose tail falls no faster than exp(-evidence).
    return Tagging(groups, chance.log_expected_false(groups.evidence, scores, 1.0), scores)


def check_held_out(
    learned: Learned, whole: Space, fitted: Array, groups: list[Array], seed: int, workers: int | None
) -> tuple[Array, Array, Array]:
    """`held_out_check`, and the dimensions held out.

    If every element was fitted, the survey is tagged again without every fifth one in order of information, and each
    group is checked through its counterpart there.
    """
    rng = np.random.default_rng([seed, 99])
    if not fitted.all():
        return *held_out_check(whole, fitted, groups, rng), ~fitted
    space, density = learned.space, learned.density
    fitted = np.argsort(np.argsort(space.scatter.typical / space.guess_variance)) % 5 != 2
    if fitted.sum() < 4:
        return np.full(len(groups), np.nan), np.full(len(groups), np.nan), np.zeros_like(fitted)
    density = Gaussians(density.weights, density.means[:, fitted], density.covariances[:, fitted][:, :, fitted])
    again = replace(learned, space=space.only(fitted), density=density, labels=np.arange(len(space)))
    labels = mixture.sample(again, rng, workers, "Checking held-out elements", sweeps=10).labels(len(space))
    twins = [*members_of(labels), np.empty(0, int)]
    votes = [np.unique(labels[stars], return_counts=True) for stars in groups]
    matched = [twins[names[counts.argmax()] if counts.max() > counts.sum() / 3 else -1] for names, counts in votes]
    return *held_out_check(space, fitted, matched, rng), ~fitted
