"""Populations: dwarf galaxies, accreted debris, and globulars with several generations.

They are too broad to be birth clusters, and are set apart from the other stars by a valley in their density.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, expit

from starkin.core.arrays import Array
from starkin.core.robust import robust_spread
from starkin.kernels.gaussians import Gaussians, improved

_MOST_COMPONENTS = 24
_STARS_FOR_A_DIMENSION = 3  # that each component needs
_SAMPLE = 8000  # stars that are fitted, besides as many as
_RARE = 4000  # of those that the first fit finds least likely
_RARE_SHARE = 0.05  # of the survey, at most
_FIRST_VARIANCE = 0.25  # of a component, over that of all stars
_TINY = 1e-6  # keeps a matrix invertible
_ITERATIONS = 20  # of expectation-maximisation
_FARTHEST = 30.0  # times the median, at which a squared distance is capped, so that outliers draw no component
VALLEY = 0.7  # between a population and the rest, the density falls below this share of the lower peak
# They also differ by a factor of two in iron, or in some element's ratio to it. The disc's sequences differ by less.
DISTINCT_DEX = 0.3
_DISJOINT = 1.5  # times the sum of their spreads in it, at least
_APART = 0.02  # two groups are one unless their valley is less likely than this to be chance
_NEIGHBOURS = 3  # groups against which each is tested
FEWEST_MEMBERS = 15
_FIELD_SHARE = 2 / 3  # a population with more of the stars is the field
_WINDOW = 0.75  # the half width within which stars are counted, in units of the narrower side's spread
_STEPS = 12  # places between the two at which they are
_HOLDING = 1.0  # the precision of the prior on each slope
_NEWTON_STEPS = 6
_MOST_FITTED = 3000  # stars of a side, to which a boundary is fitted
_FOLDS = 5  # of the stars, each placed by a boundary that is fitted to the others
_REFINEMENTS = 2  # of the sides, from where the last boundary put them


@dataclass(frozen=True)
class Population:
    probability: Array  # of each star
    log_expected_false: float

    @property
    def members(self) -> Array:
        return np.flatnonzero(self.probability >= 0.5)


def _spread_out(points: Array, weights: Array, count: int, rng: np.random.Generator) -> Gaussians:
    """Components at points that are far from one another (Arthur & Vassilvitskii 2007)."""
    pooled = np.cov(points.T) + _TINY * np.eye(points.shape[1])
    distances = np.full(len(points), np.inf)
    chosen = [rng.choice(len(points), p=weights / weights.sum())]
    for _ in range(count - 1):
        distances = np.minimum(distances, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        odds = weights * np.minimum(distances, _FARTHEST * np.median(distances)) + 1e-12
        chosen.append(rng.choice(len(points), p=odds / odds.sum()))
    return Gaussians(np.full(count, 1 / count), points[chosen], np.tile(pooled * _FIRST_VARIANCE, (count, 1, 1)))


def _fit(points: Array, weights: Array) -> Gaussians:
    """A mixture with components to spare. In a large survey half go to the rare stars, where a small population is."""
    rng = np.random.default_rng(0)
    count = int(np.clip(weights.sum() // (_STARS_FOR_A_DIMENSION * points.shape[1]), 1, _MOST_COMPONENTS))
    if len(points) <= _SAMPLE:
        return improved(_spread_out(points, weights, count, rng), points, weights, 3 * _ITERATIONS)
    sample = rng.permutation(len(points))[:_SAMPLE]
    start = _spread_out(points[sample], weights[sample], count // 2, rng)
    common = improved(start, points[sample], weights[sample], _ITERATIONS // 2)
    rare = np.argsort(common.shares(points)[1], kind="stable")[: min(_RARE, int(_RARE_SHARE * len(points)))]
    sample = np.setdiff1d(sample, rare)
    extra = _spread_out(points[rare], weights[rare], count // 2, rng)
    extra = improved(extra, points[rare], weights[rare], _ITERATIONS // 2)
    shares = np.r_[common.weights, extra.weights * len(rare) / len(points)]
    both = Gaussians(shares, np.r_[common.means, extra.means], np.r_[common.covariances, extra.covariances])
    stands_for = np.r_[np.full(len(sample), (len(points) - len(rare)) / len(sample)), np.ones(len(rare))]
    used = np.r_[sample, rare]
    return improved(both, points[used], weights[used] * stands_for, _ITERATIONS)


def _boundary(points: Array, is_own: Array) -> Array:
    """The direction that parts two sides best, by a logistic regression that is held towards 0."""
    design = np.column_stack([np.ones(len(points)), points])
    slopes = np.zeros(design.shape[1])
    holding = np.diag(np.r_[_TINY, np.full(points.shape[1], _HOLDING)])
    for _ in range(_NEWTON_STEPS):
        chances = expit(design @ slopes)
        curvature = design.T * (chances * (1 - chances)) @ design + holding
        slopes += np.linalg.solve(curvature, design.T @ (is_own - chances) - holding @ slopes)
    return slopes


def _across_boundary(points: Array, is_own: Array) -> tuple[Array, Array]:
    """Each star's place, from the others' median at 0 to the population's at 1; and the side that it falls on.

    A plane can part any few stars in many dimensions, so each star is placed by one that was fitted without it.
    """
    stride = len(points) // _MOST_FITTED + 1
    is_fitted = (np.arange(len(points)) % stride == 0) | (is_own & (is_own.sum() < _MOST_FITTED))
    places = np.empty(len(points))
    sides = np.empty(len(points), bool)
    folds = np.arange(len(points)) // stride % _FOLDS
    for fold in range(_FOLDS):
        is_held = folds == fold
        slopes = _boundary(points[is_fitted & ~is_held], is_own[is_fitted & ~is_held])
        odds = slopes[0] + points @ slopes[1:]
        low = np.median(odds[~is_own])
        high = np.median(odds[is_own])
        places[is_held] = (odds[is_held] - low) / (high - low + 1e-12)
        sides[is_held] = odds[is_held] > np.log(is_fitted[is_own].mean() / is_fitted[~is_own].mean())
    return places, sides


def _log_chance_of_valley(points: Array, is_own: Array) -> float:
    """That a valley no deeper than VALLEY would have so few stars, beside those on the lower of its two peaks."""
    if min(is_own.sum(), (~is_own).sum()) < 2 * _FOLDS:
        return 0.0
    points = points - points.mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))
    points = points @ axes / np.sqrt(variances + 1e-9)
    places, sides = _across_boundary(points, is_own)
    for _ in range(_REFINEMENTS):  # the components are rough, and have stars of both sides
        if min(sides.sum(), (~sides).sum()) >= 2 * _FOLDS:
            is_own = sides
            places, sides = _across_boundary(points, is_own)
    half_width = _WINDOW * min(robust_spread(places[is_own]), robust_spread(places[~is_own]))
    half_width = max(half_width, 1 / _STEPS)
    counts = (np.abs(places - np.linspace(0, 1, _STEPS + 1)[:, None]) < half_width).sum(axis=1)
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return float(np.log(bdtr(counts, counts + peaks, VALLEY / (1 + VALLEY)).min() + 1e-300))


def _are_distinct(ratios: Array, is_own: Array) -> bool:
    sides = ratios[is_own], ratios[~is_own]
    apart = np.abs(np.median(sides[0], axis=0) - np.median(sides[1], axis=0))
    return bool((apart > np.maximum(_DISJOINT * sum(map(robust_spread, sides)), DISTINCT_DEX)).any())


def _distances(model: Gaussians) -> Array:
    """Between the components' means, in units of their pooled spread. Their own would put a broad one next to all."""
    pooled = np.tensordot(model.weights, model.covariances, 1)
    means = model.means @ np.linalg.inv(np.linalg.cholesky(pooled)).T
    return np.linalg.norm(means[:, None] - means, axis=2)


