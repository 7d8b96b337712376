"""The experiments of Price-Jones & Bovy 2019: which mocks are tagged for each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from astropy.table import Table

from starkin.chemistry import dbscan
from starkin.experiments.papers.effort import Effort
from starkin.experiments.papers.open_clusters import OpenClusters, run_open_clusters
from starkin.experiments.papers.trials import (
    Case,
    DetailedOutcome,
    Outcome,
    abundance_trial,
    run_case,
    run_in_detail,
    scores_of,
)
from starkin.io.read import Source
from starkin.mocks.survey import SPREAD_NAMES
from starkin.runs.cache import cache_folder, code_key, key_of, remembered
from starkin.runs.threads import with_progress

_FIVE_ELEMENTS = ("mg", "al", "si", "fe", "ni")
# The grid of their figure 3. Epsilon is a fraction of the median distance between stars.
_GRID_MIN_SAMPLES = (2, 3, 5, 8, 12, 20, 30)
_GRID_EPSILONS = np.linspace(0.04, 0.24, 11)


@dataclass(frozen=True)
class Taggings:
    """The outcomes of all the experiments."""

    spaces: dict[str, DetailedOutcome]  # the fiducial survey in each chemical space,
    repeats: list[Outcome]  # and again from other seeds
    slopes: list[Outcome]
    volumes: list[Outcome]
    five_elements: Outcome
    noises: list[Outcome]  # the last has none
    equal_photospheres: list[Outcome]  # with the paper's noise, and with none
    grid: Table
    open_clusters: OpenClusters | None

    def all_seeds(self, space: str) -> list[Outcome]:
        """Every outcome of the fiducial survey in one chemical space."""
        return [self.spaces[space], *(one for one in self.repeats if one.case.space == space)]


def run_grid(case: Case, workers: int | None) -> Table:
    """DBSCAN's groups and recovery over epsilon and the minimum number of points."""
    trial = abundance_trial(case)
    rows = []
    for min_samples in _GRID_MIN_SAMPLES:
        grouper = dbscan.point_grouper(trial.points, min_samples, workers)
        for epsilon in _GRID_EPSILONS:
            scores = scores_of(trial, grouper.groups_at(epsilon * grouper.median_distance))
            rows.append((epsilon, min_samples, scores.groups, scores.fraction))
    return Table(rows=rows, names=("epsilon", "min_samples", "groups", "fraction"))


def run_taggings(effort: Effort, occam: Source | None, seed: int, workers: int | None) -> Taggings:
    """`occam` is a table of open clusters to put into a mock. At the full effort, each mock's outcome is kept."""

    def step[Result](function: Callable[[Case, int | None], Result], case: Case) -> Result:
        make = partial(function, case, workers)
        if not effort.is_full:
            return make()
        return remembered(cache_folder() / "reproduce" / key_of(code_key(), function.__name__, case), make)

    def steps[Result](function: Callable[[Case, int | None], Result], cases: list[Case], doing: str) -> list[Result]:
        return list(with_progress((step(function, case) for case in cases), len(cases), f"Tagging mocks {doing}"))

    case_of = partial(Case, seed=seed, mixture=effort.mixture)
    fiducial = {space: case_of(space, effort.abundance_stars) for space in SPREAD_NAMES}
    fiducial["components"] = case_of("components", effort.component_stars)
    fiducial["unmodified"] = case_of("unmodified", effort.unmodified_stars, mixture=False)
    repeats = [
        replace(case, seed=seed + 1 + repeat)
        for space, case in fiducial.items()
        for repeat in range(effort.repeats.get(space, 0))
    ]
    abundances = case_of("optimistic", effort.swept_abundance_stars)
    slopes = [replace(abundances, slope=slope) for slope in effort.slopes]
    volumes = [replace(abundances, volume=volume) for volume in effort.volumes]
    spectra = case_of("components", effort.swept_component_stars)
    noises = [replace(spectra, noise=noise) for noise in effort.noises]
    equal = [replace(spectra, noise=noise, same_photosphere=True) for noise in (spectra.noise, 0)]
    return Taggings(
        open_clusters=None if occam is None else run_open_clusters(fiducial["optimistic"], occam, workers),
        spaces=dict(zip(fiducial, steps(run_in_detail, list(fiducial.values()), "in each space"))),
        repeats=steps(run_case, repeats, "from other seeds"),
        slopes=steps(run_case, slopes, "of other slopes"),
        volumes=steps(run_case, volumes, "of other volumes"),
        five_elements=step(run_case, replace(fiducial["optimistic"], elements=_FIVE_ELEMENTS)),
        noises=steps(run_case, noises, "with less noise"),
        equal_photospheres=steps(run_case, equal, "with equal photospheres"),
        grid=step(run_grid, fiducial["theoretical"]),
    )
