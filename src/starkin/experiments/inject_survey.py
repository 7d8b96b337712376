"""Plant birth clusters in a real survey, and tag it."""

from dataclasses import replace

import numpy as np

from starkin.chemistry.dbscan import MIN_SAMPLES, point_grouper
from starkin.chemistry.mixture import Learned, learn
from starkin.chemistry.scores import recovery_of_labels
from starkin.chemistry.space import Space
from starkin.chemistry.tagging import tag_by_dbscan, tag_by_mixture
from starkin.core.arrays import Array
from starkin.core.discovery import count_listed


def plant_in_survey(learned: Learned, sizes: Array, rng: np.random.Generator) -> tuple[Space, Array]:
    """The survey with clusters added, and the truth. Members borrow real stars' errors and gaps."""
    space, density, cluster = learned.space, learned.density, np.repeat(np.arange(len(sizes)), sizes)
    (spreads, turns), colour = space.spread_of_centres(density), np.linalg.inv(space.whitening)
    narrowed = colour.T @ (turns * spreads[:, None]) @ turns.mT @ colour
    centres = replace(density, covariances=narrowed).sample(len(sizes), rng)
    both = space.take(np.r_[np.arange(len(space)), rng.integers(len(space), size=len(cluster))])
    noise = (
        rng.standard_t(space.scatter.freedom, (len(cluster), len(colour)))
        @ np.linalg.cholesky(space.scatter.correlation).T
    )
    values = np.r_[space.values, centres[cluster] + noise * np.sqrt(both.variances()[len(space) :])]
    return both.with_values(values), np.r_[np.full(len(space), -1), cluster]


def recovered_in_survey(
    learned: Learned, sizes: Array, method: str | None, fdr: float, rng: np.random.Generator, workers: int | None
) -> Array:
    """For each cluster, whether a group that passes the false discovery rate recovers it."""
    (space, truth), seed = plant_in_survey(learned, sizes, rng), int(rng.integers(2**31))
    if method == "dbscan":
        tagging = tag_by_dbscan(space.values, lambda points: point_grouper(points, MIN_SAMPLES, workers), None, seed)[0]
    else:
        tagging = tag_by_mixture(learn(space, True, rng, workers), seed, workers)
    listed = tagging.groups.first(count_listed(tagging.log_expected_false, fdr))
    return recovery_of_labels(listed.labels(len(space)), truth, 0)
