"""One mock of Price-Jones & Bovy 2019, tagged and scored. It has the paper's shared centres, and sizes rounded down."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.api.simulate import mock_spectra
from starkin.chemistry import dbscan
from starkin.chemistry.pixel_distances import pixel_grouper
from starkin.chemistry.scores import draws_of_ten, match_groups, members_of, silhouettes
from starkin.chemistry.spectral_space import Reader, learned_space, paper_space
from starkin.core.arrays import Array
from starkin.experiments.recovery import Errors, Trial, plain_space
from starkin.io.abundances import read_photospheres
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.spectra import BLOCK, Spectra
from starkin.mocks.survey import SPREAD_NAMES, SPREADS, Design, spreads_of

# Abundances with each of the paper's spreads, principal components of spectra, and whole spectra.
SPACES = (*SPREAD_NAMES, "components", "unmodified")
PAPER_STARS = 50_000
_COMPONENTS_FITTED = 60  # for the explained variance of their figure 1,
_COMPONENTS_USED = 30  # of which the first are the chemical space
_QUARTILES = (0.25, 0.5, 0.75)
_NO_QUARTILES = np.full(len(_QUARTILES), np.nan)
_FEWEST_FOR_QUARTILES = 6  # groups
_FEWEST_FOR_SILHOUETTE = 3  # stars of a cluster
# For the density of centres in their figure 10:
_DENSITY_BINS = 10
_FEWEST_FOR_DENSITY = 5  # distinct centres
_KERNEL_CENTRES = 4000  # from which the density of all is estimated,
_PROBED_CENTRES = 2000  # and at which it is taken


@dataclass(frozen=True)
class Case:
    """One mock in one of the `SPACES`. The defaults are the paper's fiducial survey."""

    space: str
    stars: int = PAPER_STARS
    seed: int = 0
    slope: float = Design.slope
    volume: float = Design.volume  # kpc³, for PAPER_STARS
    elements: tuple[str, ...] = tuple(SPREADS)
    noise: float = 0.01  # in a pixel, as a share of the continuum
    same_photosphere: bool = False
    mixture: bool = True  # the default tagger is run beside DBSCAN

    @property
    def design(self) -> dict[str, Any]:
        """The keywords of its `Design`. A smaller mock has a smaller volume, so that its clusters are as large."""
        volume = self.volume * self.stars / PAPER_STARS
        return {"stars": self.stars, "volume": volume, "slope": self.slope, "centres": "shared"}

    @property
    def spreads(self) -> Array:
        """In dex, for each of its elements."""
        return spreads_of(self.elements, self.space)


@dataclass(frozen=True)
class Scores:
    """Of one method on one mock (their sections 3.3 and 4.4). The arrays are quartiles."""

    groups: int  # with more than 15 members
    fraction: float  # of the clusters of that size that are recovered,
    draws: Array  # and that in draws of ten of them
    homogeneity: Array  # of those groups
    completeness: Array


NOT_RUN = Scores(0, np.nan, _NO_QUARTILES, _NO_QUARTILES, _NO_QUARTILES)


@dataclass(frozen=True)
class Outcome:
    case: Case
    epsilon: float  # the best, as a fraction of the median distance between stars
    dbscan: Scores  # at that epsilon
    mixture: Scores


@dataclass(frozen=True)
class DetailedOutcome(Outcome):
    """With all that the paper's figures draw."""

    epsilons: Array  # those tried
    swept: list[Scores]  # at each
    variance_shares: Array  # of each principal component; none for abundances
    matches: Table  # DBSCAN's groups, with their silhouettes and those of their clusters
    sizes: Array  # of each true cluster
    true_silhouettes: Array
    centres: Array  # (clusters, 2): [Fe/H] and [Mg/Fe]
    density: Array  # (2, bins), from `_density_ratio`


def abundance_trial(case: Case) -> Trial:
    return Trial.of(Design(**case.design), Errors(dict(zip(case.elements, case.spreads))), case.seed)


def _spectral_trial(case: Case, workers: int | None) -> tuple[Trial, dbscan.Grouper, Array]:
    """The trial, DBSCAN made ready on it, and each principal component's share of the variance."""
    mock, population = mock_spectra(
        noise=case.noise, same_photosphere=case.same_photosphere, seed=case.seed, **case.design
    )

    def blocks() -> Iterator[tuple[Array, Array, Array]]:
        for first in range(0, case.stars, BLOCK):
            block = mock.block(slice(first, first + BLOCK))
            yield first + np.arange(len(block)), np.asarray(block["flux"]), np.asarray(block["flux_err"])

    columns = Columns(mock.truth, "the mock")
    ledger = Ledger()
    spectra = Spectra(columns, blocks, True)
    stars = read_photospheres(columns, ledger)
    count = _COMPONENTS_FITTED if case.space == "components" else 0  # 0 asks for the whole residuals
    reduced, residuals = paper_space(Reader(spectra, stars, ledger, workers), "common", None, count, case.seed)
    points = reduced.stars.values[:, :_COMPONENTS_USED]
    if case.mixture:
        space = learned_space(Reader(spectra, stars, ledger, workers), case.seed, ledger)[1]
    else:
        space = plain_space(points, np.nan)
    if residuals is None:
        grouper = dbscan.point_grouper(points, dbscan.MIN_SAMPLES, workers)
    else:
        grouper = pixel_grouper(residuals, dbscan.MIN_SAMPLES, workers)
    trial = Trial(replace(population, cluster=population.cluster[stars.row]), points, space, case.seed)
    return trial, grouper, reduced.components.variances / reduced.components.total


