"""Measure how far siblings lie apart, from clusters that are known or beyond doubt."""

from dataclasses import replace

import numpy as np
from scipy.special import betaln

from starkin.chemistry.space import Scatter, Space
from starkin.core.arrays import Array

_PRIOR_STARS = 10  # the weight of the scatter assumed so far
_FREEDOMS = np.array([3.0, 4, 6, 10, 20, 60])


def _less_cluster_means(values: Array, weights: Array, labels: Array) -> tuple[Array, Array]:
    """Residuals, and the share of its variance that each keeps once the mean is taken out."""
    total, weighted = np.zeros((2, labels.max() + 1, values.shape[1]))
    np.add.at(total, labels, weights)
    np.add.at(weighted, labels, weights * values)
    return values - (weighted / total)[labels], 1 - weights / total[labels]


def _trend_terms(space: Space) -> Array:
    """Teff and log g, and their products with the main directions of chemistry, since a trend changes with those."""
    whitened = space.whitened()
    sample = whitened[:: len(space) // 5000 + 1]
    leading = whitened @ np.linalg.eigh(sample.T @ sample)[1][:, -4:]
    leading = np.c_[np.ones(len(space)), np.clip(leading / leading.std(axis=0), -6, 6)]
    return (space.photospheres[:, :, None] * leading[:, None]).reshape(len(space), -1)


def calibrate(space: Space, stars: Array, labels: Array) -> Space:
    """The space with its scatter measured on these stars' clusters, and less the trends that remain within them."""
    labels = np.unique(labels, return_inverse=True)[1]
    spare = len(stars) - labels.max(initial=-1) - 1
    if spare < 5:
        return space
    chosen, before = space.take(stars), space.scatter
    variances = space.variances()[stars]
    residuals, kept = _less_cluster_means(chosen.values, 1 / variances, labels)
    # Only within a cluster can a trend in iron be told from the giant branch's own slope with metallicity.
    every = _trend_terms(space)
    terms = _less_cluster_means(every[stars], np.ones(every[stars].shape), labels)[0]
    slopes = np.linalg.solve(terms.T @ terms + 30 * np.eye(terms.shape[1]), terms.T @ residuals)
    used = ~chosen.missing & (kept > 0.2)
    scaled = np.where(used, (residuals - terms @ slopes) / np.sqrt(variances * np.maximum(kept, 0.2)), 0)

    counts, fits = used.sum(axis=0), []
    for freedom in _FREEDOMS:
        ratio = np.ones(len(counts))
        for _ in range(12):
            weighted = scaled**2 * (freedom + 1) / (freedom + scaled**2 / ratio)
            ratio = (weighted.sum(axis=0) + _PRIOR_STARS) / (counts + _PRIOR_STARS)
        likelihood = -(freedom + 1) / 2 * np.log1p(scaled**2 / ratio / freedom).sum()
        likelihood -= counts @ (np.log(ratio * freedom) / 2 + betaln(0.5, freedom / 2))
        fits.append((likelihood, freedom, ratio))
    _, freedom, ratio = max(fits, key=lambda fit: fit[0])

    clipped = np.clip(scaled / np.sqrt(ratio), -3, 3)
    products = clipped.T @ clipped + (3 * len(ratio) + _PRIOR_STARS) * np.eye(len(ratio))
    correlation = products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))
    scatter = Scatter(np.maximum(before.typical * ratio, space.typical_quoted), correlation, freedom, len(stars))
    return replace(space, values=space.values - every @ slopes, scatter=scatter)
