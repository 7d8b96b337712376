"""Fit the field by expectation-maximisation."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from starkin.astrometry.model.field import FIXED, FIXED_PARALLAXES, FIXED_WIDTHS, Field, least_variances
from starkin.astrometry.sky.patch import Patch
from starkin.core.arrays import Array
from starkin.kernels import field_mixture, field_terms
from starkin.kernels import star_matrix as m
from starkin.kernels.compiled import kernel
from starkin.kernels.lanes import SINGLES
from starkin.kernels.thinning import drawn_evenly

ITERATIONS = 12
_OVERSHOOT = 1.7  # each step goes this many times as far as plain expectation-maximisation, which saves 40% of them
_MOST_GROWTH = 2.0  # of a share in one step, as far as that overshoot goes
_FIXED_SHARES = np.array([0.1, 0.05, 1e-3, 1e-4])  # of the fixed terms at the start, where a free term has 1
_MOST_TERMS = 14
_STARS_FOR_ONE_TERM = 36  # n stars get sqrt(n / 36) terms, which balances noise against misfit
_CLASS_SAMPLE = 1600  # stars of each class that are fitted
_NODE_PRIOR = 8.0  # stars; a term's share varies by about 1 / sqrt(8) before any are seen
_CLASS_PRIOR = 10.0  # stars that each class borrows from the mix of all classes
_LEAST_STARS = 0.1  # that each term holds in each class
_SHAPE_PRIOR = 5.0  # stars that hold a term's shape where it is
_LONGEST_STEP = 10.0  # mas/yr or mas; it holds still the mean of a term that has no stars
_SHEAR = 0.1  # mas/yr for each degree, times 1 + parallax: what the Galaxy's rotation and the Sun's motion give


class _Sample(NamedTuple):
    """A sample of each class of precision, as the kernels take it."""

    data: Array
    classes: Array
    basis: Array


def _drawn(weights: Array, most: int) -> tuple[Array, Array]:
    """So many places at even steps of the weights' sum, each with the mean weight; or all, if they are no more."""
    if len(weights) <= most:
        return np.arange(len(weights)), weights
    return drawn_evenly(weights, most), np.full(most, weights.mean(dtype=float))


