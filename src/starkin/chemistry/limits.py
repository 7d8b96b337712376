"""What a survey can tell apart, and what it rules out when it lists nothing."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

from starkin.chemistry.mixture import Learned
from starkin.chemistry.planting import PLANTED_SHARE, are_detected, search_planted
from starkin.chemistry.space import Space
from starkin.chemistry.tagging import Tagging
from starkin.core.arrays import Array
from starkin.kernels.compiled import kernel
from starkin.runs.threads import map_threads

_PAIRS = 200_000  # of unrelated stars
_SIBLING_PAIRS = 4000

FOUND_SHARE = 0.9  # of the clusters of an excluded size would have been listed
_SMALLEST = 4  # stars of a trial cluster
_MOST_PLANTED = 40  # clusters in one search
_SEARCHES = 2  # in a round, side by side
_ROUNDS = 3  # after each, the next sizes are chosen
_LARGE_SURVEY = 20_000  # stars, above which one round is saved
# The chance of a detection is expit(logit(FOUND_SHARE) + log(size / excluded size) / width). These are the trials.
_LOG_SIZES = np.log(np.geomspace(_SMALLEST, 1e6, 400))[:, None]
_WIDTHS = np.geomspace(0.15, 0.8, 12)
_INTERVAL = (0.16, 0.84)


@kernel
def _chi2_of_pairs(values: Array, variances: Array, firsts: Array, seconds: Array) -> Array:
    chi2 = np.zeros(len(firsts))
    for pair in range(len(firsts)):
        a = firsts[pair]
        b = seconds[pair]
        for axis in range(values.shape[1]):
            chi2[pair] += (values[a, axis] - values[b, axis]) ** 2 / (variances[a, axis] + variances[b, axis])
    return chi2


def doppelganger_rate(space: Space) -> float:
    """The share of unrelated pairs whose χ² is below the median of true siblings' (Ness et al. 2018)."""
    rng = np.random.default_rng(0)
    space = space.take(rng.permutation(len(space))[: 5 * _SIBLING_PAIRS])
    variances = space.whitened_variances().astype(np.float32)

    def chi2(values: Array, count: int) -> Array:
        first = rng.integers(len(space), size=count)
        second = (first + rng.integers(1, len(space), size=count)) % len(space)
        values = (values @ space.whitening).astype(np.float32)
        return _chi2_of_pairs(values, variances, first, second)

    of_siblings = np.median(chi2(space.with_values(space.errors(rng)).values, _SIBLING_PAIRS))
    return float(((chi2(space.values, _PAIRS) < of_siblings).sum() + 0.5) / _PAIRS)


class Exclusion(NamedTuple):
    """The size above which a cluster would have been listed, with its 68% interval. Each is inf if there is none."""

    stars: float
    low: float
    high: float


def _posterior(sizes: Array, found: Array) -> Array:
    """(excluded sizes, widths), given which of the clusters of these sizes were detected."""
    steps = (np.log(sizes)[:, None, None] - _LOG_SIZES) / _WIDTHS
    chances = expit((logit(FOUND_SHARE) + steps) * np.where(found, 1, -1)[:, None, None])
    return softmax(np.log(chances + 1e-300).sum(axis=0))


def _next_sizes(posterior: Array, largest: int, rng: np.random.Generator) -> Array:
    """As many as one search has room for, where they tell most: from where half are detected, up to the limit."""
    rows, columns = np.unravel_index(rng.choice(posterior.size, _MOST_PLANTED, p=posterior.ravel()), posterior.shape)
    below = rng.random(_MOST_PLANTED) * logit(FOUND_SHARE) * _WIDTHS[columns]
    sizes = np.clip(np.exp(_LOG_SIZES[rows, 0] - below), _SMALLEST, largest).astype(int)
    return sizes[np.cumsum(sizes) <= largest]


def _ladder(largest: int, start: float) -> Array:
    """Sizes that double, as many as one search has room for."""
    sizes = (start * 2 ** np.arange(np.log2(largest))).astype(int)
    return sizes[np.cumsum(sizes) <= largest]


def exclusion(learned: Learned, tagging: Tagging, fdr: float, workers: int | None) -> Exclusion:
    """From blind searches for planted clusters. A curve is fitted to which of them are detected."""
    largest = max(int(PLANTED_SHARE * len(learned.space)), 2 * _SMALLEST)

    def search(job: tuple[Array, np.random.Generator]) -> Array:
        return are_detected(*search_planted(learned, tagging, fdr, *job, workers=1))

    rng = np.random.default_rng(0)
    batches = [_ladder(largest, _SMALLEST * 2 ** (turn / _SEARCHES)) for turn in range(_SEARCHES)]
    sizes = np.empty(0, int)
    found = np.empty(0, bool)
    for _ in range(_ROUNDS - (len(learned.space) > _LARGE_SURVEY)):
        sizes = np.concatenate([sizes, *batches])
        found = np.concatenate([found, *map_threads(search, list(zip(batches, rng.spawn(_SEARCHES))), workers)])
        posterior = _posterior(sizes, found)
        batches = [_next_sizes(posterior, largest, rng) for _ in range(_SEARCHES)]
    summed = np.cumsum(posterior.sum(axis=1))
    limits = np.exp(np.interp([0.5, *_INTERVAL], summed, _LOG_SIZES[:, 0]))
    return Exclusion(*np.where(limits <= largest, limits, np.inf).tolist())
