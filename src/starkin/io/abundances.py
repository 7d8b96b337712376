"""Survey tables to checked abundances."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.columns import Columns
from starkin.io.element_columns import ElementColumns, element_columns
from starkin.io.elements import BARE, ELEMENTS, LOG_EPSILON, SUN
from starkin.io.ledger import Ledger
from starkin.io.spellings import plain
from starkin.io.surveys import SURVEYS
from starkin.io.surveys.flags import NotZero
from starkin.io.visits import best_visits
from starkin.io.where import passes

_DEX = (-9.0, 9.0)
_ERRORS = (1e-6, 9.0)  # dex
_MOST_TYPICAL_DEX = 2.5  # no sample's median [X/H] is higher, while log ε is for every light element but lithium
_BANDS = ("k", "v", "y")  # a bare one of these may be a magnitude
_MOST_SNR = 1e6
_TEFFS = (1000, 1e5)  # K, beyond which lie fill values
_LOGGS = (-2, 10)
_MISSING_KEY = 99  # stands for NaN in sorting, since that has many patterns of bits
_SAMPLE = 1000  # values, for a median

_STAR_FLAGS = list(dict.fromkeys(flag for survey in SURVEYS for flag in survey.star_flags))
_REPEAT_FLAGS = list(dict.fromkeys(survey.repeat_flag for survey in SURVEYS if survey.repeat_flag))
_RATIOS = [name for element in ELEMENTS for name in (f"{element}_h", f"{element}_fe", f"logeps_{element}")]
_OF_A_STAR = "teff logg snr star_id source_id ra dec l b pmra pmdec parallax telescope fibre plate m_h"
_OF_A_SPECTRUM = "flux flux_err ivar mask"
# Every column that --column may name.
SURVEY_COLUMNS = (
    *_OF_A_STAR.split(),
    *_OF_A_SPECTRUM.split(),
    *(plain(name) for flag in _STAR_FLAGS + _REPEAT_FLAGS for name in flag.names.split()),
    *(form.format(ratio) for ratio in _RATIOS for form in ("{}", "{}_err", "{}_error", "e_{}", "{}_flag", "flag_{}")),
)


@dataclass(frozen=True)
class Abundances:
    """Stars in an order that does not depend on the table's. Anything but `row` is NaN where missing."""

    elements: tuple[str, ...]
    row: Array
    values: Array  # (stars, elements), [X/H]
    errors: Array
    teff: Array
    logg: Array
    snr: Array

    def __len__(self) -> int:
        return len(self.row)

    def take(self, which: Array) -> Abundances:
        return replace(self, **{field.name: getattr(self, field.name)[which] for field in fields(self)[1:]})

    def only(self, elements: Sequence[str]) -> Abundances:
        at = [self.elements.index(element) for element in elements]
        return replace(self, elements=tuple(elements), values=self.values[:, at], errors=self.errors[:, at])


