"""Where to try a family: at stars whose neighbours in chemistry and orbit are nearer than the field's would be."""

from collections.abc import Iterator

import numpy as np

from starkin.chemistry.chain import nearest_neighbours
from starkin.chemistry.families import FamilyScene
from starkin.chemistry.family_model import Shape, log_student
from starkin.core.arrays import Array
from starkin.kernels.family_rates import Sample

_SPREADS_KM_S = (3.5, 10.0)  # that are tried
_NEIGHBOURS = 16
_MEMBERS = 6.0  # of a trial family
_SHARE = 0.05  # of the stars, the best by each score, may be tried
_START_SCALE = 0.2  # in the logarithm, since the seed is itself off the centre
_BLOCK = 20_000  # stars at a time


def _scores(stars: Sample, own: Array, others: Array, spread: float, freedom: float) -> tuple[Array, Array]:
    """For the stars `own` (n, 1) with their neighbours (n, k): two scores, which are only ranked.

    The first is the likelihood of a small family about the star. It suits rare stars, which have few neighbours. The
    second is the density of the neighbours over the field's, and suits common ones.
    """
    log_field = (stars.log_chemistry + stars.log_orbit)[others]
    in_chemistry = (stars.values[own] - stars.values[others]) ** 2
    in_orbit = (stars.speeds[own] - stars.speeds[others]) ** 2

    variances = stars.variances[own] + stars.variances[others]
    logs = log_student(in_chemistry / variances, variances, freedom)
    errors = np.diagonal(stars.covariances, axis1=1, axis2=2)
    variances = errors[own] + errors[others] + 2 * spread**2
    logs -= (in_orbit / variances + np.log(2 * np.pi * variances)).sum(axis=-1) / 2
    by_likelihood = np.log1p(_MEMBERS * np.exp(logs - log_field)).sum(axis=1)

    radii2 = in_chemistry.sum(axis=-1) + in_orbit.sum(axis=-1) / spread**2
    dimensions = stars.values.shape[1] + stars.speeds.shape[1]
    return by_likelihood, -(dimensions / 2 * np.log(radii2.mean(axis=1) + 1e-30) + log_field.mean(axis=1))


def find_seeds(scene: FamilyScene, workers: int | None) -> Iterator[tuple[int, Shape]]:
    """Each seed's star and first guess: the best by each score and spread, then the second best, and so on."""
    known = np.flatnonzero(scene.stars.known)
    stars = scene.stars.take(known)
    ranked = []
    for spread in _SPREADS_KM_S:
        order, nearest = nearest_neighbours(
            np.column_stack([stars.values, stars.speeds / spread]), _NEIGHBOURS, workers
        )
        blocks = [slice(first, first + _BLOCK) for first in range(0, len(order), _BLOCK)]
        parts = [_scores(stars, order[own, None], order[nearest[own]], spread, scene.freedom) for own in blocks]
        for scores in np.concatenate(parts, axis=1):
            best = order[np.argsort(-scores, kind="stable")[: int(_SHARE * len(scores)) + 1]]
            ranked += [(rank, star, spread) for rank, star in enumerate(best)]

    def about(star: int, spread: float) -> Shape:
        centre = stars.values[star]
        orbit = stars.speeds[star]
        scales = np.full(len(centre), _START_SCALE)
        spreads = np.full(len(orbit), np.log(spread))
        return Shape.of(2 * _MEMBERS, centre, scales, orbit, spreads)

    return ((known[star], about(star, spread)) for _, star, spread in sorted(ranked))
