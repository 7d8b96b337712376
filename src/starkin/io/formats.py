"""Each file format, read by a library that knows it. Our part is to offer its tables, with their names and headers."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet
from astropy.io import fits
from astropy.table import Table

from starkin.io.arrow import from_arrow
from starkin.io.text import decoded, read_text, vizier_sections

_START_BYTES = 2048
_MOST_CELLS = 100_000_000  # of a sheet, from its first cell to its last; Excel's own rows end at a million
_CDS_COLUMNS = "Byte-by-byte Description"
_EXACT_IN_CELL = 1e15  # a workbook keeps 15 digits


class Part(NamedTuple):
    """One of a file's tables."""

    name: str
    columns: Sequence[str]
    rows: int
    read: Callable[[], Table]
    header: str = ""  # what the file says of it besides

    @classmethod
    def of(cls, table: Table, name: str = "", header: str = "") -> Part:
        return cls(name, table.colnames, len(table), lambda: table, header)


def _parquet(file: Path | IO[bytes], glance: bool) -> Part:
    parquet = pyarrow.parquet.ParquetFile(file)
    is_enough = glance and parquet.metadata.num_rows
    return Part.of(from_arrow(pa.table(next(parquet.iter_batches(1))) if is_enough else parquet.read()))


def _fits_table(unit: fits.BinTableHDU) -> Table:
    table = Table.read(unit, unit_parse_strict="silent", mask_invalid=False)
    for number, column in enumerate(table.itercols(), 1):
        column.description = column.description or unit.header.get(f"TCOMM{number}")
    if _rows_in(unit) > len(table):
        return Table([column[:].reshape(column.shape[1:]) for column in table.itercols()], copy=False)
    return table


def _rows_in(unit: fits.BinTableHDU) -> int:
    """A column-oriented table has one row, whose cells are whole columns."""
    if unit.header["NAXIS2"] == 1:
        lengths = {unit.data[name].shape[1:2] for name in unit.columns.names}
        if len(lengths) == 1 and (length := lengths.pop()):
            return length[0]
    return unit.header["NAXIS2"]


def _fits(file: IO[bytes]) -> Iterator[Part]:
    units = fits.open(file)
    for unit in units:
        if isinstance(unit, fits.BinTableHDU | fits.TableHDU):
            header = f"{units[0].header}\n{unit.header}"
            yield Part(unit.name, unit.columns.names, _rows_in(unit), partial(_fits_table, unit), header)


def _votable(file: IO[bytes]) -> Iterator[Part]:
    from astropy.io import votable

    document = votable.parse(file, verify="ignore")
    said = [f"{info.name}={info.value} {info.content or ''}" for info in document.iter_info()]
    said += [f"{system.ID} {system.epoch}" for system in document.iter_coosys()]
    for one in document.iter_tables():
        read = partial(one.to_table, use_names_over_ids=True)
        header = " ".join([*said, str(one.name)])
        yield Part(one.name, [field.name for field in one.fields], len(one.array), read, header)


def _hdf5(file: IO[bytes]) -> list[Part]:
    """A table is a dataset of records, as Astropy writes it, or a group of equally long columns, as Vaex does."""
    import h5py

    parts = []
    with h5py.File(file) as root:
        nodes = {"/": root}
        root.visititems(nodes.__setitem__)
        for name, node in nodes.items():
            if "pandas_type" in node.attrs:
                raise ValueError("it is in pandas' own layout of HDF5; save it with DataFrame.to_parquet")
            if isinstance(node, h5py.Dataset) and node.dtype.names:
                parts.append(Part.of(Table.read(root, path=name, format="hdf5"), name))
            elif isinstance(node, h5py.Group):
                held = {key: one.get("data") if isinstance(one, h5py.Group) else one for key, one in node.items()}
                columns = {key: one for key, one in held.items() if getattr(one, "ndim", 0) == 1}
                are_plain = not any(one.dtype.names or "__table_column_meta__" in key for key, one in columns.items())
                if are_plain and len(columns) > 1 and len(set(map(len, columns.values()))) == 1:
                    parts.append(Part.of(Table({key: one[:] for key, one in columns.items()}), name))
    return parts


