"""The two fast kernels, for any points."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from starkin.chemistry.dbscan import density_groups
from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.kernels.blocks import sort_into_blocks
from starkin.kernels.lloyd import lloyd, random_start
from starkin.runs.record import one_blas_thread


def _checked(points: ArrayLike, name: str = "points") -> Array:
    array = np.ascontiguousarray(np.ma.filled(points.astype(float), np.nan) if np.ma.isMA(points) else points, float)  # type: ignore[union-attr]
    require(array.ndim == 2 and array.size, f"{name} must have the shape (points, dimensions), not {array.shape}.")
    require(-1e100 < array.min() <= array.max() < 1e100, f"{name} must be finite: drop the rows with missing values.")
    return array


def kmeans(
    points: ArrayLike, k: int, *, iterations: int = 25, seed: int = 0, start: ArrayLike | None = None
) -> tuple[Array, Array]:
    """Lloyd's k-means: the centres (k, d), and each point's nearest one.

    Centres start on `k` random points, as in FAISS, or at `start`. One that loses all its points stays where it is.
    Points in two dimensions take the fast kernel, whose cost hardly grows with k; others go to SciPy.
    """
    array = _checked(points)
    require(1 <= k <= len(array), f"k must be between 1 and the number of points, {len(array)}.")
    require(iterations >= 0, "iterations must be 0 or more.")
    centres = random_start(array, k, np.random.default_rng(seed)) if start is None else _checked(start, "start").copy()
    require(centres.shape == (k, array.shape[1]), f"start must have the shape {(k, array.shape[1])}.")
    if array.shape[1] == 2:
        return centres, lloyd(array[:, 0].copy(), array[:, 1].copy(), centres, int(iterations))
    from scipy.cluster import vq

    with warnings.catch_warnings(action="ignore"):  # about empty clusters
        centres = vq.kmeans2(array, centres, iterations, minit="matrix")[0] if iterations else centres
    return centres, vq.vq(array, centres)[0].astype(np.int64)


def dbscan(points: ArrayLike, eps: float, min_samples: int = 3, *, workers: int | None = None) -> Array:
    """Exact Euclidean DBSCAN (Ester et al. 1996): a label per point, -1 for noise.

    Core points, their groups and the noise are scikit-learn's; `min_samples` counts the point itself. A border point
    joins its nearest core point, so row order does not matter. Memory is about n * (32 d + 8 min_samples) bytes.
    """
    array = _checked(points)
    require(eps > 0 and min_samples >= 1, "eps must be above 0, and min_samples 1 or more.")
    with one_blas_thread():
        return density_groups(array, sort_into_blocks(array), eps, min_samples, workers)
