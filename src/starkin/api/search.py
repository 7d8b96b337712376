"""Find clusters, dwarf galaxies and streams in Gaia's astrometry."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from astropy.table import MaskedColumn, Table, hstack

from starkin.api.astrometry import open_astrometry, require_stars
from starkin.api.results import Result, about, catalogues_for, plural, shown
from starkin.astrometry.candidate import LISTED, Candidate
from starkin.astrometry.describe import (
    describe_chunks,
    describe_objects,
    describe_seeds,
    describe_stars,
    describe_tracks,
)
from starkin.astrometry.inference.lone import FEWEST_IN_LIST
from starkin.astrometry.match.family import parents_of, with_stars_shared
from starkin.astrometry.match.names import identify
from starkin.astrometry.pipeline import search_sky
from starkin.astrometry.plan import Plan
from starkin.astrometry.sky.index import Sky
from starkin.astrometry.target import fit_target, resolve
from starkin.core.discovery import significance_columns
from starkin.core.errors import refuse_unused, require
from starkin.io.catalogues import read_catalogues
from starkin.io.columns import Columns
from starkin.io.glossary import annotated
from starkin.io.read import Source, as_list
from starkin.io.stars import Stars
from starkin.kernels.device import Device
from starkin.runs.record import Record

if TYPE_CHECKING:
    from starkin.report.page import Page

log = logging.getLogger("starkin")
_LEADING = (
    "object_id kind ra dec pmra pmdec parallax radius_deg n_members significance expected_false known_name".split()
)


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
    _seed_stars: Stars

    def summary(self) -> str:
        settings, objects = self.record.settings, self.objects
        if settings["target"]:
            verdict = "A blind search would not list it: the data do not show that it is real."
            if np.isnan(objects["expected_false"][0]):
                verdict = "There is no field to test it against."
            elif self.record.findings["found_blind"]:
                verdict = "It is also found blind."
            elif objects["expected_false"][0] <= settings["fdr"]:
                verdict = "A blind search does not list it as an object of its own, though the fit is significant."
            return f"The target has {plural(objects['n_members'][0], 'member')}. {verdict}"
        if not len(objects):
            return f"No object among {len(self._sky):,} stars, at a false discovery rate of {settings['fdr']}."
        new = objects[objects["known_name"] == ""]
        text = f"{plural(len(objects), 'object')} among {len(self._sky):,} stars"
        fields = new["field_id"] if "field_id" in new.colnames else np.zeros(len(new))
        by_field = [np.fmax.reduce(new["expected_false"][fields == one], initial=0) for one in np.unique(fields)]
        if np.isnan(objects["expected_false"]).all():
            return f"{text}, with no field to test {'it' if len(objects) == 1 else 'them'} against."
        false = about(min(sum(by_field), len(new)))
        if not settings["known"]:
            return f"{text}, of which {false} would be chance. Give --known to name those already catalogued."
        text += f": {len(objects) - len(new):,} catalogued, {len(new):,} new."
        if len(new):
            text += f" Of the new ones, {false} would be chance."
        if within := np.count_nonzero(objects["known_name"][np.ma.compressed(new["parent_id"])] != ""):
            text += f" Of them, {within:,} may be part of a catalogued object: see parent_id."
        return text

    def overview(self) -> Table:
        return shown(
            self.objects, object_id="", kind="", ra=".3f", dec=".3f", pmra=".2f", pmdec=".2f", parallax=".2f",
            radius_deg=".3f", n_members="", significance=".1f", known_name="", parent_id="",
        )  # fmt: skip

    def page(self) -> "Page":
        from starkin.report.objects import objects_page

        return objects_page(self, self._sky, self._member_stars)


def _caveats(listed: list[Candidate], fields: int) -> Iterator[str]:
    """What the shape of the input means for the results."""
    if fields > 1:
        yield (
            f"The input is {fields:,} separate fields. Each was searched as it would be alone, and expected_false "
            "counts the chance finds in an object's own field."
        )
    if not all(found.has_field for found in listed):
        yield (
            f"{'The input' if fields == 1 else 'A field'} has next to no field stars, as a member list or a tight cut "
            "has. Its stars were taken for one cluster, which has no significance. To test it, add the field."
        )
    for found in listed:
        if cut := found.body.parallax_cut:
            yield (
                f"Parallaxes were cut to {cut[0]:.2f} to {cut[1]:.2f} mas. Where that cut, and not the stars, would "
                "set a distance, it was left empty."
            )


def search(
    inputs: Source | Sequence[Source],
    *,
    method: str = "likelihood",
    known: Source | Sequence[Source] = (),
    target: str | Sequence[float] | None = None,
    streams: bool = True,
    region: str | Sequence[float] | None = None,
    release: str | None = None,
    fdr: float = 0.05,
    column: Mapping[str, str] | None = None,
    where: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    scheduler: str | None = None,
    work: str | os.PathLike[str] | None = None,
    device: str = "cpu",
) -> Found:
    """Search files, folders or tables of Gaia-like astrometry, blind. Writes no results.

    `method` is "likelihood" or "kmeans" (Gökçen et al. 2024). `known` are catalogues that name the objects. `target`
    is one object to fit however weak: a name in `known`, or (ra, dec[, pmra, pmdec]). The list is cut at the false
    discovery rate `fdr`. `column` maps our column names to the table's, and `where` filters its rows. `seed` starts
    k-means; the default method draws no random numbers. Time and memory are linear in the number of stars.

    `release` ("dr2", "dr3", "dr4" or "corrected") says whose floors, errors and zero point apply, if the file does not.

    A large folder is partitioned under `work` (by default the cache), searched on Dask with `workers` processes or on
    the cluster at `scheduler`, and resumed if it was interrupted. `region` limits the sky, `streams` can turn off the
    search for those, and `device` "cuda" seeds on a GPU.
    """
    require(method in ("likelihood", "kmeans"), f"There is no method {method!r}. Choose likelihood or kmeans.")
    require(device in ("cpu", "cuda"), f"There is no device {device!r}. Choose cpu or cuda.")
    if target is not None:
        refuse_unused("a blind search", method=method != "likelihood", device=device != "cpu")
    if not scheduler:  # whose workers are asked instead
        Device(device).check([Device(device).problem()])
    known = catalogues_for(known)
    target = target if target is None or isinstance(target, str) else ",".join(map(str, target))
    settings: dict[str, Any]
    settings = {"method": method, "known": known, "target": target, "streams": streams, "region": region, "fdr": fdr}
    settings |= {"column": dict(column or {}), "where": where, "release": release, "device": device, "seed": seed}
    record = Record("search", settings)
    with record.stage("catalogues"):
        catalogue = read_catalogues(known, column)
        wanted = resolve(target, catalogue) if target else None
    plan = Plan(method, streams, seed, Device(device))
    with open_astrometry(as_list(inputs), record, plan, workers, scheduler, work, FEWEST_IN_LIST) as astrometry:
        log.info(record.ledger.summary())
        sky = astrometry.executor.skies[0]
        with record.stage("search"):
            outcome = fit_target(sky, wanted) if wanted else search_sky(astrometry.executor, plan)
        if all(found.has_field for found in outcome.candidates):
            require_stars(astrometry.executor, as_list(inputs), record.ledger)
    with record.stage("describe"):
        placed = outcome.placed if wanted else outcome.listed(fdr)
        listed = [one.found for one in placed]
        parents = parents_of(listed)
        listed = with_stars_shared(listed)
        objects, tracks = describe_objects(listed, record.ledger.floors), describe_tracks(listed)
        objects["parent_id"] = MaskedColumn(parents, mask=parents < 0)
        objects.update(significance_columns(np.array([one.log_expected_false for one in placed])))
        if outcome.fields > 1:
            objects["field_id"] = np.array([one.field for one in placed], int)
        record.ledger.note(*_caveats(listed, outcome.fields))
        if wanted:
            record.findings["found_blind"] = not outcome.is_forced and bool(outcome.listed(fdr))
        names, matches = identify(objects, tracks, catalogue, sky)
        objects["known_name"] = np.array(names, str)
        objects = objects[_LEADING + [name for name in objects.colnames if name not in _LEADING]]
        ours, stars = describe_stars(listed)
        theirs = astrometry.rows_of(stars, ours.colnames)
        ours["file"] = np.array(astrometry.labels)[stars["file"]]
        if len(astrometry.labels) == 1:
            del ours["file"]
        rows, member = hstack([annotated(ours), theirs]), ours["probability"] >= LISTED
        seeds = describe_seeds(outcome.seeds, listed)
        chunks = describe_chunks(outcome.chunks, seeds)
    return Found(
        record,
        annotated(objects),
        rows[member],
        rows[~member],
        annotated(tracks),
        annotated(seeds),
        annotated(matches),
        annotated(chunks),
        astrometry.tables,
        sky,
        stars[member],
        np.concatenate([stars[:0], *(seed.stars for seed in outcome.seeds)]),
    )
