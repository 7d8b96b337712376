"""How many birth clusters a planned survey would hold and recover."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from astropy.table import Table

from starkin.api.results import Result, shown
from starkin.chemistry.dbscan import LARGE
from starkin.experiments.recovery import Trial
from starkin.kernels.compiled import Array
from starkin.mocks.survey import SPREAD_NAMES, SPREADS, STAR_MASS, Design, Giants, draw_clusters, spreads_of
from starkin.runs.record import Record
from starkin.runs.threads import map_threads
from starkin.tables.errors import InputError, require

if TYPE_CHECKING:
    from starkin.report.page import Page

# Stars and errors, as in section 5.2 of Price-Jones & Bovy 2019, who keep one volume for all. GALAH has no nitrogen or
# sulphur among its main elements.
PRESETS = {
    "apogee": (200_000, "optimistic", ()),
    "galah": (1_000_000, "conservative", ("n", "s")),
    "mwm": (4_000_000, "conservative", ()),
}
_TAGGED = 60_000  # stars of a mock that are tagged
_SLICES = 3
_STEP = 0.7  # what "better precision" multiplies errors by


@dataclass(repr=False, eq=False)
class Forecast(Result):
    """`clusters` has a row for each kind of sampling and each method; `gains` one for each way to do better."""

    clusters: Table
    gains: Table

    def summary(self) -> str:
        facts, gains = self.record.findings, self.gains
        halved = gains[gains["element"] != "all"]
        best = halved[np.argmax(halved["gain"])]
        return (
            f"The sampling rate is {facts['sampling_rate']:.2g}, so a cluster of {facts['smallest_cluster_mass']:,.0f} solar "
            f"masses gives 10 stars on average. The best single step is to {best['change']} {best['element'].title()}, "
            f"which tells apart {best['gain']:.2f} times as many compositions; errors 30% smaller in all elements give "
            f"{gains['gain'][0]:.1f} times, and take the mixture's recovery under the paper's sampling from "
            f"{self.clusters['fraction'][1]:.2f} to {facts['fraction_with_better_errors']:.2f}."
        )

    def overview(self) -> Table:
        return shown(
            self.clusters, sampling="", method="", from_10="", above_15="", present_low="", present_high="", fraction=".2f",
            recovered="", recovered_low="", recovered_high="",
        )  # fmt: skip

    def page(self) -> "Page":
        from starkin.report.page import Page, Section

        clusters = "Clusters with 10 or more stars, and above 15; the ranges (68%) and the recovered ones are of those above 15."
        gains = "The factor by which each step multiplies the number of compositions that the survey tells apart."
        return Page(
            "Forecast",
            self.summary(),
            [Section("Clusters", clusters, table=self.overview()), Section("Gains", gains, table=self.gains)],
        )


def _errors(given: str | Mapping[str, float], lacking: tuple[str, ...]) -> dict[str, float]:
    if given in SPREAD_NAMES:
        elements = tuple(element for element in SPREADS if element not in lacking)
        return dict(zip(elements, spreads_of(elements, str(given)).tolist()))
    message = f"--errors must be like fe=0.02,mg=0.03 for 2 or more of {', '.join(SPREADS)}; or one of {', '.join(SPREAD_NAMES)}."
    try:
        pairs = (part.split("=") for part in given.split(",")) if isinstance(given, str) else given.items()
        errors = {name.strip().lower(): float(value) for name, value in pairs}
    except ValueError:
        raise InputError(message) from None
    require(len(errors) > 1 and all(name in SPREADS and 1e-4 <= value <= 1 for name, value in errors.items()), message)
    return errors


def _compositions(errors: dict[str, float]) -> float:
    """The log of the number of compositions that these errors tell apart: the information in a star's abundances."""
    giants = Giants.built_in()
    at, spreads = [2 + giants.elements.index(name) for name in errors], np.array(list(errors.values()))
    scaled = giants.model.covariances[:, at][:, :, at] / spreads / spreads[:, None]
    return float(giants.model.weights @ np.linalg.slogdet(np.eye(len(at)) + scaled)[1] / 2)


