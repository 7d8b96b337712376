"""Survey tables to checked abundances."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from starkin.core.arrays import Array
from starkin.core.errors import InputError, require
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.spellings import ELEMENTS, plain, ratio_spellings
from starkin.io.visits import best_visits
from starkin.io.where import passes

_STAR_BAD, _REPEAT = 1 << 23, 1 << 4  # bits of APOGEE's ASPCAPFLAG and EXTRATARG
_DEX = (-9.0, 9.0)
_MOST_TYPICAL_DEX = 2.5  # no sample's median [X/H] is higher, while log ε is for every light element but lithium
_MOST_SNR = 1e6
# log ε in the Sun's photosphere (Asplund et al. 2009)
_SUN = {
    "li": 1.05, "c": 8.43, "n": 7.83, "cn": 8.53, "o": 8.69, "na": 6.24, "mg": 7.60, "al": 6.45, "si": 7.51, "p": 5.41,
    "s": 7.12, "k": 5.03, "ca": 6.34, "sc": 3.15, "ti": 4.95, "v": 3.93, "cr": 5.64, "mn": 5.43, "fe": 7.50, "co": 4.99,
    "ni": 6.22, "cu": 4.19, "zn": 4.56, "ge": 3.65, "rb": 2.52, "sr": 2.87, "y": 2.21, "zr": 2.58, "mo": 1.88,
    "ru": 1.75, "ba": 2.18, "la": 1.10, "ce": 1.58, "pr": 0.72, "nd": 1.42, "sm": 0.96, "eu": 0.52, "yb": 0.84,
}  # fmt: skip


def _flag_names(name: str) -> tuple[str, ...]:
    return f"flag_{name}", f"{name}_flag", f"{name}_flags", f"f_{name}"


def _error_names(name: str) -> tuple[str, ...]:
    return f"{name}_err", f"{name}_error", f"e_{name}", f"cov_e_{name}"


_RATIOS = [name for element in ELEMENTS for name, _ in ratio_spellings(element)]
_OF_A_STAR = (
    "teff logg snr star_id source_id ra dec l b pmra pmdec parallax telescope fibre plate m_h aspcapflag aspcapflags "
    "extratarg flag_sp flag_sp_fit flag_bad flux flux_err ivar mask"
)
# Every column that is looked for.
SURVEY_COLUMNS = (
    *_OF_A_STAR.split(),
    *(name for ratio in _RATIOS for name in (ratio, *_flag_names(ratio), *_error_names(ratio))),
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

    def take(self, which: Array) -> "Abundances":
        return replace(self, **{field.name: getattr(self, field.name)[which] for field in fields(self)[1:]})

    def only(self, elements: Sequence[str]) -> "Abundances":
        at = [self.elements.index(element) for element in elements]
        return replace(self, elements=tuple(elements), values=self.values[:, at], errors=self.errors[:, at])


def _bit(columns: Columns, name: str, bit: int) -> Array:
    found = columns.find(name)
    if found and columns.table[found].dtype.kind in "iu":  # as a float, a 64-bit mask would lose its low bits
        return np.ma.filled(columns.table[found], 0).view(np.ndarray).astype(np.int64) & bit != 0
    return np.nan_to_num(columns.numbers(name)).astype(np.int64) & bit != 0


def _flagged(columns: Columns) -> Array:
    flagged = _bit(columns, "aspcapflag", _STAR_BAD) | (columns.numbers("flag_sp", "flag_sp_fit") > 0)
    flagged |= np.strings.find(columns.text("aspcapflags"), "STAR_BAD") >= 0
    return flagged | np.isin(np.strings.lower(columns.text("flag_bad")), ("true", "1"))


def _element(columns: Columns, element: str) -> tuple[Array, Array, str] | None:
    """An element's values, errors and denominator. Flagged values are missing."""
    found = [pair for pair in ratio_spellings(element) if columns.find(pair[0])]
    if not found:
        return None
    name, base = min(found, key=lambda pair: pair[0] not in columns.renamed)
    values = columns.numbers(name) - (_SUN[element] if base == "logeps" else 0)
    values[(values < _DEX[0]) | (values > _DEX[1])] = np.nan
    sample = values[np.isfinite(values)][:: len(values) // 1000 + 1]
    if element != "li" and len(sample) and np.median(sample) > _MOST_TYPICAL_DEX:
        theirs = columns.need(name)
        raise InputError(
            f"{columns.label}: column {theirs} is about {np.median(sample):.1f}, so it cannot be relative to the Sun. "
            f"If it is log ε, say so with --column logeps_{element}={theirs}, and likewise for each element."
        )
    galah_dr4 = columns.find("flag_sp_fit", "snr_px_ccd3")  # which says to ignore the flag on iron
    if not (element == "fe" and galah_dr4):
        values[columns.numbers(*_flag_names(name)) > 0] = np.nan
    errors = columns.numbers(*_error_names(name), *_error_names(plain(columns.need(name))), valid=(1e-6, 9))
    return values, errors, base


def read_abundances(columns: Columns, ledger: Ledger, *, where: str | None = None) -> Abundances:
    """Every element that the table has, as [X/H], for its unflagged stars, each once."""
    found = {element: triple for element in ELEMENTS if (triple := _element(columns, element))}
    require(
        found,
        f"{columns.label} has no abundances. Columns should be named like mg_h or mg_fe; "
        "name others with --column mg_fe=NAME.",
    )
    iron = np.zeros(len(columns))
    if any(base == "fe" for _, _, base in found.values()):
        require("fe" in found, f"{columns.label} has [X/Fe] but no [Fe/H]. Name it with --column fe_h=NAME.")
        iron = found["fe"][0]
        ledger.note("[X/Fe] was converted to [X/H].")
    if any(base == "logeps" for _, _, base in found.values()):
        ledger.note("log ε was converted to [X/H] with the Sun of Asplund et al. (2009).")
    if unquoted := [element.title() for element, (_, errors, _) in found.items() if np.isnan(errors).all()]:
        ledger.note(f"No errors were found for {', '.join(unquoted)}.")
    values = np.column_stack([values + iron if base == "fe" else values for values, _, base in found.values()])
    return _select(
        columns, tuple(found), values, np.column_stack([errors for _, errors, _ in found.values()]), where, ledger
    )


def read_photospheres(columns: Columns, ledger: Ledger, *, where: str | None = None) -> Abundances:
    """The same stars with no elements, for a table of spectra."""
    columns.need("teff")
    columns.need("logg")
    return _select(columns, (), np.empty((len(columns), 0)), np.empty((len(columns), 0)), where, ledger)


def _select(
    columns: Columns, elements: tuple[str, ...], values: Array, errors: Array, where: str | None, ledger: Ledger
) -> Abundances:
    teff, logg = columns.numbers("teff", valid=(1000, 1e5)), columns.numbers("logg", valid=(-2, 10))
    stars = Abundances(
        elements, np.arange(len(columns)), values, errors, teff, logg, columns.numbers("snr", valid=(0, _MOST_SNR))
    )
    ledger.rows_read += len(stars)
    kept = ledger.keep(np.ones(len(stars), bool), passes(columns, where), "outside --where")
    kept = ledger.keep(kept, ~_flagged(columns), "flagged by the survey")
    if elements:
        kept = ledger.keep(kept, np.isfinite(values).any(axis=1), "without abundances")
    else:
        kept = ledger.keep(kept, np.isfinite(teff + logg), "without Teff or log g")
    rows = np.flatnonzero(kept)
    keys = np.nan_to_num(np.c_[values, teff, logg][rows], nan=99)
    stars = stars.take(rows[np.argsort(np.ascontiguousarray(keys).view(f"S{8 * keys.shape[1]}")[:, 0], kind="stable")])
    # APOGEE marks all but its own choice among a star's rows, but a table may hold only a marked one.
    merit = np.nan_to_num(stars.snr) - _MOST_SNR * _bit(columns, "extratarg", _REPEAT)[stars.row]
    are_best = best_visits(columns, stars.row, stars.values, np.c_[stars.teff, stars.logg], merit)
    if lacking := [name for name in ("teff", "logg", "snr") if not columns.find(name)]:
        ledger.note(f"Columns not found: {', '.join(lacking)}. If the table has one, name it with --column.")
    ledger.note(*columns.notes)
    return stars.take(ledger.keep(np.ones(len(stars), bool), are_best, "repeats of another row"))