def _sample(patch: Patch, weights: Array | None, components: Array | None) -> _Sample:
    weights = patch.data[m.WEIGHT] * (1 if weights is None else weights + 1e-9)
    edges = np.r_[0, np.cumsum(np.bincount(patch.classes) * SINGLES)]
    draws = [_drawn(weights[first:last], _CLASS_SAMPLE) for first, last in pairwise(edges)]
    columns = np.concatenate([first + places for first, (places, _) in zip(edges, draws)])
    data = m.gather(patch.data, columns)
    data[m.WEIGHT] = np.concatenate([own for _, own in draws])
    data[m.DENSITY] = 0 if components is None else components[columns]
    return _Sample(data, patch.classes[columns[::SINGLES] // SINGLES], patch.basis.take(columns, axis=1))


def _first_guess(patch: Patch, data: Array) -> Field:
    """Terms on groups of stars that are split in turn by parallax and by the two motions."""
    weights = data[m.WEIGHT]
    count = int(np.clip(np.sqrt(weights.sum() / _STARS_FOR_ONE_TERM), 1, _MOST_TERMS))
    groups = [data[m.U : m.P + 1, weights > min(0.5, weights.max() / 2)].astype(float)]
    axes = (2, 0, 1, 2) if patch.has_parallax else (0, 1, 0, 1)
    for turn in range(count - 1):
        group = groups.pop(0)
        middle = (group.shape[1] + 1) // 2
        order = np.argpartition(group[axes[int(math.log2(turn + 1))]], middle - 1)
        groups += [group.take(half, axis=1) for half in (order[:middle], order[middle:]) if len(half)]
    means = np.array([group.mean(axis=1) for group in groups])
    deviations = np.array([np.abs(group - mean[:, None]).mean(axis=1) for group, mean in zip(groups, means)])
    variances = np.pi / 2 * deviations**2 + least_variances(patch, means)
    shares = np.r_[np.ones(len(groups)), _FIXED_SHARES]
    return Field(
        patch=patch,
        means=np.vstack([means, FIXED_PARALLAXES[:, None] * [0, 0, 1]]),
        shears=np.zeros((len(shares), 2, 2)),
        excess=np.vstack([variances, FIXED_WIDTHS**2])[:, :, None] * np.eye(3),
        by_class=np.tile(shares / shares.sum(), (patch.classes[-1] + 1, 1)),
        by_node=np.ones((len(patch.basis), len(shares))),
    )


@kernel
def _step_shapes(means: Array, shears: Array, excess: Array, sums: Array, shear: float) -> None:
    """Improve the first terms, which have `sums`."""
    for k in range(len(sums)):
        shear_precision = (shear * (1 + max(means[k, 2], 0))) ** -2
        field_terms.step_mean(means[k], sums[k], _LONGEST_STEP**-2, _OVERSHOOT)
        field_terms.step_shear(means[k], shears[k], sums[k], shear_precision)
        field_terms.step_covariance(excess[k], sums[k], _SHAPE_PRIOR, _OVERSHOOT)


@kernel
def _class_shares(before: Array, held: Array, expected: Array) -> Array:
    """(classes, terms), from the stars that each term holds, and those that are expected for each unit of its share."""
    shares = np.empty_like(held)
    all_stars = held.sum() + 1e-30
    for term in range(held.shape[1]):
        borrowed = _CLASS_PRIOR * held[:, term].sum() / all_stars + _LEAST_STARS
        for kind in range(len(held)):
            share = (held[kind, term] + borrowed) / (expected[kind, term] + _CLASS_PRIOR)
            growth = min(max(share / before[kind, term], 1 / _MOST_GROWTH), _MOST_GROWTH)
            shares[kind, term] = share * growth ** (_OVERSHOOT - 1)
    for row in shares:
        row /= row.sum()
    return shares


def _node_factors(field: Field, by_star: Array, basis: Array) -> Array:
    if len(basis) == 1:
        return field.by_node
    held, expected = (basis @ by_star.T).astype(float).reshape(len(basis), 2, -1).swapaxes(0, 1)
    held *= field.by_node
    # The classes have just taken up any change in a term's overall share, so the nodes take only what differs.
    growth = held.sum(axis=0) / (expected.sum(axis=0) + 1e-30)
    return (held + _NODE_PRIOR) / (expected * growth + _NODE_PRIOR)


def _improved(field: Field, sample: _Sample, free: slice, iterations: int) -> Field:
    data, classes, basis = sample
    densities = np.empty((len(field.means), data.shape[1]), np.float32)
    densities[free.stop :] = field_mixture.term_densities(data, field.table[free.stop :])
    for _ in range(iterations):
        sums, held, expected, by_star = field_mixture.field_sums(
            data, field.table[free], densities, field.factors(basis), classes, field.by_class.astype(np.float32)
        )
        shapes = field.means.copy(), field.shears.copy(), field.excess.copy()
        _step_shapes(*shapes, sums, _SHEAR)
        by_class = _class_shares(field.by_class, held, expected)
        field = Field(field.patch, *shapes, by_class, _node_factors(field, by_star, basis))
    return field


def fit_field(
    patch: Patch,
    start: Field | None = None,
    iterations: int = ITERATIONS,
    weights: Array | None = None,
    components: Array | None = None,
    free: slice = slice(-FIXED),
) -> Field:
    """Fit the field to a sample of each class of precision, in which stars are drawn by their weights.

    iterations  of expectation-maximisation
    start       a field of the same patch to go on from
    weights     how much each column of the patch counts; by default 1
    components  the density Σ s f of all components at each column, which the field need not explain
    free        the first terms, whose shapes may change
    """
    sample = _sample(patch, weights, components)
    return _improved(start or _first_guess(patch, sample.data), sample, free, iterations)