def _gains(errors: dict[str, float]) -> Table:
    typical = float(np.median(list(errors.values())))
    steps = [("all", "take 30% off the errors of", {name: value * _STEP for name, value in errors.items()})]
    for name in SPREADS:
        change = ("halve the error of", errors[name] / 2) if name in errors else ("add, at the median error,", typical)
        steps.append((name, change[0], errors | {name: change[1]}))
    rows = [(name, change, np.exp(_compositions(better) - _compositions(errors))) for name, change, better in steps]
    return Table(rows=rows[:1] + sorted(rows[1:], key=lambda row: -row[2]), names=("element", "change", "gain"))


def _parts(trial: Trial) -> list[Trial]:
    """A large mock is tagged in a few slices of metallicity, which are as crowded as the whole.

    Each slice takes whole clusters, by their centres, and stands for an equal share of the survey.
    """
    size = len(trial.points)
    if size <= _TAGGED:
        return [trial]
    population = trial.population
    centres = population.centres - population.centres.mean(axis=0)
    place = (centres @ np.linalg.eigh(centres.T @ centres)[1][:, -1])[population.cluster]
    order, half = np.argsort(place, kind="stable"), _TAGGED // _SLICES // 2
    middles = ((np.arange(_SLICES) + 0.5) / _SLICES * size).astype(int)
    return [
        trial.take(np.flatnonzero((place >= place[order[at - half]]) & (place <= place[order[at + half - 1]])))
        for at in middles
    ]


def _recovered(job: tuple[Trial, str]) -> Array:
    trial, method = job
    return trial.recovered(trial.by_dbscan(1) if method == "dbscan" else trial.by_mixture(1))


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

    `errors` are dex by element, or the name of one of the paper's sets. `volume` is in kpc³.
    """
    require(survey.lower() in PRESETS, f"There is no preset {survey!r}. Choose one of {', '.join(PRESETS)}.")
    size, spreads, lacking = PRESETS[survey.lower()]
    own = _errors(errors or spreads, lacking)
    design = Design(stars=size if stars is None else stars, volume=volume, slope=slope)
    require(1000 <= design.stars <= 10_000_000, "--stars must be between 1,000 and 10 million.")
    record = Record(
        "forecast",
        {"survey": survey, "stars": design.stars, "volume": volume, "errors": own, "slope": slope, "seed": seed},
    )
    record.findings.update(
        sampling_rate=design.sampling_rate, smallest_cluster_mass=10 * STAR_MASS / design.sampling_rate
    )
    rows, rng = [], np.random.default_rng(seed)
    with record.stage("forecast"):
        for sampling in "floor", "poisson":
            mock = replace(design, sampling=sampling)
            repeats = int(np.clip(4e6 // design.stars, 1, 30))
            counts = np.array(
                [
                    [(sizes >= 10).sum(), (sizes > LARGE).sum()]
                    for sizes in (draw_clusters(mock, rng)[0] for _ in range(repeats))
                ]
            )
            tens, large = counts.mean(axis=0)
            scatter, parts = max(counts[:, 1].std(), np.sqrt(large)), _parts(Trial.of(mock, own, seed))
            for method in "dbscan", "mixture":
                found = np.concatenate(map_threads(_recovered, [(part, method) for part in parts], workers))
                # The uncertainty of the fraction and that of the count, together.
                draws = rng.beta(found.sum() + 0.5, (~found).sum() + 0.5, 2000) * np.maximum(
                    rng.normal(large, scatter, 2000), 0
                )
                fraction = found.mean() if len(found) else 0.0
                numbers = (
                    tens,
                    large,
                    max(large - scatter, 0),
                    large + scatter,
                    fraction * large,
                    *np.quantile(draws, [0.16, 0.84]),
                )
                low, high = min(numbers[5], numbers[4]), max(numbers[6], numbers[4])
                rows.append((sampling, method, fraction, *(round(number) for number in (*numbers[:5], low, high))))
        better = _parts(Trial.of(design, {name: value * _STEP for name, value in own.items()}, seed))
        found = np.concatenate(map_threads(_recovered, [(part, "mixture") for part in better], workers))
    record.findings["fraction_with_better_errors"] = found.mean() if len(found) else 0.0
    record.ledger.note(
        "Centres are distinct and come from APOGEE DR12's giants, whose own errors make them easier to tell apart than real ones."
    )
    names = "sampling method fraction from_10 above_15 present_low present_high recovered recovered_low recovered_high"
    return Forecast(record, Table(rows=rows, names=names.split()), _gains(own))
