"""Plant birth clusters in a real survey, and tag it."""

import numpy as np

from starkin.chemistry.dbscan import MIN_SAMPLES, point_grouper
from starkin.chemistry.mixture import Learned
from starkin.chemistry.planting import are_detected, plant_in_survey, search_planted
from starkin.chemistry.scores import recovery_of_labels
from starkin.chemistry.tagging import Tagging, tag_by_dbscan
from starkin.core.arrays import Array


def found_in_survey(
    learned: Learned, tagging: Tagging | None, sizes: Array, fdr: float, rng: np.random.Generator, workers: int | None
) -> tuple[Array, Array]:
    """For each cluster, whether a listed group recovers it, and whether one detects it.

    The mixture needs the survey's own `tagging`. Without one, the method is DBSCAN.
    """
    if tagging:
        labels, truth = search_planted(learned, tagging, fdr, sizes, rng, workers)
    else:
        space, truth = plant_in_survey(learned, sizes, rng)
        seed = int(rng.integers(2**31))
        tagging = tag_by_dbscan(space.values, lambda points: point_grouper(points, MIN_SAMPLES, workers), None, seed)[0]
        labels = tagging.listed(fdr).groups.labels(len(space))
    return recovery_of_labels(labels, truth, 0), are_detected(labels, truth)
