"""Gaia-like tables to checked astrometry."""

from typing import TypeAlias

import erfa
import numpy as np

from starkin.core.arrays import Array
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.plausible import check_kinematics
from starkin.io.region import Region
from starkin.io.where import passes

KINEMATICS = ("pmra", "pmdec", "parallax")
ERRORS = tuple(f"{name}_error" for name in KINEMATICS)
CORRELATIONS = ("pmra_pmdec_corr", "parallax_pmra_corr", "parallax_pmdec_corr")
_OPTIONAL = ("mag", "color", "radial_velocity", "radial_velocity_error")
# One record a star, so that a patch of sky is one slice, in memory or on disk. Position, motion, errors and
# correlations are always finite; the rest is NaN where missing.
STAR = np.dtype(
    [("ra", "f8"), ("dec", "f8"), ("source_id", "i8"), ("row", "i8"), ("file", "i2"), ("errors_guessed", "i2")]
    + [(name, "f4") for name in (*KINEMATICS, *ERRORS, *CORRELATIONS, *_OPTIONAL)]
)
Stars: TypeAlias = Array
_QUALITY = ("ruwe", "fidelity", "visibility_periods_used", "ipd_frac_multi_peak")
_FOR_ZERO_POINT = ("astrometric_params_solved", "nu_eff_used_in_astrometry", "pseudocolour")
_BANDS = ("phot_bp_mean_mag", "phot_rp_mean_mag")
# Every column that is looked for, and what is lost without the useful ones.
STAR_COLUMNS = (
    "ra", "dec", "l", "b", "source_id", *KINEMATICS, *ERRORS, *CORRELATIONS, *_OPTIONAL, *_BANDS, *_QUALITY,
    *_FOR_ZERO_POINT,
)  # fmt: skip
_GOOD_FOR = {
    "parallax": "distances and sensitivity",
    "pmra_error": "dispersions",
    "pmdec_error": "dispersions",
    "parallax_error": "distances",
    "mag": "photometric evidence",
    "color": "photometric evidence",
    "radial_velocity": "radial velocities",
    "ruwe": "doubting bad astrometry",
}

_ERROR_RATIOS = np.array([1.03, 0.89, 1.0])  # Gaia DR3's errors, in units of the parallax error
_USABLE_ERRORS = (1e-6, 90.0)  # mas or mas/yr; beyond them lie fill values
_TYPICAL_ERROR = 0.1  # DR3 at G = 17.7


def errors_at(mag: Array) -> Array:
    """Gaia DR3's errors (n, 3) in motion and parallax at magnitude G, from ESA's model of its performance."""
    z = 10 ** (0.4 * (np.clip(mag, 13, 21.5) - 15))
    return np.sqrt(40 + 800 * z + 30 * z * z)[:, None] / 1000 * _ERROR_RATIOS


def _filled(errors: Array, mag: Array, kept: Array, ledger: Ledger) -> Array:
    if not np.isnan(errors).any():
        return errors
    guesses = {
        "from the star's other errors": np.fmax.reduce(errors / _ERROR_RATIOS, axis=1)[:, None] * _ERROR_RATIOS,
        "from magnitudes, as in Gaia DR3": errors_at(mag),
        f"as {_TYPICAL_ERROR} mas/yr": _TYPICAL_ERROR * _ERROR_RATIOS,
    }
    for how, guess in guesses.items():
        fill = np.isnan(errors) & np.isfinite(guess)
        errors = np.where(fill, guess, errors)
        if fill[kept, 0].any():
            ledger.note(f"Missing motion errors were estimated {how}, then scaled by each object's own scatter.")
    return errors


def _distrust(columns: Columns, ledger: Ledger) -> Array:
    """The factor by which a star's errors grow when Gaia's own indicators doubt its solution."""
    doubtful = (
        (columns.numbers("fidelity") < 0.5)
        | (columns.numbers("visibility_periods_used", valid=(1, 98)) < 8)
        | (columns.numbers("ipd_frac_multi_peak", valid=(0, 100)) > 30)
    )
    factor = np.fmax(np.where(doubtful, 3.0, 1.0), np.minimum(columns.numbers("ruwe") / 1.2, 10) ** 1.5)
    if (factor > 1).any():
        ledger.note("Errors were enlarged where RUWE or another indicator doubts the astrometry.")
    return factor


