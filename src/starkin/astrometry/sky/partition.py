"""Sort the stars of many files into HEALPix partitions on disk. Each step is kept, so that the work can resume."""

import logging
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tokenize import TokenError
from typing import Any, NamedTuple

import numpy as np

from starkin.astrometry.sky.index import joined, sort_stars
from starkin.astrometry.sky.tiers import FAR_TIER, tiers
from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.io.bulk import SUMS, Piece, pieces_of, read_piece, read_sums
from starkin.io.healpix import BASE_PIXELS, pixels_at
from starkin.io.ledger import Ledger
from starkin.io.region import Region
from starkin.io.stars import STAR, read_stars
from starkin.runs.cache import code_key, keep, key_of
from starkin.runs.cluster import Cluster
from starkin.runs.folder import publishing_file

log = logging.getLogger("starkin")
_COARSE = 7  # the HEALPix order at whose edges partitions are cut
_PARTITION_STARS = 1_500_000
_MOST_ERRORS = 20  # that are shown
# The code that decides what partitions hold. Nothing else that it calls changes them.
READER = (
    "io/arrow.py io/bulk.py io/columns.py io/fills.py io/formats.py io/healpix.py io/ledger.py io/plausible.py "
    "io/read.py io/region.py io/releases.py io/rounding.py io/sexagesimal.py io/spellings.py io/stars.py io/text.py "
    "io/where.py io/surveys/declaration.py io/surveys/gaia_*.py core/pairs.py core/sphere.py astrometry/sky/index.py "
    "astrometry/sky/repeats.py astrometry/sky/partition.py astrometry/sky/tiers.py"
).split()
_BYTES_A_STAR = 2.5 * STAR.itemsize  # its piece, its partition, and its share of the tiers


@dataclass(frozen=True)
class Selection:
    renamed: Mapping[str, str]
    where: str | None
    region: Region | None
    release: str | None


class _Stored(NamedTuple):
    """A piece of a file, once its stars have been written in coarse order."""

    path: Path
    file: int
    pixels: Array  # the coarse ones that it has stars in,
    counts: Array  # and how many
    ledger: Ledger
    digest: str


class _Slice(NamedTuple):
    """Some rows of a stored piece."""

    path: Path
    file: int
    first: int
    last: int


def _save(path: Path, array: Array) -> None:
    with publishing_file(path, True) as scratch, scratch.open("wb") as file:
        np.save(file, array)
        file.flush()
        os.fsync(file.fileno())


def discard_damaged(folder: Path) -> None:
    """Delete each array that cannot be opened, with the marks which say that it was made."""
    for path in folder.glob("*.npy"):
        try:
            np.load(path, "r")
        except ValueError, EOFError, TokenError:
            log.info(f"{path} is damaged, and will be made again.")
            for stale in path, folder / f"{path.name.partition('.')[0]}.done", folder / "whole":
                stale.unlink(missing_ok=True)


def _read(selection: Selection, job: tuple[Piece, Path]) -> Any:
    """Write one piece's stars in coarse order. Returns its coarse pixels, their counts, its ledger and its checksum."""
    piece, path = job
    ledger = Ledger()
    try:
        columns, digest = read_piece(piece, selection.renamed, re.findall(r"[A-Za-z_]\w*", selection.where or ""))
        stars = read_stars(columns, ledger, where=selection.where, region=selection.region, release=selection.release)
    except InputError as error:
        return error
    stars["row"] += piece.first_row
    pixels = pixels_at(stars["ra"], stars["dec"], _COARSE)
    _save(path, stars.take(np.argsort(pixels, kind="stable")))
    return *np.unique(pixels, return_counts=True), ledger, digest


def _merge(job: tuple[Path, list[_Slice]]) -> tuple[Ledger, list[tuple[Array, Array]]]:
    """Write one partition and its tiers from slices of the pieces. Returns each tier's pixels and their counts."""
    stem, slices = job
    ledger = Ledger()
    index = []
    stars = joined(np.load(one.path, "r")[one.first : one.last] for one in slices)
    stars["file"] = np.repeat([one.file for one in slices], [one.last - one.first for one in slices])
    stars, pixels = sort_stars(stars, ledger)
    for tier, chosen in enumerate([np.ones(len(stars), bool), *tiers(stars)]):
        _save(stem.with_suffix(f".{tier}.npy"), stars.compress(chosen) if tier else stars)
        index.append(np.unique(pixels[chosen], return_counts=True))
    return ledger, index