def _workbook(file: IO[bytes], named: Iterable[str]) -> Iterator[Part]:
    """A sheet goes through the reader of text, which knows titles, rows of units and totals."""
    from python_calamine import CalamineError, load_workbook

    try:
        book = load_workbook(file)
    except CalamineError as error:
        raise ValueError(f"it does not open as a workbook ({error}); if it is a zip archive, unpack it") from error
    for name in book.sheet_names:
        sheet = book.get_sheet_by_name(name)
        if sheet.height * sheet.width > _MOST_CELLS:
            raise ValueError(f"sheet {name} spans over {_MOST_CELLS:,} cells; save it as CSV")
        if sheet.height > 1:
            csv.writer(text := io.StringIO()).writerows(map(_cells, sheet.iter_rows()))
            try:
                yield Part.of(read_text(text.getvalue().encode(), named), name)
            except ValueError:  # a sheet of notes
                continue


def _cells(row: Sequence[object]) -> list[object]:
    """A workbook keeps every number as a float, which holds whole ones exactly only to 15 digits."""
    return [
        int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < _EXACT_IN_CELL else cell
        for cell in row
    ]


def _json(text: str) -> Table:
    """As TAP services reply, with metadata and data; or a list of rows."""
    document = json.loads(text)
    if isinstance(document, list):
        return from_arrow(pa.Table.from_pylist(document))
    if not {"metadata", "data"} <= document.keys():
        raise ValueError("it is JSON, but neither an archive's reply nor a list of rows")
    declared = {column["name"]: column for column in document["metadata"]}
    columns = {name: [row[at] for row in document["data"]] for at, name in enumerate(declared)}
    return from_arrow(pa.table(columns), declared)


def _readme_for(path: Path) -> Path | None:
    """The CDS's description of a file, which lies beside it and lists it."""
    name = path.name.removesuffix(".gz")
    for readme in (path.with_name(one) for one in ("ReadMe", "ReadMe.txt")):
        if readme.is_file() and _CDS_COLUMNS in (text := readme.read_text(errors="replace")) and name in text:
            return readme
    return None


def _cds(text: str, path: Path, readme: Path) -> Part:
    from astropy.io import ascii

    reader = ascii.get_reader(ascii.Cds, readme=str(readme))
    reader.data.table_name = path.name.removesuffix(".gz")
    return Part.of(reader.read(text.splitlines()), header=readme.read_text(errors="replace"))


def _text(data: bytes, path: Path, named: Iterable[str]) -> list[Part]:
    data = decoded(data)
    start = data[:_START_BYTES].lstrip()
    if start.startswith((b"{", b"[{")) or start.split()[:2] == [b"[", b"{"]:
        return [Part.of(_json(data.decode()))]
    header = data[: 32 * _START_BYTES].decode(errors="ignore")
    if _CDS_COLUMNS in header:
        return [Part.of(Table.read(data.decode(), format="ascii.mrt"), header=header)]
    if _is_ipac(header):
        return [Part.of(Table.read(data.decode(), format="ascii.ipac", guess=False), header=header)]
    if readme := _readme_for(path):
        return [_cds(data.decode(), path, readme)]
    comments = "\n".join(line for line in header.splitlines() if line.startswith("#"))
    return [Part.of(read_text(section, named), name, comments) for name, section in vizier_sections(data)]


def _is_ipac(start: str) -> bool:
    """Its header is between bars, and unlike Markdown's its rows are not."""
    lines = [line for line in start.splitlines() if line.strip() and not line.startswith("\\")]
    first_row = next((line for line in lines if not line.startswith("|")), "|")
    return bool(lines) and lines[0].startswith("|") and "|" not in first_row and first_row.startswith(" ")


def parts_of(file: IO[bytes], path: Path, named: Iterable[str], glance: bool) -> list[Part]:
    """The tables of an open file, by its first bytes. The other arguments are as for `read_table`."""
    start = file.read(_START_BYTES)
    file.seek(0)
    if start.startswith(b"PAR1"):
        # By its path unless it was gzipped, since Arrow's threads abort Python if it exits while they hold its file.
        return [_parquet(path if isinstance(file, io.FileIO) else file, glance)]
    if start.startswith(b"SIMPLE"):
        return list(_fits(file))
    if start.startswith(b"\x93NUMPY"):
        return [Part.of(Table(np.load(file)))]
    if start.startswith(b"\x89HDF"):
        return _hdf5(file)
    if b"<VOTABLE" in start or start.startswith(b"<?xml"):
        return list(_votable(file))
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return list(_workbook(file, named))
    return _text(file.read(), path, named)
