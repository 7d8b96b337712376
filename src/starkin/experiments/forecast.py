"""How many birth clusters a planned survey would hold and recover."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from astropy.table import Table
from scipy.special import expit

from starkin.api.results import Result, shown
from starkin.chemistry.calibration import OVER_QUOTED, SHARED_DEX, shipped
from starkin.chemistry.dbscan import LARGE
from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.experiments.recovery import Errors, Trial
from starkin.io.surveys import apogee_dr17
from starkin.kernels.gaussians import Gaussians
from starkin.mocks.survey import SPREAD_NAMES, SPREADS, STAR_MASS, Design, Giants, draw_clusters, spreads_of
from starkin.report.experiments import clusters_panel, gains_panel
from starkin.report.page import Page, Section
from starkin.runs.record import Record
from starkin.runs.threads import map_threads

# Stars and errors, as in section 5.2 of Price-Jones & Bovy 2019, who keep one volume for all. GALAH has no nitrogen or
# sulphur among its main elements.
PRESETS = {
    "apogee": (200_000, "optimistic", ()),
    "galah": (1_000_000, "conservative", ("n", "s")),
    "mwm": (4_000_000, "conservative", ()),
}
_TAGGED = 100_000  # the most stars of a mock that are tagged
_DRAWS = 1000
_PROBES = 8  # stars of a cluster at which the survey's density is taken
_STEP = 0.7  # what "better precision" multiplies errors by


@dataclass(repr=False, eq=False)
class Forecast(Result):
    """`clusters` has a row for each kind of sampling and each method; `gains` one for each way to do better."""

    clusters: Table
    gains: Table

    def _outcome(self) -> str:
        facts, gains = self.record.findings, self.gains
        halved = gains[gains["element"] != "all"]
        best = halved[np.argmax(halved["gain"])]
        return (
            f"The sampling rate is {facts['sampling_rate']:.2g}, so a cluster "
            f"of {facts['smallest_cluster_mass']:,.0f} solar "
            f"masses gives 10 stars on average. The best single step is to {best['change']} {best['element'].title()}, "
            f"which tells apart {best['gain']:.2f} times as many compositions; errors 30% smaller in all elements give "
            f"{gains['gain'][0]:.1f} times, and take the mixture's recovery under the paper's sampling from "
            f"{self.clusters['fraction'][1]:.2f} to {facts['fraction_with_better_errors']:.2f}."
        )

    def overview(self) -> Table:
        return shown(
            self.clusters,
            sampling="",
            method="",
            from_10="",
            above_15="",
            present_low="",
            present_high="",
            fraction=".2f",
            recovered="",
            recovered_low="",
            recovered_high="",
        )

    def page(self) -> Page:
        clusters = (
            "Clusters with 10 or more stars, and above 15; the ranges "
            "(68%) and the recovered ones are of those above 15."
        )
        gains = "The factor by which each step multiplies the number of compositions that the survey tells apart."
        sections = [
            Section("Clusters", clusters, [clusters_panel(self.clusters)], self.overview()),
            Section("Gains", gains, [gains_panel(self.gains)], self.gains),
        ]
        return Page("Forecast", self.summary(), sections)


def _errors(given: str | Mapping[str, float], lacking: tuple[str, ...]) -> dict[str, float]:
    if given in SPREAD_NAMES:
        elements = tuple(element for element in SPREADS if element not in lacking)
        return dict(zip(elements, spreads_of(elements, str(given)).tolist()))
    message = (
        "--errors must be like fe=0.02,mg=0.03 for 2 or more of "
        f"{', '.join(SPREADS)}; or one of {', '.join(SPREAD_NAMES)}."
    )
    try:
        pairs = (part.split("=") for part in given.split(",")) if isinstance(given, str) else given.items()
        errors = {name.strip().lower(): float(value) for name, value in pairs}
    except ValueError:
        raise InputError(message) from None
    require(len(errors) > 1 and all(name in SPREADS and 1e-4 <= value <= 1 for name, value in errors.items()), message)
    return errors


def _real_errors(survey: str, quoted: dict[str, float]) -> Errors:
    """Those of real siblings: APOGEE's calibration, which serves its successor too, or else the cautious rule."""
    if survey == "galah":
        return Errors({name: OVER_QUOTED * value for name, value in quoted.items()}, {"fe": SHARED_DEX})
    calibration = shipped()[apogee_dr17.SURVEY.title]
    return Errors({name: calibration.own[name] for name in quoted}, calibration.shared, calibration.freedom)


def _centres(errors: Errors) -> Gaussians:
    giants = Giants.built_in()
    return giants.model.marginal(2 + np.array([giants.elements.index(name) for name in errors.own]))


def _compositions(errors: Errors) -> float:
    """The log of the number of compositions that these errors tell apart: the information in a star's abundances."""
    centres, whitening = _centres(errors), errors.scatter.whitening
    whitened = whitening.T @ centres.covariances @ whitening
    return float(centres.weights @ np.linalg.slogdet(np.eye(len(whitening)) + whitened)[1] / 2)


def _gains(errors: Errors) -> Table:
    own = errors.own
    typical = float(np.median(list(own.values())))
    steps = [("all", "take 30% off the errors of", errors.scaled(_STEP))]
    for name in SPREADS:
        change, error = ("halve the error of", own[name] / 2) if name in own else ("add, at the median error,", typical)
        steps.append((name, change, replace(errors, own=own | {name: error})))
    rows = [(name, change, np.exp(_compositions(better) - _compositions(errors))) for name, change, better in steps]
    return Table(rows=rows[:1] + sorted(rows[1:], key=lambda row: -row[2]), names=("element", "change", "gain"))


