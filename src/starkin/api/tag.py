"""Find birth clusters in a survey's abundances or spectra."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Table, hstack

from starkin.api.results import Result, about, catalogues_for, plural, shown, with_names
from starkin.api.survey import Survey, element_list, read_survey
from starkin.chemistry.actions import columns_of
from starkin.chemistry.checks import known_names, shared_instruments
from starkin.chemistry.dbscan import LARGE, MIN_SAMPLES, Grouper, point_grouper
from starkin.chemistry.held_out import check_held_out
from starkin.chemistry.limits import FOUND_SHARE, exclusion
from starkin.chemistry.listing import Listing, with_populations
from starkin.chemistry.orbits import spread_of
from starkin.chemistry.pixel_distances import pixel_grouper
from starkin.chemistry.prepare import choose_elements, named, note_left_out
from starkin.chemistry.scores import members_of, silhouettes
from starkin.chemistry.space import Field, Space, fill_missing
from starkin.chemistry.spectral_space import MASKS, PAPER_COMPONENTS, Reader, Reduced, paper_space
from starkin.chemistry.tagging import Tagging, tag_by_dbscan, tag_by_mixture
from starkin.core.arrays import Array
from starkin.core.discovery import count_listed, significance_columns
from starkin.core.errors import refuse_unused, require
from starkin.io.abundances import Abundances, read_abundances, read_photospheres
from starkin.io.catalogues import read_catalogues
from starkin.io.columns import Columns
from starkin.io.elements import ELEMENTS
from starkin.io.glossary import annotated
from starkin.io.read import Source
from starkin.io.spectra import Spectra
from starkin.io.write import input_rows
from starkin.report.groups import groups_page, survival_curve
from starkin.report.page import Page
from starkin.report.survey_sample import sample_of_survey, sample_of_table
from starkin.runs.record import Record

log = logging.getLogger("starkin")
_MOST_EPSILON = 100  # median distances between stars; every star is in one group long before


@dataclass(repr=False, eq=False)
class Tagged(Result):
    """The tables of a tagging. docs/reference.md lists their columns."""

    groups: Table
    members: Table
    dropped: Table
    # A run that was loaded has none of these.
    _inputs: Sequence[Columns] = ()
    _stars: Any = None
    _reduced: Reduced | None = None

    def _plotted_without_input(self) -> Table:
        return sample_of_table(_to_be_drawn(self.members), self.members, self.record.settings["column"])

    def _outcome(self) -> str:
        groups, settings = self.groups, self.record.settings
        among = f"among {len(self._stars):,} stars"
        if settings["method"] == "dbscan":
            real = count_listed(np.log(groups["expected_false"] + 1e-300), settings["fdr"])
            return (
                f"{plural(len(groups), 'group')} {among}, "
                f"{(groups['n_members'] > LARGE).sum():,} of them above {LARGE} "
                f"members. {f'The first {real:,}' if real else 'None'} would "
                f"pass a false discovery rate of {settings['fdr']}."
            )
        if not len(groups):
            return (
                f"The data support no group {among}: chance explains the strongest, "
                f"at a false discovery rate of {settings['fdr']}.{self._limit()}"
            )
        new = groups["expected_false"][groups["known_name"] == ""]
        false = min(new.max(initial=0), len(new))
        text = (
            f"{plural(len(groups), 'group')} {among}, {len(new):,} of them in no "
            f"catalogue given; {about(false)} of those would be chance."
        )
        if populations := int((groups["kind"] == "population").sum()):
            text += f" Of the groups, {populations:,} {'is a population' if populations == 1 else 'are populations'}."
        if marginal := int(groups["marginal"].sum()):
            text += f" Near the threshold, and marked as marginal: {marginal:,}."
        text += self._limit()
        if checked := int(np.isfinite(groups["held_out_chance"]).sum()):
            passed = (groups["held_out_chance"] <= 0.05).sum()
            text += (
                f" Held-out elements confirm {passed:,} of {checked:,} "
                f"checked, where chance gives {about(checked / 20)}."
            )
        return text

    def _limit(self) -> str:
        """What the lack of any birth cluster rules out."""
        size = self.record.findings.get("excluded_size")
        if not size:
            return ""
        if size["stars"] is None:
            return " These data rule out no birth cluster: even the largest could be missed."
        interval = f"{size['low']:,} to {size['high']:,}" if size["high"] else f"{size['low']:,} or more"
        return (
            f" These data rule out a birth cluster with {size['stars']:,} sampled stars (68% interval: {interval}), "
            f"since the search detects {FOUND_SHARE:.0%} of those that are planted."
        )

    def overview(self) -> Table:
        table = shown(
            self.groups, kind="", n_members="", fe_h=".2f", significance=".1f", expected_false=".2g", marginal="",
            held_out_chance=".3f", silhouette=".2f", shared="", group_id="",
        )  # fmt: skip
        return with_names(table, self.groups, "group")

    def page(self) -> Page:
        return groups_page(self.summary(), self.groups, self.overview(), self.plotted, self.record, self._reduced)


def _to_be_drawn(members: Table) -> Table:
    role = np.full(len(members), "member")
    return Table({"set": members["group_id"], "role": role, **{name: members[name] for name in ("row", "probability")}})


def _paper_abundances(columns: Columns, record: Record) -> Abundances:
    ledger, stars = record.ledger, read_abundances(columns, record.ledger, where=record.settings["where"])
    elements = choose_elements(stars, record.settings["elements"], 0.8, columns.label)
    note_left_out(stars, elements, record.settings["elements"], ledger)
    stars = stars.only(elements)
    stars = stars.take(
        ledger.keep(np.ones(len(stars), bool), np.all(np.isfinite(stars.values), axis=1), "lacking an element")
    )
    choose_elements(stars, stars.elements, 0, columns.label)
    ledger.note(f"The fit used {named(stars.elements)}.")
    record.findings["elements"] = stars.elements
    return stars


def _paper_spectra(spectra: Spectra, record: Record, workers: int | None) -> tuple[Reduced, Array | None]:
    settings, ledger, columns = record.settings, record.ledger, spectra.columns
    stars, iron = (
        read_photospheres(columns, ledger, where=settings["where"]),
        columns.numbers("fe_h", "m_h", valid=(-9, 9)),
    )
    if settings["fit_metallicity"]:
        columns.need(columns.find("m_h") or "fe_h")
        stars = stars.take(ledger.keep(np.ones(len(stars), bool), np.isfinite(iron[stars.row]), "without [Fe/H]"))
    reader = Reader(spectra, stars, ledger, workers)
    metallicity = iron[reader.stars.row] if settings["fit_metallicity"] else None
    return paper_space(reader, settings["masks"], metallicity, settings["components"], settings["seed"])


def _by_dbscan(
    survey: Columns | Spectra, record: Record, workers: int | None
) -> tuple[Abundances, Reduced | None, Tagging]:
    settings, reduced, residuals = record.settings, None, None
    with record.stage("prepare"):
        if isinstance(survey, Columns):
            stars = _paper_abundances(survey, record)
        else:
            reduced, residuals = _paper_spectra(survey, record, workers)
            stars = reduced.stars
    log.info(record.ledger.summary())

    def grouper_of(points: Array) -> Grouper:
        if residuals is None or reduced is None:
            return point_grouper(points, settings["min_samples"], workers)
        moved = (points - stars.values).astype(np.float32) @ reduced.components.vectors
        return pixel_grouper(np.add(moved, residuals, out=moved), settings["min_samples"], workers)

    with record.stage("tag"):
        tagging, sweep = tag_by_dbscan(stars.values, grouper_of, settings["epsilon"], settings["seed"])
    record.findings["epsilon"] = {
        "fraction": sweep.best, "median_distance": sweep.median_distance,
        "tried": sweep.epsilons.tolist(), "large_groups": sweep.large_groups.tolist(),
    }  # fmt: skip
    record.ledger.note(
        f"Epsilon was {sweep.best:.3f} of the median distance between stars, {sweep.median_distance:.3g}."
    )
    return stars, reduced, tagging


def _orbit_columns(space: Space, field: Field, sets: list[Array]) -> dict[str, Array]:
    """Each group's actions or energy, and its spread in them."""
    assert space.orbits and field.joint
    orbits, log_field = space.orbits, space.orbits.log_field(space.values, field.joint)
    spreads = np.array([spread_of(orbits.take(stars), log_field[stars]) for stars in sets]).reshape(-1, 2)
    return columns_of(orbits.means_of(sets)) | dict(zip(("orbit_spread_km_s", "orbit_spread_error_km_s"), spreads.T))


