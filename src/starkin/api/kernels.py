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

_LARGEST = 1e100  # coordinate, whose square is still far from overflowing


def _checked(points: ArrayLike, name: str = "points") -> Array:
    if isinstance(points, np.ma.MaskedArray):
        points = np.ma.filled(points.astype(float), np.nan)
    array = np.ascontiguousarray(points, float)
    require(array.ndim == 2 and array.size, f"{name} must have the shape (points, dimensions), not {array.shape}.")
    require(
        -_LARGEST < array.min() <= array.max() < _LARGEST, f"{name} must be finite: drop the rows with missing values."
    )
    return array


def kmeans(
    points: ArrayLike, k: int, *, iterations: int = 25, seed: int = 0, start: ArrayLike | None = None
) -> tuple[Array, Array]:
    """Lloyd's k-means.

    Points in two dimensions take the fast kernel, whose cost hardly grows with k; others go to SciPy. A centre that
    loses all its points stays where it is.

    Parameters
    ----------
    points : array_like, shape (n, d)
        Finite coordinates, all in one unit.
    k : int
        The number of centres, from 1 to n.
    iterations : int, default 25
        How many times the centres move, at most.
    seed : int, default 0
        For the `k` random points that the centres start on, as in FAISS.
    start : array_like, shape (k, d), optional
        Where the centres start instead.

    Returns
    -------
    centres : ndarray, shape (k, d)
    labels : ndarray of int, shape (n,)
        Each point's nearest centre.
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
    """Exact Euclidean DBSCAN (Ester et al. 1996).

    Core points, their groups and the noise are scikit-learn's. A border point joins its nearest core point, so row
    order does not matter. Memory is about n (32 d + 8 min_samples) bytes.

    Parameters
    ----------
    points : array_like, shape (n, d)
        Finite coordinates, all in one unit.
    eps : float
        The greatest distance between neighbours, in that unit.
    min_samples : int, default 3
        The points within `eps` that make a core point, which counts among them itself.
    workers : int, optional
        Cores to use; all by default.

    Returns
    -------
    ndarray of int, shape (n,)
        Each point's group, or -1 for noise.
    """
    array = _checked(points)
    require(eps > 0 and min_samples >= 1, "eps must be above 0, and min_samples 1 or more.")
    with one_blas_thread():
        return density_groups(array, sort_into_blocks(array), eps, min_samples, workers)
