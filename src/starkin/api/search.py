"""Find clusters, dwarf galaxies and streams in Gaia's astrometry."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from astropy.table import MaskedColumn, Table, hstack

from starkin.api.astrometry import open_astrometry, require_stars
from starkin.api.results import Result, about, catalogues_for, plural, shown, with_names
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
from starkin.astrometry.physics.study import by_astrometry, study_all
from starkin.astrometry.pipeline import search_sky
from starkin.astrometry.plan import Plan
from starkin.astrometry.tails.follow import with_tails
from starkin.astrometry.targets.fit import fit_targets
from starkin.core.discovery import significance_columns
from starkin.core.errors import refuse_unused, require
from starkin.io.catalogues import read_catalogues
from starkin.io.columns import Columns
from starkin.io.glossary import annotated
from starkin.io.isochrones import read_isochrones
from starkin.io.read import Source, as_list
from starkin.io.stars import Stars
from starkin.io.targets import as_sources, read_targets
from starkin.kernels.device import Device
from starkin.report.objects import objects_page
from starkin.report.page import Page
from starkin.report.sky_sample import sample_of_search, sample_of_tables
from starkin.runs.record import Record

log = logging.getLogger("starkin")
_LEADING = (
    "object_id kind ra dec pmra pmdec parallax radius_deg n_members significance expected_false known_name nature"
).split()
_JOURNAL = (
    "object_id target known_name nature ra dec pmra pmdec parallax n_members significance distance_pc log_age "
    "extinction_v mass_msun"
).split()


@dataclass(repr=False, eq=False)
class Found(Result):
    """The tables of a search. docs/reference.md lists their columns."""

    objects: Table
    members: Table
    comoving: Table
    tails: Table
    tracks: Table
    gaps: Table
    isochrones: Table
    profiles: Table
    seeds: Table
    matches: Table
    chunks: Table
    # A run that was loaded has none of these.
    _inputs: Sequence[Columns] = ()
    _sky: Any = None
    _seed_stars: Stars | None = None

    def _plotted_without_input(self) -> Table:
        return sample_of_tables(self.members, self.comoving, self.record.settings["column"])

    def _outcome(self) -> str:
        settings, objects = self.record.settings, self.objects
        if settings["target"]:
            return self._of_targets()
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
        text += f": {len(objects) - len(new):,} catalogued, {len(new):,} new{_by_nature(new)}."
        if len(new):
            text += f" Of the new ones, {false} would be chance."
        if within := np.count_nonzero(objects["known_name"][np.ma.compressed(new["parent_id"])] != ""):
            text += f" Of them, {within:,} may be part of a catalogued object: see parent_id."
        return text

    def _of_targets(self) -> str:
        objects = self.objects
        if len(objects) > 1:
            return f"The data support {objects['supported'].sum():,} of {len(objects):,} targets."
        verdict = "The data do not show that it is real."
        if np.isnan(objects["expected_false"][0]):
            verdict = "There is no field to test it against."
        elif self.record.findings["found_blind"]:
            verdict = "It is also found blind."
        elif objects["supported"][0]:
            verdict = "The data support it at this place, though a blind search does not list it."
        return f"The target has {plural(objects['n_members'][0], 'member')}. {verdict}"

    def overview(self) -> Table:
        formats = {
            "nature": "", "distance_pc": ".0f", "log_age": ".2f", "n_members": "", "significance": ".1f",
            "supported": "", "object_id": "", "ra": ".3f", "dec": ".3f", "pmra": ".2f", "pmdec": ".2f",
            "parallax": ".2f", "parent_id": "",
        }  # fmt: skip
        if self.record.settings["target"]:
            formats["known_name"] = ""
        return with_names(shown(self.objects, **formats), self.objects, "object")

    def journal(self) -> tuple[Table, list[str]]:
        return self.objects, [name for name in _JOURNAL if name in self.objects.colnames]

    def page(self) -> Page:
        return objects_page(self)


def _by_nature(objects: Table) -> str:
    """As in " (2 open clusters, 1 moving group, 3 unclear)"."""
    natures = Counter(objects["nature"].tolist())
    unclear = natures.pop("unclear", 0)
    parts = [plural(count, nature).replace("galaxys", "galaxies") for nature, count in natures.most_common()]
    return f" ({', '.join(parts + [f'{unclear:,} unclear'] * bool(unclear))})" if parts else ""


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
    """Search files, folders or tables of Gaia-like astrometry, blind. Writes no results.

    `method` is "likelihood" or "kmeans" (Gökçen et al. 2024). `known` are catalogues that name the objects. `target`
    gives objects to fit however weak: a name in `known`, (ra, dec[, pmra, pmdec]), a SkyCoord, a table or its file, or
    a list of any of these. The list of objects is cut at the false discovery rate `fdr`. `column` maps our column names
    to the table's, and `where` filters its rows. `seed` starts k-means; the default method does not use it. Time and
    memory are linear in the number of stars.

    `physics` gives each object its age, distance, mass, shape and nature. `isochrones` are PARSEC or MIST tables to use
    in place of the built-in ones.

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
    target, isochrones = as_sources(target), [] if isochrones is None else as_list(isochrones)
    if not physics:
        refuse_unused("ages, which --no-physics leaves out", isochrones=bool(isochrones))
    settings: dict[str, Any]
    settings = {"method": method, "known": known, "target": target or None, "streams": streams, "region": region}
    settings |= {"physics": physics, "isochrones": isochrones, "fdr": fdr, "column": dict(column or {}), "where": where}
    settings |= {"release": release, "device": device, "seed": seed}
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
        placed = outcome.placed if targets else outcome.listed(fdr)
        parents = parents_of([one.found for one in placed])
        listed = with_stars_shared([one.found for one in placed])
        floors, sky = record.ledger.floors, executor.skies[0]
        with record.stage("tails"):
            listed = with_tails(executor, listed) if physics else listed
        with record.stage("physics"):
            studied = (
                study_all(executor, listed, floors, grid) if physics else [by_astrometry(one, floors) for one in listed]
            )
    with record.stage("describe"):
        objects, tracks = describe_objects(listed, studied, floors), describe_tracks(listed, floors)
        objects["parent_id"] = MaskedColumn(parents, mask=parents < 0)
        objects.update(significance_columns(np.array([one.log_expected_false for one in placed])))
        if outcome.fields > 1:
            objects["field_id"] = np.array([one.field for one in placed], int)
        record.ledger.note(*_caveats(listed, outcome.fields))
        if targets:
            objects["target"] = [one.target for one in placed]
            objects["supported"] = [not one.is_unsupported for one in listed]
            record.findings["found_blind"] = all(one.log_blind_false <= np.log(fdr) for one in placed)
        names, matches = identify(objects, tracks, catalogue, sky)
        objects["known_name"] = np.array(names, str)
        objects = objects[_LEADING + [name for name in objects.colnames if name not in _LEADING]]
        ours, stars, member = describe_stars(listed, studied)
        theirs = astrometry.rows_of(stars, ours.colnames)
        ours["file"] = np.array(astrometry.labels)[stars["file"]]
        if len(astrometry.labels) == 1:
            del ours["file"]
        rows = hstack([annotated(ours), theirs])
        seeds = describe_seeds(outcome.seeds, listed)
        chunks = describe_chunks(outcome.chunks, seeds)
        if bands := record.ledger.bands:
            record.findings["bands"] = bands
    members, comoving = rows[member], rows[~member]
    in_order = np.concatenate([stars[member], stars[~member]])
    return Found(
        record,
        annotated(objects),
        members,
        comoving,
        annotated(describe_tails(listed)),
        annotated(tracks),
        annotated(describe_gaps(listed)),
        annotated(describe_isochrones(studied)),
        annotated(describe_profiles(studied)),
        annotated(seeds),
        annotated(matches),
        annotated(chunks),
        astrometry.tables,
        sky,
        np.concatenate([stars[:0], *(seed.stars for seed in outcome.seeds)]),
        _plotted=partial(sample_of_search, objects, members, comoving, tracks, in_order, sky),
    )
