"""Sample the stars that move nothing like any component. They only show how many stars its profile covers."""

import numpy as np

from starkin.core.arrays import Array
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import kernel
from starkin.kernels.component_likelihood import evaluate


@kernel
def thin(data: Array, thetas: Array, unlike: float, sample: float, sample_per_member: float) -> tuple[Array, Array]:
    """The columns to keep, and each one's chance of being kept.

    A star whose density under some component is above `unlike` times the background's is always kept, and comes first.
    The rest are taken at even steps of the components' shares, so that the sum of those shares stays as it was.
    """
    size = data.shape[1]
    importance = np.zeros(size)
    is_alike = np.zeros(size, np.bool_)
    members = 1e-30
    for j in range(len(thetas)):
        shares, densities = evaluate(data, thetas[j])
        for i in range(size):
            fraction = data[m.WEIGHT, i] * shares[i] / (data[m.TOTAL, i] + shares[i])
            importance[i] += fraction
            members += fraction
            is_alike[i] |= densities[i] * data[m.TOTAL, i] > unlike * data[m.DENSITY, i]

    columns = np.empty(size, np.int64)
    chances = np.ones(size)
    count = 0
    for i in range(size):
        if is_alike[i] and data[m.WEIGHT, i] > 0:
            columns[count] = i
            count += 1
    per_importance = sample / members + sample_per_member
    owed = 0.5
    for i in range(size):
        chance = 0.0 if is_alike[i] else min(importance[i] * per_importance, 1.0)
        owed += chance
        if owed >= 1:
            owed -= 1
            columns[count] = i
            chances[count] = chance
            count += 1
    return columns[:count], chances[:count]
