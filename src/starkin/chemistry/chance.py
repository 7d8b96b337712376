"""The same survey with its clusters smoothed away, and the number of chance groups that reruns on it imply."""

import numpy as np

from starkin.kernels.compiled import Array
from starkin.kernels.gaussians import Gaussians

_TAIL = 30  # strongest chance groups, to which the tail is fitted


def count_reruns(stars: int) -> int:
    return int(np.clip(50_000 // stars, 1, 10))


def smoothed(values: Array, density: Gaussians, clustered: Array, rng: np.random.Generator) -> Array:
    """Mirror each star at random in the principal planes of its component of the density.

    A star keeps its distance from every one of those planes, so the sheet on which real abundances lie keeps its
    thickness, and precise stars stay as crowded as they were; but siblings go different ways. Members of sure clusters
    (`clustered`) would leave a trace even so, and are drawn afresh.
    """
    result = np.empty_like(values)
    turns = np.linalg.eigh(density.covariances)[1]
    for first in range(0, len(values), 50_000):
        part = values[first : first + 50_000]
        owner = (np.cumsum(density.shares(part)[0], axis=0)[:-1] < rng.random(len(part))).sum(axis=0)
        signs = rng.choice([-1.0, 1.0], part.shape)
        for j, (mean, turn) in enumerate(zip(density.means, turns)):
            result[first + np.flatnonzero(owner == j)] = (
                (part[owner == j] - mean) @ turn * signs[owner == j]
            ) @ turn.T + mean
    result[clustered] = density.sample(int(clustered.sum()), rng)
    return result


def log_expected_false(scores: Array, reruns: list[Array], least_scale: float) -> Array:
    """From the scores of the reruns' groups: their count per rerun, and beyond the strongest an exponential tail.

    The tail allows for the uncertainty of its own scale, which is taken to be at least `least_scale`.
    """
    chance = np.sort(np.concatenate(reruns))
    if not len(chance):
        chance = np.array([scores.min(initial=np.inf) if len(scores) > _TAIL else min(scores.min(initial=0), 0)])
    top = chance[-_TAIL:]
    scale = max((top - top[0]).sum() / max(len(top) - 1, 1), least_scale)
    shape = max(len(top), _TAIL / 2)
    tail = np.log(len(top)) - shape * np.log1p(np.maximum(scores - top[0], 0) / (shape * scale))
    with np.errstate(divide="ignore"):
        counted = np.log(len(chance) - np.searchsorted(chance, scores))
    return np.maximum(tail, counted) - np.log(len(reruns))
