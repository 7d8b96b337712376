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


def _squared(a: Array, b: Array, gaps: bool) -> Array:
    """Over the pixels that both have, scaled up to all pixels."""
    if not gaps:
        return np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * (a @ b.T)
    has_a = np.isfinite(a).astype(np.float32)
    has_b = np.isfinite(b).astype(np.float32)
    a = np.nan_to_num(a)
    b = np.nan_to_num(b)
    shared = has_a @ has_b.T
    squared = (a * a) @ has_b.T + has_a @ (b * b).T - 2 * (a @ b.T)
    return np.where(shared > 0, squared * a.shape[1] / (shared + 1e-9), np.inf)


def pixel_grouper(residuals: Array, min_samples: int, workers: int | None) -> Grouper:
    size = len(residuals)
    gaps = bool(np.isnan(residuals.sum(axis=1)).any())
    links = min(max(_LINKS, min_samples), size - 1)
    starts = range(0, size, _STEP)
    nearest = np.zeros((size, links), int)
    squares = np.full((size, links), np.inf, np.float32)

    def against(own: Array, first: int) -> Array:
        return _squared(own, residuals[first : first + _STEP], gaps)

    def keep(first: int, other: int, block: Array) -> None:
        rows = slice(first, first + len(block))
        both = np.c_[squares[rows], block]
        names = np.c_[nearest[rows], np.broadcast_to(other + np.arange(block.shape[1]), block.shape)]
        best = np.argpartition(both, links - 1, axis=1)[:, :links]
        squares[rows] = np.take_along_axis(both, best, 1)
        nearest[rows] = np.take_along_axis(names, best, 1)

    for first in with_progress(starts, len(starts), "Comparing spectra"):
        own = residuals[first : first + _STEP]
        others = range(0, first + 1, _STEP)
        for other, block in zip(others, map_threads(partial(against, own), others, workers)):
            if other == first:
                np.fill_diagonal(block, np.inf)
            else:
                keep(other, first, block.T)
            keep(first, other, block)
    sample = residuals[np.random.default_rng(0).permutation(size)[:_STEP]]
    median = float(np.sqrt(np.median(_squared(sample, sample, gaps)[np.triu_indices(len(sample), 1)])))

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
