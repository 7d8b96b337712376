"""Survey tables to checked abundances."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.spellings import ELEMENTS, ratio_spellings
from starkin.io.where import passes

_STAR_BAD, _REPEAT = 1 << 23, 1 << 4  # bits of APOGEE's ASPCAPFLAG and EXTRATARG
_DEX = (-9.0, 9.0)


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
    values = columns.numbers(name, valid=_DEX)
    galah_dr4 = columns.find("flag_sp_fit", "snr_px_ccd3")  # which says to ignore the flag on iron
    if not (element == "fe" and galah_dr4):
        values[columns.numbers(f"flag_{name}", f"{name}_flag", f"{name}_flags", f"f_{name}") > 0] = np.nan
    errors = columns.numbers(f"{name}_err", f"{name}_error", f"e_{name}", f"cov_e_{name}", valid=(1e-6, 9))
    return values, errors, base


def _first_visits(columns: Columns, stars: Abundances) -> Array:
    """False for all but the best row of each star, which would otherwise be its own sibling."""
    best_first = np.argsort(-np.nan_to_num(stars.snr), kind="stable")
    first = np.ones(len(stars), bool)
    for kind in "star_id", "source_id":
        names = columns.identifiers(kind)[stars.row]
        named = best_first[(names != "")[best_first] & first[best_first]]
        first[named] = False
        first[named[np.unique(names[named], return_index=True)[1]]] = True
    # Without identifiers, a repeated row still shows by agreeing in six or more elements.
    values = np.nan_to_num(stars.values[first], nan=99)
    same = (values[1:] == values[:-1]).all(axis=1) & ((values[1:] != 99).sum(axis=1) >= 6)
    first[np.flatnonzero(first)[1:][same]] = False
    return first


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
        elements, np.arange(len(columns)), values, errors, teff, logg, columns.numbers("snr", valid=(0, 1e6))
    )
    ledger.rows_read += len(stars)
    kept = ledger.keep(np.ones(len(stars), bool), passes(columns, where), "outside --where")
    kept = ledger.keep(kept, ~_flagged(columns), "flagged by the survey")
    if elements:
        kept = ledger.keep(kept, np.isfinite(values).any(axis=1), "without abundances")
    else:
        kept = ledger.keep(kept, np.isfinite(teff + logg), "without Teff or log g")
    kept = ledger.keep(kept, ~_bit(columns, "extratarg", _REPEAT), "repeats of another row")
    rows = np.flatnonzero(kept)
    keys = np.nan_to_num(np.c_[values, teff, logg][rows], nan=99)
    stars = stars.take(rows[np.argsort(np.ascontiguousarray(keys).view(f"S{8 * keys.shape[1]}")[:, 0], kind="stable")])
    return stars.take(ledger.keep(np.ones(len(stars), bool), _first_visits(columns, stars), "repeats of another row"))
