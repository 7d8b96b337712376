"""What some objects together have given to each star."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from starkin.astrometry.candidate import Candidate
from starkin.astrometry.sky.index import identities
from starkin.core.arrays import Array
from starkin.io.stars import Stars


class Claims(NamedTuple):
    identities: Array  # ascending, from one that no star has
    totals: Array

    @classmethod
    def summed(cls, stars: Sequence[Stars], values: Sequence[Array]) -> Claims:
        unique, places = np.unique(np.concatenate([[-1], *map(identities, stars)]), return_inverse=True)
        return cls(unique, np.bincount(places, np.concatenate([[0], *values])))

    @classmethod
    def of(cls, objects: Sequence[Candidate]) -> Claims:
        """Their probabilities."""
        return cls.summed([found.stars for found in objects], [found.probability for found in objects])

    def on(self, stars: Stars) -> Array:
        wanted = identities(stars)
        places = np.searchsorted(self.identities, wanted, side="right") - 1
        return np.where(self.identities[places] == wanted, self.totals[places], 0)
