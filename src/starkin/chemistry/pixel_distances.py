"""DBSCAN on whole spectra, where no tree helps and distances are matrix products."""

from functools import partial

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from starkin.chemistry.dbscan import Grouper
from starkin.core.arrays import Array
from starkin.runs.threads import map_threads, with_progress

_LINKS = 64  # nearest spectra through which one can join a group
_STEP = 1000  # spectra at a time
_CORE_SHARES = np.linspace(0.002, 1, 48)  # of the stars are core, at the epsilons that are tried


def _with_zeros(spectra: Array) -> tuple[Array, Array]:
    """1 for each pixel that has a value; and the values, with 0 for the others."""
    has = np.isfinite(spectra)
    return has.astype(np.float32), np.where(has, spectra, np.float32(0))


def _squared(a: Array, b: Array, gaps: bool) -> Array:
    """Over the pixels that both have, scaled up to all pixels. If `a` is `b`, symmetry saves half of the work."""
    if not gaps:
        return np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * (a @ b.T)
    is_same = a is b
    has_a, a = _with_zeros(a)
    has_b, b = (has_a, a) if is_same else _with_zeros(b)
    of_a = (a * a) @ has_b.T
    of_b = of_a.T if is_same else has_a @ (b * b).T
    shared = has_a @ has_b.T
    return np.where(shared > 0, (of_a + of_b - 2 * (a @ b.T)) * a.shape[1] / (shared + 1e-9), np.inf)


def pixel_grouper(residuals: Array, min_samples: int, workers: int | None) -> Grouper:
    size = len(residuals)
    gaps = bool(np.isnan(residuals.sum(axis=1)).any())
    links = min(max(_LINKS, min_samples), size - 1)
    starts = range(0, size, _STEP)
    nearest = np.zeros((size, links), int)
    squares = np.full((size, links), np.inf, np.float32)

    def against(first: int, other: int) -> Array:
        own = residuals[first : first + _STEP]
        return _squared(own, own if other == first else residuals[other : other + _STEP], gaps)

    def keep(first: int, other: int, block: Array) -> None:
        rows = slice(first, first + len(block))
        both = np.c_[squares[rows], block]
        names = np.c_[nearest[rows], np.broadcast_to(other + np.arange(block.shape[1]), block.shape)]
        best = np.argpartition(both, links - 1, axis=1)[:, :links]
        squares[rows] = np.take_along_axis(both, best, 1)
        nearest[rows] = np.take_along_axis(names, best, 1)

    stride = (size - 1) // _STEP + 1  # of the stars among which the median distance is measured
    sampled = []
    for first in with_progress(starts, len(starts), "Comparing spectra"):
        others = range(0, first + 1, _STEP)
        for other, block in zip(others, map_threads(partial(against, first), others, workers)):
            some = block[::stride, ::stride]
            if other == first:
                sampled.append(some[np.triu_indices(len(some), 1)])
                np.fill_diagonal(block, np.inf)
            else:
                sampled.append(some.flatten())
                keep(other, first, block.T)
            keep(first, other, block)
    median = float(np.sqrt(np.median(np.concatenate(sampled))))

    def groups_at(eps: float) -> Array:
        core = (squares <= eps**2).sum(axis=1) + 1 >= min_samples
        to_core = np.where(core[nearest] & (squares <= eps**2), squares, np.inf)
        rows, places = np.nonzero(np.isfinite(to_core) & core[:, None])
        graph = coo_array((np.ones(len(rows)), (rows, nearest[rows, places])), (size, size))
        sets = connected_components(graph, directed=False)[1]
        sets = np.where(core, sets, sets[nearest[np.arange(size), to_core.argmin(axis=1)]])
        is_member = core | np.isfinite(to_core).any(axis=1)
        labels = np.full(size, -1)
        labels[is_member] = np.unique(sets[is_member], return_inverse=True)[1]
        return labels

    # Noise fills every pixel, so siblings are hardly closer than strangers and the sweep must be fine near the top.
    core_at = np.sort(squares, axis=1)[:, min(min_samples, links + 1) - 2]
    closest = np.sqrt(np.maximum(np.quantile(core_at, _CORE_SHARES, method="lower"), 1e-30))
    return Grouper(groups_at, median, np.unique(closest / median), residuals.shape[1])
