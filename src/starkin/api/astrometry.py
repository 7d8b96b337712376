"""A user's astrometry, in memory or partitioned on disk: the start of search and inject."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from astropy.table import Table

from starkin.api.results import plural
from starkin.astrometry.inference.lone import FEWEST_IN_LIST
from starkin.astrometry.pipeline import Executor, InMemory
from starkin.astrometry.plan import FEWEST_STARS, Plan
from starkin.astrometry.sky.index import Sky, sort_stars
from starkin.core.errors import require
from starkin.io.bulk import BULK_NAME, may_hold
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.plausible import check_right_ascension
from starkin.io.read import Source, files_in, is_folder, is_path, label
from starkin.io.region import Region
from starkin.io.releases import release_named
from starkin.io.renames import check_renames, renames_for
from starkin.io.stars import BIASES, STAR, STAR_COLUMNS, Stars, read_stars
from starkin.io.write import input_rows
from starkin.kernels.device import CPU
from starkin.runs.cache import cache_folder, key_of
from starkin.runs.folder import locked
from starkin.runs.forks import Forks, may_fork
from starkin.runs.record import Record
from starkin.runs.threads import count_workers

LARGE_BYTES = 150_000_000  # a folder with more than this is partitioned,
_ONE_FILE_FACTOR = 10  # and so is a single file that is this many times as large
_WORTH_FORKING = 60_000  # stars; fewer are often one chunk, and leave other cores nothing to do


@dataclass(frozen=True)
class Astrometry:
    executor: Executor
    labels: list[str]
    tables: list[Columns]  # none if the stars are on disk

    def rows_of(self, stars: Stars, taken: Sequence[str]) -> Table:
        """The input's own columns; or, from partitions, the values that the search used."""
        if self.tables:
            return input_rows([columns.table for columns in self.tables], stars["file"], stars["row"], taken)
        hidden = ("row", "file", "errors_guessed", "gaia_bands", *BIASES)
        return Table(stars)[[name for name in STAR.names or () if name not in hidden]]


def _is_large(sources: list[Source], files: list[Source]) -> bool:
    if not all(is_path(file) and Path(file).expanduser().is_file() for file in files):
        return False
    size = sum(Path(file).expanduser().stat().st_size for file in files)
    several = len(files) > 1 or any(map(is_folder, sources))
    most = LARGE_BYTES if several else LARGE_BYTES * _ONE_FILE_FACTOR
    return size > most or any(BULK_NAME.search(label(file)) for file in files)


def require_stars(executor: Executor, sources: list[Source], ledger: Ledger, fewest: int = FEWEST_STARS) -> None:
    size = len(executor.skies[0])
    require(
        size >= fewest,
        f"{label(sources[0])} has {plural(size, 'usable star')}, and a search needs {FEWEST_STARS} to model the "
        f"field, or {FEWEST_IN_LIST} that are clearly one cluster. {ledger.summary()}",
    )


@contextmanager
def _on_all_cores(memory: InMemory, plan: Plan) -> Iterator[InMemory]:
    """In copies of this process where those are safe and worth their start, and otherwise in threads."""
    workers = count_workers(memory.workers)
    if workers > 1 and len(memory.skies[0]) > _WORTH_FORKING and plan.device == CPU and may_fork():
        with Forks(memory.skies, workers) as forks:
            yield replace(memory, forks=forks)
    else:
        yield memory


@contextmanager
def open_astrometry(
    sources: list[Source], record: Record, plan: Plan, workers: int | None, scheduler: str | None = None,
    work: str | os.PathLike[str] | None = None, fewest: int = FEWEST_STARS,
) -> Iterator[Astrometry]:  # fmt: skip
    """Read as the record's settings ask: column, where, region and release."""
    settings = record.settings
    ledger = record.ledger
    check_renames(settings, STAR_COLUMNS)
    region = Region.of(settings["region"]) if settings["region"] is not None else None
    release = release_named(settings["release"]).key if settings["release"] else None
    files = [file for source in sources for file in (files_in(source) if is_folder(source) else [source])]
    require(0 < len(files) < 2**15, "Give between 1 and 32,767 files.")
    large = scheduler or work or _is_large(sources, files)
    files = [file for file in files if may_hold(label(file), region)]
    require(files, f"No file of {label(sources[0])} covers the region. Check --region.")

    def checked(executor: Executor, tables: list[Columns]) -> Astrometry:
        require_stars(executor, sources, ledger, fewest)
        record.findings["release"] = ", ".join(sorted(ledger.releases))
        if len(ledger.releases) > 1:
            ledger.note("The inputs are of several releases. Means have the highest of their floors.")
        return Astrometry(executor, list(map(label, files)), tables)

    if not large:
        with record.stage("read"):
            tables = Columns.read_each(files, settings["column"])
            check_right_ascension(tables)
            record.add_inputs(files)
            stars = [
                read_stars(one, ledger, where=settings["where"], region=region, release=release, file=file)
                for file, one in enumerate(tables)
            ]
            memory = InMemory.of(
                Sky.of(*sort_stars(np.concatenate(stars) if len(stars) > 1 else stars[0], ledger)), plan, workers
            )
            del stars
        with _on_all_cores(memory, plan) as executor:
            yield checked(executor, tables)
        return

    from starkin.astrometry.sky.partition import Selection
    from starkin.astrometry.sky.store import OnDisk
    from starkin.runs.cluster import Cluster

    for file in files:
        require(
            is_path(file) and Path(file).expanduser().is_file(),
            f"{label(file)}: --work and --scheduler need files that exist.",
        )
    selection = Selection(renames_for(settings["column"]), settings["where"], region, release)
    paths = [Path(file).expanduser().absolute() for file in files]
    names = [Path(source).expanduser().absolute() for source in sources]
    slot = Path(work or cache_folder()).expanduser().absolute() / f".partitions-{key_of(names, selection)}"
    with locked(slot, "--work"), Cluster(workers, scheduler) as cluster:
        plan.device.check(cluster.ask_workers(plan.device.problem) if scheduler else [])
        with record.stage("read"):
            disk = OnDisk.of(slot, paths, selection, plan, cluster, ledger)
        record.inputs += disk.inputs
        ledger.note("The stars were read from partitions, so members have only the values that the search used.")
        yield checked(disk, [])
