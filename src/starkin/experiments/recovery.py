"""Mock surveys tagged by both methods: what forecast and reproduce are made of."""

from dataclasses import dataclass, field, replace

import numpy as np

from starkin.chemistry import dbscan
from starkin.chemistry.calibration import FREEDOM
from starkin.chemistry.scores import recovery_of_labels
from starkin.chemistry.space import Scatter, Space, make_space
from starkin.chemistry.tagging import learn_from_listed, tag_by_mixture
from starkin.core.arrays import Array
from starkin.mocks.survey import Design, Giants, Population, draw_population

FDR = 0.05  # as `tag` has by default


def plain_space(points: Array, errors: Array | float) -> Space:
    """For points (stars, dimensions) that all have the same errors, and no trends with Teff or log g."""
    return make_space(points, np.full(points.shape, errors), np.zeros((len(points), 2)))


@dataclass(frozen=True)
class Errors:
    """How far a mock's siblings lie apart, in dex. Without a `shared` part they are Gaussian, as in the paper."""

    own: dict[str, float]
    shared: dict[str, float] = field(default_factory=dict)  # as in `chemistry/calibration.py`
    freedom: float = FREEDOM

    def scaled(self, factor: float) -> Errors:
        own, shared = ({name: factor * value for name, value in part.items()} for part in (self.own, self.shared))
        return Errors(own, shared, self.freedom)

    @property
    def scatter(self) -> Scatter:
        """C = s sᵀ + diag(own²), where an element that has no shared part s of its own takes iron's."""
        shared = np.array([self.shared.get(name, self.shared.get("fe", 0)) for name in self.own])
        return Scatter(np.outer(shared, shared) + np.diag(list(self.own.values())) ** 2, self.freedom)

    def draw(self, stars: int, rng: np.random.Generator) -> Array:
        """Offsets (stars, elements) from the centres of their clusters."""
        shape = stars, len(self.own)
        deviates = rng.standard_t(self.freedom, shape) if self.shared else rng.standard_normal(shape)
        return deviates @ np.linalg.inv(self.scatter.whitening)


@dataclass(frozen=True)
class Trial:
    """One mock in one chemical space."""

    population: Population
    points: Array  # (stars, dimensions), which DBSCAN groups
    space: Space  # what the mixture fits
    seed: int

    @classmethod
    def of(cls, design: Design, errors: Errors, seed: int) -> Trial:
        """Siblings have these errors, and the tagger is told so."""
        rng = np.random.default_rng(seed)
        population = draw_population(design, Giants.built_in(), rng)
        points = population.abundances[:, [population.elements.index(element) for element in errors.own]]
        points = points + errors.draw(len(points), rng)
        space = plain_space(points, np.array(list(errors.own.values())))
        return cls(population, points, replace(space, scatter=errors.scatter) if errors.shared else space, seed)

    def by_dbscan(self, workers: int | None = None) -> Array:
        """Each star's group at the best epsilon, or -1."""
        return dbscan.sweep(dbscan.point_grouper(self.points, dbscan.MIN_SAMPLES, workers), None).labels

    def by_mixture(self, workers: int | None = None) -> Array:
        """Each star's listed group, or -1."""
        learned, tagging = learn_from_listed(self.space, True, self.seed, workers)
        return (tagging or tag_by_mixture(learned, self.seed, workers)).listed(FDR).groups.labels(len(self.points))

    def recovered(self, labels: Array, larger_than: int = dbscan.LARGE) -> Array:
        """For each true cluster above that size, whether a group of these labels recovers it."""
        return recovery_of_labels(labels, self.population.cluster, larger_than)
