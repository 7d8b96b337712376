"""Both papers' figures and numbers, with ours beside theirs."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.api.results import Result, shown
from starkin.experiments.gokcen import run_seeding, simulated_sky
from starkin.experiments.price_jones import FIVE, PAPER_STARS, SPACES, Case, run_case, run_grid, run_open_clusters
from starkin.io.columns import Columns
from starkin.io.read import Source, as_list
from starkin.mocks.survey import SPREAD_NAMES, Design, draw_clusters
from starkin.report.gokcen import gokcen_sections
from starkin.report.page import Page, Section
from starkin.report.price_jones import price_jones_sections
from starkin.report.seeding import seeding_table
from starkin.runs.cache import cache_folder, code_key, key_of, remembered
from starkin.runs.record import Record
from starkin.runs.threads import with_progress

log = logging.getLogger("starkin")
# Stars, and the published count of clusters with 10 members (Price-Jones & Bovy 2019, section 5.2).
_SURVEYS = {
    "the mock": (50_000, 535),
    "APOGEE": (200_000, 1700),
    "GALAH": (1_000_000, 14_000),
    "Milky Way Mapper": (4_000_000, 54_000),
}
_RECOVERY = {
    "conservative": "low",
    "optimistic": "above 0.3",
    "theoretical": "above 0.3",
    "components": "about 0.1",
    "unmodified": "0",
}


@dataclass(repr=False, eq=False)
class Reproduction(Result):
    """`comparison` has a row for each published number."""

    comparison: Table
    _results: dict[str, Any] = field(default_factory=dict)  # a run that was loaded has none, and so no figures

    def _outcome(self) -> str:
        settings = self.record.settings
        size = "the papers' sizes" if settings["full"] else "reduced sizes (--full has the papers')"
        return (
            f"{len(self.comparison)} published figures beside ours, at "
            f"{size}. The seeding ran on {self._results['sky']}."
        )

    def __repr__(self) -> str:
        return "\n".join([*self.overview().pformat(max_lines=-1, max_width=-1), self.summary()])

    def overview(self) -> Table:
        return shown(self.comparison, quantity="", published="", ours=".6g", scatter=".3g", default_tagger=".2f")

    def page(self) -> Page:
        numbers = Section(
            "The published numbers", "Scatter is over repeats, where there are any.", table=self.overview()
        )
        figures = [*price_jones_sections(self._results), *gokcen_sections(self._results)] if self._results else []
        return Page("Reproduction", self.summary(), [numbers, *figures])


@dataclass(frozen=True)
class _Effort:
    """The sizes of the mocks, and the steps of the sweeps."""

    abundance_stars: int  # in the sweeps over the mock's design
    component_stars: int  # in the sweeps over noise
    unmodified_stars: int  # whose whole spectra are compared
    repeats: dict[str, int]  # further seeds, for each chemical space
    slopes: tuple[float, ...]  # of the clusters' mass function
    volumes: tuple[float, ...]  # kpc³
    noises: tuple[float, ...]  # as shares of the continuum


_FULL = _Effort(
    abundance_stars=PAPER_STARS,
    component_stars=PAPER_STARS,
    unmodified_stars=PAPER_STARS,
    repeats=dict.fromkeys(SPACES, 60) | {"unmodified": 2},
    slopes=(0, 0.5, 1, 1.5, 1.8, 2.1, 2.35, 2.6),
    volumes=(30, 60, 100, 200, 300, 600, 1000),
    noises=(0.01, 0.005, 0.002, 0.001, 0),
)
_QUICK = _Effort(
    abundance_stars=20_000,
    component_stars=6000,
    unmodified_stars=4000,
    repeats=dict.fromkeys(SPREAD_NAMES, 2),
    slopes=(0, 1, 2.1, 2.6),
    volumes=(30, 100, 300, 1000),
    noises=(0.01, 0.003, 0),
)


def _cases(full: bool, seed: int) -> dict[str, list[Case]]:
    effort = _FULL if full else _QUICK
    sizes = dict.fromkeys(SPACES, PAPER_STARS) | {"unmodified": effort.unmodified_stars}
    main = [Case(space, size, seed, mixture=space != "unmodified") for space, size in sizes.items()]
    repeats = [replace(case, seed=seed + 1 + at) for case in main for at in range(effort.repeats.get(case.space, 0))]
    abundances = Case("optimistic", effort.abundance_stars, seed)
    spectra = Case("components", effort.component_stars, seed)
    return {
        "main": main,
        "repeats": repeats,
        "slope": [replace(abundances, slope=slope) for slope in effort.slopes],
        "volume": [replace(abundances, volume=volume) for volume in effort.volumes],
        "five": [Case("optimistic", PAPER_STARS, seed, elements=FIVE)],
        "noise": [replace(spectra, noise=noise) for noise in effort.noises],
        "same": [replace(spectra, noise=noise, same_photosphere=True) for noise in (spectra.noise, 0)],
    }


def _comparison(results: dict[str, Any], seed: int) -> Table:
    rows: list[tuple[str, str, float, float, float]] = []

    def add(quantity: str, published: object, ours: Any, default: Any = np.nan) -> None:
        scatter = float(np.std(ours, ddof=1)) if np.size(ours) > 1 else np.nan
        ours = float(np.mean(ours))
        rows.append((quantity, str(published), round(ours, 0 if ours > 100 else 3), scatter, float(np.mean(default))))

    def recovery(quantity: str, published: str, runs: list[dict[str, Any]]) -> None:
        add(
            f"Recovery, {quantity}",
            published,
            [run["fraction"] for run in runs],
            [(run["mixture"] or {}).get("fraction", np.nan) for run in runs],
        )

    rng = np.random.default_rng(seed)
    for name, (stars, published) in _SURVEYS.items():
        draws = [draw_clusters(Design(stars=stars), rng)[0] for _ in range(max(500_000 // stars, 3))]
        if stars == PAPER_STARS:
            add("Clusters in the mock", 15_000, list(map(len, draws)))
        for least in 10, 15:
            add(f"Clusters of {least} or more, {name}", published, [(sizes >= least).sum() for sizes in draws])
    for space, published in _RECOVERY.items():
        runs = [run for case, run in results["main"] + results["repeats"] if case.space == space]
        recovery(space, published, runs)
        if space != "unmodified":
            add(
                f"Best epsilon, {space}",
                0.12 if space == "components" else "0.1 to 0.2",
                [run["epsilon"] for run in runs],
            )
    recovery("components without noise", "about 0.5", [results["noise"][-1][1]])
    recovery("the same, equal photospheres", "1", [results["same"][-1][1]])
    recovery("five elements", "lower", [results["five"][0][1]])
    table = seeding_table(results["seeding"]["chunks"])
    for row, chunks, share, stars in zip(table, (30_264, 2375), (8.44, 26.0), (1_971_745, 354_557)):
        add(f"Chunks, {row['region']} (theirs: all sky)", chunks, row["chunks"])
        add(f"Per cent seeded, {row['region']}", share, row["per cent"])
        add(f"Seed stars, {row['region']} (theirs: all sky)", stars, row["seed stars"])
    verdicts = results["seeding"]["verdicts"]
    add("Share of verdicts changed, 15 to 25 bins", "little", (verdicts != verdicts[:, [5]]).mean(axis=0))
    return Table(rows=rows, names=("quantity", "published", "ours", "scatter", "default_tagger"))


def reproduce(
    *,
    full: bool = False,
    gaia: Source | Sequence[Source] = (),
    occam: Source | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> Reproduction:
    """Run both papers' experiments. `full` uses their sizes, and keeps each step in the cache so that it can resume.

    `gaia` replaces the simulated sky. `occam` is a table of open clusters' members and abundances to put in the mock.
    """
    sources, record = as_list(gaia), Record("reproduce", {"full": full, "gaia": gaia, "occam": occam, "seed": seed})
    record.add_inputs(sources + [occam] * (occam is not None))
    if occam is not None:
        Columns.read(occam).need("true_group")

    def step(function: Callable[..., Any], *arguments: Any) -> Any:
        place = cache_folder() / "reproduce" / key_of(code_key(), function.__name__, arguments)
        make = partial(function, *arguments, workers)
        return remembered(place, make) if full else make()

    cases, results = _cases(full, seed), dict[str, Any]()
    with record.stage("Gökçen et al."):
        results["sky"] = "your Gaia data" if sources else "a simulated sky"
        results["seeding"] = run_seeding(
            sources or simulated_sky(30_000_000 if full else 3_000_000, seed), seed, workers
        )
    with record.stage("Price-Jones & Bovy"):
        results["occam"] = None if occam is None else run_open_clusters(cases["main"][1], occam, workers)
        jobs = [(name, case) for name, own in cases.items() for case in own]
        for name, case in with_progress(jobs, len(jobs), "Tagging mocks"):
            results.setdefault(name, []).append((case, step(run_case, case, name == "main")))
        results["grid"] = step(run_grid, cases["main"][2])
        comparison = _comparison(results, seed)
    record.ledger.note(
        "Mocks follow the paper: centres are drawn with replacement from 3,545, and sizes are rounded down."
    )
    return Reproduction(record, comparison, results)
