"""Find clusters, dwarf galaxies and streams in Gaia's astrometry."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from astropy.table import MaskedColumn, Table

from starkin.api.astrometry import Astrometry, open_astrometry, require_stars
from starkin.api.found import Found
from starkin.api.results import catalogues_for
from starkin.astrometry.candidate import Candidate
from starkin.astrometry.describe import (
    describe_chunks,
    describe_gaps,
    describe_isochrones,
    describe_objects,
    describe_profiles,
    describe_seeds,
    describe_stars,
    describe_tails,
    describe_tracks,
)
from starkin.astrometry.inference.lone import FEWEST_IN_LIST
from starkin.astrometry.match.family import parents_of, with_stars_shared
from starkin.astrometry.match.names import identify
from starkin.astrometry.outcome import Outcome, Placed
from starkin.astrometry.physics.study import Physics, by_astrometry, study_all
from starkin.astrometry.pipeline import Executor, search_sky
from starkin.astrometry.plan import Plan
from starkin.astrometry.tails.follow import with_tails
from starkin.astrometry.targets.fit import fit_targets
from starkin.core.arrays import Array
from starkin.core.discovery import significance_columns
from starkin.core.errors import refuse_unused, require
from starkin.io.catalogues import read_catalogues
from starkin.io.glossary import annotated
from starkin.io.isochrones import Isochrones, read_isochrones
from starkin.io.read import Source, as_list
from starkin.io.stars import Stars
from starkin.io.targets import as_sources, read_targets
from starkin.kernels.device import Device
from starkin.report.sky_sample import sample_of_search
from starkin.runs.record import Record

log = logging.getLogger("starkin")
_LEADING = (
    "object_id kind ra dec pmra pmdec parallax radius_deg n_members significance expected_false known_name nature"
).split()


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


@dataclass(frozen=True)
class _Listing:
    """The listed objects, in the same order in each field."""

    placed: list[Placed]  # as the search found them
    objects: list[Candidate]  # with their stars shared out, and their tails
    parents: Array
    physics: list[Physics]


def _listing(
    executor: Executor, placed: list[Placed], record: Record, physics: bool, grid: Isochrones | None
) -> _Listing:
    floors = record.ledger.floors
    parents = parents_of([one.found for one in placed])
    objects = with_stars_shared([one.found for one in placed])
    with record.stage("tails"):
        objects = with_tails(executor, objects) if physics else objects
    with record.stage("physics"):
        if physics:
            return _Listing(placed, objects, parents, study_all(executor, objects, floors, grid))
        return _Listing(placed, objects, parents, [by_astrometry(one, floors) for one in objects])


def _objects_table(listing: _Listing, fields: int, record: Record) -> Table:
    objects = describe_objects(listing.objects, listing.physics, record.ledger.floors)
    objects["parent_id"] = MaskedColumn(listing.parents, mask=listing.parents < 0)
    objects.update(significance_columns(np.array([one.log_expected_false for one in listing.placed])))
    if fields > 1:
        objects["field_id"] = np.array([one.field for one in listing.placed], int)
    if record.settings["target"]:
        objects["target"] = [one.target for one in listing.placed]
        objects["supported"] = [not one.is_unsupported for one in listing.objects]
    return objects


def _stars_tables(listing: _Listing, astrometry: Astrometry) -> tuple[Table, Table, Stars]:
    """The members and the comoving stars, each with the input's own columns; and the stars of both, in that order."""
    ours, stars, are_members = describe_stars(listing.objects, listing.physics)
    theirs = astrometry.rows_of(stars, ours.colnames)
    ours["file"] = np.array(astrometry.labels)[stars["file"]]
    if len(astrometry.labels) == 1:
        del ours["file"]
    rows = Table([*annotated(ours).itercols(), *theirs.itercols()], copy=False)
    return rows[are_members], rows[~are_members], np.concatenate([stars[are_members], stars[~are_members]])


