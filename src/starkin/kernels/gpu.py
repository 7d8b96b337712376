"""k-means and the anchor scan on a CUDA GPU. The per-star arithmetic is the CPU's own, compiled for the device."""

import math
import warnings
from typing import Any

import numpy as np
from numba import cuda

from starkin.core.arrays import Array
from starkin.kernels import anchor_scan
from starkin.kernels import star_matrix as m

# A small field cannot fill a GPU, and Numba would say so at every launch.
warnings.filterwarnings("ignore", ".*Grid size .* low occupancy")

THREADS = 128
_MOST_CENTRES = 600
_MOST_TRIALS = 16
_OWN = 4  # stars to a thread, which share the cost of loading each centre
# The columns of `spans`, which has a row for each k-means problem: where its parts of the other arrays begin, and its
# numbers of points and of centres.
_FIRST_POINT, _FIRST_LABEL, _SIZE, _FIRST_CENTRE, _K = range(5)
_SUM_X, _SUM_Y, _COUNT = range(3)  # the columns of `sums`, which has a row for each centre
_plus, _mismatch, _student, _spread_of, _odds = (
    cuda.jit(device=True)(function.py_func)
    for function in (m.plus, m.mismatch, m.student, anchor_scan.spread_of, anchor_scan.trial_odds)
)


@cuda.jit(device=True)
def _tally(sums: Any, centre: int, x: float, y: float, sign: float) -> None:
    """Add a point to a centre's sums, or with a `sign` of -1 take it away."""
    cuda.atomic.add(sums, (centre, _SUM_X), sign * x)
    cuda.atomic.add(sums, (centre, _SUM_Y), sign * y)
    cuda.atomic.add(sums, (centre, _COUNT), sign)


@cuda.jit
def _assign(points: Any, spans: Any, centres: Any, sums: Any, labels: Any, is_first: bool) -> None:
    """Give each point its nearest centre, moving it between the sums. Each problem has one row of blocks.

    A problem's `points` are all its x and then all its y. The nearest centre c to a point p has the least

    |p - c|² - |p|² = -2 c_x p_x - 2 c_y p_y + |c|²

    which is a plane in p, so that a centre costs two multiply-adds.
    """
    span = spans[cuda.blockIdx.y]
    first_point = span[_FIRST_POINT]
    first_label = span[_FIRST_LABEL]
    first_centre = span[_FIRST_CENTRE]
    size = span[_SIZE]
    k = span[_K]
    thread = cuda.threadIdx.x
    threads = cuda.blockDim.x
    block_start = cuda.blockIdx.x * threads * _OWN
    if block_start >= size:
        return

    # The block's threads share out the planes.
    planes = cuda.shared.array((_MOST_CENTRES, 3), np.float64)
    for j in range(thread, k, threads):
        centre_x = centres[first_centre + j, 0]
        centre_y = centres[first_centre + j, 1]
        planes[j, 0] = -2 * centre_x
        planes[j, 1] = -2 * centre_y
        planes[j, 2] = centre_x * centre_x + centre_y * centre_y
    cuda.syncthreads()

    # Each thread then has points of its own. The last point stands in for those past the end.
    x = cuda.local.array(_OWN, np.float64)
    y = cuda.local.array(_OWN, np.float64)
    least = cuda.local.array(_OWN, np.float64)
    nearest = cuda.local.array(_OWN, np.int32)
    for own in range(_OWN):
        point = min(block_start + own * threads + thread, size - 1)
        x[own] = points[first_point + point]
        y[own] = points[first_point + point + size]
        least[own] = math.inf
        nearest[own] = 0
    centre = np.uint32(0)
    while centre < np.uint32(k):  # Numba's range and signed indices would cost as much as the arithmetic
        slope_x = planes[centre, 0]
        slope_y = planes[centre, 1]
        intercept = planes[centre, 2]
        for own in range(_OWN):
            height = slope_x * x[own] + (slope_y * y[own] + intercept)
            if height < least[own]:
                least[own] = height
                nearest[own] = centre
        centre = np.uint32(centre + 1)

    for own in range(_OWN):
        point = block_start + own * threads + thread
        if point < size:
            old = -1 if is_first else np.int64(labels[first_label + point])
            new = np.int64(nearest[own])
            labels[first_label + point] = new
            if old != new:
                if old >= 0:
                    _tally(sums, first_centre + old, x[own], y[own], -1.0)
                _tally(sums, first_centre + new, x[own], y[own], 1.0)


