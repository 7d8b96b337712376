"""Fit the field: a mixture in motion and parallax, whose shares vary smoothly with position and with precision."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starkin.astrometry.model.likelihood import SQUARE
from starkin.astrometry.sky.patch import Patch
from starkin.core.arrays import Array
from starkin.core.sphere import GALACTIC, KM_S, SUN_VELOCITY
from starkin.kernels import field_mixture as kernel
from starkin.kernels import star_matrix as m
from starkin.kernels.lanes import SINGLES

_OVERSHOOT = 1.7  # each step goes this many times as far as plain expectation-maximisation, which saves 40% of them
ITERATIONS = 12
_SIX = ([0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2])  # indexes a symmetric matrix as six numbers

# These terms never change: quasars, and then stars within about 100, 20 and 3 pc, so that no fast star is impossible.
_FIXED_PARALLAXES = np.array([0.0, 5, 30, 150])  # mas
_FIXED_WIDTHS = np.array([[0.03, 0.03, 0.03], [60, 60, 8], [400, 400, 40], [3000, 3000, 200]])  # mas/yr, mas/yr, mas
_FIXED_SHARES = np.array([0.1, 0.05, 1e-3, 1e-4])  # at the start, where a free term has 1
FIXED = len(_FIXED_PARALLAXES)

# No term is colder or thinner than this. What is, is an object.
COLDEST_KM_S = 3.0  # the youngest stars of the disc have about 5
COLDEST_MAS_YR = 0.8  # the halo at 25 kpc
COLDEST_DISC_MAS_YR = 0.2  # the disc at 10 kpc
_DISC_LATITUDE_DEG = 12.0  # which the far disc reaches, with its flare and warp
_DISC_RISING = 0.8  # mas/yr across the plane, likewise
_THINNEST_SHARE = 0.06  # of the parallax
_THINNEST_MAS = 0.02

_MOST_TERMS = 14
_STARS_FOR_ONE_TERM = 36  # n stars get sqrt(n / 36) terms, which balances noise against misfit
_CLASS_SAMPLE = 1600  # stars of each class that are fitted
_NODE_PRIOR = 8.0  # stars; a term's share varies by about 1 / sqrt(8) before any are seen
_CLASS_PRIOR = 10.0  # stars that each class borrows from the mix of all classes
_LEAST_STARS = 0.1  # that each term holds in each class
_SHAPE_PRIOR = 5.0  # stars that hold a term's shape where it is
_LONGEST_STEP = 10.0  # mas/yr or mas; it holds still the mean of a term that has no stars
_SHEAR = 0.1  # mas/yr for each degree, times 1 + parallax: what the Galaxy's rotation and the Sun's motion give
_UNLIKE_STARS = 0.1  # the share of objects that move like any term, however rare its stars


def least_variances(patch: Patch, means: Array) -> Array:
    """(terms, 3): the variances in motion and parallax below which no term of the field with these means can go.

    Only the far disc has a small spread in motion. It lies near the Galactic plane and moves along it.
    """
    parallax = np.maximum(means[:, 2], 0)
    pole = patch.frame @ GALACTIC[2]
    latitude = max(np.degrees(np.arcsin(min(abs(pole[2]), 1))) - patch.radius_deg, 0)
    rising = means[:, :2] @ pole[:2] + SUN_VELOCITY[2] / KM_S * parallax
    in_disc = np.exp(-((latitude / _DISC_LATITUDE_DEG) ** 2 + (rising / _DISC_RISING) ** 2) / 2)
    coldest = COLDEST_MAS_YR + (COLDEST_DISC_MAS_YR - COLDEST_MAS_YR) * in_disc
    motion = coldest**2 + (COLDEST_KM_S / KM_S * parallax) ** 2
    return np.column_stack([motion, motion, _THINNEST_MAS**2 + (_THINNEST_SHARE * parallax) ** 2])


@dataclass(frozen=True)
class Field:
    """The last FIXED terms are the same in every field."""

    patch: Patch
    means: Array  # (terms, 3)
    shears: Array  # (terms, 2, 2): the change of each mean motion with x and y, mas/yr for each degree
    excess: Array  # (terms, 3, 3): the covariances, less their least variances
    by_class: Array  # (classes, terms): the terms' shares
    by_node: Array  # (nodes, terms): factors on those shares

    @cached_property
    def covariances(self) -> Array:
        least = least_variances(self.patch, self.means)
        least[-FIXED:] = 0
        return self.excess + least[:, :, None] * np.eye(3)

    def _for_kernels(self) -> list[Array]:
        table = np.concatenate([self.means, self.covariances[:, *_SIX], self.shears.reshape(-1, 4)], axis=1)
        return [np.ascontiguousarray(values, np.float32) for values in (table, self.by_class, self.by_node)]

    def density(self) -> Array:
        """F at each star."""
        return self._evaluate(split=False)[0]

    def parts(self) -> Array:
        """(terms, stars): each term's part of F."""
        return self._evaluate(split=True)

    def _evaluate(self, split: bool) -> Array:
        patch = self.patch
        return kernel.field_density(patch.data, patch.classes, patch.basis, *self._for_kernels(), split)

    def density_by_class(self, place: Array, kinematics: Array) -> Array:
        """Roughly F at these kinematics, for a typical star of each class. Correlations are left out."""
        offsets = self.means - kinematics
        offsets[:, :2] += self.shears @ place
        variances = self.patch.class_variances[:, None] + self.covariances.diagonal(axis1=1, axis2=2)
        shapes = (1 + (offsets**2 / variances).sum(axis=2) / m.FREEDOM) ** (-(m.FREEDOM + 3) / 2)
        return (self.by_class * shapes / np.sqrt(variances.prod(axis=2))).sum(axis=1) + kernel.LEAST_DENSITY

    def prior_density(self, place: Array, mean: Array, covariance: Array) -> float:
        """The prior density of an object's kinematics, which are measured to this covariance: it moves as stars do."""
        summed = self.covariances + covariance
        offset = self.means - mean
        if not self.patch.has_parallax:  # then the field says nothing of it
            summed[:, 2] = summed[:, :, 2] = covariance[2]
            offset[:, 2] = 0
        offset[:, :2] += self.shears @ place
        chi2 = np.vecdot(offset, np.linalg.solve(summed, offset[..., None])[..., 0])
        shares = (1 - _UNLIKE_STARS) * self.by_class.mean(axis=0) + _UNLIKE_STARS / len(self.means)
        heights = (1 + chi2 / m.FREEDOM) ** (-(m.FREEDOM + 3) / 2) / np.sqrt(np.linalg.det(2 * np.pi * summed))
        return float(shares @ heights) + 1e-300

    def with_term(self, mean: Array, excess: Array, by_class: Array, by_node: Array) -> Field:
        """The same field with one more free term."""
        shares = np.column_stack([by_class, self.by_class])
        return Field(
            self.patch,
            np.vstack([mean, self.means]),
            np.concatenate([np.zeros((1, 2, 2)), self.shears]),
            np.concatenate([excess[None], self.excess]),
            shares / shares.sum(axis=1, keepdims=True),
            np.column_stack([by_node, self.by_node]),
        )


