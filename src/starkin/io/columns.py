"""A user's table seen under our column names and units."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import erfa
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy import units
from astropy.table import Table

from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.io.read import Source, label, read_table
from starkin.io.spellings import plain, spellings, split_unit, unit_of
from starkin.io.text import MISSING

_MISSING_CODES = (-9999, -9999.99, -9999.9, -999.99, -999.999, -999, 9999, 9999.99, -99999)
_UNIT_WORDS = {"degrees": "deg", "radians": "rad", "hours": "hourangle", "h": "hourangle"}
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|inf)$"


@dataclass(frozen=True)
class Columns:
    table: Table
    label: str
    renamed: Mapping[str, str] = field(default_factory=dict)  # ours: theirs, as the user gave them

    @classmethod
    def read(cls, source: Source, renamed: Mapping[str, str] | None = None, glance: bool = False) -> "Columns":
        renamed = {plain(ours): theirs for ours, theirs in (renamed or {}).items()}
        columns = cls(read_table(source, renamed.values(), glance), label(source), renamed)
        for ours in renamed:
            columns.need(ours)
        return columns

    def __len__(self) -> int:
        return len(self.table)

    def find(self, *ours: str) -> str | None:
        """The table's name for the first of our columns that it has."""
        meant = [[self.renamed[name]] if name in self.renamed else spellings(name) for name in ours]
        names = [(plain(name), name) for name in self.table.colnames]
        for spelling in (spelling for options in meant for spelling in options):
            key = plain(spelling)
            found = [name for simple, name in names if simple == key]
            if spelling in found:
                return spelling
            require(len(found) < 2, f"{self.label}: {' or '.join(found)} could be {ours[0]}. Choose with --column.")
            if found:
                return found[0]
        return None

    def need(self, ours: str) -> str:
        name, names = self.find(ours), self.table.colnames
        if name is None:
            listed = ", ".join(name[:30] for name in names[:25]) + (", ..." if len(names) > 25 else "")
            raise InputError(
                f"{self.label} has no column {self.renamed.get(ours, ours)}. Its columns are: {listed}. "
                f"Name the right one with --column {ours}=NAME."
            )
        return name

    def numbers(self, *ours: str, valid: tuple[float, float] = (-1e15, 1e15)) -> Array:
        """A column as float64 in our unit. NaN where it is missing, a code for missing, or outside `valid`."""
        name = self.find(*ours)
        if name is None:
            return np.full(len(self), np.nan)
        column = self.table[name]
        require(column.ndim == 1, f"{self.label}: column {name} holds arrays. Name another with --column.")
        values = np.array(column, float) if column.dtype.kind in "biuf" else self._parse(name)
        values[np.ma.getmaskarray(column)] = np.nan
        large = np.flatnonzero(np.abs(values) >= 999)
        values[large[np.isin(np.round(values[large], 3), _MISSING_CODES)]] = np.nan
        values *= self._factor(name, unit_of(ours[0]))
        values[~((values >= valid[0]) & (values <= valid[1]))] = np.nan
        return values

    def text(self, *ours: str) -> Array:
        """A column as stripped strings, empty where missing."""
        name = self.find(*ours)
        return np.full(len(self), "") if name is None else self._strings(name).to_numpy(False).astype(str)

    def identifiers(self, ours: str) -> Array:
        """Identifiers as text, empty where missing or where floats or a spreadsheet have rounded them."""
        name = self.find(ours)
        if name is None or self.table[name].dtype.kind == "f":
            return np.full(len(self), "")
        text = pc.replace_substring_regex(self._strings(name), r"^(b')?(Gaia E?DR\d |2M)?|'$", "")
        if pc.mean(pc.match_substring_regex(text, r"^\d{15,}000$")).as_py() > 0.5:  # a spreadsheet keeps 15 digits
            return np.full(len(self), "")
        unusable = pc.match_substring_regex(text, r"(?i)^(0|-\d+|nan|none|null|[\d.,]+e\+?\d+)$")
        return pc.if_else(unusable, "", text).to_numpy(False).astype(str)

    def position(self) -> tuple[Array, Array]:
        """Right ascension in [0, 360) and declination, from Galactic coordinates if the table has only those."""
        galactic = not (self.find("ra") and self.find("dec")) and self.find("l") and self.find("b")
        longitude = self.numbers("l" if galactic else "ra", valid=(-360, 720))
        latitude = self.numbers("b" if galactic else "dec", valid=(-90, 90))
        if galactic:
            with np.errstate(invalid="ignore"):
                longitude, latitude = np.degrees(erfa.g2icrs(np.radians(longitude), np.radians(latitude)))
        return longitude % 360, latitude

    def need_position(self) -> None:
        if not (self.find("l") and self.find("b")):
            self.need("ra")
            self.need("dec")

    def _strings(self, name: str) -> pa.Array:
        column = self.table[name]
        data = np.asarray(column)
        data = data.astype(data.dtype.newbyteorder("="), copy=False)
        strings = pa.array(data, mask=np.ma.getmaskarray(column), from_pandas=True).cast(pa.string())
        return pc.utf8_trim_whitespace(strings.fill_null(""))

    def _parse(self, name: str) -> Array:
        text = self._strings(name)
        tidy = pc.replace_substring(pc.replace_substring(text, "\N{MINUS SIGN}", "-"), ",", ".")
        number = pc.match_substring_regex(tidy, _NUMBER)
        bad = pc.indices_nonzero(pc.invert(pc.or_(number, pc.is_in(text, pa.array(MISSING)))))
        if len(bad):
            raise InputError(
                f"{self.label}: {text[bad[0].as_py()].as_py()[:40]!r} in column {name}, row {bad[0]}, is not a number. "
                "Correct it, or leave the cell empty."
            )
        comma = pc.match_substring(text, ",")
        # 4,850 is a decimal comma only if some cell of the column could not be a thousands separator.
        grouped = pc.match_substring_regex(text, r"^[+-]?[1-9]\d{0,2},\d{3}$")
        require(
            not pc.any(comma).as_py() or pc.any(pc.and_not(comma, grouped)).as_py(),
            f"{self.label}: commas in column {name} could mark decimals or thousands. Save it with plain numbers.",
        )
        return np.array(pc.if_else(number, tidy, None).cast(pa.float64()).to_numpy(False))

    def _factor(self, name: str, ours: str) -> float:
        theirs = self.table[name].unit or split_unit(name)[1]
        if not ours or not str(theirs):
            return 1.0
        text = _UNIT_WORDS.get(str(theirs).lower(), str(theirs))
        for candidate in text, text.lower():
            unit = units.Unit(candidate, parse_strict="silent")
            if not isinstance(unit, units.UnrecognizedUnit) and unit.is_equivalent(ours):
                return float(unit.to(ours))
        raise InputError(f"{self.label}: column {name} is in '{theirs}', which is not like {ours}. Correct the unit.")
