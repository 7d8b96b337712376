"""k-means and the anchor scan on a CUDA GPU. The per-star arithmetic is the CPU's own, compiled for the device."""

import math
from typing import Any

import numpy as np
from numba import cuda

from starkin.kernels import anchor_scan
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import Array

THREADS = 128
_MOST_CENTRES = 600
_plus, _mismatch, _student, _spread_of, _odds = (
    cuda.jit(device=True)(function.py_func)
    for function in (m.plus, m.mismatch, m.student, anchor_scan.spread_of, anchor_scan.trial_odds)
)
_U, _V, _P, _X, _Y, _C, _HAS, _WEIGHT, _DENSITY = m.U, m.V, m.P, m.X, m.Y, m.C_UU, m.HAS_PARALLAX, m.WEIGHT, m.DENSITY
_FARTHEST = anchor_scan.FARTHEST


@cuda.jit
def _assign(points: Any, spans: Any, centres: Any, sums: Any, labels: Any, fresh: bool) -> None:
    """One thread a star, one row of blocks a problem. Stars that change their centre move between its sums."""
    problem, thread = cuda.blockIdx.y, cuda.threadIdx.x
    first, size, offset, k = spans[problem, 0], spans[problem, 1], spans[problem, 2], spans[problem, 3]
    near = cuda.shared.array((_MOST_CENTRES, 2), np.float64)
    for j in range(thread, k, cuda.blockDim.x):
        near[j, 0], near[j, 1] = centres[offset + j, 0], centres[offset + j, 1]
    cuda.syncthreads()
    i = cuda.blockIdx.x * cuda.blockDim.x + thread
    if i < size:
        x, y, least, best = np.float64(points[0, first + i]), np.float64(points[1, first + i]), math.inf, 0
        for j in range(k):
            distance = (x - near[j, 0]) * (x - near[j, 0]) + (y - near[j, 1]) * (y - near[j, 1])
            if distance < least:
                least, best = distance, j
        old, labels[first + i] = -1 if fresh else np.int64(labels[first + i]), best
        if old != best:
            for label, sign in (old, -1.0), (best, 1.0):
                if label >= 0:
                    cuda.atomic.add(sums, (offset + label, 0), sign * x)
                    cuda.atomic.add(sums, (offset + label, 1), sign * y)
                    cuda.atomic.add(sums, (offset + label, 2), sign)


@cuda.jit
def _move(centres: Any, sums: Any) -> None:
    j = cuda.grid(1)
    if j < len(centres) and sums[j, 2] > 0:
        centres[j, 0], centres[j, 1] = sums[j, 0] / sums[j, 2], sums[j, 1] / sums[j, 2]


def lloyd_many(problems: list[tuple[Array, Array, Array]], iterations: int) -> list[Array]:
    """`lloyd` for many problems at once, each of at most 600 centres."""
    if not problems:
        return []
    xs, ys, starts = zip(*problems)
    sizes, counts = np.array([len(x) for x in xs]), np.array([len(start) for start in starts])
    spans = cuda.to_device(np.column_stack([np.cumsum(sizes) - sizes, sizes, np.cumsum(counts) - counts, counts]))
    points = cuda.to_device(np.concatenate(xs + ys).reshape(2, -1))
    centres, sums = cuda.to_device(np.concatenate(starts)), cuda.to_device(np.zeros((counts.sum(), 3)))
    labels = cuda.device_array(int(sizes.sum()), np.int16)  # narrow types, since copying costs as much as the sums
    blocks = int(-(-sizes.max() // THREADS)), len(problems)
    for iteration in range(iterations + 1):
        _assign[blocks, THREADS](points, spans, centres, sums, labels, iteration == 0)
        if iteration < iterations:
            _move[int(-(-counts.sum() // THREADS)), THREADS](centres, sums)
    for start, moved in zip(starts, np.split(centres.copy_to_host(), np.cumsum(counts)[:-1])):
        start[:] = moved
    return np.split(labels.copy_to_host(), np.cumsum(sizes)[:-1])


@cuda.jit
def _scan(data: Any, anchors: Any, forms: Any, peaks: Any, spreads: Any, scores: Any) -> None:
    """One thread an anchor. All threads read the same star at once, which the cache broadcasts."""
    j = cuda.grid(1)
    if j < len(anchors):
        anchor = data[:, anchors[j]]
        own = _spread_of(anchor, spreads[j])
        for i in range(data.shape[1]):
            star = data[:, i]
            errors = star[_C], star[_C + 1], star[_C + 2], star[_C + 3], star[_C + 4], star[_C + 5]
            offset = star[_U] - anchor[_U], star[_V] - anchor[_V], (star[_P] - anchor[_P]) * anchor[_HAS]
            chi2, height, _, _ = _mismatch(offset, _plus(errors, own))
            if chi2 < _FARTHEST:
                ratio = height * _student(chi2)[0] * star[_WEIGHT] / star[_DENSITY]
                for trial in range(peaks.shape[1]):
                    odds = _odds(ratio, star[_X] - anchor[_X], star[_Y] - anchor[_Y], forms, peaks, j, trial)
                    scores[j, trial] += math.log1p(odds)


def scan(data: Array, anchors: Array, forms: Array, peaks: Array, spreads: Array) -> Array:
    """As `anchor_scan.scan`."""
    scores = cuda.to_device(np.zeros(peaks.shape, np.float32))
    _scan[len(anchors) // THREADS + 1, THREADS](*map(cuda.to_device, (data, anchors, forms, peaks, spreads)), scores)
    return scores.copy_to_host()
