"""Mock surveys tagged by both methods: what forecast and reproduce are made of."""

from dataclasses import dataclass

import numpy as np

from starkin.chemistry import dbscan, mixture
from starkin.chemistry.scores import recovery_of_labels
from starkin.chemistry.space import Space, make_space
from starkin.chemistry.tagging import tag_by_mixture
from starkin.core.arrays import Array
from starkin.core.discovery import count_listed
from starkin.mocks.survey import Design, Giants, Population, draw_population

FDR = 0.05


@dataclass(frozen=True)
class Trial:
    """One mock in one chemical space."""

    population: Population
    points: Array
    space: Space
    seed: int

    @classmethod
    def of(cls, design: Design, errors: dict[str, float], seed: int) -> Trial:
        rng = np.random.default_rng(seed)
        population = draw_population(design, Giants.built_in(), rng)
        spreads = np.array(list(errors.values()))
        points = population.abundances[:, [population.elements.index(element) for element in errors]]
        points = points + spreads * rng.standard_normal(points.shape)
        return cls(population, points, make_space(points, spreads + 0 * points, np.zeros((len(points), 2))), seed)

    def by_dbscan(self, workers: int | None = None) -> Array:
        return dbscan.sweep(dbscan.point_grouper(self.points, dbscan.MIN_SAMPLES, workers), None).labels

    def by_mixture(self, workers: int | None = None) -> Array:
        learned = mixture.learn(self.space, False, np.random.default_rng(self.seed), workers)
        tagging = tag_by_mixture(learned, self.seed, workers)
        return tagging.groups.first(count_listed(tagging.log_expected_false, FDR)).labels(len(self.points))

    def recovered(self, labels: Array, larger_than: int = dbscan.LARGE) -> Array:
        return recovery_of_labels(labels, self.population.cluster, larger_than)
