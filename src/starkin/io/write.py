"""Result tables to files."""

import io
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table, vstack
from astropy.units import UnrecognizedUnit

from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.arrow import CHARACTER_BYTES, to_arrow
from starkin.io.columns import LONGEST_TEXT
from starkin.io.glossary import ucd_of

SUFFIXES = {"parquet": ".parquet", "fits": ".fits", "ecsv": ".ecsv", "csv": ".csv", "votable": ".vot", "mrt": ".mrt"}
# Line breaks in text are written as \n or \r where readers would lose them: before what looks like an empty line or a
# comment, and anywhere in a format that has no quotes.
_FRAGILE_BREAK = re.compile(r"\r|\n(?=\s*#|[^\w\n]*(\n|$))")
_ESCAPED_BREAKS = {"csv": _FRAGILE_BREAK, "ecsv": _FRAGILE_BREAK, "mrt": re.compile(r"[\r\n]")}


def check_format(format: str, choices: Sequence[str] = (*SUFFIXES, "latex")) -> None:
    require(format in choices, f"There is no format {format!r}. Choose one of {', '.join(choices)}.")


def data_format(format: str) -> str:
    """LaTeX is for reading, and a journal takes the data beside it as MRT."""
    return "mrt" if format == "latex" else format


def format_of(path: Path, format: str | None) -> str:
    """The one given, or else the one that the file's name implies."""
    implied = {suffix: name for name, suffix in SUFFIXES.items()} | {".fit": "fits", ".xml": "votable", "": "parquet"}
    format = format or implied.get(path.suffix.lower(), "")
    require(format, f"{path}: the name does not say the format. End it in {', '.join(SUFFIXES.values())}.")
    check_format(format, list(SUFFIXES))
    return format


def _retext(table: Table, format: str) -> Table:
    """Make text fit the format. It must also stay text in a spreadsheet, which would run =1+1 as a formula."""

    def fitted(text: Array) -> Array:
        if format in _ESCAPED_BREAKS and (np.strings.count(text, "\n") + np.strings.count(text, "\r")).any():
            text = np.array([_ESCAPED_BREAKS[format].sub(lambda found: repr(found[0])[1:-1], cell) for cell in text])
        if format == "csv":
            return np.where(np.isin(text.astype("U1"), [*"=+-@\t\r"]), np.strings.add("'", text), text)
        return np.strings.encode(text, "ascii", "backslashreplace").astype(str) if format == "fits" else text

    table = table.copy(copy_data=False)
    for name in table.colnames:
        if table[name].dtype.kind == "U" and len(table):
            table[name] = Column(
                fitted(np.ma.filled(table[name], "")), description=table[name].description, meta=table[name].meta
            )
    table.rename_columns(table.colnames, fitted(np.array(table.colnames)).tolist())
    return table


def _as_mrt(table: Table) -> str:
    """The machine-readable format has blanks for what is missing, and no booleans."""
    padded = Table()
    for column in table.itercols():
        data = np.array(column, int if column.dtype.kind == "b" else float if column.dtype.kind == "f" else None)
        mask = np.ma.getmaskarray(column) | (data == "" if data.dtype.kind == "U" else ~np.isfinite(data))
        # Astropy cannot describe a column that has no values, so each gets one more, in a row that is then cut off.
        data = np.append(data, data[~mask][0] if (~mask).any() else np.zeros((), int).astype(data.dtype))
        unit = None if isinstance(column.unit, UnrecognizedUnit) or not str(column.unit).isascii() else column.unit
        about = {"unit": unit, "description": " ".join((column.description or column.name).split())}
        values = MaskedColumn(data, mask=np.append(mask, False), **about) if mask.any() else Column(data, **about)
        padded["_".join(column.name.split())] = values
    text = io.StringIO()
    padded.write(text, format="ascii.mrt")
    return text.getvalue().rstrip("\n").rpartition("\n")[0] + "\n"


def _with_ucds(table: Table) -> Table:
    table = table.copy(copy_data=False)
    for column in table.itercols():
        if ucd := ucd_of(column):
            column.meta = {**column.meta, "ucd": ucd}
    return table


def _write_fits(table: Table, path: Path) -> None:
    """Astropy keeps descriptions in comments of its own. TOPCAT and its like look in TCOMMn and TUCDn."""
    table = table.copy(copy_data=False)
    table.meta = dict(table.meta)
    for number, column in enumerate(table.itercols(), 1):
        for key, text in ("TCOMM", column.description), ("TUCD", ucd_of(column)):
            if text:
                table.meta[f"{key}{number}"] = " ".join(text.split()).encode("ascii", "replace").decode()
    table.write(path, format="fits", overwrite=True)


def _without_wide_gaps(table: Table) -> Table:
    """Pandas and Astropy read integers with gaps as floats, which lose a Gaia identifier's last digits."""
    table = table.copy(copy_data=False)
    for column in list(table.itercols()):
        if column.dtype.kind in "iu" and np.ma.is_masked(column) and _is_wide(column):
            table[column.name] = column.filled(-1 if column.dtype.kind == "i" else 0)
    return table


def write_table(table: Table, path: Path, format: str) -> None:
    table = _without_wide_gaps(table) if format in ("parquet", "csv") else table
    if format == "parquet":
        pyarrow.parquet.write_table(to_arrow(table), path)
        return
    with warnings.catch_warnings(action="ignore"):  # about names and units that the format only frowns on
        table = _retext(table, format)
        if format == "fits":
            _write_fits(table, path)
        elif format == "votable":
            _with_ucds(table).write(path, format=format, overwrite=True)
        elif format == "mrt":
            path.write_text(_as_mrt(table), encoding="utf-8", newline="")
        else:
            with path.open("w", encoding="utf-8", newline="") as file:
                table.write(file, format=f"ascii.{format}")


def _as_text(cell: object) -> str:
    text = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    return text if len(text) <= LONGEST_TEXT else text[: LONGEST_TEXT - 3] + "..."


def _plain(values: Any) -> Column:
    """A column that every format can hold, with its unit, description and UCD."""
    column = values if isinstance(values, Column) else Table([values]).columns[0]
    data = np.asarray(column)
    if data.dtype.kind in "OS" or data.itemsize > CHARACTER_BYTES * LONGEST_TEXT:
        data = np.array([_as_text(cell) for cell in data], str)
    data = data.astype(data.dtype.newbyteorder("="))
    ucd = {"ucd": column.meta["ucd"]} if column.meta.get("ucd") else {}
    about = {"unit": column.unit, "description": column.description, "meta": ucd}
    return MaskedColumn(data, mask=column.mask, **about) if np.ma.is_masked(column) else Column(data, **about)


def input_rows(tables: Sequence[Table], file: Array, row: Array, taken: Sequence[str]) -> Table:
    """The inputs' own columns, arrays aside, for the given rows. Names that are `taken` get the prefix input_."""
    parts = []
    for index, table in enumerate(tables):
        rows = row[file == index]
        columns: dict[str, Column] = {}
        for name in table.colnames:
            if table[name].ndim == 1:
                column = _plain(table[name][rows])
                while name.lower() in [*taken, *map(str.lower, columns)]:
                    name = f"input_{name}"
                columns[name] = column
        parts.append(Table(columns, copy=False))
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
