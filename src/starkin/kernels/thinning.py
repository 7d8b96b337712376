"""Sample stars by their weights. Those far from being members bear on a fit together, but no one of them does."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import kernel
from starkin.kernels.component_likelihood import evaluate


@kernel
def drawn_by_chance(chances: Array) -> Array:
    """The places that are drawn, at even steps of the chances' sum. This is systematic sampling, with no randomness.

    A place with a chance of 1 is always drawn, and one with more may be drawn again.
    """
    places = np.empty(len(chances) + 1, np.int64)
    summed = 0.5
    count = 0
    for at in range(len(chances)):
        places[count] = at
        summed += chances[at]
        for again in range(count + 1, int(summed)):
            places[again] = at
        count = int(summed)
    return places[:count]


def drawn_evenly(weights: Array, count: int) -> Array:
    """So many places, by these weights, of which there must be as many or more."""
    total = weights.sum(dtype=float)
    assert total > 0 and count <= len(weights)
    return drawn_by_chance(weights.astype(float) * (count / total))


@kernel
def bearing(data: Array, thetas: Array) -> tuple[Array, Array]:
    """Each star's odds of belonging to these components, and their share of the stars at its place."""
    odds = np.zeros(data.shape[1], np.float32)
    shares = np.zeros(data.shape[1], np.float32)
    for j in range(len(thetas)):
        share, density = evaluate(data, thetas[j])
        for i in range(len(odds)):
            odds[i] += data[m.WEIGHT, i] * share[i] * density[i] / data[m.DENSITY, i]
            shares[i] += data[m.WEIGHT, i] * share[i] / (data[m.TOTAL, i] + share[i])
    return odds, shares
