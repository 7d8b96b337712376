"""Any file or in-memory table to an Astropy table."""

import logging
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from astropy.io import fits
from astropy.table import Table
from astropy.utils.data import get_readable_fileobj

from starkin.core.errors import InputError, require
from starkin.io.arrow import from_arrow
from starkin.io.spellings import count_known
from starkin.io.text import read_text

_TABLE_NAME = re.compile(r"(?i)\.(parquet|pq|fits?|vot|xml|ecsv|csv|tsv|dat|(?<!readme\.)(?<!md5sum\.)txt)(\.gz)?$")
NOTES = "starkin_notes"  # the key, in a table's meta, of what its file had besides
log = logging.getLogger("starkin")
Source = Any  # a path, an Astropy or Arrow table, a DataFrame, a structured array, or a dict of columns


def is_path(source: Source) -> bool:
    return isinstance(source, str | os.PathLike)


def is_folder(source: Source) -> bool:
    return is_path(source) and os.path.isdir(os.path.expanduser(source))  # unlike Path, os.path takes any text


def files_in(folder: Source) -> list[Path]:
    """The tables in a folder and below it. Hidden files, HATS's own records and our runs are passed over."""
    root = Path(folder).expanduser()
    root = root / "dataset" if (root / "dataset").is_dir() else root
    paths = (
        path for path in sorted(root.rglob("*")) if not any(part[0] in "._" for part in path.relative_to(root).parts)
    )
    files = [path for path in paths if path.is_file() and _TABLE_NAME.search(path.name)]
    for run in {path.parent for path in root.glob("*/**/run.json")}:
        log.info(f"{run} holds the results of a run, and was not read.")
        files = [path for path in files if run not in path.parents]
    require(files, f"{label(folder)} has no tables: no Parquet, FITS, VOTable, ECSV or CSV files.")
    return files


def label(source: Source) -> str:
    return os.fspath(source) if is_path(source) else "the table"


def as_list(sources: Source) -> list[Source]:
    return list(sources) if isinstance(sources, list | tuple) else [sources]


def _best_table(tables: Sequence[tuple[str, Sequence[str], int]], named: Iterable[str]) -> tuple[int, list[str]]:
    """Of a file's tables, given by name, columns and rows: the one with the most columns that we know, and a note."""
    if not tables:
        raise ValueError("it has no table")
    best = max(range(len(tables)), key=lambda at: (count_known(tables[at][1], named), tables[at][2]))
    names = [f"{name or at + 1} ({rows:,} rows)" for at, (name, _, rows) in enumerate(tables)]
    chosen = names.pop(best)
    note = f"table {chosen} was read, since it has the most usable columns or rows. Left out: {', '.join(names)}."
    return best, [note] if names else []


def _read_fits(path: Path, named: Iterable[str]) -> Table:
    with fits.open(path) as units:
        tables = [unit for unit in units if isinstance(unit, fits.BinTableHDU | fits.TableHDU)]
        best, notes = _best_table([(unit.name, unit.columns.names, unit.header["NAXIS2"]) for unit in tables], named)
        table = Table.read(tables[best], unit_parse_strict="silent", mask_invalid=False)
    table.meta[NOTES] = notes
    return table


def _read_votable(file: Any, named: Iterable[str]) -> Table:
    from astropy.io import votable

    document = votable.parse(file, verify="ignore")
    tables = list(document.iter_tables())
    best, notes = _best_table([(one.name, [of.name for of in one.fields], len(one.array)) for one in tables], named)
    table = tables[best].to_table(use_names_over_ids=True)
    if any(info.value == "OVERFLOW" for info in document.iter_info()):
        notes.append(f"the archive cut this reply at its limit of {len(table):,} rows (OVERFLOW). Stars are missing.")
    table.meta[NOTES] = notes
    return table


def _read_file(path: Path, named: Iterable[str], glance: bool) -> Table:
    with get_readable_fileobj(path, encoding="binary") as file:
        start = file.read(2048)
        file.seek(0)
        if start.startswith(b"PAR1"):
            parquet = pyarrow.parquet.ParquetFile(file)
            return from_arrow(
                pa.table(next(parquet.iter_batches(1))) if glance and parquet.metadata.num_rows else parquet.read()
            )
        if start.startswith(b"SIMPLE"):
            return _read_fits(path, named)
        if start.startswith(b"\x93NUMPY"):
            return Table(np.load(file))
        if b"<VOTABLE" in start or start.startswith(b"<?xml"):
            return _read_votable(file, named)
        if start.startswith(b"PK\x03\x04"):
            raise ValueError("it is a workbook or a zip archive; save or unpack it as CSV")
        return read_text(file.read(), named)


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Each parser has errors of its own for a damaged file. Turn them all into ours."""
    try:
        with warnings.catch_warnings(action="ignore"):  # archives break many small rules of FITS and VOTable
            yield
    except (MemoryError, InputError):
        raise
    except Exception as error:
        cause = str(error).strip().partition("\n")[0][:300].rstrip(".")
        raise InputError(
            f"{label(source)} cannot be read: {cause}. If it is damaged or cut off, download or save it again."
        ) from error


def read_table(source: Source, named: Iterable[str] = (), glance: bool = False) -> Table:
    """`named` are columns that the user pointed at, which help to find the header. A `glance` may give one row."""
    path = Path(source).expanduser() if is_path(source) else None
    require(path is None or os.path.isfile(path), f"{label(source)}: no such file. Check the path.")
    with reading(source):
        if path:
            table = _read_file(path, named, glance)
        elif hasattr(source, "__arrow_c_stream__") and not isinstance(source, Table):
            table = from_arrow(pa.table(source))
        else:
            table = Table(source, copy=False)
    require(len(table), f"{label(source)} is empty: it has no rows of data.")
    return table
