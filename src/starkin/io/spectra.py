"""Spectra, read and written a block at a time so that a survey need not fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from astropy.io import fits
from astropy.table import Table

from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.io import apogee
from starkin.io.arrow import from_arrow
from starkin.io.columns import Columns, check_named
from starkin.io.join import join
from starkin.io.ledger import Ledger
from starkin.io.read import Source, is_folder, is_path, label, reading
from starkin.io.spellings import plain

BLOCK = 1000
_ARRAYS = {
    "flux": ("flux",),
    "flux_err": ("flux_err", "flux_error", "err", "error"),
    "ivar": ("ivar", "flux_ivar"),
    "mask": ("mask",),
}
Block = tuple[Array, Array, Array]  # rows, flux and errors; a masked pixel has a flux of 0 and an infinite error
_USUAL_ERROR = np.float32(0.01)  # of a pixel that has none quoted: APOGEE's signal-to-noise of 100
_CONTINUUM = (0.5, 1.5)  # within which the median of normalised spectra lies
_BUFFER_BYTES = 1 << 22


@dataclass(frozen=True)
class Spectra:
    columns: Columns  # without the arrays
    blocks: Callable[[], Iterator[Block]]
    has_errors: bool


def _array_names(names: Iterable[str], renamed: Mapping[str, str]) -> dict[str, str]:
    found = {plain(name): name for name in names}
    options = {ours: [plain(renamed[ours])] if ours in renamed else spellings for ours, spellings in _ARRAYS.items()}
    return {ours: found[name] for ours, spellings in options.items() for name in spellings[::-1] if name in found}


def _checked(source: Source, parts: Iterable[dict[str, Array]]) -> Iterator[Block]:
    first = 0
    parts = iter(parts)
    while True:
        with reading(source):
            part = next(parts, None)
            if part is None:
                return
            flux = np.array(np.ma.filled(part["flux"], np.nan), np.float32)
            error = part["ivar"] ** -0.5 if "ivar" in part else part.get("flux_err", _USUAL_ERROR)
            error = apogee.usable_errors(flux, np.asarray(error, np.float32))
            if "mask" in part:
                error[np.asarray(part["mask"]) != 0] = np.inf
        if flux.shape[1] == apogee.FILE_PIXELS:
            flux, error = (np.array(rows, np.float32) for rows in zip(*map(apogee.on_detectors, flux, error)))
        flux[np.isinf(error)] = 0
        seen = flux[:20][flux[:20] > 0]
        require(
            not len(seen) or _CONTINUUM[0] < np.median(seen) < _CONTINUUM[1],
            f"{label(source)}: the flux is not normalised. Divide each spectrum by its continuum.",
        )
        yield np.arange(first, first + len(flux)), flux, error
        first += len(flux)


def _parquet_parts(path: Path, names: dict[str, str]) -> Iterator[dict[str, Array]]:
    file = pyarrow.parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    for batch in file.iter_batches(BLOCK, columns=list(names.values())):
        for name in names.values():
            if batch[name].null_count or len(batch[name].value_lengths().unique()) > 1:
                raise ValueError(f"the arrays in column {name} are not all of one length")
        yield {ours: batch[name].flatten().to_numpy(False).reshape(len(batch), -1) for ours, name in names.items()}


def _fits_rows(path: Path, kind: np.dtype, size: int, start: int) -> Iterator[Array]:
    """Reading in place of mapping, since mapped pages would all count as memory in use."""
    for first in range(0, size, BLOCK):
        rows = np.fromfile(path, kind, min(BLOCK, size - first), offset=start + first * kind.itemsize)
        if len(rows) < min(BLOCK, size - first):
            raise ValueError("it ends early")
        yield rows


def _fits_parts(layout: tuple[Path, np.dtype, int, int], names: dict[str, str]) -> Iterator[dict[str, Array]]:
    return ({ours: rows[name] for ours, name in names.items()} for rows in _fits_rows(*layout))


def _from_file(
    path: Path, renamed: Mapping[str, str]
) -> tuple[Table, dict[str, str], Callable[[], Iterable[dict[str, Array]]]] | None:
    """The scalar columns, the arrays' names and a reader of their blocks, if this is Parquet or FITS with spectra."""
    with path.open("rb") as file:
        start = file.read(len(b"SIMPLE"))
    if start.startswith(b"PAR1"):
        schema = pyarrow.parquet.read_schema(path)
        names = _array_names((field.name for field in schema if pa.types.is_nested(field.type)), renamed)
        if "flux" in names:
            scalars = pyarrow.parquet.ParquetFile(path).read(
                [field.name for field in schema if not pa.types.is_nested(field.type)]
            )
            return from_arrow(scalars), names, lambda: _parquet_parts(path, names)
    elif start == b"SIMPLE":
        with fits.open(path) as units:
            for unit in (unit for unit in units if isinstance(unit, fits.BinTableHDU)):
                kind = unit.columns.dtype.newbyteorder(">")
                layout = path, kind, unit.header["NAXIS2"], unit.fileinfo()["datLoc"]
                names = _array_names((name for name in kind.names if kind[name].shape), renamed)
                if "flux" in names and not any(column.bscale or column.bzero for column in unit.columns):
                    others = [name for name in kind.names if not kind[name].shape]
                    blocks = [{name: rows[name].copy() for name in others} for rows in _fits_rows(*layout)]
                    table = Table({name: np.concatenate([block[name] for block in blocks]) for name in others})
                    return table, names, partial(_fits_parts, layout, names)
    return None


