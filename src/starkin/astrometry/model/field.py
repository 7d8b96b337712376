"""The local model of the field, in motion and parallax."""

from dataclasses import dataclass

import numpy as np

from starkin.astrometry.sky.patch import Patch
from starkin.core.arrays import Array
from starkin.kernels import star_matrix as m
from starkin.kernels.field_mixture import field_density, field_sums
from starkin.kernels.lanes import SINGLES

_SQUARE = np.array([[0, 3, 4], [3, 1, 5], [4, 5, 2]])  # six numbers to a matrix
_SIX = ([0, 1, 2, 0, 0, 1], [0, 1, 2, 1, 2, 2])
# Two components never move: quasars, and a very wide one so that no fast star is impossible.
_FIXED = np.array([[0, 0, 0, 1e-3, 1e-3, 1e-3, 0, 0, 0], [0, 0, 5, 2500, 2500, 100, 0, 0, 0]])
_CLASS_SAMPLE = 1600
_ITERATIONS = 20


@dataclass(frozen=True)
class Field:
    table: Array  # a row per component: mean (3), covariance (6)
    shares: Array  # (classes, components)

    @property
    def means(self) -> Array:
        return self.table[:, :3]

    @property
    def covariances(self) -> Array:
        return self.table[:, 3:][:, _SQUARE]

    def density(self, patch: Patch, component: int | None = None) -> Array:
        chosen = slice(None) if component is None else [component]
        return field_density(patch.data, patch.classes, self.table[chosen], self.shares[:, chosen].copy())

    def prior_mass(self, mean: Array, covariance: Array) -> float:
        """The chance that an object moves like this, within this uncertainty, if objects move like stars."""
        summed, offset = self.covariances + covariance, self.means - mean
        chi2 = np.vecdot(offset, np.linalg.solve(summed, offset[..., None])[..., 0])
        shares = 0.9 * self.shares.mean(axis=0) + 0.1 / len(self.table)
        heights = np.sqrt(np.linalg.det(covariance) / np.linalg.det(summed))
        return float(shares @ (heights * (1 + chi2 / m.FREEDOM) ** (-(m.FREEDOM + 3) / 2)))


def _first_guess(data: Array, count: int) -> Array:
    """Components on groups of stars split in turn by parallax and the two motions."""
    groups = [data[m.U : m.P + 1, data[m.WEIGHT] > min(0.5, data[m.WEIGHT].max() / 2)].astype(float)]
    for turn in range(count - 1):
        group = groups.pop(0)
        axis = (2, 0, 1, 2)[int(np.log2(turn + 1))] if data[m.HAS_PARALLAX].any() else turn % 2
        order = np.argsort(group[axis], kind="stable")
        groups += [group[:, half] for half in np.array_split(order, 2) if len(half)]
    middles = np.array([group.mean(axis=1) for group in groups])
    spreads = np.array([np.abs(group - middle[:, None]).mean(axis=1) for group, middle in zip(groups, middles)])
    return np.c_[middles, (1.3 * spreads) ** 2 + [0.5, 0.5, 0.01], np.zeros((len(groups), 3))]


def fit_field(patch: Patch, weights: Array | None = None, rounds: int = _ITERATIONS) -> Field:
    """Fit a sample of each class of precision. `weights` take objects' members out."""
    sizes = np.bincount(patch.classes) * SINGLES
    parts = zip(np.cumsum(sizes) - sizes, sizes, np.minimum(sizes, _CLASS_SAMPLE))
    columns = np.concatenate([first + np.arange(taken) * size // taken for first, size, taken in parts])
    data, classes = m.gather(patch.data, columns), patch.classes[columns[::SINGLES] // SINGLES]
    data[m.WEIGHT] = patch.real[columns] * (1 if weights is None else weights[columns] + 1e-6)
    table = np.r_[_first_guess(data, int(np.clip(data[m.WEIGHT].sum() ** 0.5 / 6, 1, 14))), _FIXED].astype(np.float32)
    shares = np.tile(np.r_[np.ones(len(table) - 2), 0.1, 0.05].astype(np.float32), (len(sizes), 1))
    free = slice(-len(_FIXED))
    for _ in range(rounds):
        sums, counts = (lanes.sum(axis=-1, dtype=float) for lanes in field_sums(data, classes, table, shares))
        counts += 0.3 + 10 * counts.sum(axis=0) / (counts.sum() + 1e-9)
        shares = (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)
        sums, covariance = sums[free], table[free, 3:][:, _SQUARE].astype(float)
        step = np.linalg.solve(sums[:, 3:9][:, _SQUARE] + 1e-2 * np.eye(3), sums[:, :3, None])
        change = (sums[:, 9:15] - sums[:, 15:21])[:, _SQUARE] / (sums[:, 21, None, None] + 5)
        covariance += covariance @ change @ covariance
        table[free, :3] += step[..., 0] * (1, 1, patch.has_parallax)
        table[free, 3:] = covariance[:, *_SIX]
        # No component may be as cold as a cluster, or it could hide one.
        table[free, 3:6] = np.maximum(table[free, 3:6], (0.04, 0.04, 4e-4))
    return Field(table, shares)
