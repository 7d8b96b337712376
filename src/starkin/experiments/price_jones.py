"""The experiments of Price-Jones & Bovy 2019, with the paper's choices: shared centres, and sizes rounded down."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.api.simulate import mock_spectra
from starkin.chemistry import dbscan
from starkin.chemistry.pixel_distances import pixel_grouper
from starkin.chemistry.scores import draws_of_ten, match_groups, members_of, silhouettes
from starkin.chemistry.space import make_space
from starkin.chemistry.spectral_space import Reader, learned_space, paper_space
from starkin.core.arrays import Array
from starkin.experiments.recovery import Errors, Trial
from starkin.io.abundances import read_abundances, read_photospheres
from starkin.io.columns import Columns
from starkin.io.join import cluster_labels
from starkin.io.ledger import Ledger
from starkin.io.read import Source
from starkin.io.spectra import BLOCK, Spectra
from starkin.mocks.survey import SPREAD_NAMES, SPREADS, Design, spreads_of

SPACES = (*SPREAD_NAMES, "components", "unmodified")
FIVE = ("mg", "al", "si", "fe", "ni")
PAPER_STARS = 50_000


@dataclass(frozen=True)
class Case:
    """One mock in one chemical space. A smaller one has a smaller volume, so that its clusters are as large."""

    space: str
    stars: int = PAPER_STARS
    seed: int = 0
    slope: float = 2.1
    volume: float = 300.0
    elements: tuple[str, ...] = tuple(SPREADS)
    noise: float = 0.01
    same_photosphere: bool = False
    mixture: bool = True

    @property
    def options(self) -> dict[str, Any]:
        return {
            "stars": self.stars,
            "volume": self.volume * self.stars / PAPER_STARS,
            "slope": self.slope,
            "centres": "shared",
        }


def _from_spectra(case: Case, workers: int | None) -> tuple[Trial, Array | None, Array]:
    """The trial, the whole residuals if they are the space, and each component's share of the variance."""
    mock, population = mock_spectra(
        noise=case.noise, same_photosphere=case.same_photosphere, seed=case.seed, **case.options
    )

    def blocks() -> Any:
        for first in range(0, case.stars, BLOCK):
            block = mock.block(slice(first, first + BLOCK))
            yield first + np.arange(len(block)), np.asarray(block["flux"]), np.asarray(block["flux_err"])

    columns, ledger = Columns(mock.truth, "the mock"), Ledger()
    spectra, stars = Spectra(columns, blocks, True), read_photospheres(columns, ledger)
    reduced, residuals = paper_space(
        Reader(spectra, stars, ledger, workers), "common", None, 60 * (case.space == "components"), case.seed
    )
    points = reduced.stars.values[:, :30]
    space = learned_space(Reader(spectra, stars, ledger, workers), case.seed, ledger)[1] if case.mixture else None
    population = replace(population, cluster=population.cluster[stars.row])
    shares = reduced.components.variances / reduced.components.total
    return (
        Trial(population, points, space or make_space(points, points * np.nan, points[:, :2] * 0), case.seed),
        residuals,
        shares,
    )


def _errors(case: Case) -> dict[str, float]:
    return dict(zip(case.elements, spreads_of(case.elements, case.space)))


def _scores(trial: Trial, labels: Array) -> tuple[Table, dict[str, Any]]:
    sizes = np.bincount(trial.population.cluster)
    matches, found = (
        match_groups(labels[labels >= 0], trial.population.cluster[labels >= 0], sizes),
        trial.recovered(labels),
    )
    large = matches[matches["n_members"] > dbscan.LARGE]
    quartiles = {
        name: np.quantile(large[name], [0.25, 0.5, 0.75]) if len(large) > 5 else np.full(3, np.nan)
        for name in ("homogeneity", "completeness")
    }
    draws = draws_of_ten(found, np.random.default_rng(trial.seed))
    return matches, {
        "groups": len(large),
        "fraction": found.mean() if len(found) else np.nan,
        "draws": draws,
        **quartiles,
    }


def _density_ratio(trial: Trial, labels: Array, points: Array) -> Array:
    """The density of all centres in [Fe/H] and [Mg/Fe], and that of recovered ones over it, in ten bins."""
    from scipy.stats import gaussian_kde

    recovered = points[np.flatnonzero(np.bincount(trial.population.cluster) > dbscan.LARGE)[trial.recovered(labels)]]
    if len(np.unique(recovered, axis=0)) < 5:
        return np.full((2, 10), np.nan)
    everything, ours = (gaussian_kde(sample.T)(points[:2000].T) for sample in (points[:4000], recovered))
    return np.array(
        [
            [np.median(everything[at]), np.median((ours / everything)[at])]
            for at in np.array_split(np.argsort(everything), 10)
        ]
    ).T