def _neighbours(distances: Array, sizes: Array, groups: list[list[int]], own: list[int]) -> list[list[int]]:
    """The nearest other groups, by the distance from a typical one of its stars to their nearest component."""
    others = [group for group in groups if group is not own]
    return sorted(others, key=lambda other: sizes[own] @ distances[np.ix_(own, other)].min(axis=1))[:_NEIGHBOURS]


def _set_apart(points: Array, ratios: Array, owners: Array, model: Gaussians) -> list[tuple[list[int], float]]:
    """Groups of components, each with the log chance of its shallowest valley.

    The smallest group that is in doubt joins a neighbour from which no valley parts it. So a few stray stars go to one
    side or the other, and never link the two.
    """
    distances = _distances(model)
    groups = [[at] for at in np.unique(owners).tolist()]
    chances: dict[tuple[int, ...], float] = {}
    while len(groups) > 1 and (in_doubt := [group for group in groups if tuple(group) not in chances]):
        own = min(in_doubt, key=lambda group: np.isin(owners, group).sum())
        is_own = np.isin(owners, own)
        worst = -np.inf
        for other in _neighbours(distances, model.weights, groups, own):
            if tuple(other) in chances:  # which has been tested, from the side of the fewer stars
                worst = max(worst, chances[tuple(other)])
                continue
            both = is_own | np.isin(owners, other)
            is_distinct = _are_distinct(ratios[both], is_own[both])
            worst = max(worst, _log_chance_of_valley(points[both], is_own[both]) if is_distinct else 0.0)
            if worst > np.log(_APART):
                groups = [group for group in groups if group not in (own, other)] + [own + other]
                break
        else:
            chances[tuple(own)] = worst
    return [(group, chances[tuple(group)]) for group in groups if tuple(group) in chances]


def find_populations(points: Array, ratios: Array, weights: Array) -> list[Population]:
    """The least likely to be chance first. `points` are in units of the siblings' scatter.

    `ratios` are the same stars in dex: iron, and the other elements over it.
    `weights` are small for the members of birth clusters.
    """
    model = _fit(points, weights)
    shares = model.shares(points)[0]
    counted = np.flatnonzero(np.random.default_rng(0).random(len(points)) < weights)
    populations = []
    for group, chance in _set_apart(points[counted], ratios[counted], shares[:, counted].argmax(axis=0), model):
        probability = shares[group].sum(axis=0)
        if FEWEST_MEMBERS <= (probability[counted] >= 0.5).sum() <= _FIELD_SHARE * len(counted):
            populations.append(Population(probability, chance + np.log(len(model.weights))))
    return sorted(populations, key=lambda population: population.log_expected_false)
