"""Result tables to files."""

import io
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table, vstack
from astropy.units import UnrecognizedUnit

from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.arrow import to_arrow

SUFFIXES = {"parquet": ".parquet", "fits": ".fits", "ecsv": ".ecsv", "csv": ".csv", "votable": ".vot", "mrt": ".mrt"}


def check_format(format: str) -> None:
    require(format in SUFFIXES, f"There is no format {format!r}. Choose one of {', '.join(SUFFIXES)}.")


def format_of(path: Path, format: str | None) -> str:
    """The one given, or else the one that the file's name implies."""
    implied = {suffix: name for name, suffix in SUFFIXES.items()} | {".fit": "fits", ".xml": "votable", "": "parquet"}
    format = format or implied.get(path.suffix.lower(), "")
    require(format, f"{path}: the name does not say the format. End it in {', '.join(SUFFIXES.values())}.")
    check_format(format)
    return format


def _retext(table: Table, format: str) -> Table:
    """Make text fit the format. It must also stay text in a spreadsheet, which would run =1+1 as a formula."""

    def fitted(text: Array) -> Array:
        if format == "csv":
            return np.where(np.isin(text.astype("U1"), [*"=+-@\t\r"]), np.strings.add("'", text), text)
        return np.strings.encode(text, "ascii", "backslashreplace").astype(str) if format == "fits" else text

    table = table.copy(copy_data=False)
    for name in table.colnames:
        if table[name].dtype.kind == "U" and len(table):
            table[name] = Column(fitted(np.ma.filled(table[name], "")), description=table[name].description)
    table.rename_columns(table.colnames, fitted(np.array(table.colnames)).tolist())
    return table


def _for_journals(table: Table) -> Table:
    """The machine-readable format has blanks for what is missing, and no booleans. Empty columns are left out."""
    result = Table()
    for column in table.itercols():
        data = np.array(column, int if column.dtype.kind == "b" else float if column.dtype.kind == "f" else None)
        mask = np.ma.getmaskarray(column) | (data == "" if data.dtype.kind == "U" else ~np.isfinite(data))
        unit = None if isinstance(column.unit, UnrecognizedUnit) or not str(column.unit).isascii() else column.unit
        if not mask.all():
            about = {"unit": unit, "description": column.description or column.name}
            values = MaskedColumn(data, mask=mask, **about) if mask.any() else Column(data, **about)
            result[column.name.replace(" ", "_")] = values
    return result


def write_table(table: Table, path: Path, format: str) -> None:
    if format == "parquet":
        pyarrow.parquet.write_table(to_arrow(table), path)
        return
    if format == "mrt" and not len(table):
        path.write_text("Title: No rows\n")
        return
    with warnings.catch_warnings(action="ignore"):  # about names and units that the format only frowns on
        if format in ("fits", "votable"):
            _retext(table, format).write(path, format=format, overwrite=True)
        else:
            text = io.StringIO()
            table = _for_journals(table) if format == "mrt" else table
            _retext(table, format).write(text, format=f"ascii.{format}")
            path.write_text(text.getvalue(), encoding="utf-8", newline="")


def input_rows(tables: Sequence[Table], file: Array, row: Array, taken: Sequence[str]) -> Table:
    """The inputs' own columns, arrays aside, for the given rows. Names that are `taken` get the prefix input_."""
    parts = []
    for index, table in enumerate(tables):
        part = Table()
        for name in table.colnames:
            if table[name].ndim == 1:
                column = Table([table[name][row[file == index]]]).columns[0]
                data = np.asarray(column)
                if data.dtype.kind in "OS":
                    data = np.array([x.decode(errors="replace") if isinstance(x, bytes) else str(x) for x in data], str)
                kind = MaskedColumn if np.ma.is_masked(column) else Column
                about = {"mask": column.mask} if kind is MaskedColumn else {}
                data = data.astype(data.dtype.newbyteorder("="))
                while name.lower() in [*taken, *map(str.lower, part.colnames)]:
                    name = f"input_{name}"
                part[name] = kind(data, unit=column.unit, description=column.description, **about)
        parts.append(part)
    for name in {name for part in parts for name in part.colnames}:
        holders = [part for part in parts if name in part.colnames]
        # Files that disagree on a column's kind or unit keep their own values, as text or in columns apart.
        if len({str(part[name].unit) for part in holders if part[name].unit}) > 1:
            for part in holders:
                part.rename_column(name, f"{name} ({part[name].unit})" if part[name].unit else name)
        elif len({part[name].dtype.kind for part in holders}) > 1:
            exact = any(part[name].dtype.kind != "f" and _is_wide(part[name]) for part in holders)
            for part in holders:
                part[name] = part[name].astype(str if exact else float)
    stacked = vstack(parts, metadata_conflicts="silent") if len(parts) > 1 else parts[0]
    return stacked[np.argsort(np.argsort(file, kind="stable"))]


def _is_wide(column: Column) -> bool:
    """Would a float spoil it?"""
    return column.dtype.kind not in "biu" or bool((np.abs(np.asarray(column, float)) > 2**53).any())


def write_blocks(blocks: Iterable[Table], rows: int, path: Path, format: str) -> None:
    """Write tables of numbers as one Parquet or FITS file, a block at a time."""
    writer = None
    for block in blocks:
        if format == "parquet":
            arrow = to_arrow(block)
            writer = writer or pyarrow.parquet.ParquetWriter(
                path, arrow.schema, compression="none", use_dictionary=["flux_err.list.element"], write_statistics=False
            )
            writer.write_table(arrow)
        else:
            header = fits.table_to_hdu(block[:1]).header
            header["NAXIS2"] = rows
            writer = writer or fits.StreamingHDU(str(path), header)
            writer.write(block.as_array().astype(block.dtype.newbyteorder(">")).view(np.uint8))
    if writer:
        writer.close()