def _zero_point(columns: Columns, stars: Stars, ledger: Ledger) -> Array:
    """The parallax bias of Lindegren et al. 2021, and 0 for stars without the columns that it needs."""
    bias = np.zeros(len(stars))
    if not columns.find("nu_eff_used_in_astrometry"):
        return bias
    solved, wavenumber, pseudocolour = (columns.numbers(name) for name in _FOR_ZERO_POINT)
    able = ((solved == 31) & np.isfinite(wavenumber)) | ((solved == 95) & np.isfinite(pseudocolour))
    able &= np.isfinite(stars["mag"] + stars["ra"] + stars["dec"])
    if able.any():
        from zero_point import zpt

        zpt.load_tables()
        x, y, z = erfa.s2c(np.radians(stars["ra"][able]), np.radians(stars["dec"][able])).T
        latitude = np.degrees(np.arcsin(np.clip(np.c_[x, y, z] @ erfa.ecm06(2451545.0, 0.0)[2], -1, 1)))
        mag = np.clip(stars["mag"][able].astype(float), 6.001, 20.999)
        wavenumber, pseudocolour = np.clip(wavenumber[able], 1.101, 1.899), np.clip(pseudocolour[able], 1.241, 1.719)
        bias[able] = zpt.get_zpt(mag, wavenumber, pseudocolour, latitude, solved[able].astype(int))
        ledger.note("Parallaxes were corrected for Gaia's zero point (Lindegren et al. 2021).")
    return np.nan_to_num(bias)


def _note_columns(columns: Columns, ledger: Ledger) -> None:
    found = {ours: columns.find(ours) for ours in STAR_COLUMNS}
    unused = ("l", "b") if found["ra"] and found["dec"] else ("ra", "dec")
    unused += _BANDS if found["color"] else ()
    used = [
        ours if theirs == ours else f"{theirs} as {ours}"
        for ours, theirs in found.items()
        if theirs and ours not in unused
    ]
    ledger.note(f"Columns used: {', '.join(used)}.")
    found["color"] = found["color"] or (found[_BANDS[0]] and found[_BANDS[1]])
    if lacking := [f"{ours} (for {use})" for ours, use in _GOOD_FOR.items() if not found[ours]]:
        ledger.note(f"Columns not found: {', '.join(lacking)}. If the table has one, name it with --column.")
    ledger.note(*columns.notes)


def read_stars(
    columns: Columns, ledger: Ledger, *, where: str | None = None, region: Region | None = None, file: int = 0
) -> Stars:
    """The table's usable stars, in its own order."""
    columns.need_position()
    columns.need("pmra")
    columns.need("pmdec")
    stars = np.empty(len(columns), STAR)
    stars["row"], stars["file"] = np.arange(len(stars)), file
    stars["ra"], stars["dec"] = columns.position()
    stars["source_id"] = columns.source_ids()
    for name in (*KINEMATICS, "radial_velocity", "radial_velocity_error"):
        stars[name] = columns.numbers(name, valid=(-2e4, 2e4))
    stars["mag"] = columns.numbers("mag", valid=(-5, 40))
    if columns.find("color"):
        stars["color"] = columns.numbers("color", valid=(-9, 15))
    else:
        blue, red = (columns.numbers(band, valid=(-5, 40)) for band in _BANDS)
        stars["color"] = blue - red
    quoted = {name: columns.numbers(name, valid=(1e-9, np.inf)) for name in ERRORS}
    check_kinematics(columns, {name: stars[name] for name in KINEMATICS} | quoted)

    ledger.rows_read += len(stars)
    kept = ledger.keep(np.ones(len(stars), bool), passes(columns, where), "outside --where")
    kept = ledger.keep(kept, np.isfinite(stars["ra"] + stars["dec"]), "without a position")
    if region:
        kept = ledger.keep(kept, region.contains(stars["ra"], stars["dec"]), "outside --region")
    kept = ledger.keep(kept, np.isfinite(stars["pmra"] + stars["pmdec"]), "without a proper motion")

    errors = np.column_stack(list(quoted.values()))
    errors[(errors < _USABLE_ERRORS[0]) | (errors > _USABLE_ERRORS[1])] = np.nan
    stars["errors_guessed"] = np.isnan(errors[:, 0])
    errors = _filled(errors, stars["mag"], kept, ledger) * _distrust(columns, ledger)[:, None]
    a, b, c = (np.nan_to_num(columns.numbers(name, valid=(-1, 1))) for name in CORRELATIONS)
    possible = 1 + 2 * a * b * c - a * a - b * b - c * c > 1e-3  # rounding can make a set of correlations impossible
    for name, values in zip(ERRORS + CORRELATIONS, (*errors.T, a * possible, b * possible, c * possible)):
        stars[name] = values
    stars["parallax"] -= _zero_point(columns, stars, ledger)
    _note_columns(columns, ledger)
    return stars if kept.all() else stars.compress(kept)
