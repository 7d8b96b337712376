"""Plant birth clusters in a real survey, and tag it."""

import numpy as np

from starkin.chemistry.dbscan import MIN_SAMPLES, point_grouper
from starkin.chemistry.mixture import Learned
from starkin.chemistry.planting import plant_in_survey
from starkin.chemistry.scores import recovery_of_labels
from starkin.chemistry.tagging import learn_from_listed, tag_by_dbscan, tag_by_mixture
from starkin.core.arrays import Array


def recovered_in_survey(
    learned: Learned, sizes: Array, method: str | None, fdr: float, rng: np.random.Generator, workers: int | None
) -> Array:
    """For each cluster, whether a group that passes the false discovery rate recovers it."""
    (space, truth), seed = plant_in_survey(learned, sizes, rng), int(rng.integers(2**31))
    if method == "dbscan":
        tagging = tag_by_dbscan(space.values, lambda points: point_grouper(points, MIN_SAMPLES, workers), None, seed)[0]
    else:
        tagging = tag_by_mixture(learn_from_listed(space, False, seed, workers)[0], seed, workers)
    return recovery_of_labels(tagging.listed(fdr).groups.labels(len(space)), truth, 0)