def _as_tables(listing: _Listing, outcome: Outcome, astrometry: Astrometry, catalogue: Table, record: Record) -> Found:
    sky = astrometry.executor.skies[0]
    objects = _objects_table(listing, outcome.fields, record)
    tracks = describe_tracks(listing.objects, record.ledger.floors)
    names, matches = identify(objects, tracks, catalogue, sky)
    objects["known_name"] = np.array(names, str)
    order = _LEADING + [name for name in objects.colnames if name not in _LEADING]
    objects = Table([objects[name] for name in order], copy=False)
    members, comoving, stars = _stars_tables(listing, astrometry)
    seeds = describe_seeds(outcome.seeds, listing.objects)
    return Found(
        record=record,
        objects=annotated(objects),
        members=members,
        comoving=comoving,
        tails=annotated(describe_tails(listing.objects)),
        tracks=annotated(tracks),
        gaps=annotated(describe_gaps(listing.objects)),
        isochrones=annotated(describe_isochrones(listing.physics)),
        profiles=annotated(describe_profiles(listing.physics)),
        seeds=annotated(seeds),
        matches=annotated(matches),
        chunks=annotated(describe_chunks(outcome.chunks, seeds)),
        _inputs=astrometry.tables,
        _sky=sky,
        _seed_stars=np.concatenate([stars[:0], *(seed.stars for seed in outcome.seeds)]),
        _plotted=partial(sample_of_search, objects, members, comoving, tracks, stars, sky),
    )


def search(
    inputs: Source | Sequence[Source],
    *,
    method: str = "likelihood",
    known: Source | Sequence[Source] = (),
    target: Any = None,
    physics: bool = True,
    isochrones: Source | Sequence[Source] = (),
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
    """Search Gaia-like astrometry, blind. Writes no results. Time and memory are linear in the number of stars.

    inputs      files, folders or tables, which together are one sky
    method      "likelihood", or "kmeans" (Gökçen et al. 2024)
    known       catalogues that name the objects; by default, those that were fetched
    target      objects to fit however weak, in place of a blind search: a name in `known`, (ra, dec) in degrees with
                or without (pmra, pmdec) in mas/yr, a SkyCoord, a table or its file, or a list of any of these
    physics     whether each object gets its age, distance, mass, shape, nature and tails
    isochrones  PARSEC or MIST tables, in place of the built-in ones
    streams     whether to look for streams too
    region      in degrees: (ra, dec, radius), (ra1, ra2, dec1, dec2) or a polygon's corners; by default all
    release     "dr2", "dr3", "dr4" or "corrected": whose floors, errors and zero point apply; by default the file's
    fdr         the false discovery rate at which the list of objects is cut
    column      our names of columns, each with the table's own
    where       a condition on the rows, such as "ruwe < 1.4"
    seed        starts k-means; the default method has no random numbers
    workers     how many cores to use; by default all
    scheduler   the address of a Dask cluster to run on
    work        where a large input is partitioned, and whence an interrupted run resumes; by default the cache
    device      "cpu", or "cuda" to seed on a GPU
    """
    require(method in ("likelihood", "kmeans"), f"There is no method {method!r}. Choose likelihood or kmeans.")
    require(device in ("cpu", "cuda"), f"There is no device {device!r}. Choose cpu or cuda.")
    if target is not None:
        refuse_unused("a blind search", method=method != "likelihood", device=device != "cpu")
    if not scheduler:  # whose workers are asked instead
        Device(device).check([Device(device).problem()])
    known = catalogues_for(known)
    target = as_sources(target)
    isochrones = [] if isochrones is None else as_list(isochrones)
    if not physics:
        refuse_unused("ages, which --no-physics leaves out", isochrones=bool(isochrones))
    settings = {
        "method": method,
        "known": known,
        "target": target or None,
        "streams": streams,
        "region": region,
        "physics": physics,
        "isochrones": isochrones,
        "fdr": fdr,
        "column": dict(column or {}),
        "where": where,
        "release": release,
        "device": device,
        "seed": seed,
    }
    record = Record("search", settings)
    with record.stage("catalogues"):
        catalogue = read_catalogues(known, column)
        targets = read_targets(target, catalogue, column)
        grid = read_isochrones(isochrones) if isochrones else None
    plan = Plan(method, streams, seed, Device(device))
    with open_astrometry(as_list(inputs), record, plan, workers, scheduler, work, FEWEST_IN_LIST) as astrometry:
        log.info(record.ledger.summary())
        executor = astrometry.executor
        with record.stage("search"):
            outcome = fit_targets(executor, targets, record.ledger) if targets else search_sky(executor, plan)
        if all(found.has_field for found in outcome.candidates):
            require_stars(executor, as_list(inputs), record.ledger)
        listing = _listing(executor, outcome.placed if targets else outcome.listed(fdr), record, physics, grid)
    record.ledger.note(*_caveats(listing.objects, outcome.fields))
    if targets:
        record.findings["found_blind"] = all(one.log_blind_false <= np.log(fdr) for one in listing.placed)
    if bands := record.ledger.bands:
        record.findings["bands"] = bands
    with record.stage("describe"):
        return _as_tables(listing, outcome, astrometry, catalogue, record)