def _prepared(case: Case, workers: int | None) -> tuple[Trial, dbscan.Grouper, Array]:
    """As `_spectral_trial`, in any space."""
    if case.space not in SPREAD_NAMES:
        return _spectral_trial(case, workers)
    trial = abundance_trial(case)
    return trial, dbscan.point_grouper(trial.points, dbscan.MIN_SAMPLES, workers), np.empty(0)


def matches_of(trial: Trial, labels: Array) -> Table:
    """For each group of these labels, its true cluster and how well they agree."""
    cluster = trial.population.cluster
    is_grouped = labels >= 0
    return match_groups(labels[is_grouped], cluster[is_grouped], np.bincount(cluster))


def scores_of(trial: Trial, labels: Array) -> Scores:
    matches = matches_of(trial, labels)
    large = matches[matches["n_members"] > dbscan.LARGE]
    are_recovered = trial.recovered(labels)

    def quartiles(name: str) -> Array:
        return np.quantile(large[name], _QUARTILES) if len(large) >= _FEWEST_FOR_QUARTILES else _NO_QUARTILES

    return Scores(
        groups=len(large),
        fraction=are_recovered.mean() if len(are_recovered) else np.nan,
        draws=draws_of_ten(are_recovered, np.random.default_rng(trial.seed)),
        homogeneity=quartiles("homogeneity"),
        completeness=quartiles("completeness"),
    )


def true_silhouettes(trial: Trial) -> Array:
    """Of each true cluster; NaN if it has too few stars."""
    clusters = members_of(trial.population.cluster)
    judged = [index for index, stars in enumerate(clusters) if len(stars) >= _FEWEST_FOR_SILHOUETTE]
    values = np.full(len(clusters), np.nan)
    values[judged] = silhouettes(trial.points, [clusters[index] for index in judged])
    return values


def _density_ratio(centres: Array, recovered: Array) -> Array:
    """The density of all centres, and that of the recovered ones over it: their medians in bins of the former."""
    from scipy.stats import gaussian_kde

    if len(np.unique(recovered, axis=0)) < _FEWEST_FOR_DENSITY:
        return np.full((2, _DENSITY_BINS), np.nan)
    probes = centres[:_PROBED_CENTRES].T
    density = gaussian_kde(centres[:_KERNEL_CENTRES].T)(probes)
    ratio = gaussian_kde(recovered.T)(probes) / density
    bins = np.array_split(np.argsort(density), _DENSITY_BINS)
    return np.array([[np.median(values[own]) for own in bins] for values in (density, ratio)])


def _outcome(case: Case, trial: Trial, sweep: dbscan.Sweep, workers: int | None) -> Outcome:
    mixture = scores_of(trial, trial.by_mixture(workers)) if case.mixture else NOT_RUN
    return Outcome(case, sweep.best, scores_of(trial, sweep.labels), mixture)


def run_case(case: Case, workers: int | None) -> Outcome:
    trial, grouper, _ = _prepared(case, workers)
    return _outcome(case, trial, dbscan.sweep(grouper, None), workers)


def run_in_detail(case: Case, workers: int | None) -> DetailedOutcome:
    trial, grouper, variance_shares = _prepared(case, workers)
    sweep = dbscan.sweep(grouper, None)
    population = trial.population
    sizes = np.bincount(population.cluster)
    iron, magnesium = (population.centres[:, population.elements.index(name)] for name in ("fe", "mg"))
    centres = np.column_stack([iron, magnesium - iron])
    recovered = np.flatnonzero(sizes > dbscan.LARGE)[trial.recovered(sweep.labels)]

    of_clusters = true_silhouettes(trial)
    matches = matches_of(trial, sweep.labels)
    matches["silhouette"] = silhouettes(trial.points, members_of(sweep.labels))
    matches["true_silhouette"] = of_clusters[matches["cluster"]]
    return DetailedOutcome(
        **vars(_outcome(case, trial, sweep, workers)),
        epsilons=sweep.epsilons,
        swept=[scores_of(trial, grouper.groups_at(one * grouper.median_distance)) for one in sweep.epsilons],
        variance_shares=variance_shares,
        matches=matches,
        sizes=sizes,
        true_silhouettes=of_clusters,
        centres=centres,
        density=_density_ratio(centres, centres[recovered]),
    )