def _by_mixture(
    survey: Survey, record: Record, calibrators: Source | None, workers: int | None
) -> tuple[Tagging, Listing, dict[str, Array]]:
    """The clusters against chance, the list, and the columns that only this method gives."""
    settings = record.settings
    learned, tagging = survey.learn(record, calibrators, workers)
    with record.stage("tag"):
        tagging = (tagging or tag_by_mixture(learned, settings["seed"], workers)).listed(settings["fdr"])
    with record.stage("populations"):
        listing = (
            Listing.of(tagging)
            if survey.reduced
            else with_populations(learned.space, survey.elements, tagging, settings["fdr"])
        )
    if listing.are_populations.all():
        with record.stage("limit"):
            limit = exclusion(learned, tagging, settings["fdr"], workers)._asdict()
        record.findings["excluded_size"] = {
            name: round(size) if np.isfinite(size) else None for name, size in limit.items()
        }

    scatter = chance = np.empty(0)
    if len(listing.groups.evidence):
        with record.stage("check"):
            rng = np.random.default_rng(settings["seed"])
            scatter, chance, held = check_held_out(listing.groups, learned, survey.whole, survey.fitted, rng, workers)
        record.findings["held_out"] = names = [element for element, out in zip(survey.stars.elements, held) if out]
        record.ledger.note(
            f"Groups were checked on {named(names)}." if names else "There are too few elements to hold any out."
        )
    columns = {"marginal": listing.are_marginal(settings["fdr"])}
    for name, values in ("held_out_scatter", scatter), ("held_out_chance", chance):
        columns[name] = np.where(listing.are_populations, np.nan, values)
    if learned.space.orbits:
        columns |= _orbit_columns(learned.space, learned.field, members_of(listing.groups.labels(len(learned.space))))
    return tagging, listing, columns