def list_pieces(paths: Sequence[Path], ledger: Ledger) -> tuple[list[Piece], list[InputError]]:
    sums = {
        folder: read_sums((folder / SUMS).read_text(errors="replace"))
        for folder in {path.parent for path in paths}
        if (folder / SUMS).is_file()
    }
    for folder, listed in sums.items():
        if absent := [name for name in listed if not (folder / name).exists()]:
            ledger.note(
                f"{len(absent):,} of the {len(listed):,} files in {SUMS} are absent, "
                f"such as {absent[0]}: their sky was not searched."
            )
    pieces = []
    errors = []
    for file, path in enumerate(paths):
        try:
            pieces += pieces_of(path, file, sums.get(path.parent, {}).get(path.name, ""))
        except InputError as error:
            errors.append(error)
    return pieces, errors


def _require_space(slot: Path, pieces: list[Piece]) -> None:
    used = sum(path.stat().st_size for path in slot.rglob("*.npy"))
    needed = _BYTES_A_STAR * sum(piece.rows for piece in pieces) - used
    free = shutil.disk_usage(slot).free
    require(
        needed < free,
        f"The partitions need about {needed / 1e9:,.1f} GB in {slot.parent}, which has {free / 1e9:,.1f} GB free. "
        "Free some, point --work at a larger disk, or limit the sky with --region.",
    )


def read_all(
    slot: Path, pieces: list[Piece], errors: list[InputError], selection: Selection, cluster: Cluster
) -> list[_Stored]:
    """Each piece is read once, and kept until the partitions are whole. `errors` are those of files without pieces."""
    names = [key_of(piece.path, piece.stamp, piece.groups, piece.md5, code_key(*READER)) for piece in pieces]
    current = set(names)
    for stale in (path for path in slot.glob("pieces/*") if path.name.partition(".")[0] not in current):
        shutil.rmtree(stale) if stale.is_dir() else stale.unlink()
    _require_space(slot, pieces)
    log.info(f"Partitions are kept in {slot}, and can be deleted at any time between runs.")
    paths = [slot / "pieces" / f"{name}.npy" for name in names]
    marks = [path.with_suffix(".done") for path in paths]
    results = cluster.map(partial(_read, selection), list(zip(pieces, paths)), marks, "Reading files")
    errors = [*errors, *(result for result in results if isinstance(result, InputError))]
    advice = (
        f"The search did not start: {len(errors):,} of its files could not be read. "
        "Mend or remove them and run it again; the rest are kept."
    )
    require(not errors, "\n".join([*map(str, errors[:_MOST_ERRORS]), advice]))
    return [_Stored(path, piece.file, *result) for piece, path, result in zip(pieces, paths, results)]


def _slices(stored: list[_Stored]) -> list[list[_Slice]]:
    """For each partition, which is a run of coarse pixels, the rows that each piece gives to it."""
    totals = np.zeros(BASE_PIXELS * 4**_COARSE, int)
    for piece in stored:
        totals[piece.pixels] += piece.counts
    partition_of_pixel = (np.cumsum(totals) - totals) // _PARTITION_STARS
    edges = np.r_[np.unique(partition_of_pixel, return_index=True)[1], len(totals)]
    partitions: list[list[_Slice]] = [[] for _ in edges[1:]]
    for piece in stored:
        rows = np.r_[0, np.cumsum(piece.counts)][np.searchsorted(piece.pixels, edges)]
        for at in np.flatnonzero(np.diff(rows)).tolist():
            partitions[at].append(_Slice(piece.path, piece.file, rows[at], rows[at + 1]))
    return [slices for slices in partitions if slices]


def _save_index(folder: Path, tier: int, indexes: list[tuple[Array, Array]]) -> Array:
    """Join the partitions' pixels and counts for one tier. Returns where each partition starts, and the last ends."""
    nothing = np.empty(0, int)
    pixels = np.concatenate([nothing, *(own for own, _ in indexes)])
    counts = np.concatenate([nothing, *(own for _, own in indexes)])
    _save(folder / f"pixels.{tier}.npy", pixels)
    _save(folder / f"starts.{tier}.npy", np.r_[0, np.cumsum(counts)])
    return np.cumsum([0, *(own.sum() for _, own in indexes)])


def partition(folder: Path, stored: list[_Stored], cluster: Cluster) -> None:
    jobs = [(folder / str(at), slices) for at, slices in enumerate(_slices(stored))]
    merged = cluster.map(_merge, jobs, [stem.with_suffix(".done") for stem, _ in jobs], "Sorting partitions")
    starts = [_save_index(folder, tier, [index[tier] for _, index in merged]) for tier in range(FAR_TIER + 1)]
    ledger = Ledger()
    for own in [piece.ledger for piece in stored] + [own for own, _ in merged]:
        ledger.add(own)
    keep(folder / "whole", (starts, ledger, {piece.file: piece.digest for piece in stored}))