def _features(sizes: Array, centres: Array, errors: Errors, stars: int) -> Array:
    """For each cluster: 1, how far its stars stand above the survey's density in log odds, and its log size."""
    model, covariance = _centres(errors), errors.scatter.covariance
    survey = replace(model, covariances=model.covariances + covariance)
    own = centres[:, [Giants.built_in().elements.index(name) for name in errors.own]].repeat(_PROBES, axis=0)
    around = survey.shares(own + errors.draw(len(own), np.random.default_rng(0)))[1].reshape(-1, _PROBES).mean(axis=1)
    contrast = np.log(sizes / stars) - np.linalg.slogdet(2 * np.pi * math.e * covariance)[1] / 2 - around
    return np.column_stack([np.ones(len(sizes)), contrast, np.log(sizes / 30)])


def _fractions(design: Design, sizes: Array, errors: Errors, method: str, seed: int) -> Array:
    """Draws of the share of the clusters above 15 members, of these `sizes`, that a method recovers.

    A survey that is too large to tag quickly gets a smaller stand-in, whose errors are enlarged until its clusters
    stand out as little. What decides recovery there is learned, and applied to the survey's own clusters.
    """
    rng, size = np.random.default_rng(seed), min(design.stars, _TAGGED)
    sizes = rng.choice(sizes, 2000) if len(sizes) else np.array([LARGE + 1])
    centres = Giants.built_in().draw(len(sizes), False, rng)[:, 2:]
    wanted, own = _features(sizes, centres, errors, design.stars), errors
    while _features(sizes, centres, own, size)[:, 1].mean() > max(wanted[:, 1].mean(), 0) + 0.3:
        own = own.scaled(1.03)
    trial = Trial.of(replace(design, stars=size, volume=design.volume * size / design.stars), own, seed)
    found = trial.recovered(trial.by_dbscan(1) if method == "dbscan" else trial.by_mixture(1))
    if size == design.stars or min(found.sum(), (~found).sum()) < 3:
        return rng.beta(found.sum() + 0.01, (~found).sum() + 0.5, _DRAWS)
    counts = np.bincount(trial.population.cluster)
    known, slopes = _features(counts[counts > LARGE], trial.population.centres[counts > LARGE], own, size), np.zeros(3)
    for _ in range(30):  # logistic regression, by Newton's method
        chance = expit(known @ slopes)
        curvature = known.T * (chance * (1 - chance)) @ known + 0.1 * np.eye(3)
        slopes += np.linalg.solve(curvature, known.T @ (found - chance) - 0.1 * slopes)
    return expit(wanted @ rng.multivariate_normal(slopes, np.linalg.inv(curvature), _DRAWS).T).mean(axis=0)


def forecast(
    survey: str = "apogee",
    *,
    stars: int | None = None,
    volume: float = 300.0,
    errors: str | Mapping[str, float] | None = None,
    slope: float = 2.1,
    seed: int = 0,
    workers: int | None = None,
) -> Forecast:
    """Count and tag mocks of a survey: a preset ("apogee", "galah" or "mwm") changed by the other options.

    Siblings scatter as real ones do, unless `errors` give dex by element or name one of the paper's sets. `volume`
    is in kpc³.
    """
    require(survey.lower() in PRESETS, f"There is no preset {survey!r}. Choose one of {', '.join(PRESETS)}.")
    size, spreads, lacking = PRESETS[survey.lower()]
    own = Errors(_errors(errors, lacking)) if errors else _real_errors(survey.lower(), _errors(spreads, lacking))
    design = Design(stars=size if stars is None else stars, volume=volume, slope=slope)
    require(1000 <= design.stars <= 10_000_000, "--stars must be between 1,000 and 10 million.")
    record = Record(
        "forecast",
        {"survey": survey, "stars": design.stars, "volume": volume, "errors": own.own, "slope": slope, "seed": seed},
    )
    record.findings.update(
        sampling_rate=design.sampling_rate, smallest_cluster_mass=10 * STAR_MASS / design.sampling_rate
    )
    record.findings["shared_scatter"] = own.shared.get("fe", 0)
    rows, rng, jobs, counts = [], np.random.default_rng(seed), [], {}
    with record.stage("forecast"):
        for mock in (replace(design, sampling=sampling) for sampling in ("floor", "poisson")):
            draws = [draw_clusters(mock, rng)[0] for _ in range(int(np.clip(4e6 // design.stars, 1, 30)))]
            counts[mock.sampling] = np.array([[(sizes >= 10).sum(), (sizes > LARGE).sum()] for sizes in draws])
            jobs += [
                (mock, np.concatenate([sizes[sizes > LARGE] for sizes in draws]), own, method)
                for method in ("dbscan", "mixture")
            ]
        jobs.append((*jobs[1][:2], own.scaled(_STEP), "mixture"))
        *fractions, better = map_threads(lambda job: _fractions(*job, seed), jobs, workers, "Tagging mocks")
    for (mock, _, _, method), fraction in zip(jobs, fractions):
        tens, large = counts[mock.sampling].mean(axis=0)
        present = np.maximum(rng.normal(large, max(counts[mock.sampling][:, 1].std(), np.sqrt(large)), _DRAWS), 0)
        numbers = tens, large, *np.quantile(present, [0.16, 0.84]), *np.quantile(fraction * present, [0.5, 0.16, 0.84])
        rows.append((mock.sampling, method, np.median(fraction), *map(round, numbers)))
    record.findings["fraction_with_better_errors"] = np.median(better)
    record.ledger.note(
        "Centres are distinct and come from APOGEE DR12's giants, whose own "
        "errors make them easier to tell apart than real ones."
    )
    names = "sampling method fraction from_10 above_15 present_low present_high recovered recovered_low recovered_high"
    return Forecast(record, Table(rows=rows, names=names.split()), _gains(own))