def tag(
    input: Source,
    *,
    method: str = "mixture",
    elements: str | Sequence[str] | None = None,
    known: Source | Sequence[Source] = (),
    calibrators: Source | None = None,
    all_stars: bool = False,
    kinematics: bool = False,
    release: str | None = None,
    epsilon: float | None = None,
    min_samples: int = MIN_SAMPLES,
    catalogue: Source | None = None,
    components: int = PAPER_COMPONENTS,
    masks: str = "interpolate",
    fit_metallicity: bool = False,
    fdr: float = 0.05,
    column: Mapping[str, str] | None = None,
    where: str | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> Tagged:
    """Group a survey's stars by their chemistry, and with `kinematics` by their orbits too. Writes nothing.

    `method` "mixture" lists groups down to the false discovery rate `fdr`. It keeps one evolutionary phase at good
    signal-to-noise unless `all_stars`, and measures errors on `calibrators`, a table of known clusters' members.
    "dbscan" (Price-Jones & Bovy 2019) lists every group; `epsilon` is a fraction of the median distance between stars,
    and is found by a sweep unless given. `known` are catalogues that name groups. `column` maps our column names to
    the table's, and `where` filters its rows. Orbits come from the table's astrometry and radial velocities, with the
    zero point of Gaia's `release`, or else from its own actions or energy.

    Spectra are a table with a column of `flux` arrays, or a folder of apStar or aspcapStar files with a `catalogue` of
    Teff and log g. For them "dbscan" takes the number of `components` (0 for the whole residuals), the treatment of
    `masks` ("interpolate", "pairwise" or "common"), and whether to `fit_metallicity` at each pixel too.
    """
    require(method in ("mixture", "dbscan"), f"There is no method {method!r}. Choose mixture or dbscan.")
    require(epsilon is None or 0 < epsilon <= _MOST_EPSILON, f"--epsilon must be above 0, and at most {_MOST_EPSILON}.")
    for_spectra = {
        "components": components != PAPER_COMPONENTS,
        "masks": masks != "interpolate",
        "fit_metallicity": fit_metallicity,
    }
    if method == "dbscan":
        refuse_unused(
            "--method mixture",
            calibrators=calibrators is not None,
            all_stars=all_stars,
            kinematics=kinematics,
            release=release,
        )
    else:
        refuse_unused("--method dbscan", epsilon=epsilon, min_samples=min_samples != MIN_SAMPLES, **for_spectra)
    require(min_samples >= 2, "--min-samples must be 2 or more.")
    require(masks in MASKS, f"--masks must be one of {', '.join(MASKS)}.")
    require(components == 0 or 2 <= components <= 100, "--components must be 0, or between 2 and 100.")
    known = catalogues_for(known)
    settings = {"method": method, "elements": element_list(elements), "known": known, "calibrators": calibrators}
    settings |= {"all_stars": all_stars, "epsilon": epsilon, "min_samples": min_samples, "fdr": fdr}
    settings |= {"kinematics": kinematics, "release": release}
    settings |= {"catalogue": catalogue, "components": components, "masks": masks, "fit_metallicity": fit_metallicity}
    record = Record("tag", {**settings, "column": dict(column or {}), "where": where, "seed": seed})
    catalogues, given = read_catalogues(known, column), read_survey(input, record, catalogue)
    if isinstance(given, Columns):
        refuse_unused("spectra", **for_spectra)
    else:
        refuse_unused("abundances", elements=elements)
    columns = given if isinstance(given, Columns) else given.columns
    orbits = None
    if method == "dbscan":
        stars, reduced, tagging = _by_dbscan(given, record, workers)
        points, listing, checks = stars.values, Listing.of(tagging), dict[str, Array]()
    else:
        survey = Survey.of(given, record, workers)
        tagging, listing, checks = _by_mixture(survey, record, calibrators, workers)
        stars, reduced, orbits = survey.stars, survey.reduced, survey.whole.orbits
        points = survey.whole.values[:, survey.fitted]

    with record.stage("describe"):
        found = listing.groups
        sets = members_of(found.labels(len(stars)))
        groups = Table({"group_id": np.arange(len(sets)), "n_members": np.array([len(one) for one in sets], int)})
        groups["kind"] = np.where(listing.are_populations, "population", "cluster")
        groups["silhouette"] = silhouettes(points, sets)
        groups.update(significance_columns(listing.log_expected_false))
        groups["known_name"] = known_names(columns, stars.row, sets, catalogues)
        groups.update({"evidence": found.evidence, **checks, "shared": shared_instruments(columns, stars.row, sets)})
        filled = fill_missing(stars.values)[0]
        centres = np.array([filled[one].mean(axis=0) for one in sets]).reshape(-1, len(stars.elements))
        groups.update({name + "_h" * (name in ELEMENTS): centre for name, centre in zip(stars.elements, centres.T)})
        ours = Table({"group_id": found.group, "row": stars.row[found.star], "probability": found.probability})
        if orbits:
            ours.update(columns_of(orbits.take(found.star)))
        theirs = input_rows([columns.table], 0 * found.star, stars.row[found.star], ours.colnames)
        members = hstack([annotated(ours), theirs])
        dropped = Table({"row": np.setdiff1d(np.arange(len(columns)), stars.row, assume_unique=True)})
        scores = tagging.chance_scores
        record.findings["chance_groups"] = survival_curve(np.concatenate(scores), len(scores))
        actions = {name: own for name, own in columns_of(orbits).items() if "error" not in name} if orbits else {}
    plotted = partial(sample_of_survey, _to_be_drawn(members), stars, columns, actions)
    return Tagged(record, annotated(groups), members, annotated(dropped), [columns], stars, reduced, _plotted=plotted)
