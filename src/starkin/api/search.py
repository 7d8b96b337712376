"""Find clusters and dwarf galaxies in Gaia's astrometry."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from astropy.table import Table, hstack

from starkin.api.results import Result, plural, shown
from starkin.api.significance import count_listed, significance_columns
from starkin.astrometry.chunk_search import FEWEST_STARS, Plan
from starkin.astrometry.describe import (
    describe_chunks,
    describe_objects,
    describe_seeds,
    describe_stars,
    describe_tracks,
)
from starkin.astrometry.identify import identify
from starkin.astrometry.members import LISTED
from starkin.astrometry.pipeline import InMemory, search_sky
from starkin.astrometry.significance import log_expected_false
from starkin.astrometry.sky import Sky, sort_stars
from starkin.astrometry.target import fit_target, resolve
from starkin.runs.record import Record
from starkin.runs.threads import map_threads
from starkin.tables.catalogues import read_catalogues
from starkin.tables.columns import Columns
from starkin.tables.errors import require
from starkin.tables.glossary import annotated
from starkin.tables.read import Source, as_list, files_in, is_folder, label
from starkin.tables.stars import Stars, read_stars
from starkin.tables.write import input_rows

if TYPE_CHECKING:
    from starkin.report.page import Page

log = logging.getLogger("starkin")
_LEADING = (
    "object_id kind ra dec pmra pmdec parallax radius_deg n_members significance expected_false known_name"
).split()


@dataclass(repr=False, eq=False)
class Found(Result):
    """The tables of a search. docs/reference.md lists their columns."""

    objects: Table
    members: Table
    comoving: Table
    tracks: Table
    seeds: Table
    matches: Table
    chunks: Table
    _inputs: list[Columns]
    _sky: Sky
    _member_stars: Stars

    def summary(self) -> str:
        settings, objects = self.record.settings, self.objects
        if settings["target"]:
            weak = objects["expected_false"][0] > settings["fdr"]
            return f"The target has {plural(objects['n_members'][0], 'member')}. " + (
                "A blind search would not list it: the data do not show that it is real."
                if weak
                else "It is also found blind."
            )
        if not len(objects):
            return f"No object among {len(self._sky):,} stars, at a false discovery rate of {settings['fdr']}."
        new = int((objects["known_name"] == "").sum())
        text = f"{plural(len(objects), 'object')} among {len(self._sky):,} stars"
        false = min(objects["expected_false"][objects["known_name"] == ""].max(initial=0), new)
        false_text = f"about {false:.2g}" if false >= 0.01 else "under 0.01"
        if not settings["known"]:
            return f"{text}, of which {false_text} would be chance. Give --known to name those already catalogued."
        return f"{text}: {len(objects) - new:,} catalogued, {new:,} new." + (
            f" Of the new ones, {false_text} would be chance." if new else ""
        )

    def overview(self) -> Table:
        return shown(
            self.objects, object_id="", kind="", ra=".3f", dec=".3f", pmra=".2f", pmdec=".2f", parallax=".2f",
            radius_deg=".3f", n_members="", significance=".1f", known_name="",
        )  # fmt: skip

    def page(self) -> "Page":
        from starkin.report.objects import objects_page

        return objects_page(self, self._sky, self._member_stars)


def load_sky(
    sources: Sequence[Source], record: Record, column: Mapping[str, str] | None, where: str | None, workers: int | None
) -> tuple[Sky, list[Columns]]:
    sources = [file for source in sources for file in (files_in(source) if is_folder(source) else [source])]
    require(0 < len(sources) < 2**15, "Give between 1 and 32,767 inputs.")
    with record.stage("read"):
        inputs = map_threads(lambda source: Columns.read(source, column), sources, 1, "Reading")
        record.add_inputs(sources)
        stars = [read_stars(columns, record.ledger, where=where, file=file) for file, columns in enumerate(inputs)]
        sky = Sky.of(*sort_stars(np.concatenate(stars) if len(stars) > 1 else stars[0], record.ledger))
    require(
        len(sky) >= FEWEST_STARS,
        f"{label(sources[0])} has {plural(len(sky), 'usable star')}, and a search needs {FEWEST_STARS} to model the "
        f"field. {record.ledger.summary()}",
    )
    return sky, inputs


def search(
    inputs: Source | Sequence[Source],
    *,
    method: str = "likelihood",
    known: Source | Sequence[Source] = (),
    target: str | Sequence[float] | None = None,
    streams: bool = True,
    fdr: float = 0.05,
    column: Mapping[str, str] | None = None,
    where: str | None = None,
    seed: int = 0,
    workers: int | None = None,
) -> Found:
    """Search files or tables of Gaia-like astrometry, blind. Writes nothing.

    `method` is "likelihood" or "kmeans" (Gökçen et al. 2024). `known` are catalogues that name the objects. `target`
    is one object to fit however weak: a name in `known`, or (ra, dec[, pmra, pmdec]). The list is cut at the false
    discovery rate `fdr`. `column` maps our column names to the table's, and `where` filters its rows. `seed` starts
    k-means; the default method draws no random numbers. Time and memory are linear in the number of stars.
    """
    require(method in ("likelihood", "kmeans"), f"There is no method {method!r}. Choose likelihood or kmeans.")
    sources, known = as_list(inputs), [] if known is None else as_list(known)
    target = target if target is None or isinstance(target, str) else ",".join(map(str, target))
    settings = {"method": method, "known": known, "target": target, "fdr": fdr, "column": dict(column or {})}
    record = Record("search", {**settings, "where": where, "seed": seed})
    with record.stage("catalogues"):
        catalogue = read_catalogues(known)
        wanted = resolve(target, catalogue) if target else None
    sky, tables = load_sky(sources, record, column, where, workers)
    log.info(record.ledger.summary())

    with record.stage("search"):
        findings = (
            fit_target(sky, wanted) if wanted else search_sky(InMemory.of(sky, workers), Plan(method, streams, seed))
        )
    with record.stage("describe"):
        chance = log_expected_false(np.array([found.evidence for found in findings.candidates]), len(sky))
        listed = findings.candidates[: 1 if wanted else count_listed(chance, fdr)]
        objects = describe_objects(listed)
        objects.update(significance_columns(chance[: len(listed)]))
        names, matches = identify(objects, describe_tracks(listed), catalogue, sky)
        objects["known_name"] = np.array(names, str)
        objects = objects[_LEADING + [name for name in objects.colnames if name not in _LEADING]]
        ours, stars = describe_stars(listed)
        theirs = input_rows([columns.table for columns in tables], stars["file"], stars["row"], ours.colnames)
        ours["file"] = np.array([columns.label for columns in tables])[stars["file"]]
        if len(tables) == 1:
            del ours["file"]
        rows, member = hstack([annotated(ours), theirs]), ours["probability"] >= LISTED
        seeds = describe_seeds(findings.seeds, listed)
        chunks = describe_chunks(findings.chunks, seeds)
    return Found(
        record, annotated(objects), rows[member], rows[~member], annotated(describe_tracks(listed)), annotated(seeds), annotated(matches),
        annotated(chunks), tables, sky, stars[member],
    )  # fmt: skip