def run_case(case: Case, detailed: bool, workers: int | None) -> dict[str, Any]:
    """Both methods' scores. In detail: the sweep in epsilon, silhouettes, and where the recovered centres lie."""
    trial, residuals, shares = (
        (Trial.of(Design(**case.options), Errors(_errors(case)), case.seed), None, None)
        if case.space in SPREAD_NAMES
        else _from_spectra(case, workers)
    )
    grouper = (
        dbscan.point_grouper(trial.points, dbscan.MIN_SAMPLES, workers)
        if residuals is None
        else pixel_grouper(residuals, dbscan.MIN_SAMPLES, workers)
    )
    sweep = dbscan.sweep(grouper, None)
    matches, result = _scores(trial, sweep.labels)
    result |= {"epsilon": sweep.best, "mixture": _scores(trial, trial.by_mixture(workers))[1] if case.mixture else None}
    if not detailed:
        return result
    population = trial.population
    iron, magnesium = (population.centres[:, population.elements.index(name)] for name in ("fe", "mg"))
    plane, clusters = np.c_[iron, magnesium - iron], members_of(population.cluster)
    sizes, groups = np.bincount(population.cluster), members_of(sweep.labels)
    several = np.flatnonzero(sizes > 2)
    true = np.full(len(sizes), np.nan)
    true[several] = silhouettes(trial.points, [clusters[at] for at in several])
    matches["silhouette"], matches["true_silhouette"] = silhouettes(trial.points, groups), true[matches["cluster"]]
    return result | {
        "sweep": (
            sweep.epsilons,
            [_scores(trial, grouper.groups_at(one * grouper.median_distance))[1] for one in sweep.epsilons],
        ),
        "shares": shares,
        "matches": matches,
        "sizes": sizes,
        "true_silhouettes": true,
        "plane": plane,
        "density": _density_ratio(trial, sweep.labels, plane),
    }


def run_grid(case: Case, workers: int | None) -> Table:
    """Groups and recovery over epsilon and the minimum number of points (their figure 3)."""
    trial, rows = Trial.of(Design(**case.options), Errors(_errors(case)), case.seed), []
    for least in 2, 3, 5, 8, 12, 20, 30:
        grouper = dbscan.point_grouper(trial.points, least, workers)
        for fraction in np.linspace(0.04, 0.24, 11):
            scores = _scores(trial, grouper.groups_at(fraction * grouper.median_distance))[1]
            rows.append((fraction, least, scores["groups"], scores["fraction"]))
    return Table(rows=rows, names=("epsilon", "min_samples", "groups", "fraction"))


def run_open_clusters(case: Case, source: Source, workers: int | None) -> tuple[Table, Array]:
    """The three largest clusters of a table, put into the mock (their section 4.4.1); and their centres."""
    columns = Columns.read(source)
    if columns.find("release"):  # the mock's centres are on DR12's scale
        columns = Columns(columns.table[columns.text("release") == "dr12"], columns.label)
    stars = read_abundances(columns, Ledger(), where="secure == 1" if columns.find("secure") else None)
    stars = stars.only(
        [
            name
            for name, has in zip(stars.elements, np.isfinite(stars.values).mean(axis=0))
            if name in SPREADS and has > 0.8
        ]
    )
    stars = stars.take(np.all(np.isfinite(stars.values), axis=1))
    labels, names = cluster_labels(columns)
    largest = np.argsort(-np.bincount(labels[stars.row] + 1)[1:], kind="stable")[:3]
    stars = stars.take(np.isin(labels[stars.row], largest))
    errors = _errors(replace(case, elements=stars.elements))
    mock = Trial.of(Design(**case.options), Errors(errors), case.seed)
    points, first = np.r_[mock.points, stars.values], mock.population.cluster.max() + 1
    cluster = np.r_[mock.population.cluster, first + labels[stars.row]]
    space = make_space(points, np.array(list(errors.values())) + 0 * points, np.zeros((len(points), 2)))
    trial, rows = Trial(replace(mock.population, cluster=cluster), points, space, case.seed), []
    sets = [stars for stars in members_of(cluster) if len(stars) > 2]
    own = dict(zip((cluster[stars[0]] for stars in sets), silhouettes(points, sets)))
    methods: dict[str, Callable[[int | None], Array]] = {"dbscan": trial.by_dbscan, "mixture": trial.by_mixture}
    for method, function in methods.items():
        matches = _scores(trial, function(workers))[0]
        for label in largest:
            best = matches[matches["cluster"] == first + label]
            scores = [
                best[name][best["completeness"].argmax()] if len(best) else 0.0
                for name in ("homogeneity", "completeness")
            ]
            rows.append(
                (names[label], int((cluster == first + label).sum()), own.get(first + label, np.nan), method, *scores)
            )
    values = stars.only([name if name in stars.elements else stars.elements[0] for name in ("fe", "mg")]).values
    centres = np.array([np.median(values[labels[stars.row] == label], axis=0) for label in largest])
    return Table(
        rows=rows, names=("cluster", "stars", "silhouette", "method", "homogeneity", "completeness")
    ), centres @ [[1, -1], [0, 1]]
