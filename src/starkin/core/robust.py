"""Measures that outliers do not move. SciPy has them too, in a module that takes half a second to import."""

import numpy as np

from starkin.core.arrays import Array

MAD_TO_SIGMA = 1.4826  # for a Gaussian


def robust_spread(values: Array) -> Array:
    """Down the first axis: the median absolute deviation, as a Gaussian's standard deviation."""
    return MAD_TO_SIGMA * np.median(np.abs(values - np.median(values, axis=0)), axis=0)


def weighted_median(values: Array, weights: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
