"""A user's table seen under our column names and units."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

import erfa
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from astropy import units
from astropy.table import Table

from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.io import sexagesimal
from starkin.io.fills import are_codes, are_fill, piled_up
from starkin.io.read import NOTES, Source, label, read_table
from starkin.io.renames import renames_for
from starkin.io.spellings import is_measurement, match_suffixes, plain, spellings, split_unit, unit_of
from starkin.io.surveys import SURVEYS
from starkin.io.surveys.declaration import Survey
from starkin.io.text import MISSING

LONGEST_TEXT = 1000  # characters of a cell; NumPy would widen every cell of a column to the longest
_FEWEST_ROUNDED = 3  # one Gaia identifier in 125 ends in 000 by chance
_SPREADSHEET_DIGITS = 15
_ROUNDED_TO = 1000  # a spreadsheet leaves multiples of this;
_ROUND_SHARE = 0.25  # a column with a smaller share of them was surely not rounded
_SAMPLE = 1000  # rows
_ANY_NUMBER = (-1e15, 1e15)  # beyond which lie fill values
_LONGITUDES = (-360, 720)  # likewise
_LISTED_NAMES = 25  # of columns, in a message
_QUOTED_LETTERS = 40  # of each name or cell
_SAME_PLACE_DEG = 10 / 3600  # wider than any cross-match
_ANY_SURVEY = Survey("", marks="")
_UNIT_WORDS = {"degrees": "deg", "radians": "rad", "hours": "hourangle", "h": "hourangle"}
_LIMIT = r"^[<>≤≥]=?\s*[+-]?[\d.]+$"
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|inf)$"


@dataclass(frozen=True)
class Columns:
    table: Table
    label: str
    renamed: Mapping[str, str] = field(default_factory=dict)  # ours: theirs, as the user gave them
    role: str = ""  # the option that gave a side table, such as known
    notes: list[str] = field(default_factory=list)  # of what was left out, or not taken at face value

    @classmethod
    def of(cls, table: Table, source: Source, column: Mapping[str, str] | None = None, role: str = "") -> Columns:
        """`column` is as the user gave it. The pairs that name one of this table's columns apply."""
        has = {plain(name) for name in table.colnames}
        renamed = {ours: theirs for ours, theirs in renames_for(column, role).items() if plain(theirs) in has}
        notes = [f"{label(source)}: {note}" for note in table.meta.get(NOTES, [])]
        return cls(table, label(source), renamed, role, notes)

    @classmethod
    def read_each(
        cls, sources: Sequence[Source], column: Mapping[str, str] | None = None, role: str = "", glance: bool = False
    ) -> list[Columns]:
        """Each pair of `column` must name a column of at least one table."""
        named = list(renames_for(column, role).values())
        tables = [cls.of(read_table(source, named, glance), source, column, role) for source in sources]
        check_named(tables, column)
        return tables

    @classmethod
    def read(
        cls, source: Source, column: Mapping[str, str] | None = None, role: str = "", glance: bool = False
    ) -> Columns:
        return cls.read_each([source], column, role, glance)[0]

    def __len__(self) -> int:
        return len(self.table)

    def every(self, step: int) -> Columns:
        """A sample of the rows."""
        return replace(self, table=self.table[::step], notes=[])

    @cached_property
    def _by_plain_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.table.colnames:
            names.setdefault(plain(name), []).append(name)
        return names

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        """The columns that a cross-match gave a suffix, from the side that has more known ones, or else from both."""
        best: dict[str, tuple[int, list[str]]] = {}
        for suffix, known in sorted(match_suffixes(self.table.colnames).items(), key=lambda pair: -pair[1]):
            for name in (name for name in self.table.colnames if plain(name).endswith(suffix)):
                most, names = best.setdefault(plain(name).removesuffix(suffix), (known, []))
                names += [name] * (known == most)
        return {stem: names for stem, (_, names) in best.items()}

    @cached_property
    def names(self) -> list[tuple[str, str]]:
        """What each column may be taken to be called, and its real name."""
        stems = [(stem, names[0]) for stem, names in self._by_stem.items() if stem not in self._by_plain_name]
        return [(name, name) for name in self.table.colnames] + stems

    def count(self, names: str) -> int:
        """How many of these columns, which have spaces between them, the table has."""
        return sum(plain(name) in self._by_plain_name or plain(name) in self._by_stem for name in names.split())

    @cached_property
    def survey(self) -> Survey:
        """The spectroscopic survey with the most marks here. Of equals, the one that lacks fewest."""
        best = max(SURVEYS, key=lambda survey: (self.count(survey.marks), -len(survey.marks.split())))
        return best if self.count(best.marks) else _ANY_SURVEY

    def is_misleading(self, name: str) -> bool:
        return plain(name) in map(plain, self.survey.misleading.split())

    def _meant_by(self, ours: str) -> list[str]:
        if ours in self.renamed:
            return [self.renamed[ours]]
        others = [*self.survey.spellings.get(ours, "").split(), *spellings(ours)]
        return [ours, *(name for name in others if not self.is_misleading(name))]

    def find(self, *ours: str) -> str | None:
        """The table's name for the first of our columns that it has."""
        meant = [spelling for name in ours for spelling in self._meant_by(name)]
        for index, spelling in product((self._by_plain_name, self._by_stem), meant):
            found = index.get(plain(spelling), [])
            if spelling in found:
                return spelling
            if found[1:] and not (index is self._by_stem and self._agree(found)):
                raise InputError(
                    f"{self.label}: {' or '.join(found)} could be {ours[0]}. "
                    f"Choose with --column {self._as_option(ours[0])}=NAME."
                )
            if found:
                return found[0]
        return None

    def _agree(self, names: list[str]) -> bool:
        """Are these the same position, from the two sides of a cross-match?"""
        if any(self.table[name].dtype.kind != "f" for name in names):
            return False
        values = np.ma.masked_invalid(np.ma.array([self.table[name][:_SAMPLE] for name in names]))
        return bool(np.ma.median(np.ma.ptp(values, axis=0)) < _SAME_PLACE_DEG)

    def refusal(self, cause: str) -> InputError:
        return InputError(f"{self.label}: {cause}")

    def need(self, ours: str) -> str:
        if name := self.find(ours):
            return name
        raise self.lacking(ours, ours)

    def lacking(self, ours: str, theirs: str) -> InputError:
        names = self.table.colnames
        listed = ", ".join(name[:_QUOTED_LETTERS] for name in names[:_LISTED_NAMES])
        listed += ", ..." if len(names) > _LISTED_NAMES else ""
        return InputError(
            f"{self.label} has no column {theirs}. Its columns are: {listed}. "
            f"Name the right one with --column {self._as_option(ours)}=NAME."
        )

    def _as_option(self, ours: str) -> str:
        return f"{self.role}.{ours}" if self.role else ours

    def unit(self, ours: str) -> str:
        """The unit that the file gives for a column, if any."""
        name = self.find(ours)
        return str(self.table[name].unit or split_unit(name)[1]) if name else ""

    def numbers(self, *ours: str, valid: tuple[float, float] = _ANY_NUMBER) -> Array:
        """A column as float64 in our unit. NaN where it is missing, a code for missing, or outside `valid`."""
        name = self.find(*ours)
        if name is None:
            return np.full(len(self), np.nan)
        column = self.table[name]
        require(column.ndim == 1, f"{self.label}: column {name} holds arrays. Name another with --column.")
        if column.dtype.kind not in "biuf" and ours[0] in ("ra", "dec") and (angles := self._angles(name)) is not None:
            return angles * (sexagesimal.DEGREES_IN_HOUR if ours[0] == "ra" else 1)
        values = np.array(column, float) if column.dtype.kind in "biuf" else self._parse(name)
        values[np.ma.getmaskarray(column)] = np.nan
        values[are_codes(values)] = np.nan
        for fill in piled_up(values) if is_measurement(ours[0]) else []:
            values[are_fill(values, fill)] = np.nan
            self.notes.append(f"Column {name} piles up at {fill:g}, which was taken for an empty cell.")
        values *= self._factor(name, unit_of(ours[0]))
        values[~((values >= valid[0]) & (values <= valid[1]))] = np.nan
        return values

    def integers(self, ours: str) -> np.ma.MaskedArray | None:
        """A column with every digit, if it holds whole numbers that are no measurement."""
        name = self.find(ours)
        if name is None or is_measurement(ours) or self.table[name].ndim > 1 or self.table[name].dtype.kind == "f":
            return None
        column = self.table[name]
        values = np.asarray(column)
        are_missing = np.ma.getmaskarray(column)
        if column.dtype.kind not in "biu":
            text = self._strings(name)
            are_missing = pc.is_in(text, pa.array(MISSING)).to_numpy(False)
            try:
                values = pc.if_else(are_missing, "0", text).cast(pa.int64()).to_numpy()
            except pa.ArrowInvalid:
                return None
        return np.ma.array(values, mask=are_missing | are_codes(values.astype(float)))

    def text(self, *ours: str) -> Array:
        """A column as stripped strings, empty where missing."""
        name = self.find(*ours)
        return np.full(len(self), "") if name is None else self._strings(name).to_numpy(False).astype(str)

    def identifiers(self, ours: str) -> Array:
        """Identifiers as text, empty where missing or where floats or a spreadsheet have rounded them."""
        name = self.find(ours)
        if name is None or self.table[name].dtype.kind == "f":
            return np.full(len(self), "")
        text = pc.replace_substring_regex(self._strings(name), r"^(b')?(Gaia E?DR\d |2M)?|('|\.0+)$", "")
        rounded = pc.sum(pc.match_substring_regex(text, rf"^\d{{{_SPREADSHEET_DIGITS},}}000$"), min_count=0).as_py()
        if rounded >= max(_FEWEST_ROUNDED, len(self) / 2):
            return np.full(len(self), "")
        unusable = pc.match_substring_regex(text, r"(?i)^(0|-\d+|nan|none|null|[\d.,]+e\+?\d+)$")
        return pc.if_else(unusable, "", text).to_numpy(False).astype(str)

    def source_ids(self) -> Array:
        """Gaia's identifiers as numbers, and -1 where `identifiers` has none."""
        name = self.find("source_id")
        if name and self.table[name].dtype.kind == "i":
            values = np.ma.filled(self.table[name], -1)
            sample = values[:: len(values) // _SAMPLE + 1]
            if np.count_nonzero(sample % _ROUNDED_TO == 0) < _ROUND_SHARE * len(sample):  # then text is not needed
                return np.asarray(values)
        if name is None:
            return np.full(len(self), -1)
        text = pa.array(self.identifiers("source_id"))
        is_number = pc.match_substring_regex(text, r"^[1-8]?\d{1,18}$")
        return pc.if_else(is_number, text, "-1").cast(pa.int64()).to_numpy()

    def position(self) -> tuple[Array, Array]:
        """Right ascension in [0, 360) and declination, from Galactic coordinates if the table has only those."""
        galactic = not (self.find("ra") and self.find("dec")) and self.find("l") and self.find("b")
        longitude = self.numbers("l" if galactic else "ra", valid=_LONGITUDES)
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
        is_missing = np.ma.getmaskarray(column) | (np.isnan(data) if data.dtype.kind == "f" else False)
        strings = pa.array(data, mask=is_missing, from_pandas=True).cast(pa.string())
        return pc.utf8_slice_codeunits(pc.utf8_trim_whitespace(strings.fill_null("")), 0, LONGEST_TEXT)

    def _require_all(self, name: str, text: pa.Array, are_good: pa.Array, what: str) -> None:
        bad = pc.indices_nonzero(pc.invert(pc.or_(are_good, pc.is_in(text, pa.array(MISSING)))))
        if len(bad):
            raise self.refusal(
                f"{text[bad[0].as_py()].as_py()[:_QUOTED_LETTERS]!r} in column {name}, row {bad[0]}, is not {what}. "
                "Correct it, or leave the cell empty."
            )

    def _angles(self, name: str) -> Array | None:
        """A column of text in hours or degrees, minutes and seconds, if it is one."""
        text = pc.replace_substring(self._strings(name), "\N{MINUS SIGN}", "-")
        if not pc.any(sexagesimal.are_sexagesimal(text)).as_py():
            return None
        angles = sexagesimal.from_text(text)
        self._require_all(name, text, pa.array(np.isfinite(angles)), "an angle with minutes and seconds")
        return angles

    def _parse(self, name: str) -> Array:
        text = self._strings(name)
        tidy = pc.replace_substring(pc.replace_substring(text, "\N{MINUS SIGN}", "-"), ",", ".")
        tidy = pc.utf8_ltrim(tidy, "'")  # which keeps a spreadsheet from taking a minus for a formula
        number = pc.match_substring_regex(tidy, _NUMBER)
        limit = pc.match_substring_regex(tidy, _LIMIT)
        self._require_all(name, text, pc.or_(number, limit), "a number")
        if limits := pc.sum(limit).as_py():
            self.notes.append(f"Column {name} has {limits:,} upper or lower limits, which count as missing.")
        comma = pc.match_substring(text, ",")
        # 4,850 is a decimal comma only if some cell of the column could not be a thousands separator.
        grouped = pc.match_substring_regex(text, r"^[+-]?[1-9]\d{0,2},\d{3}$")
        require(
            not pc.any(comma).as_py() or pc.any(pc.and_not(comma, grouped)).as_py(),
            f"{self.label}: commas in column {name} could mark decimals or thousands. Save it with plain numbers.",
        )
        return np.array(pc.if_else(number, tidy, None).cast(pa.float64()).to_numpy(False))

    def _factor(self, name: str, ours: str) -> float:
        theirs = str(self.table[name].unit or split_unit(name)[1])
        if not ours or not theirs:
            return 1.0
        text = _UNIT_WORDS.get(theirs.lower(), theirs)
        for candidate in text, text.lower():
            unit = units.Unit(candidate, parse_strict="silent")
            if not isinstance(unit, units.UnrecognizedUnit) and unit.is_equivalent(ours):
                return float(unit.to(ours))
        raise InputError(f"{self.label}: column {name} is in '{theirs}', which is not like {ours}. Correct the unit.")


def check_named(tables: Sequence[Columns], column: Mapping[str, str] | None) -> None:
    """Refuse a --column that names a column which none of these tables has."""
    for ours, theirs in renames_for(column, tables[0].role).items() if tables else ():
        if not any(ours in columns.renamed for columns in tables):
            raise tables[0].lacking(ours, theirs)