def _first_guess(patch: Patch, data: Array) -> Field:
    """Terms on groups of stars that are split in turn by parallax and by the two motions."""
    weights = data[m.WEIGHT]
    count = int(np.clip(np.sqrt(weights.sum() / _STARS_FOR_ONE_TERM), 1, _MOST_TERMS))
    groups = [data[m.U : m.P + 1, weights > min(0.5, weights.max() / 2)].astype(float)]
    axes = (2, 0, 1, 2) if patch.has_parallax else (0, 1, 0, 1)
    for turn in range(count - 1):
        group = groups.pop(0)
        order = np.argsort(group[axes[int(np.log2(turn + 1))]], kind="stable")
        groups += [group[:, half] for half in np.array_split(order, 2) if len(half)]
    means = np.array([group.mean(axis=1) for group in groups])
    deviations = np.array([np.abs(group - mean[:, None]).mean(axis=1) for group, mean in zip(groups, means)])
    variances = np.pi / 2 * deviations**2 + least_variances(patch, means)
    shares = np.r_[np.ones(len(groups)), _FIXED_SHARES]
    return Field(
        patch=patch,
        means=np.vstack([means, _FIXED_PARALLAXES[:, None] * [0, 0, 1]]),
        shears=np.zeros((len(shares), 2, 2)),
        excess=np.vstack([variances, _FIXED_WIDTHS**2])[:, :, None] * np.eye(3),
        by_class=np.tile(shares / shares.sum(), (patch.classes[-1] + 1, 1)),
        by_node=np.ones((len(patch.basis), len(shares))),
    )


