"""Rank a survey's stars by how likely each was born with the given ones."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from astropy.table import Table, hstack, vstack

from starkin.api.results import Result, plural, read_members, shown
from starkin.api.survey import Survey, element_list, read_survey
from starkin.chemistry.actions import orbits_of, sun
from starkin.chemistry.prepare import FEWEST_ELEMENTS
from starkin.chemistry.siblings import Ranker
from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.abundances import Abundances, read_abundances
from starkin.io.columns import Columns
from starkin.io.element_columns import element_columns
from starkin.io.elements import ELEMENTS
from starkin.io.glossary import annotated
from starkin.io.join import cluster_labels, find_stars, join
from starkin.io.ledger import Ledger
from starkin.io.orbits import read_orbits
from starkin.io.read import Source, is_folder
from starkin.io.spectra import Spectra
from starkin.io.write import input_rows
from starkin.report.groups import siblings_page
from starkin.report.page import Page
from starkin.report.survey_sample import sample_of_survey, sample_of_table
from starkin.runs.record import Record
from starkin.runs.threads import map_threads

_SUN = {"star_id": "Sun", "teff": 5772.0, "logg": 4.44, **{f"{element}_h": 0.0 for element in ELEMENTS}}
_LISTED = 200  # stars for each of several objects; a single object ranks the whole survey
_DRAWN = 30  # of the best candidates
_FEW_STRANGERS = 0.05  # expected in the whole survey above a score, for the summary to count a star


@dataclass(repr=False, eq=False)
class Siblings(Result):
    """`objects` has a row for each set of given stars, with its chemical unity; `siblings` ranks the survey."""

    objects: Table
    siblings: Table
    _stars: Any = None  # a run that was loaded has none

    def _plotted_without_input(self) -> Table:
        listed = _to_be_drawn(self.objects, self.siblings)
        return sample_of_table(listed, self.siblings, self.record.settings["column"])

    def _outcome(self) -> str:
        rows = self.siblings[~self.siblings["given"]]
        beyond = int((rows["chance_share"] * len(self._stars) < _FEW_STRANGERS).sum())
        text = (
            f"{plural(self.objects['n_given'].sum(), 'given star')} of "
            f"{plural(len(self.objects), 'object')} could be used."
        )
        return f"{text} Of the survey's other stars, {beyond:,} score higher than any unrelated star is likely to."

    def overview(self) -> Table:
        return self._sets() if len(self.objects) > 1 else self._best()

    def _sets(self) -> Table:
        return shown(self.objects, object_id="", n_given="", unity_chi2=".2f", unity_evidence=".1f")

    def _best(self) -> Table:
        name = Columns(self.siblings[:0], "").find("star_id", "source_id")
        names = {name: ""} if name else {}
        return shown(self.siblings[:_LISTED], row="", **names, given="", log_likelihood_ratio=".1f", chance_share=".2g")

    def page(self) -> Page:
        table = self._sets()
        names = np.asarray(table["object_id"]).astype(str)
        table.add_column(np.where(np.strings.isdigit(names), np.strings.add("object ", names), names), 0, "name")
        best = self._best() if len(table) == 1 else None
        return siblings_page(self.summary(), self.objects, table, self.plotted, best)


def _to_be_drawn(objects: Table, ranked: Table) -> Table:
    """Of the stars as they are ranked for each object, the given ones and the best of the others."""
    places = {name: place for place, name in enumerate(objects["object_id"].tolist())}
    sets = np.array([places[name] for name in ranked["object_id"].tolist()], int)
    table = Table({"set": sets, "role": np.where(ranked["given"], "given", "candidate"), "row": ranked["row"]})
    table["rank"] = 1 + np.arange(len(sets)) - np.searchsorted(sets, sets)
    table["log_likelihood_ratio"] = ranked["log_likelihood_ratio"]
    others = np.cumsum(~ranked["given"])
    others_before = (others - ~ranked["given"])[np.searchsorted(sets, sets)]
    return table[ranked["given"] | (others - others_before <= _DRAWN)]


def _is_sun(of: Source) -> bool:
    return isinstance(of, str) and of.lower() == "sun"


def _guests(given: Columns, survey: Columns | Spectra) -> Abundances | None:
    """The given stars that have abundances of their own, and are not in the survey."""
    if not isinstance(survey, Columns) or len(element_columns(given)) < FEWEST_ELEMENTS - 1:
        return None
    stars = read_abundances(given, Ledger())
    stars = stars.take(find_stars(given, survey)[stars.row] < 0)
    return stars if len(stars) else None


def _with_guests_orbits(survey: Survey, given: Columns, is_sun: bool, record: Record) -> Survey:
    orbits = survey.whole.orbits
    are_guests = survey.stars.row < 0
    if not orbits or not are_guests.any():
        return survey
    theirs = (
        sun()
        if is_sun
        else orbits_of(read_orbits(given, record.settings["release"], Ledger()), -1 - survey.stars.row[are_guests])
    )
    require(
        theirs.dimensions == orbits.dimensions,
        f"{given.label} and the survey must both give actions, or both energies.",
    )
    return survey.with_orbits(orbits.take(~are_guests).followed_by(theirs))


def _given_stars(
    of: Source, object: int | str | None, renames: Mapping[str, str] | None
) -> tuple[Columns, Array, Array]:
    """The stars, each one's set, and the sets' names."""
    if _is_sun(of):
        columns = Columns(Table({name: [value] for name, value in _SUN.items()}), "the Sun")
    elif isinstance(of, Result) or is_folder(of):
        columns = read_members(of)
    elif isinstance(of, str) and not os.path.exists(os.path.expanduser(of)) and "/" not in of and "." not in of:
        names = [name.strip() for name in of.split(",")]
        columns = Columns(Table({"source_id": names, "star_id": names}), f"--of {of}")
    else:
        columns = Columns.read(of, renames, "of")
    column = columns.find("object_id", "group_id", "true_group")
    labels, names = cluster_labels(Columns(columns.table, columns.label, {"true_group": column})) if column else (
        np.zeros(len(columns), int), np.array(["0"])
    )  # fmt: skip
    if object is not None:
        require(str(object) in names, f"{columns.label} has no object {object}. It has: {', '.join(names[:20])}.")
        labels = np.where(labels == list(names).index(str(object)), labels, -1)
    return columns, labels, names.astype(int) if np.strings.isdigit(names).all() else names


def siblings(
    survey: Source,
    *,
    of: Source,
    object: int | str | None = None,
    elements: str | Sequence[str] | None = None,
    calibrators: Source | None = None,
    all_stars: bool = False,
    kinematics: bool = False,
    release: str | None = None,
    column: Mapping[str, str] | None = None,
    where: str | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> Siblings:
    """Score every star of `survey` as a sibling of the stars `of`. Writes nothing.

    Parameters
    ----------
    survey : path or table
        Abundances in dex, as for `tag`.
    of : path, table, str or result
        A table of stars, identifiers joined by commas, "sun", or a run of `search` or `tag` (its result or its folder).
        They are looked up in the survey by identifier or position, and one that is not there is used if the table has
        its abundances. Each object of a run, or cluster of a table, is a set of its own.
    object : int or str, optional
        The one set to use; all by default.
    elements : str or list of str, optional
        Those to fit, as in "fe,mg,si". By default, all that 30% of the stars have.
    calibrators : path or table, optional
        Members of known clusters, on which the scatter of siblings is measured.
    all_stars : bool, default False
        Keep every evolutionary phase and signal-to-noise.
    kinematics : bool, default False
        Count a star's orbit too, as that of one that has escaped from the given stars.
    release : {"dr2", "dr3", "dr4", "corrected"}, optional
        With `kinematics`. The release of Gaia whose zero point the parallaxes need. By default, as the table shows.
    column : mapping, optional
        Our names of columns, each with the tables' own.
    where : str, optional
        A condition on the survey's rows, such as "snr > 100". By default all are used.
    seed : int, default 0
        For the smoothed copies of the survey, which give `chance_share`.
    workers : int, optional
        Cores to use; all by default.

    Returns
    -------
    Siblings
        With the tables `objects` and `siblings`.
    """
    settings = {"of": of, "object": object, "elements": element_list(elements), "calibrators": calibrators}
    settings |= {"kinematics": kinematics, "release": release}
    record = Record(
        "siblings", settings | {"all_stars": all_stars, "column": dict(column or {}), "where": where, "seed": seed}
    )
    given, labels, names = _given_stars(of, object, column)
    table = read_survey(survey, record)
    prepared = Survey.of(table, record, workers, _guests(given, table))
    prepared = _with_guests_orbits(prepared, given, _is_sun(of), record)
    rows = prepared.stars.row
    at = (
        find_stars(given, prepared.columns, rows[rows >= 0])
        if (rows < 0).any()
        else join(given, prepared.columns, rows)
    )
    at[-1 - rows[rows < 0]] = np.flatnonzero(rows < 0)
    present = np.unique(labels[(at >= 0) & (labels >= 0)])
    require(
        len(present),
        f"No star of {given.label} is among the {len(prepared.stars):,} kept from {prepared.columns.label}. "
        f"{record.ledger.summary()} --all-stars keeps more.",
    )
    sets = [np.unique(at[(at >= 0) & (labels == one)]) for one in present]
    learned, _ = prepared.learn(record, calibrators, workers)
    with record.stage("rank"):
        ranker = Ranker.of(learned, np.random.default_rng(seed))
        ranked = map_threads(
            lambda stars: ranker.rank(stars, _LISTED if len(sets) > 1 else None), sets, workers, "Ranking"
        )
        objects = Table({"object_id": names[present], "n_given": [len(stars) for stars in sets]})
        objects["unity_chi2"], objects["unity_evidence"] = np.array([ranker.unity(stars) for stars in sets]).T
        ours = vstack([Table(one) for one in ranked])
        ours.add_column(np.repeat(names[present], [len(one["row"]) for one in ranked]), 0, "object_id")
        ours["row"] = rows[ours["row"]]
        plotted = partial(sample_of_survey, _to_be_drawn(objects, ours), prepared.stars, prepared.columns, {})
        ours = ours[ours["row"] >= 0]
        theirs = input_rows([prepared.columns.table], np.zeros(len(ours), int), np.array(ours["row"]), ours.colnames)
    return Siblings(record, annotated(objects), hstack([annotated(ours), theirs]), prepared.stars, _plotted=plotted)
