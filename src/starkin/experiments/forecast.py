"""How many birth clusters a planned survey would hold and recover."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from astropy.table import Table

from starkin.api.results import Result, shown
from starkin.chemistry.calibration import OVER_QUOTED, SHARED_DEX, shipped
from starkin.chemistry.dbscan import LARGE
from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.experiments.precision import BETTER, gains_of
from starkin.experiments.recovery import Errors
from starkin.experiments.stand_in import DRAWS, recovered_shares
from starkin.io.glossary import annotated
from starkin.io.surveys import apogee_dr17
from starkin.mocks.survey import SPREAD_NAMES, SPREADS, STAR_MASS, Design, draw_clusters, spreads_of
from starkin.report.experiments import clusters_panel, gains_panel
from starkin.report.page import Page, Section
from starkin.runs.record import Record
from starkin.runs.threads import map_threads


class Preset(NamedTuple):
    stars: int
    spreads: str  # one of the paper's sets of errors
    lacking: tuple[str, ...] = ()  # of the paper's elements


# As in section 5.2 of Price-Jones & Bovy 2019, who keep one volume for all.
PRESETS = {
    "apogee": Preset(200_000, "optimistic"),
    "galah": Preset(1_000_000, "conservative", lacking=("n", "s")),
    "mwm": Preset(4_000_000, "conservative"),
}
_SAMPLINGS = ("floor", "poisson")  # the paper's, and a real survey's
_METHODS = ("dbscan", "mixture")
_STARS = (1000, 10_000_000)  # at least and at most
_ERRORS_DEX = (1e-4, 1.0)  # likewise
_COUNTED_MEMBERS = 10  # the paper counts the clusters that have so many
_COUNTED_STARS = 4_000_000  # clusters are counted in mocks that hold so many stars together,
_MOST_MOCKS = 30  # or in this many
_INTERVAL = (0.16, 0.84)  # quantiles


@dataclass(repr=False, eq=False)
class Forecast(Result):
    """`clusters` has a row for each kind of sampling and each method; `gains` one for each way to do better."""

    clusters: Table
    gains: Table

    def _outcome(self) -> str:
        facts = self.record.findings
        is_in_all = self.gains["element"] == "all"
        in_one = self.gains[~is_in_all]
        best = in_one[np.argmax(in_one["gain"])]
        by_mixture = self.clusters[(self.clusters["sampling"] == "floor") & (self.clusters["method"] == "mixture")]
        return (
            f"The sampling rate is {facts['sampling_rate']:.2g}, so a cluster of "
            f"{facts['smallest_cluster_mass']:,.0f} solar masses gives {_COUNTED_MEMBERS} stars on average. "
            f"The best single step is to {best['change']} {best['element'].title()}, which tells apart "
            f"{best['gain']:.2f} times as many compositions; errors {1 - BETTER:.0%} smaller in all elements give "
            f"{self.gains['gain'][is_in_all][0]:.1f} times, and take the mixture's recovery under the paper's "
            f"sampling from {by_mixture['fraction'][0]:.2f} to {facts['fraction_with_better_errors']:.2f}."
        )

    def overview(self) -> Table:
        formats = {
            "sampling": "", "method": "", "from_10": "", "above_15": "", "present_low": "", "present_high": "",
            "fraction": ".2f", "recovered": "", "recovered_low": "", "recovered_high": "",
        }  # fmt: skip
        return shown(self.clusters, **formats)

    def page(self) -> Page:
        clusters = (
            "Clusters with 10 or more stars, and above 15; the ranges (68%) and the recovered ones are "
            "of those above 15."
        )
        gains = "The factor by which each step multiplies the number of compositions that the survey tells apart."
        sections = [
            Section("Clusters", clusters, [clusters_panel(self.clusters)], self.overview()),
            Section("Gains", gains, [gains_panel(self.gains)], self.gains),
        ]
        return Page("Forecast", self.summary(), sections)


def _quoted_errors(given: str | Mapping[str, float], lacking: tuple[str, ...]) -> dict[str, float]:
    """In dex for each element, from the name of one of the paper's sets, or as the user lists them."""
    if given in SPREAD_NAMES:
        elements = tuple(element for element in SPREADS if element not in lacking)
        return dict(zip(elements, spreads_of(elements, str(given)).tolist()))
    message = (
        f"--errors must be like fe=0.02,mg=0.03 for 2 or more of {', '.join(SPREADS)}; "
        f"or one of {', '.join(SPREAD_NAMES)}."
    )
    try:
        pairs = (part.split("=") for part in given.split(",")) if isinstance(given, str) else given.items()
        errors = {name.strip().lower(): float(value) for name, value in pairs}
    except ValueError:
        raise InputError(message) from None
    least, most = _ERRORS_DEX
    require(len(errors) > 1 and all(name in SPREADS and least <= dex <= most for name, dex in errors.items()), message)
    return errors


def _real_errors(survey: str) -> Errors:
    """Those of real siblings: APOGEE's calibration, which serves its successor too, or else the cautious rule."""
    quoted = _quoted_errors(PRESETS[survey].spreads, PRESETS[survey].lacking)
    if survey == "galah":
        return Errors({name: OVER_QUOTED * value for name, value in quoted.items()}, {"fe": SHARED_DEX})
    calibration = shipped()[apogee_dr17.SURVEY.title]
    return Errors({name: calibration.own[name] for name in quoted}, calibration.shared, calibration.freedom)


