"""The files of a large catalogue, read in pieces and only in the columns that a search needs."""

import hashlib
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from isal import igzip

from starkin.core.errors import require
from starkin.io.arrow import declared_columns, from_arrow
from starkin.io.columns import Columns, check_named
from starkin.io.healpix import BASE_PIXELS
from starkin.io.read import read_table, reading
from starkin.io.region import Region
from starkin.io.spellings import known_columns
from starkin.io.text import MISSING

SUMS = "_MD5SUM.txt"
BULK_NAME = re.compile(r"GaiaSource_(\d+)-(\d+)\.csv\.gz")  # a range of HEALPix pixels,
_BULK_ORDER = 8  # of this order
_HATS_NAME = re.compile(r"Norder=(\d+)[/\\].*Npix=(\d+)")
_PIECE_ROWS = 1_500_000
_BULK_ROW_BYTES = 400  # about, by which the rows of a file are guessed from its size
_ROW_BYTES = 100  # the same for any other file


def may_hold(path: Path | str, region: Region | None) -> bool:
    """False if the file's name shows that it lies outside the region."""
    if region and (bulk := BULK_NAME.search(str(path))) and int(bulk[2]) < BASE_PIXELS * 4**_BULK_ORDER:
        return region.may_touch(np.arange(int(bulk[1]), int(bulk[2]) + 1), _BULK_ORDER)
    if region and (hats := _HATS_NAME.search(str(path))):
        return region.may_touch(np.array([int(hats[2])]), int(hats[1]))
    return True


def read_sums(text: str) -> dict[str, str]:
    return {name: digest.lower() for digest, name in re.findall(r"(?m)^([0-9a-fA-F]{32}) +\*?(\S+)\s*$", text)}


@dataclass(frozen=True)
class Piece:
    path: Path
    file: int
    stamp: tuple[int, int]  # size and time of last change
    rows: int  # estimated, unless it is Parquet
    groups: tuple[int, ...] = ()  # Parquet's row groups
    first_row: int = 0
    md5: str = ""


def pieces_of(path: Path, file: int, md5: str) -> list[Piece]:
    stamp = path.stat().st_size, path.stat().st_mtime_ns
    if path.suffix.lower() not in (".parquet", ".pq"):
        row_bytes = _BULK_ROW_BYTES if BULK_NAME.search(path.name) else _ROW_BYTES
        return [Piece(path, file, stamp, stamp[0] // row_bytes, md5=md5)]
    with reading(path):
        about = pyarrow.parquet.read_metadata(path)
    sizes = np.array([about.row_group(group).num_rows for group in range(about.num_row_groups)], int)
    starts = np.cumsum(sizes) - sizes
    parts = [np.flatnonzero(starts // _PIECE_ROWS == part) for part in np.unique(starts // _PIECE_ROWS)]
    return [Piece(path, file, stamp, int(sizes[at].sum()), tuple(at.tolist()), int(starts[at[0]])) for at in parts]


def _read_archive_csv(data: bytes, named: list[str]) -> pa.Table:
    with igzip.open(io.BytesIO(data)) as text:
        header = []
        while (line := text.readline()).startswith(b"#"):
            header.append(line[2:].decode().rstrip("\r\n"))
        names = line.decode().strip().split(",")
        wanted = [name for name in known_columns(names, named) if name.lower() not in ("designation", "l", "b")]
        declared = declared_columns(header[1:]) if header else {}
        kinds = {
            name: declared.get(name, {}).get("datatype", "float64").replace("string", "float64") for name in wanted
        }
        return pyarrow.csv.open_csv(
            text,
            pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
            convert_options=pyarrow.csv.ConvertOptions(
                include_columns=wanted, null_values=MISSING, column_types=kinds | {"source_id": "int64"}
            ),
        ).read_all()


def read_piece(piece: Piece, renamed: Mapping[str, str], also: list[str]) -> tuple[Columns, str]:
    """The piece's table, and the file's MD5 if it was read whole. `also` are further columns to read."""
    named = [*renamed.values(), *also]
    digest = ""
    with reading(piece.path):
        if piece.groups:
            file = pyarrow.parquet.ParquetFile(piece.path)
            wanted = known_columns(file.schema_arrow.names, named)
            table = from_arrow(file.read_row_groups(piece.groups, wanted, use_threads=False))
        else:
            data = piece.path.read_bytes()
            digest = hashlib.md5(data, usedforsecurity=False).hexdigest()
            require(piece.md5 in ("", digest), f"{piece.path} is damaged: it does not match {SUMS}. Download it again.")
            archive = BULK_NAME.search(piece.path.name)
            table = from_arrow(_read_archive_csv(data, named)) if archive else read_table(piece.path, named)
    columns = Columns.of(table, piece.path, renamed)
    check_named([columns], renamed)
    return columns, digest
