"""A chemical space as the mixture sees it: values, errors, and a smooth model of where stars lie."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from starkin.core.arrays import Array
from starkin.kernels.cluster_marginal import Model, lone_densities
from starkin.kernels.gaussians import Gaussians
from starkin.kernels.lanes import SINGLES

_VAGUE = 9.0  # a missing value is its best guess, with this many times that guess's variance


def fill_missing(values: Array) -> tuple[Array, Array]:
    """Values with each gap filled from the star's other elements; and each element's variance about such a guess."""
    missing, mean = np.isnan(values), np.nanmean(values, axis=0)
    offsets, gappy = np.nan_to_num(values - mean), np.flatnonzero(missing.any(axis=1))
    variance = np.zeros(values.shape[1])
    for _ in range(8 if len(gappy) else 1):
        sample = offsets[:: len(values) // 50_000 + 1]
        covariance = sample.T @ sample / len(sample) + np.diag(variance * missing.mean(axis=0) + 1e-12)
        precision = np.linalg.inv(covariance)
        variance, rows = 1 / precision.diagonal(), offsets[gappy]
        for j in [*range(len(mean))] * 2:
            rows[:, j] -= missing[gappy, j] * (rows @ precision[j]) * variance[j]
        offsets[gappy] = rows
    return offsets + mean, variance


@dataclass(frozen=True)
class Scatter:
    """How far siblings lie apart: measurement errors and their true spread together."""

    typical: Array  # each dimension's variance for a typical star
    correlation: Array
    freedom: float = 60.0  # of Student's t
    stars: int = 0  # how many stars in clusters it was measured on


@dataclass(frozen=True)
class Space:
    values: Array  # (stars, dimensions), gaps filled
    quoted: Array  # variances; 0 where there is none
    missing: Array
    guess_variance: Array  # of each dimension, given the others
    photospheres: Array  # (stars, 2): Teff and log g, standardised; 0 where unknown
    scatter: Scatter

    def __len__(self) -> int:
        return len(self.values)

    def take(self, which: Array) -> Space:
        names = ("values", "quoted", "missing", "photospheres")
        return replace(self, **{name: getattr(self, name).take(which, axis=0) for name in names})

    def with_values(self, values: Array) -> Space:
        """Other stars, with the same errors and gaps."""
        return replace(self, values=fill_missing(np.where(self.missing, np.nan, values))[0])

    def only(self, dimensions: Array) -> Space:
        scatter = self.scatter
        scatter = replace(
            scatter, typical=scatter.typical[dimensions], correlation=scatter.correlation[dimensions][:, dimensions]
        )
        names = ("values", "quoted", "missing", "guess_variance")
        return replace(self, scatter=scatter, **{name: getattr(self, name)[..., dimensions] for name in names})

    @cached_property
    def typical_quoted(self) -> Array:
        return np.median(self.quoted[:: len(self) // 20_000 + 1], axis=0)

    def variances(self) -> Array:
        """Of what exceeds the quoted errors, half is taken to scale with them and half to be the same for all stars."""
        typical = self.scatter.typical
        scale = np.where(self.typical_quoted > 0, (1 + typical / np.maximum(self.typical_quoted, 1e-30)) / 2, 0)
        own = self.quoted * scale + np.maximum(typical - self.typical_quoted * scale, 0)
        return np.where(self.missing, _VAGUE * self.guess_variance + typical, own)

    @cached_property
    def whitening(self) -> Array:
        """Multiplying by this makes a typical star's errors independent and of size 1."""
        return np.linalg.inv(np.linalg.cholesky(self.scatter.correlation)).T / np.sqrt(self.scatter.typical)[:, None]

    @cached_property
    def middle(self) -> Array:
        return self.values.mean(axis=0)

    def whitened(self) -> Array:
        return (self.values - self.middle) @ self.whitening

    def roughened(self, rng: np.random.Generator) -> Array:
        """Values whose filled gaps scatter as real ones do, for learning the shape of the whole."""
        values = self.values.copy()
        values[self.missing] += (
            rng.standard_normal(self.missing.sum()) * np.sqrt(self.guess_variance)[self.missing.nonzero()[1]]
        )
        return values

    def spread_of_centres(self, density: Gaussians) -> tuple[Array, Array]:
        """Each component's whitened variances and axes, once the stars' errors are taken out."""
        spreads, turns = np.linalg.eigh(self.whitening.T @ density.covariances @ self.whitening)
        return np.maximum(spreads - 1, 0.1), turns

    def model(self, density: Gaussians, rng: np.random.Generator) -> tuple[Model, Array]:
        """For the kernels, given the density of measured values; and a component for each star."""
        size, dimensions = self.values.shape
        width = -(-dimensions // SINGLES) * SINGLES
        stars = np.ones((size, 2, width), np.float32)
        stars[:, 0, :dimensions], stars[:, 1, :dimensions] = self.whitened(), self.variances() @ self.whitening**2
        spreads, turns = self.spread_of_centres(density)
        axes = np.zeros((len(spreads), dimensions + 2, width), np.float32)
        axes[:, :dimensions, :dimensions] = turns
        axes[:, dimensions, :dimensions] = (((density.means - self.middle) @ self.whitening)[:, None] @ turns)[:, 0]
        axes[:, dimensions + 1, :dimensions] = spreads
        freedom, mask = self.scatter.freedom, (np.arange(width) < dimensions).astype(np.float32)
        height = dimensions * (gammaln(freedom / 2 + 0.5) - gammaln(freedom / 2) - np.log(freedom / 2) / 2)
        model = Model(stars, np.zeros(size, np.float32), axes, np.log(density.weights), mask, freedom, float(height))
        alone, components = lone_densities(model, rng.random(size))
        model.alone[:] = alone - self.missing.sum(axis=1) * np.log(_VAGUE) / 2
        return model, components


def make_space(values: Array, errors: Array, photospheres: Array, least_share: float = 0.65) -> Space:
    """Until clusters say otherwise, siblings are taken to differ by their quoted errors or, if more, by `least_share`
    of the scatter that remains in an element once the others are known. In a real survey that scatter is mostly error.
    """
    missing = np.isnan(values)
    filled, variance = fill_missing(values)
    quoted = np.where(missing, np.nan, errors**2)
    for column in quoted.T:
        known = np.isfinite(column)
        column[~known] = np.median(column[known]) if known.mean() > 0.1 else 0
    sample = filled[~missing.any(axis=1)][:20_000] if (~missing.any(axis=1)).sum() > 500 else filled[:20_000]
    precision = np.linalg.inv(np.atleast_2d(np.cov(sample.T)) + 1e-12 * np.eye(values.shape[1]))
    residuals = (sample - sample.mean(axis=0)) @ precision / precision.diagonal()
    robust = (1.4826 * np.median(np.abs(residuals - np.median(residuals, axis=0)), axis=0)) ** 2
    typical = np.maximum(np.median(quoted, axis=0), least_share**2 * robust + 1e-12)
    return Space(filled, quoted, missing, variance, photospheres, Scatter(typical, np.eye(len(typical))))