@cuda.jit
def _move(centres: Any, sums: Any) -> None:
    """Each centre that has points goes to their mean."""
    j = cuda.grid(1)
    if j < len(centres) and sums[j, _COUNT] > 0:
        centres[j, 0] = sums[j, _SUM_X] / sums[j, _COUNT]
        centres[j, 1] = sums[j, _SUM_Y] / sums[j, _COUNT]


def lloyd_many(chunks: list[Array], problems: list[tuple[int, Array]], iterations: int) -> list[tuple[Array, Array]]:
    """`Device.lloyd`, all at once, for at most 600 centres a problem."""
    if not problems:
        return []
    edges = np.cumsum([0, *(chunk.size for chunk in chunks)])
    points = cuda.device_array(int(edges[-1]), np.float32)
    for chunk, first in zip(chunks, edges.tolist()):  # one by one, to save joining them on the host
        points[first : first + chunk.size].copy_to_device(chunk.ravel())
    which = [at for at, _ in problems]
    starts = [start for _, start in problems]
    sizes = np.diff(edges)[which] // 2
    ks = np.array([len(start) for start in starts])
    first_label = np.cumsum(sizes) - sizes
    first_centre = np.cumsum(ks) - ks
    spans = cuda.to_device(np.column_stack([edges[which], first_label, sizes, first_centre, ks]))
    centres = cuda.to_device(np.concatenate(starts))
    sums = cuda.to_device(np.zeros((ks.sum(), 3)))
    labels = cuda.device_array(int(sizes.sum()), np.int16)  # narrow types, since copying costs as much as the sums
    blocks = math.ceil(sizes.max() / (THREADS * _OWN)), len(problems)
    for iteration in range(iterations + 1):
        _assign[blocks, THREADS](points, spans, centres, sums, labels, iteration == 0)
        if iteration < iterations:
            _move[math.ceil(ks.sum() / THREADS), THREADS](centres, sums)
    for start, moved in zip(starts, np.split(centres.copy_to_host(), first_centre[1:])):
        start[:] = moved
    counts = np.split(sums.copy_to_host()[:, _COUNT].astype(int), first_centre[1:])
    return list(zip(np.split(labels.copy_to_host(), first_label[1:]), counts))


@cuda.jit
def _scan(data: Any, anchors: Any, forms: Any, peaks: Any, spreads: Any, scores: Any) -> None:
    """One block an anchor. Its threads share out the stars, and their sums are then added in a fixed order."""
    j = cuda.blockIdx.x
    thread = cuda.threadIdx.x
    threads = cuda.blockDim.x
    trials = peaks.shape[1]
    sums = cuda.shared.array((_MOST_TRIALS, THREADS), np.float32)
    for trial in range(trials):
        sums[trial, thread] = 0
    anchor = data[:, anchors[j]]
    own = _spread_of(anchor, spreads[j])
    for i in range(thread, data.shape[1], threads):
        star = data[:, i]
        errors = star[m.C_UU], star[m.C_UU + 1], star[m.C_UU + 2], star[m.C_UU + 3], star[m.C_UU + 4], star[m.C_UU + 5]
        offset = star[m.U] - anchor[m.U], star[m.V] - anchor[m.V], (star[m.P] - anchor[m.P]) * anchor[m.HAS_PARALLAX]
        chi2, height, _, _ = _mismatch(offset, _plus(errors, own))
        if chi2 < anchor_scan.FARTHEST:
            ratio = height * _student(chi2)[0] * star[m.WEIGHT] / star[m.DENSITY]
            for trial in range(trials):
                odds = _odds(ratio, star[m.X] - anchor[m.X], star[m.Y] - anchor[m.Y], forms, peaks, j, trial)
                sums[trial, thread] += math.log1p(odds)
    cuda.syncthreads()
    for trial in range(thread, trials, threads):
        score = 0.0
        for other in range(threads):
            score += sums[trial, other]
        scores[j, trial] = score


def scan(data: Array, anchors: Array, forms: Array, peaks: Array, spreads: Array) -> Array:
    """As `anchor_scan.scan`, for at most 16 trials an anchor."""
    assert peaks.shape[1] <= _MOST_TRIALS
    if not len(anchors):
        return np.empty(peaks.shape, np.float32)
    scores = cuda.device_array(peaks.shape, np.float32)
    _scan[len(anchors), THREADS](*map(cuda.to_device, (data, anchors, forms, peaks, spreads)), scores)
    return scores.copy_to_host()