def _values(columns: Columns, element: str, own: ElementColumns) -> Array | None:
    """An element's values over its own base, without the flagged ones. None if the column is a magnitude."""
    values = columns.numbers(own.values) - (SUN[element] if own.base == LOG_EPSILON else 0)
    values[values < _DEX[0]] = np.nan
    sample = values[np.isfinite(values)][:: len(values) // _SAMPLE + 1]
    if element != "li" and len(sample) and np.median(sample) > _MOST_TYPICAL_DEX:
        if own.base == BARE and element in _BANDS:
            return None
        raise columns.refusal(
            f"column {own.values} is about {np.median(sample):.1f}, so it cannot be relative to the Sun. "
            f"If it is log ε, say so with --column logeps_{element}={own.values}, and likewise for each element."
        )
    values[values > _DEX[1]] = np.nan
    if own.limit:
        are_limits = NotZero().is_bad(columns, own.limit) & np.isfinite(values)
        values[are_limits] = np.nan
        columns.notes.append(f"Column {own.limit} marks {are_limits.sum():,} limits, which count as missing.")
    if element not in columns.survey.unflagged:
        values[columns.survey.element_flag.is_bad_value(columns, element, own.flag)] = np.nan
    return values


def _errors(columns: Columns, own: ElementColumns) -> Array:
    if own.low and own.high and not own.error:
        halves = (columns.numbers(own.high) - columns.numbers(own.low)) / 2
        return np.where(halves > _ERRORS[0], halves, np.nan)
    return columns.numbers(own.error, valid=_ERRORS) if own.error else np.full(len(columns), np.nan)


def _base_of_bare(values: dict[str, Array], bases: dict[str, str]) -> str:
    """Whether bare names are [X/H] or [X/Fe]. Elements rise with iron, so [X/H] - [Fe/H] scatters less than [X/H]."""
    if bases.get("fe", BARE) == BARE:
        return "h"
    bare = np.ma.masked_invalid([own for element, own in values.items() if bases[element] == BARE])
    over_iron = np.ma.masked_invalid(bare - values["fe"])
    return "h" if np.ma.median(over_iron.std(axis=1) - bare.std(axis=1)) < 0 else "fe"


def _over_hydrogen(columns: Columns, values: dict[str, Array], bases: dict[str, str], ledger: Ledger) -> Array:
    """(stars, elements)."""
    if BARE in bases.values():
        meant = _base_of_bare(values, bases)
        bases = {element: base or meant for element, base in bases.items()}
        ledger.note(f"Columns that name only an element were read as [X/{meant.title()}].")
    if LOG_EPSILON in bases.values():
        ledger.note("log ε was converted to [X/H] with the Sun of Asplund et al. (2009).")
    offsets = {"m": columns.numbers(columns.need("m_h"))} if "m" in bases.values() else {}
    if "fe" in bases.values():
        require("fe" in values, f"{columns.label} has [X/Fe] but no [Fe/H]. Name it with --column fe_h=NAME.")
        offsets["fe"] = values["fe"] + offsets.get(bases["fe"], 0)
        ledger.note("[X/Fe] was converted to [X/H].")
    return np.column_stack([own + offsets.get(bases[element], 0) for element, own in values.items()])


def read_abundances(columns: Columns, ledger: Ledger, *, where: str | None = None) -> Abundances:
    """Every element that the table has, as [X/H], for its unflagged stars, each once."""
    found = element_columns(columns)
    values = {element: own for element in found if (own := _values(columns, element, found[element])) is not None}
    require(
        values,
        f"{columns.label} has no abundances. Columns should be named like mg_h or mg_fe; "
        "name others with --column mg_fe=NAME.",
    )
    if columns.survey.title:
        ledger.note(f"The table was read by the rules of {columns.survey.title}.")
    ledger.note(f"Abundances used: {', '.join(f'{found[element].values} as {element.title()}' for element in values)}.")
    over_hydrogen = _over_hydrogen(columns, values, {element: found[element].base for element in values}, ledger)
    errors = {element: _errors(columns, found[element]) for element in values}
    if unquoted := [element.title() for element, own in errors.items() if np.isnan(own).all()]:
        ledger.note(f"No errors were found for {', '.join(unquoted)}.")
    return _select(columns, tuple(values), over_hydrogen, np.column_stack(list(errors.values())), where, ledger)


def read_photospheres(columns: Columns, ledger: Ledger, *, where: str | None = None) -> Abundances:
    """The same stars with no elements, for a table of spectra."""
    columns.need("teff")
    columns.need("logg")
    return _select(columns, (), np.empty((len(columns), 0)), np.empty((len(columns), 0)), where, ledger)


def _order_by_content(rows: Array) -> Array:
    """An order that depends on the values alone. Sorting each row as one string of bytes is quickest."""
    keys = np.ascontiguousarray(np.nan_to_num(rows, nan=_MISSING_KEY))
    return np.argsort(keys.view(f"S{keys.itemsize * keys.shape[1]}")[:, 0], kind="stable")


def _select(
    columns: Columns, elements: tuple[str, ...], values: Array, errors: Array, where: str | None, ledger: Ledger
) -> Abundances:
    teff = columns.numbers("teff", valid=_TEFFS)
    logg = columns.numbers("logg", valid=_LOGGS)
    snr = columns.numbers("snr", valid=(0, _MOST_SNR))
    stars = Abundances(elements, np.arange(len(columns)), values, errors, teff, logg, snr)
    ledger.rows_read += len(stars)
    kept = ledger.keep(np.ones(len(stars), bool), passes(columns, where), "outside --where")
    kept = ledger.keep(kept, ~np.any([flag.is_bad(columns) for flag in _STAR_FLAGS], axis=0), "flagged by the survey")
    if elements:
        kept = ledger.keep(kept, np.any(np.isfinite(values), axis=1), "without abundances")
    else:
        kept = ledger.keep(kept, np.isfinite(teff + logg), "without Teff or log g")
    rows = np.flatnonzero(kept)
    stars = stars.take(rows[_order_by_content(np.c_[values, teff, logg][rows])])
    # A survey may mark all but its own choice among a star's rows, but a table may hold only a marked one.
    are_marked = np.any([flag.is_bad(columns) for flag in _REPEAT_FLAGS], axis=0)
    merit = np.nan_to_num(stars.snr) - _MOST_SNR * are_marked[stars.row]
    are_best = best_visits(columns, stars.row, stars.values, np.c_[stars.teff, stars.logg], merit)
    if lacking := [name for name in ("teff", "logg", "snr") if not columns.find(name)]:
        ledger.note(f"Columns not found: {', '.join(lacking)}. If the table has one, name it with --column.")
    ledger.note(*columns.notes)
    return stars.take(ledger.keep(np.ones(len(stars), bool), are_best, "repeats of another row"))
