"""Real open clusters, put into a mock and tagged (Price-Jones & Bovy 2019, section 4.4.1)."""

from dataclasses import dataclass, replace

import numpy as np
from astropy.table import Table

from starkin.core.arrays import Array
from starkin.experiments.papers.trials import Case, abundance_trial, matches_of, true_silhouettes
from starkin.experiments.recovery import Trial, plain_space
from starkin.io.abundances import Abundances, read_abundances
from starkin.io.columns import Columns
from starkin.io.join import cluster_labels
from starkin.io.ledger import Ledger
from starkin.io.read import Source
from starkin.mocks.survey import SPREADS

_CLUSTERS = 3  # the largest of a table are used
_COMMON_SHARE = 0.8  # of its stars must have an element, for that to be used


@dataclass(frozen=True)
class OpenClusters:
    scores: Table  # a row for each method and cluster
    centres: Array  # (clusters, 2): [Fe/H] and [Mg/Fe]


def _complete_stars(columns: Columns) -> Abundances:
    """The secure members that have all of the common elements, among those of the mock."""
    stars = read_abundances(columns, Ledger(), where="secure == 1" if columns.find("secure") else None)
    shares = np.isfinite(stars.values).mean(axis=0)
    stars = stars.only(
        [name for name, share in zip(stars.elements, shares) if name in SPREADS and share > _COMMON_SHARE]
    )
    return stars.take(np.all(np.isfinite(stars.values), axis=1))


def _centre(stars: Abundances) -> tuple[float, float]:
    """The median [Fe/H] and [Mg/Fe]. The first element stands in for one that the stars lack."""
    medians = dict(zip(stars.elements, np.median(stars.values, axis=0)))
    iron, magnesium = (medians.get(name, medians[stars.elements[0]]) for name in ("fe", "mg"))
    return iron, magnesium - iron


def run_open_clusters(case: Case, source: Source, workers: int | None) -> OpenClusters:
    """`source` is a table of clusters' members with their abundances."""
    columns = Columns.read(source)
    if columns.find("release"):  # the mock's centres are on DR12's scale
        columns = Columns(columns.table[columns.text("release") == "dr12"], columns.label)
    stars = _complete_stars(columns)
    labels, names = cluster_labels(columns)
    sizes = np.bincount(labels[stars.row] + 1)[1:]
    largest = np.argsort(-sizes, kind="stable")[:_CLUSTERS]
    stars = stars.take(np.isin(labels[stars.row], largest))

    case = replace(case, elements=stars.elements)
    mock = abundance_trial(case)
    first = mock.population.cluster.max() + 1  # the real clusters are numbered after the mock's
    population = replace(mock.population, cluster=np.r_[mock.population.cluster, first + labels[stars.row]])
    points = np.r_[mock.points, stars.values]
    trial = Trial(population, points, plain_space(points, case.spreads), case.seed)
    silhouettes = dict(enumerate(true_silhouettes(trial)))

    rows = []
    for method, groups in ("dbscan", trial.by_dbscan(workers)), ("mixture", trial.by_mixture(workers)):
        matches = matches_of(trial, groups)
        for label in largest:
            row = {"cluster": names[label], "stars": sizes[label], "silhouette": silhouettes.get(first + label, np.nan)}
            row["method"] = method
            own = matches[matches["cluster"] == first + label]
            for name in "homogeneity", "completeness":  # of the group that holds most of it
                row[name] = own[name][own["completeness"].argmax()] if len(own) else 0.0
            rows.append(row)
    centres = [_centre(stars.take(labels[stars.row] == label)) for label in largest]
    return OpenClusters(Table(rows), np.array(centres))