def _from_folder(folder: Path, catalogue: Source | None, renamed: Mapping[str, str], ledger: Ledger) -> Spectra:
    files = apogee.spectrum_files(folder)
    require(files, f"{folder} has no apStar or aspcapStar files. Give a folder of those, or a table.")
    require(
        catalogue is not None, f"{folder} needs each star's Teff and log g. Give allStar or the like as --catalogue."
    )
    columns = Columns.read(catalogue, renamed)
    paths = list(files.values())
    columns.need("star_id")
    at = join(columns, Columns(Table({"star_id": list(files)}), str(folder)))
    if absent := len(files) - len(np.unique(at[at >= 0])):
        ledger.note(f"{absent:,} of the {len(files):,} spectra are of stars that {columns.label} lacks.")

    def blocks() -> Iterator[Block]:
        for rows in np.array_split(np.flatnonzero(at >= 0), (at >= 0).sum() // BLOCK + 1):
            flux, error = np.zeros((2, len(rows), len(apogee.WAVELENGTH)), np.float32)
            for place, path in enumerate(paths[index] for index in at[rows]):
                try:
                    with reading(path):
                        flux[place], error[place] = apogee.read_spectrum(path)
                except InputError as problem:
                    error[place] = np.inf
                    ledger.note(f"Skipped: {problem}")
            yield rows, np.where(np.isinf(error), 0, flux), error

    return Spectra(columns, blocks, True)


def read_survey_input(
    source: Source, catalogue: Source | None, renamed: Mapping[str, str], ledger: Ledger
) -> Spectra | Columns:
    """Spectra, if the source is a folder or has a column of flux arrays; otherwise its table."""
    scalars = {ours: theirs for ours, theirs in renamed.items() if ours not in _ARRAYS}
    if is_folder(source):
        return _from_folder(Path(source).expanduser(), catalogue, scalars, ledger)
    require(catalogue is None, f"--catalogue goes with a folder of spectra, and {label(source)} is not one.")
    if is_path(source) and Path(source).expanduser().is_file():
        with reading(source):
            opened = _from_file(Path(source).expanduser(), renamed)
        if opened:
            table, names, parts = opened
            columns = Columns.of(table, source, scalars)
            check_named([columns], scalars)
            return Spectra(columns, lambda: _checked(source, parts()), bool({"flux_err", "ivar"} & set(names)))
    columns = Columns.read(source, scalars)
    table = columns.table
    names = _array_names((name for name in table.colnames if table[name].ndim == 2 and table[name].shape[1]), renamed)
    if "flux" not in names:
        return columns

    def blocks() -> Iterator[Block]:
        starts = range(0, len(table), BLOCK)
        return _checked(
            source, ({ours: table[name].data[at : at + BLOCK] for ours, name in names.items()} for at in starts)
        )

    return Spectra(columns, blocks, bool({"flux_err", "ivar"} & set(names)))


def read_scalars(source: Source, renamed: Mapping[str, str]) -> Columns:
    """A table whose spectra, if it has any, stay on disk."""
    read = read_survey_input(source, None, renamed, Ledger())
    return read if isinstance(read, Columns) else read.columns
