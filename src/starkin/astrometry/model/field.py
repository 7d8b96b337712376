"""The field: a mixture in motion and parallax, whose shares vary smoothly with position and with precision."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from starkin.astrometry.sky.patch import Patch
from starkin.core.arrays import Array
from starkin.core.distance import parallax_from_motion
from starkin.core.sphere import KM_S, SUN_VELOCITY
from starkin.kernels import field_mixture, field_terms
from starkin.kernels.compiled import kernel

# These terms never change: quasars, and then stars within about 100, 20 and 3 pc, so that no fast star is impossible.
FIXED_PARALLAXES = np.array([0.0, 5, 30, 150])  # mas
FIXED_WIDTHS = np.array([[0.03, 0.03, 0.03], [60, 60, 8], [400, 400, 40], [3000, 3000, 200]])  # mas/yr, mas/yr, mas
FIXED = len(FIXED_PARALLAXES)

# No term is colder or thinner than this. What is, is an object.
COLDEST_KM_S = 3.0  # the youngest stars of the disc have about 5
COLDEST_MAS_YR = 0.8  # the halo at 25 kpc
COLDEST_DISC_MAS_YR = 0.2  # the disc at 10 kpc
_DISC_LATITUDE_DEG = 12.0  # which the far disc reaches, with its flare and warp
_DISC_RISING = 0.8  # mas/yr across the plane, likewise
_THINNEST_SHARE = 0.06  # of the parallax
_THINNEST_MAS = 0.02
_SUN_RISING = SUN_VELOCITY[2] / KM_S  # mas/yr for each mas of parallax

_IDENTITY = np.eye(3)
_UNLIKE_STARS = 0.1  # the share of objects that move like any term, however rare its stars


@kernel
def _least_variances(means: Array, pole: Array, latitude_deg: float, coldest_mas_yr: float) -> Array:
    least = np.empty_like(means)
    for k in range(len(means)):
        parallax = max(means[k, 2], 0)
        rising = means[k, 0] * pole[0] + means[k, 1] * pole[1] + _SUN_RISING * parallax
        in_disc = np.exp(-((latitude_deg / _DISC_LATITUDE_DEG) ** 2 + (rising / _DISC_RISING) ** 2) / 2)
        coldest = coldest_mas_yr + (COLDEST_DISC_MAS_YR - coldest_mas_yr) * in_disc
        least[k, 0] = least[k, 1] = coldest**2 + (COLDEST_KM_S / KM_S * parallax) ** 2
        least[k, 2] = _THINNEST_MAS**2 + (_THINNEST_SHARE * parallax) ** 2
    return least


def least_variances(patch: Patch, means: Array) -> Array:
    """(terms, 3): the variances in motion and parallax below which no term of the field with these means can go.

    Only the far disc has a small spread in motion. It lies near the Galactic plane and moves along it.
    """
    if not patch.has_parallax:
        means = np.column_stack([means[:, :2], parallax_from_motion(means[:, 0], means[:, 1])])
    return _least_variances(means, patch.galactic_pole, patch.least_latitude_deg, COLDEST_MAS_YR)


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
        return self.excess + least[:, :, None] * _IDENTITY

    @cached_property
    def table(self) -> Array:
        """The terms as the kernels take them."""
        return field_terms.as_table(self.means, self.shears, self.covariances)

    def factors(self, basis: Array) -> Array:
        """(terms, stars): the factors on the terms' shares, between the nodes."""
        return self.by_node.T.astype(np.float32) @ basis

    def density(self) -> Array:
        """F at each star."""
        return self._evaluate(terms=0)[0]

    def parts(self) -> Array:
        """(terms, stars): each term's part of F."""
        return self._evaluate(terms=len(self.means))[1]

    def _evaluate(self, terms: int) -> tuple[Array, Array]:
        patch = self.patch
        parts = np.empty((terms, len(patch.real)), np.float32)
        by_node = self.by_node.astype(np.float32)
        by_class = self.by_class.astype(np.float32)
        return field_mixture.mix(patch.data, self.table, by_node, patch.basis, patch.classes, by_class, parts), parts

    @cached_property
    def _errors(self) -> Array:
        """(classes, 3, 3): the covariance of a typical star of each."""
        return self.patch.class_variances[:, :, None] * _IDENTITY

    def density_by_class(self, place: Array, kinematics: Array) -> Array:
        """Roughly F at these kinematics, for a typical star of each class."""
        heights = field_terms.heights(self.means, self.shears, self.covariances, place, kinematics, self._errors)
        return np.vecdot(self.by_class, heights) + field_mixture.LEAST_DENSITY

    @cached_property
    def _shares_of_objects(self) -> Array:
        return (1 - _UNLIKE_STARS) * self.by_class.mean(axis=0) + _UNLIKE_STARS / len(self.means)

    def prior_density(self, place: Array, mean: Array, covariance: Array) -> float:
        """The prior density of an object's kinematics, which are measured to this covariance: it moves as stars do."""
        means = self.means
        covariances = self.covariances
        if not self.patch.has_parallax:  # then the field says nothing of it
            means = np.column_stack([means[:, :2], np.full(len(means), mean[2])])
            covariances = covariances * np.outer([1, 1, 0], [1, 1, 0])
        (heights,) = field_terms.heights(means, self.shears, covariances, place, mean, covariance[None].copy())
        return float(self._shares_of_objects @ heights) / (2 * np.pi) ** 1.5 + 1e-300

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
