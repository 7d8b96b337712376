"""From evidence to the number of chance objects, as measured on real fields by `benchmarks/chance.py`."""

from typing import NamedTuple

import numpy as np

from starkin.astrometry.candidate import Candidate
from starkin.core import sphere
from starkin.core.arrays import Array

REFERENCE_EVIDENCE = 4.0
_REFERENCE_DENSITY = 1e4  # stars per square degree
_DENSITIES = (10.0, 2e5)  # the range that the real fields cover
_PLANE_DEG = 5.0  # the latitude over which the young disc and its dust fade


def latitude_deg(directions: Array) -> Array:
    """How far from the Galactic plane, on either side."""
    return np.degrees(np.arcsin(np.minimum(np.abs(directions @ sphere.GALACTIC[2]), 1)))


def _in_plane(latitude: Array) -> Array:
    return np.exp(-latitude / _PLANE_DEG)


class Chance(NamedTuple):
    """Finds with an evidence above E arise by chance at this rate for each star, where z = exp(-|b| / 5°):

    log rate = base + by_plane · z + by_density · log(density / 10⁴) - (E - 4) / (base_tail + tail_by_plane · z)

    An exact model would have a tail of 1.
    """

    base: float
    by_plane: float
    by_density: float
    base_tail: float
    tail_by_plane: float

    def tail(self, latitude: Array) -> Array:
        return self.base_tail + self.tail_by_plane * _in_plane(latitude)

    def log_rate(self, evidence: Array | float, latitude: Array, stars_per_deg2: Array | float) -> Array:
        log_density = np.log(np.clip(stars_per_deg2, *_DENSITIES) / _REFERENCE_DENSITY)
        at_reference = self.base + self.by_plane * _in_plane(latitude) + self.by_density * log_density
        return at_reference - (evidence - REFERENCE_EVIDENCE) / self.tail(latitude)


CHANCE = Chance(base=-9.49, by_plane=1.26, by_density=0.02, base_tail=1.2, tail_by_plane=3.53)


def log_expected_false(found: Candidate, stars: float) -> float:
    """The finds at least as unlikely as this one that chance would give in a search of so many stars."""
    if not found.has_field:
        return np.nan
    density = found.stars_per_deg2 or _REFERENCE_DENSITY
    return float(np.log(stars) + CHANCE.log_rate(found.evidence, latitude_deg(found.body.centre), density))


def log_chance_at_named_place(found: Candidate) -> float:
    """For a Bayes factor B at a place that was named in advance.

    Under an exact model, chance exceeds B less than one time in B. Real fields have the same long tail as blind finds.
    """
    return float(-found.evidence / CHANCE.tail(latitude_deg(found.body.centre)))