def _shear_step(shears: Array, parallax: Array, sums: Array) -> tuple[Array, Array]:
    """The change in each term's shear by a weighted regression on position, and the centroid that it turns about."""
    weight = sums[:, kernel.CURVATURE, None] + sums[:, kernel.CURVATURE + 1, None] + 1e-9
    centroid = sums[:, kernel.MOMENTS : kernel.MOMENTS + 2] / weight
    prior = (_SHEAR * (1 + np.maximum(parallax, 0)))[:, None, None] ** -2
    moments = sums[:, kernel.MOMENTS + np.array([[2, 4], [4, 3]])]
    curvature = moments - weight[:, None] * centroid[:, :, None] * centroid[:, None] + prior * np.eye(2)
    slope = sums[:, kernel.BY_SHEAR : kernel.MOMENTS].reshape(-1, 2, 2) - sums[:, :2, None] * centroid[:, None]
    return (slope - prior * shears) @ np.linalg.inv(curvature), centroid


def _improved(field: Field, data: Array, classes: Array, basis: Array, free: slice) -> Field:
    """One step of expectation-maximisation."""
    sums, held, expected = kernel.field_sums(data, classes, basis, *field._for_kernels())
    rows = len(field.by_class)

    overall = held[:rows].sum(axis=0) / (held[:rows].sum() + 1e-30)
    by_class = (held[:rows] + _CLASS_PRIOR * overall + _LEAST_STARS) / (expected[:rows] + _CLASS_PRIOR)
    by_class *= (by_class / field.by_class).clip(0.5, 2) ** (_OVERSHOOT - 1)
    by_class /= by_class.sum(axis=1, keepdims=True)
    # The classes have just taken up any change in a term's overall share, so the nodes take only what differs.
    growth = held[rows:].sum(axis=0) / (expected[rows:].sum(axis=0) + 1e-30)
    by_node = (held[rows:] + _NODE_PRIOR) / (expected[rows:] * growth + _NODE_PRIOR)

    means = field.means.copy()
    excess = field.excess.copy()
    curvature = sums[free, kernel.CURVATURE + SQUARE] + _LONGEST_STEP**-2 * np.eye(3)
    means[free] += _OVERSHOOT * np.linalg.solve(curvature, sums[free, kernel.BY_MEAN : kernel.CURVATURE, None])[..., 0]
    shears = field.shears.copy()
    change, centroid = _shear_step(field.shears[free], field.means[free, 2], sums[free])
    shears[free] += change
    means[free, :2] -= np.vecdot(change, centroid[:, None])
    slope = sums[free, kernel.BY_COVARIANCE + SQUARE] / (sums[free, kernel.STARS, None, None] + _SHAPE_PRIOR)
    # To first order this is V + V slope V, the step of Bovy et al.; written as a product, it stays positive.
    turn = np.eye(3) + excess[free] @ slope * (_OVERSHOOT / 2)
    excess[free] = turn @ excess[free] @ turn.mT
    return Field(field.patch, means, shears, excess, by_class, by_node)


def fit_field(
    patch: Patch,
    start: Field | None = None,
    iterations: int = ITERATIONS,
    weights: Array | None = None,
    components: Array | None = None,
    free: slice = slice(-FIXED),
) -> Field:
    """Fit the field to an even sample of each class of precision.

    iterations  of expectation-maximisation
    start       a field of the same patch to go on from
    weights     how much each column of the patch counts; by default 1
    components  the density Σ s f of all components at each column, which the field need not explain
    free        the terms whose shapes may change
    """
    sizes = np.bincount(patch.classes) * SINGLES
    parts = zip(np.cumsum(sizes) - sizes, sizes, np.minimum(sizes, _CLASS_SAMPLE))
    columns = np.concatenate([first + np.arange(taken) * size // taken for first, size, taken in parts])
    data = m.gather(patch.data, columns)
    data[m.WEIGHT] = patch.real[columns] * (1 if weights is None else weights[columns] + 1e-9)
    data[m.DENSITY] = 0 if components is None else components[columns]
    classes = patch.classes[columns[::SINGLES] // SINGLES]
    basis = patch.basis.take(columns, axis=1)
    field = start or _first_guess(patch, data)
    for _ in range(iterations):
        field = _improved(field, data, classes, basis, free)
    return field
