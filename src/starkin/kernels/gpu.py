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
_plus, _mismatch, _student, _spread_of, _odds = (
    cuda.jit(device=True)(function.py_func)
    for function in (m.plus, m.mismatch, m.student, anchor_scan.spread_of, anchor_scan.trial_odds)
)
_U, _V, _P, _X, _Y, _C, _HAS, _WEIGHT, _DENSITY = m.U, m.V, m.P, m.X, m.Y, m.C_UU, m.HAS_PARALLAX, m.WEIGHT, m.DENSITY
_FARTHEST = anchor_scan.FARTHEST


@cuda.jit
def _assign(points: Any, spans: Any, centres: Any, sums: Any, labels: Any, fresh: bool) -> None:
    """One row of blocks a problem. Stars that change their centre move between its sums."""
    span, thread, threads = spans[cuda.blockIdx.y], cuda.threadIdx.x, cuda.blockDim.x
    first_point, first_label, size, offset, k = span[0], span[1], span[2], span[3], span[4]
    first = cuda.blockIdx.x * threads * _OWN + thread
    if first - thread >= size:
        return
    # |p - c|² less |p|² is a plane in p, so a centre costs two multiply-adds.
    planes = cuda.shared.array((_MOST_CENTRES, 3), np.float64)
    for j in range(thread, k, threads):
        a, b = centres[offset + j, 0], centres[offset + j, 1]
        planes[j, 0], planes[j, 1], planes[j, 2] = -2 * a, -2 * b, a * a + b * b
    cuda.syncthreads()
    x, y = cuda.local.array(_OWN, np.float64), cuda.local.array(_OWN, np.float64)
    least, best = cuda.local.array(_OWN, np.float64), cuda.local.array(_OWN, np.int32)
    for own in range(_OWN):
        at = first_point + min(first + own * threads, size - 1)
        x[own], y[own], least[own], best[own] = points[at], points[at + size], math.inf, 0
    centre = np.uint32(0)
    while centre < np.uint32(k):  # Numba's range and signed indices would cost as much as the arithmetic
        a, b, c = planes[centre, 0], planes[centre, 1], planes[centre, 2]
        for own in range(_OWN):
            distance = a * x[own] + (b * y[own] + c)
            if distance < least[own]:
                least[own], best[own] = distance, centre
        centre = np.uint32(centre + 1)
    for own in range(_OWN):
        if first + own * threads < size:
            at, new = first_label + first + own * threads, np.int64(best[own])
            old, labels[at] = -1 if fresh else np.int64(labels[at]), new
            for label, sign in (old, -1.0), (new, 1.0):
                if old != new and label >= 0:
                    cuda.atomic.add(sums, (offset + label, 0), sign * x[own])
                    cuda.atomic.add(sums, (offset + label, 1), sign * y[own])
                    cuda.atomic.add(sums, (offset + label, 2), sign)


@cuda.jit
def _move(centres: Any, sums: Any) -> None:
    j = cuda.grid(1)
    if j < len(centres) and sums[j, 2] > 0:
        centres[j, 0], centres[j, 1] = sums[j, 0] / sums[j, 2], sums[j, 1] / sums[j, 2]


def lloyd_many(chunks: list[Array], problems: list[tuple[int, Array]], iterations: int) -> list[tuple[Array, Array]]:
    """`Device.lloyd`, all at once, for at most 600 centres a problem."""
    if not problems:
        return []
    which, starts = [at for at, _ in problems], [start for _, start in problems]
    edges = np.cumsum([0, *(chunk.size for chunk in chunks)])
    points = cuda.device_array(int(edges[-1]), np.float32)
    for chunk, first in zip(chunks, edges.tolist()):  # one by one, to save joining them on the host
        points[first : first + chunk.size].copy_to_device(chunk.ravel())
    sizes, ks = np.diff(edges)[which] // 2, np.array([len(start) for start in starts])
    first_label, first_centre = np.cumsum(sizes) - sizes, np.cumsum(ks) - ks
    spans = cuda.to_device(np.column_stack([edges[which], first_label, sizes, first_centre, ks]))
    centres, sums = cuda.to_device(np.concatenate(starts)), cuda.to_device(np.zeros((ks.sum(), 3)))
    labels = cuda.device_array(int(sizes.sum()), np.int16)  # narrow types, since copying costs as much as the sums
    blocks = int(-(-sizes.max() // (THREADS * _OWN))), len(problems)
    for iteration in range(iterations + 1):
        _assign[blocks, THREADS](points, spans, centres, sums, labels, iteration == 0)
        if iteration < iterations:
            _move[int(-(-ks.sum() // THREADS)), THREADS](centres, sums)
    for start, moved in zip(starts, np.split(centres.copy_to_host(), first_centre[1:])):
        start[:] = moved
    counts = np.split(sums.copy_to_host()[:, 2].astype(int), first_centre[1:])
    return list(zip(np.split(labels.copy_to_host(), first_label[1:]), counts))


@cuda.jit
def _scan(data: Any, anchors: Any, forms: Any, peaks: Any, spreads: Any, scores: Any) -> None:
    """One block an anchor. Its threads share out the stars, and their sums are then added in a fixed order."""
    j, thread, threads = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
    trials = peaks.shape[1]
    sums = cuda.shared.array((_MOST_TRIALS, THREADS), np.float32)
    for trial in range(trials):
        sums[trial, thread] = 0
    anchor = data[:, anchors[j]]
    own = _spread_of(anchor, spreads[j])
    for i in range(thread, data.shape[1], threads):
        star = data[:, i]
        errors = star[_C], star[_C + 1], star[_C + 2], star[_C + 3], star[_C + 4], star[_C + 5]
        offset = star[_U] - anchor[_U], star[_V] - anchor[_V], (star[_P] - anchor[_P]) * anchor[_HAS]
        chi2, height, _, _ = _mismatch(offset, _plus(errors, own))
        if chi2 < _FARTHEST:
            ratio = height * _student(chi2)[0] * star[_WEIGHT] / star[_DENSITY]
            for trial in range(trials):
                odds = _odds(ratio, star[_X] - anchor[_X], star[_Y] - anchor[_Y], forms, peaks, j, trial)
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
