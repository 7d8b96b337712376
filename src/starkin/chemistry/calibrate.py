"""Measure how far siblings lie apart in this very survey, from clusters that are given or listed."""

from dataclasses import replace

import numpy as np

from starkin.chemistry.calibration import FREEDOMS, PRIOR_STARS, fit_student, less_cluster_means
from starkin.chemistry.space import Scatter, Space
from starkin.core.arrays import Array

_FEWEST_SPARE = 5  # stars beyond one for each cluster
_TREND_STARS = 30.0  # hold each slope towards 0
_SIGNIFICANT = 2.0  # times what noise explains, below which there is no trend
_LEAST_KEPT = 0.2  # of its variance, for a residual to be used
_CLIP = 3.0  # standard deviations, in the correlations
_CORRELATION_STARS = 3  # for each dimension, that hold the correlations as they were


def _trend_terms(space: Space) -> Array:
    """Teff and log g, and their products with the main directions of chemistry, since a trend changes with those."""
    whitened = space.whitened()
    sample = whitened[:: len(space) // 5000 + 1]
    leading = whitened @ np.linalg.eigh(sample.T @ sample)[1][:, -4:]
    leading = np.c_[np.ones(len(space)), np.clip(leading / leading.std(axis=0), -6, 6)]
    return (space.photospheres[:, :, None] * leading[:, None]).reshape(len(space), -1)


def calibrate(space: Space, stars: Array, labels: Array, source: str, prior_stars: float = PRIOR_STARS) -> Space:
    """The space with its scatter measured on these stars' clusters, and less the trends that remain within them.

    The scatter that it had counts for `prior_stars`. No element's falls below its quoted errors.
    """
    labels = np.unique(labels, return_inverse=True)[1]
    if len(stars) - labels.max(initial=-1) - 1 < _FEWEST_SPARE:
        return space
    chosen = space.take(stars)
    variances = chosen.whitened_variances()
    residuals, kept = less_cluster_means(chosen.values @ space.whitening, 1 / variances, labels)
    # Only within a cluster can a trend in iron be told from the giant branch's own slope with metallicity.
    every = _trend_terms(space)
    terms = less_cluster_means(every[stars], np.ones(every[stars].shape), labels)[0]
    slopes = np.linalg.solve(terms.T @ terms + _TREND_STARS * np.eye(terms.shape[1]), terms.T @ residuals)
    # Noise alone explains one unit of variance for each term, and would add a false trend to every star.
    explained = ((terms @ slopes) ** 2).sum(axis=0) / (residuals.var(axis=0) + 1e-30)
    slopes *= np.maximum(1 - _SIGNIFICANT * terms.shape[1] / (explained + 1e-30), 0)
    used = ~chosen.missing & (kept > _LEAST_KEPT)
    scaled = used * (residuals - terms @ slopes) / np.sqrt(variances * np.maximum(kept, _LEAST_KEPT))

    # A few stars seldom hold an outlier, and that is no reason to give up the tails that many have shown.
    freedoms = FREEDOMS if len(stars) >= prior_stars else np.array([space.scatter.freedom])
    ratios, freedom = fit_student(scaled, used, prior_stars, freedoms)
    clipped = np.clip(scaled / np.sqrt(ratios), -_CLIP, _CLIP)
    products = clipped.T @ clipped + (_CORRELATION_STARS * len(ratios) + prior_stars) * np.eye(len(ratios))
    scales = np.sqrt(ratios / products.diagonal())
    colouring = np.linalg.inv(space.whitening)
    covariance = colouring.T @ (products * np.outer(scales, scales)) @ colouring
    covariance += np.diag(np.maximum(space.typical_quoted - covariance.diagonal(), 0))
    scatter = Scatter(covariance, freedom, len(stars), f"{len(stars):,} stars in {source}")
    return replace(space, values=space.values - every @ slopes @ colouring, scatter=scatter)