@dataclass(frozen=True)
class _Census:
    """The clusters of several mocks of one design."""

    design: Design
    counted: Array  # for each mock, those with _COUNTED_MEMBERS or more,
    large: Array  # and those above 15
    large_sizes: Array  # of all mocks together

    @classmethod
    def of(cls, design: Design, rng: np.random.Generator) -> _Census:
        count = int(np.clip(_COUNTED_STARS // design.stars, 1, _MOST_MOCKS))
        mocks = [draw_clusters(design, rng)[0] for _ in range(count)]
        counted = np.array([(sizes >= _COUNTED_MEMBERS).sum() for sizes in mocks])
        large = [sizes[sizes > LARGE] for sizes in mocks]
        return cls(design, counted, np.array([len(sizes) for sizes in large]), np.concatenate(large))

    def row(self, method: str, shares: Array, rng: np.random.Generator) -> dict[str, Any]:
        """Of the table `clusters`, given draws of the share of the large ones that this method recovers."""
        scatter = max(self.large.std(), np.sqrt(self.large.mean()))  # Poisson's at least
        present = np.maximum(rng.normal(self.large.mean(), scatter, DRAWS), 0)
        counts = {"from_10": self.counted.mean(), "above_15": self.large.mean()}
        counts["present_low"], counts["present_high"] = np.quantile(present, _INTERVAL)
        counts["recovered"] = np.median(shares * present)
        counts["recovered_low"], counts["recovered_high"] = np.quantile(shares * present, _INTERVAL)
        row = {"sampling": self.design.sampling, "method": method, "fraction": np.median(shares)}
        return row | {name: round(count) for name, count in counts.items()}


def _clusters(design: Design, errors: Errors, seed: int, workers: int | None) -> tuple[Table, float]:
    """That table, and the share that the mixture would recover under the paper's sampling with better errors."""
    rng = np.random.default_rng(seed)
    censuses = {sampling: _Census.of(replace(design, sampling=sampling), rng) for sampling in _SAMPLINGS}
    jobs = [(census, method, errors) for census in censuses.values() for method in _METHODS]
    with_better_errors = censuses["floor"], "mixture", errors.scaled(BETTER)

    def tag(job: tuple[_Census, str, Errors]) -> Array:
        census, method, own_errors = job
        return recovered_shares(census.design, census.large_sizes, own_errors, method, seed)

    *shares, better_shares = map_threads(tag, [*jobs, with_better_errors], workers, "Tagging mocks")
    rows = [census.row(method, own, rng) for (census, method, _), own in zip(jobs, shares)]
    return Table(rows), float(np.median(better_shares))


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
    """Count the birth clusters in mocks of a planned survey, and tag them by both methods. Writes no results.

    Parameters
    ----------
    survey : {"apogee", "galah", "mwm"}, default "apogee"
        The preset that gives the number of stars, the elements and their errors.
    stars : int, optional
        From 1,000 to 10 million. By default the preset's: 200,000, a million or four million.
    volume : float, default 300
        In kpc³, of the annulus about the Sun's orbit that the survey samples.
    errors : str or mapping of str to float, optional
        Gaussian errors in dex for two elements or more, as {"fe": 0.02, "mg": 0.03} or "fe=0.02,mg=0.03"; or one of the
        sets of Price-Jones & Bovy 2019: "conservative", "optimistic" or "theoretical". By default siblings scatter as
        real ones do.
    slope : float, default 2.1
        The α of the clusters' mass function, dN/dM ∝ M^-α.
    seed : int, default 0
        For the random numbers.
    workers : int, optional
        Cores to use; all by default.

    Returns
    -------
    Forecast
        With the tables `clusters` and `gains`.
    """
    name = survey.lower()
    require(name in PRESETS, f"There is no preset {survey!r}. Choose one of {', '.join(PRESETS)}.")
    preset = PRESETS[name]
    scatter = Errors(_quoted_errors(errors, preset.lacking)) if errors else _real_errors(name)
    design = Design(stars=preset.stars if stars is None else stars, volume=volume, slope=slope)
    require(_STARS[0] <= design.stars <= _STARS[1], "--stars must be between 1,000 and 10 million.")
    settings = {"survey": survey, "stars": design.stars, "volume": volume, "errors": scatter.own, "slope": slope}
    record = Record("forecast", settings | {"seed": seed})
    with record.stage("forecast"):
        clusters, better_fraction = _clusters(design, scatter, seed, workers)
    record.findings.update(
        sampling_rate=design.sampling_rate,
        smallest_cluster_mass=_COUNTED_MEMBERS * STAR_MASS / design.sampling_rate,
        shared_scatter=scatter.shared.get("fe", 0),
        fraction_with_better_errors=better_fraction,
    )
    record.ledger.note(
        "Centres are distinct and come from APOGEE DR12's giants, whose own errors make them easier to tell apart "
        "than real ones."
    )
    return Forecast(record, annotated(clusters), annotated(gains_of(scatter)))
