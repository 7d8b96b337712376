"""Plant objects in a user's own data, and measure how often they would be found."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from astropy.table import Table

from starkin.api.astrometry import open_astrometry
from starkin.api.results import Result, shown
from starkin.api.survey import Survey, element_list, read_survey
from starkin.astrometry.plan import Plan
from starkin.chemistry.planting import PLANTED_SHARE
from starkin.chemistry.tagging import tag_by_mixture
from starkin.core.arrays import Array
from starkin.core.errors import refuse_unused, require
from starkin.experiments.inject_sky import Plant, known_members, plant, recover
from starkin.experiments.inject_survey import found_in_survey
from starkin.io.bulk import BULK_NAME
from starkin.io.columns import Columns
from starkin.io.element_columns import element_columns
from starkin.io.glossary import annotated
from starkin.io.read import Source, as_list, is_folder, label
from starkin.io.spectra import Spectra
from starkin.report.experiments import chance_panel, series_label
from starkin.report.page import Page, Section
from starkin.runs.record import Record
from starkin.runs.threads import map_threads, workers_each

# Members, distances in kpc, and radii or widths in pc.
_CLUSTERS = (8, 12, 18, 27, 40, 60), (0.7, 1.5, 3, 6), (1.5, 3, 6)
_STREAMS = (30, 60, 120, 240), (8, 16), (30,)
_BIRTH_CLUSTERS = 5, 10, 20, 40, 80  # members
_SURVEY_TRIALS = 20
_LEVELS = 0.5, 0.9  # shares that are found, for which the summary gives a size,
_FEWEST_MISSES = 2  # if each size has trials enough for so many misses at that share


@dataclass(repr=False, eq=False)
class Injected(Result):
    """`trials` has a row for each planted object, and `completeness` one for each kind of them."""

    completeness: Table
    trials: Table

    def _outcome(self) -> str:
        curve = _shares(self.trials, ["members"])
        parts = ", ".join(_size_for(curve, level) for level in _LEVELS)
        return f"Of {len(self.trials):,} planted objects, {self.trials['found'].sum():,} were found: {parts}."

    def overview(self) -> Table:
        curve = _shares(self.trials, ["members"])
        return shown(curve, members="", trials="", chance=".2f", chance_low=".2f", chance_high=".2f")

    def page(self) -> Page:
        trials = self.trials
        panels = [chance_panel({"all trials": _shares(trials, ["members"])})]
        for name in _varied(trials)[1:]:
            values = np.unique(trials[name]).tolist()
            curves = {series_label(name, one): _shares(trials[trials[name] == one], ["members"]) for one in values}
            panels += [chance_panel(curves)] if len(values) > 1 else []
        text = "Bars are 68% intervals, from the number of trials."
        return Page("Planted objects", self.summary(), [Section("Completeness", text, panels, self.completeness)])


def _varied(trials: Table) -> list[str]:
    """The columns that say what was planted."""
    return list(trials.colnames[: trials.colnames.index("found")])


def _shares(trials: Table, keys: list[str]) -> Table:
    """For each value of the keys, the share p of its n trials that were found, with Wilson's interval at one sigma:

    (p + 1 / 2n ± √(p (1 - p) / n + 1 / 4n²)) / (1 + 1 / n)
    """
    grouped = trials[*keys, "found"].group_by(keys).groups
    table, counts = grouped.keys, np.diff(grouped.indices)
    chance = np.add.reduceat(np.asarray(grouped.parent_table["found"], int), grouped.indices[:-1]) / counts
    middle = chance + 1 / (2 * counts)
    half_width = np.sqrt(chance * (1 - chance) / counts + 1 / (4 * counts**2))
    table["trials"], table["chance"] = counts, chance
    table["chance_low"] = ((middle - half_width) / (1 + 1 / counts)).round(3)
    table["chance_high"] = ((middle + half_width) / (1 + 1 / counts)).round(3)
    return annotated(table)


def _size_for(curve: Table, level: float) -> str:
    """The number of members at which this share is found, in words."""
    members, chance = np.asarray(curve["members"]), np.maximum.accumulate(curve["chance"])
    if curve["trials"].min() * (1 - level) < _FEWEST_MISSES - 1e-9:
        return f"too few trials to say where {level:.0%} are"
    if chance[0] >= level:
        return f"{level:.0%} at {members[0]} members or fewer"
    if chance[-1] < level:
        return f"under {level:.0%} even at {members[-1]} members"
    return f"{level:.0%} at {np.exp(np.interp(level, chance, np.log(members))):.0f} members"


def _in_sky(sources: list[Source], record: Record, workers: int | None, work: str | os.PathLike[str] | None) -> Table:
    settings = record.settings
    method, seed = settings["method"] or "likelihood", settings["seed"]
    require(method in ("likelihood", "kmeans"), "Astrometry takes --method likelihood or kmeans.")
    plan = Plan(method, settings["shape"] == "stream", seed)
    with open_astrometry(sources, record, plan, workers, work=work) as astrometry:
        sky = astrometry.executor.skies[0]
    usual = _STREAMS if settings["shape"] == "stream" else _CLUSTERS
    grid = product(*(settings[name] or values for name, values in zip(("members", "distances", "radii"), usual)))
    plants = [Plant(int(members), kpc, pc, settings["shape"], settings["photometry"]) for members, kpc, pc in grid]
    plants *= settings["trials"] or 5
    record.ledger.note(f"Planted objects are found if their expected_false is at most {settings['fdr']}.")

    def trial(index: int) -> float:
        return recover(plant(sky, plants[index], np.random.default_rng([seed, index]), taken), len(sky), plan)[0]

    with record.stage("inject"):
        taken = known_members(sky, workers)
        false = np.array(map_threads(trial, range(len(plants)), workers, "Planting"))
    table = Table(
        rows=[(one.members, one.kpc, one.radius_pc) for one in plants], names=("members", "distance_kpc", "radius_pc")
    )
    table["found"], table["expected_false"] = false <= settings["fdr"], false
    return table


def _in_survey(columns: Columns | Spectra, record: Record, workers: int | None) -> Table:
    settings, survey = record.settings, Survey.of(columns, record, workers)
    require(settings["method"] in (None, "mixture", "dbscan"), "Abundances take --method mixture or dbscan.")
    refuse_unused("--method mixture", kinematics=settings["kinematics"] and settings["method"] == "dbscan")
    learned, tagging = survey.learn(record, settings["calibrators"], workers)
    sizes = np.tile(np.array(settings["members"] or _BIRTH_CLUSTERS, int), settings["trials"] or _SURVEY_TRIALS)
    record.ledger.note("Planted siblings scatter as the fit takes real ones to, about a centre like a real star's.")
    batch = np.cumsum(sizes) // max(int(PLANTED_SHARE * len(survey.stars)), sizes.max())
    batches = np.unique(batch).tolist()
    inner = workers_each(workers, len(batches))
    with record.stage("inject"):
        own = None if settings["method"] == "dbscan" else tagging or tag_by_mixture(learned, settings["seed"], workers)

        def trial(index: int) -> tuple[Array, Array]:
            rng = np.random.default_rng([settings["seed"], index])
            return found_in_survey(learned, own, sizes[batch == index], settings["fdr"], rng, inner)

        found, detected = np.concatenate(map_threads(trial, batches, workers, "Planting"), axis=1)
    return Table({"members": sizes, "found": found, "detected": detected})


def _is_survey(sources: list[Source], settings: dict[str, Any]) -> bool:
    if len(sources) != 1 or is_folder(sources[0]) or BULK_NAME.search(label(sources[0])):
        return False
    if settings["method"]:
        return settings["method"] not in ("likelihood", "kmeans")
    columns = Columns.read(sources[0], settings["column"], glance=True)
    flux = columns.find("flux")
    return len(element_columns(columns)) > 1 or bool(flux and columns.table[flux].ndim == 2)


def inject(
    inputs: Source | Sequence[Source],
    *,
    method: str | None = None,
    members: Sequence[int] | None = None,
    distances: Sequence[float] | None = None,
    radii: Sequence[float] | None = None,
    shape: str = "plummer",
    photometry: bool = True,
    trials: int | None = None,
    elements: str | Sequence[str] | None = None,
    calibrators: Source | None = None,
    all_stars: bool = False,
    kinematics: bool = False,
    region: str | Sequence[float] | None = None,
    release: str | None = None,
    fdr: float = 0.05,
    column: Mapping[str, str] | None = None,
    where: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    work: str | os.PathLike[str] | None = None,
) -> Injected:
    """The chance that `search` or `tag` finds an object in these data, by its number of `members`. Writes nothing.

    A table with abundances is taken as a survey, unless `method` is one of a search. In astrometry, clusters of each
    of `distances` (kpc) and half-number `radii` (pc) are planted one at a time, `trials` times each. The `shape`
    "stream" plants streams of those widths. Members lie on one sequence in colour and magnitude; without `photometry`
    they are as faint as field stars and have no colours. `work` reuses the partitions of a large search.
    """
    numbers = [*(members or [9]), *(distances or []), *(radii or []), 1 if trials is None else trials]
    require(
        all(0 < number <= 1e5 for number in numbers),
        "Members, distances, radii and trials must be above 0, and at most 100,000.",
    )
    settings: dict[str, Any] = {
        "method": method,
        "members": members,
        "distances": distances,
        "radii": radii,
        "shape": shape,
        "release": release,
        "photometry": photometry,
        "trials": trials,
    }
    settings |= {
        "elements": element_list(elements),
        "calibrators": calibrators,
        "all_stars": all_stars,
        "kinematics": kinematics,
        "region": region,
        "fdr": fdr,
    }
    record, sources = (
        Record("inject", settings | {"column": dict(column or {}), "where": where, "seed": seed}),
        as_list(inputs),
    )
    if _is_survey(sources, record.settings):
        for_sky = {"shape": shape != "plummer", "no_photometry": not photometry, "region": region is not None}
        refuse_unused("astrometry", distances=distances, radii=radii, work=work, **for_sky)
        table = _in_survey(read_survey(sources[0], record), record, workers)
    else:
        refuse_unused(
            "abundances",
            elements=elements,
            calibrators=calibrators is not None,
            all_stars=all_stars,
            kinematics=kinematics,
        )
        table = _in_sky(sources, record, workers, work)
    return Injected(record, _shares(table, _varied(table)), annotated(table))
