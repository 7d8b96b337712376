"""Chemical tagging with DBSCAN (Price-Jones & Bovy 2019, sections 3.1 and 4.2 to 4.4)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels.blocks import Blocks, sort_into_blocks
from starkin.kernels.density_links import find_links, label
from starkin.runs.threads import count_workers, map_threads, with_progress

MIN_SAMPLES = 3
LARGE = 15  # the paper counts groups and clusters with more members than this
EPSILONS = np.geomspace(0.02, 0.8, 48)  # as fractions of the median pairwise distance, 8% apart
_PAIRS = 200_000  # on which the median distance is measured
_STARS_FOR_A_THREAD = 5000  # fewer take less time than starting one
_MOST_THREADS = 16  # each keeps its own sets and links


def density_groups(points: Array, blocks: Blocks, eps: float, min_samples: int, workers: int | None) -> Array:
    shares = min(count_workers(workers), len(points) // _STARS_FOR_A_THREAD + 1, _MOST_THREADS)
    parts = map_threads(
        lambda share: find_links(points, blocks, float(eps), int(min_samples), share, shares), range(shares), shares
    )
    counts, parents, links = zip(*parts)
    return label(points, blocks.order, sum(counts) + 1 >= min_samples, np.stack(parents), np.concatenate(links))


def median_distance(points: Array) -> float:
    """Over a fixed sample of the pairs, which is good to 0.2%."""
    first, step = np.random.default_rng(0).integers([[0], [1]], len(points), (2, _PAIRS))
    offsets = points.take(first, axis=0) - points.take((first + step) % len(points), axis=0)
    return float(np.sqrt(np.median(np.vecdot(offsets, offsets))))


def group_sizes(labels: Array) -> Array:
    return np.bincount(labels + 1)[1:]


@dataclass(frozen=True)
class Sweep:
    median_distance: float
    epsilons: Array  # those tried, as fractions of it
    large_groups: Array  # at each
    best: float
    labels: Array  # at the best

    @property
    def epsilon(self) -> float:
        return self.best * self.median_distance


@dataclass(frozen=True)
class Grouper:
    """DBSCAN made ready on one set of stars."""

    groups_at: Callable[[float], Array]
    median_distance: float
    epsilons: Array  # worth trying, as fractions of that
    dimensions: int


def point_grouper(points: Array, min_samples: int, workers: int | None) -> Grouper:
    groups_at = partial(density_groups, points, sort_into_blocks(points), min_samples=min_samples, workers=workers)
    return Grouper(groups_at, median_distance(points), EPSILONS, points.shape[1])


def sweep(grouper: Grouper, epsilon: float | None) -> Sweep:
    """Raise epsilon until groups merge, and keep the one with the most large groups (then the most groups)."""
    median = grouper.median_distance
    epsilons = grouper.epsilons if epsilon is None else np.array([epsilon])
    merits: list[tuple[int, int]] = []
    for fraction in with_progress(epsilons, len(epsilons), "Sweeping epsilon"):
        labels = grouper.groups_at(fraction * median)
        sizes = group_sizes(labels)
        merits.append((int((sizes > LARGE).sum()), len(sizes)))
        if len(merits) == 1 or merits[-1] > max(merits[:-1]):
            best = fraction, labels
        if sizes.max(initial=0) > len(labels) / 2 and merits[-1][0] <= max(merits)[0] / 2 + 1:
            break
    return Sweep(median, epsilons[: len(merits)], np.array(merits)[:, 0], *best)
