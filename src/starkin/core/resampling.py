"""Draw a sample by weights."""

import numpy as np

from starkin.core.arrays import Array


def drawn_evenly(weights: Array, count: int) -> Array:
    """So many places, at even steps of the weights' running sum. This is systematic resampling, with no randomness."""
    summed = np.cumsum(weights, dtype=float)
    return np.searchsorted(summed, (np.arange(count) + 0.5) * (summed[-1] / count))
