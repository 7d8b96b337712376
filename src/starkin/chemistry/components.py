"""Principal components of spectra, once a polynomial in the photosphere is taken out of each pixel."""

from dataclasses import dataclass

import numpy as np

from starkin.core.arrays import Array
from starkin.runs.threads import map_threads

_STEP = 1000  # stars handled at once, which keeps temporary arrays small
_SPARE = 10  # components beyond those wanted, which speed their convergence (Halko, Martinsson & Tropp 2011)
_TURNS = 8  # of the iteration,
_PLAIN_TURNS = 3  # of which the first fill doubted pixels from the polynomial alone
_PRIOR_WEIGHT = 1e-3  # of a pixel's, holds a coordinate at 0 where a star's masks hide its component


@dataclass(frozen=True)
class Components:
    trend: Array  # (terms, pixels)
    vectors: Array  # (components, pixels), orthonormal
    variances: Array
    total: float  # the variance of all pixels

    def first(self, count: int) -> Components:
        return Components(self.trend, self.vectors[:count], self.variances[:count], self.total)

    def project(self, flux: Array, weights: Array, terms: Array) -> tuple[Array, Array]:
        """Each star's coordinates by weighted least squares, and their covariance."""
        rows, columns = np.triu_indices(len(self.vectors))
        normal = np.empty((len(flux), len(self.vectors), len(self.vectors)))
        normal[:, rows, columns] = normal[:, columns, rows] = weights @ (self.vectors[rows] * self.vectors[columns]).T
        holding = _PRIOR_WEIGHT * weights.mean() / np.maximum(self.variances, 1) + 1e-12
        covariance = np.linalg.inv(normal + np.diag(holding))
        pull = ((flux - terms.astype(np.float32) @ self.trend) * weights) @ self.vectors.T
        return (covariance @ pull[..., None])[..., 0], covariance


def fit_components(flux: Array, trust: Array, terms: Array, count: int, seed: int, workers: int | None) -> Components:
    """Randomised subspace iteration, with doubted pixels filled from the model so far.

    `trust` runs from 0 (masked) to 1 for each value of `flux`. `terms` are each star's terms of the polynomial.
    """
    parts = [slice(first, first + _STEP) for first in range(0, len(flux), _STEP)]
    inverse = np.linalg.pinv(terms).astype(np.float32)
    terms = terms.astype(np.float32)
    count = min(count, len(flux) - terms.shape[1] - 1, flux.shape[1] - 1)
    vectors = np.random.default_rng(seed).standard_normal(
        (min(count + _SPARE, flux.shape[1]), flux.shape[1]), np.float32
    )
    sums = map_threads(
        lambda part: np.array([(flux[part] * trust[part]).sum(0), trust[part].sum(0, np.float32)]), parts, workers
    )
    trend = np.zeros((terms.shape[1], flux.shape[1]), np.float32)
    scores = np.zeros((len(flux), len(vectors)), np.float32)
    trend[0] = np.sum(sums, axis=0)[0] / (np.sum(sums, axis=0)[1] + 1e-9)

    def step(part: slice) -> tuple[Array, Array, float]:
        model = scores[part, :filling] @ vectors[:filling]
        residuals = model + trust[part] * (flux[part] - terms[part] @ trend - model)
        scores[part] = residuals @ vectors.T
        return (
            inverse[:, part] @ residuals,
            scores[part].T @ residuals,
            float(np.vecdot(residuals, residuals).sum(dtype=float)),
        )

    for turn in range(_TURNS):
        filling = count if turn >= _PLAIN_TURNS else 0
        corrections, products, squares = zip(*map_threads(step, parts, workers))
        correction = np.sum(corrections, axis=0)
        product = np.sum(products, axis=0) - scores.T @ terms @ correction
        if turn == 0:
            product = vectors
        _, singular, turned = np.linalg.svd(product.astype(float), full_matrices=False)
        scores = (scores - terms @ (inverse @ scores)) @ (vectors @ turned.T).astype(np.float32)
        trend = trend + correction
        vectors = turned.astype(np.float32)
    spare = len(flux) - terms.shape[1]
    return Components(trend, vectors[:count], singular[:count] / spare, sum(squares) / spare)
