"""Positions in hours or degrees, minutes and seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy.table import Column, Table

from starkin.core.arrays import Array

# Astropy parses angles one by one, which would take longer than the search.
_ANGLE = (
    r"^[+-]?\s*(?P<whole>\d{1,3})[\s:hd°]+"
    r"(?P<minutes>\d\d?(?:\.\d+)?)"
    r"(?:[\s:m'′]+(?P<seconds>\d\d?(?:\.\d*)?))?[ms'′\"″]?$"
)
_PARTS = {"ra": ("RAh", "RAm", "RAs"), "dec": ("DEd", "DEm", "DEs")}  # as journals and the CDS split them
_SIGNS = ("DE-", "DE_", "DEsign")
DEGREES_IN_HOUR = 15.0


def _joined(whole: Array, minutes: Array, seconds: Array) -> Array:
    is_possible = (minutes <= 60) & (seconds <= 60)
    return np.where(is_possible, np.abs(whole) + minutes / 60 + seconds / 3600, np.nan)


def are_sexagesimal(text: pa.Array) -> pa.Array:
    return pc.match_substring_regex(text, _ANGLE)


def from_text(text: pa.Array) -> Array:
    """In the unit of the first part; NaN for a cell that is no such angle."""
    parts = pc.extract_regex(text, _ANGLE)
    whole, minutes, seconds = (
        pc.replace_substring_regex(pc.struct_field(parts, name), "^$", "0").cast(pa.float64()).to_numpy(False)
        for name in ("whole", "minutes", "seconds")
    )
    is_negative = pc.starts_with(text, "-").to_numpy(False)
    return np.where(is_negative, -1, 1) * _joined(whole, minutes, seconds)


def split_position(table: Table) -> dict[str, Column]:
    """The columns ra and dec, if the table has them in seven parts."""
    names = {name.lower(): name for name in table.colnames}
    if not all(part.lower() in names for parts in _PARTS.values() for part in parts):
        return {}
    values: dict[str, list[Array]] = {
        ours: [np.ma.filled(np.ma.array(table[names[part.lower()]], float), np.nan) for part in parts]
        for ours, parts in _PARTS.items()
    }
    is_south = np.signbit(values["dec"][0])
    for sign in (names[name.lower()] for name in _SIGNS if name.lower() in names):
        is_south |= np.strings.strip(np.asarray(table[sign]).astype(str)) == "-"
    ra = DEGREES_IN_HOUR * _joined(*values["ra"])
    dec = np.where(is_south, -1, 1) * _joined(*values["dec"])
    return {"ra": Column(ra, unit="deg"), "dec": Column(dec, unit="deg")}
