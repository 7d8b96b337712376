"""The law of the clusters' sizes, which is the sampler's prior on partitions."""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from starkin.core.arrays import Array

_SLOPES = np.linspace(1.8, 4, 45)  # that are tried
_USUAL_SLOPE = 2.1  # that of the clusters' masses (Price-Jones & Bovy 2019),
_SLOPE_WIDTH = 0.25  # to within this
_LAW_SIZES = np.arange(2, 1000)  # stars, over which the law is normalised
_NORMS = ((_LAW_SIZES / 2) ** -_SLOPES[:, None]).sum(axis=1)  # clusters for each pair, at each slope
_STARS_FOR_A_FIRST_PAIR = 16  # where a chain starts
_STARS_FOR_A_CLUSTER = 200  # at most, or none could form
_STARS_FOR_A_LONE_ONE = 20  # at most, or none could leave


@dataclass(frozen=True)
class Sizes:
    """The expected number of clusters of n stars is `pairs` · (n / 2) ^ -slope, for n of 2 or more."""

    alone: float  # the expected number of lone stars
    pairs: float
    slope: float

    @classmethod
    def generous(cls, stars: int) -> Sizes:
        """Where every chain starts: so many pairs that groups form quickly, and the false ones then dissolve."""
        return cls(stars / 2, stars / _STARS_FOR_A_FIRST_PAIR, _USUAL_SLOPE)

    @classmethod
    def of(cls, counts: Array) -> Sizes:
        """The most probable law, given the number of stars in each cluster."""
        stars = counts.sum()
        several = counts[counts > 1]
        log_likelihood = -_SLOPES * np.log(several / 2).sum() - len(several) * np.log(_NORMS)
        best = np.argmax(log_likelihood - ((_SLOPES - _USUAL_SLOPE) / _SLOPE_WIDTH) ** 2 / 2)
        clusters = max(len(several), 1 + stars / _STARS_FOR_A_CLUSTER)
        alone = max((counts == 1).sum(), stars / _STARS_FOR_A_LONE_ONE)
        return cls(alone, clusters / _NORMS[best], _SLOPES[best])

    def log_prior(self, most: int) -> Array:
        """The log weight of a cluster of each size n up to `most` + 1, over that of as many lone stars:

        weight = pairs · (n / 2) ^ -slope · n! / alone ^ n
        """
        sizes = np.arange(most + 2)
        prior = np.log(self.pairs) - self.slope * np.log(np.maximum(sizes, 1) / 2) + gammaln(sizes + 1)
        return np.where(sizes > 1, prior - sizes * np.log(self.alone), 0)
