"""Gaia-like tables to checked astrometry."""

import numpy as np

from starkin.core.arrays import Array
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.plausible import check_kinematics
from starkin.io.region import Region
from starkin.io.releases import DEFAULT, release_of
from starkin.io.spellings import plain, spellings
from starkin.io.surveys.declaration import Floors, Release, no_zero_point
from starkin.io.where import passes

KINEMATICS = ("pmra", "pmdec", "parallax")
ERRORS = tuple(f"{name}_error" for name in KINEMATICS)
BIASES = tuple(f"{name}_bias" for name in KINEMATICS)  # that have been subtracted
CORRELATIONS = ("pmra_pmdec_corr", "parallax_pmra_corr", "parallax_pmdec_corr")
_OPTIONAL = ("mag", "color", "radial_velocity", "radial_velocity_error")
# One record a star, so that a patch of sky is one slice, in memory or on disk. Position, motion, errors and
# correlations are always finite; the rest is NaN where missing.
STAR = np.dtype(
    [("ra", "f8"), ("dec", "f8"), ("source_id", "i8"), ("row", "i8"), ("file", "i2")]
    + [("errors_guessed", "i1"), ("gaia_bands", "i1")]  # 1 or 0; the second says that mag and color are G and BP - RP
    + [(name, "f4") for name in (*KINEMATICS, *BIASES, *ERRORS, *CORRELATIONS, *_OPTIONAL)]
)
type Stars = Array
_QUALITY = ("ruwe", "fidelity", "visibility_periods_used", "ipd_frac_multi_peak")
_FOR_ZERO_POINT = ("nu_eff_used_in_astrometry", "pseudocolour", "tentative_parallax_bias")
_BANDS = ("phot_bp_mean_mag", "phot_rp_mean_mag")
_ANY_BAND = ("mag", "color", "colour")
_GAIA_NAMES = {"mag": "phot_g_mean_mag", "color": "bp_rp"}  # for --column, to say that the bands are Gaia's
# Every column that is looked for, and what is lost without the useful ones.
STAR_COLUMNS = (
    "ra", "dec", "l", "b", "source_id", *KINEMATICS, *ERRORS, *CORRELATIONS, *_OPTIONAL, *_BANDS, *_QUALITY,
    *_FOR_ZERO_POINT, *_GAIA_NAMES.values(),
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

UNQUOTED_KM_S = 1.0  # the error of a radial velocity that has none
_USABLE_ERRORS = (1e-6, 90.0)  # mas or mas/yr; beyond them lie fill values
_TYPICAL_ERROR = 0.1  # DR3 at G = 17.7
_MAGNITUDES = (-5, 40)  # beyond which lie fill values
_COLOURS = (-9, 15)
_KINEMATIC_VALUES = (-2e4, 2e4)  # mas/yr, mas or km/s
_PERIODS = (1, 98)
_PER_CENT = (0, 100)
_LEAST_DETERMINANT = 1e-3  # of a star's correlations

_VARIANCE_MAS2 = np.array([30, 800, 40]) * 1e-6
_MODELLED_MAGS = (13, 21.5)  # a brighter star is no more precise
_REFERENCE_MAG = 15
_MAGNITUDE_RATIO = 10**0.4

# A solution is doubtful beyond any of these, and its errors then grow by the last.
_LEAST_FIDELITY = 0.5
_FEWEST_PERIODS = 8
_MOST_DOUBLE_PEAKS = 30  # per cent of its transits
_DOUBTFUL = 3.0
# Errors also grow as a power of RUWE over that of a good solution.
_GOOD_RUWE = 1.2
_RUWE_POWER = 1.5
_MOST_RUWE_RATIO = 10


def errors_at(mag: Array, release: Release = DEFAULT) -> Array:
    """A release's errors (n, 3) in motion and parallax at magnitude G, from ESA's model of Gaia's performance:

    error = factor · √(40 + 800 z + 30 z²) µas,    z = flux at G = 15 over the star's
    """
    z = _MAGNITUDE_RATIO ** (np.clip(mag, *_MODELLED_MAGS) - _REFERENCE_MAG)
    return np.sqrt(np.polyval(_VARIANCE_MAS2, z))[:, None] * release.errors


def _filled(errors: Array, mag: Array, kept: Array, release: Release, ledger: Ledger) -> Array:
    if not np.isnan(errors).any():
        return errors
    ratios = np.array(release.errors)
    guesses = {
        "from the star's other errors": np.fmax.reduce(errors / ratios, axis=1)[:, None] * ratios,
        "from magnitudes": errors_at(mag, release),
        f"as {_TYPICAL_ERROR * ratios[0]:.1g} mas/yr": _TYPICAL_ERROR * ratios,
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
        (columns.numbers("fidelity") < _LEAST_FIDELITY)
        | (columns.numbers("visibility_periods_used", valid=_PERIODS) < _FEWEST_PERIODS)
        | (columns.numbers("ipd_frac_multi_peak", valid=_PER_CENT) > _MOST_DOUBLE_PEAKS)
    )
    by_ruwe = np.minimum(columns.numbers("ruwe") / _GOOD_RUWE, _MOST_RUWE_RATIO) ** _RUWE_POWER
    factor = np.fmax(np.where(doubtful, _DOUBTFUL, 1.0), by_ruwe)
    if (factor > 1).any():
        ledger.note("Errors were enlarged where RUWE or another indicator doubts the astrometry.")
    return factor


def _correlations(columns: Columns) -> tuple[Array, Array, Array]:
    """0 where they are missing, or where rounding has made a star's three impossible together."""
    a, b, c = (np.nan_to_num(columns.numbers(name, valid=(-1, 1))) for name in CORRELATIONS)
    are_possible = 1 + 2 * a * b * c - a * a - b * b - c * c > _LEAST_DETERMINANT
    return a * are_possible, b * are_possible, c * are_possible


def _correct(stars: Stars, columns: Columns, release: Release, ledger: Ledger) -> None:
    """Take the release's biases out, and put what remains of them on record."""
    zero_point = release.zero_point(columns, stars) if columns.find("parallax") else no_zero_point(columns, stars)
    spin = release.spin(stars)
    for name, bias in zip(KINEMATICS, (*spin, zero_point.bias)):
        stars[f"{name}_bias"] = bias
        stars[name] -= stars[f"{name}_bias"]
    ledger.note(*filter(None, [zero_point.note]))
    if spin.any():
        ledger.note("Motions of stars brighter than G = 13 were corrected for the spin of their frame.")
    floors = Floors(release.floors.motion, float(np.hypot(release.floors.parallax, zero_point.doubt)))
    ledger.add_release(release.key, floors)


def as_given(stars: Stars, name: str) -> Array:
    """A motion or the parallax as the table had it, which is how any cut or rounding was made."""
    return stars[name] + stars[f"{name}_bias"]


def _read_photometry(stars: Stars, columns: Columns, ledger: Ledger) -> None:
    """Any bands serve the search. They are Gaia's if the columns have Gaia's names, or if --column gives them those."""
    mag, color = (gaia if gaia in columns.renamed else ours for ours, gaia in _GAIA_NAMES.items())
    stars["mag"] = columns.numbers(mag, valid=_MAGNITUDES)
    if columns.find(color):
        stars["color"] = columns.numbers(color, valid=_COLOURS)
    else:
        blue, red = (columns.numbers(band, valid=_MAGNITUDES) for band in _BANDS)
        stars["color"] = blue - red
    unknown = [
        theirs
        for ours in (mag, color)
        if ours in _GAIA_NAMES and (theirs := columns.find(ours)) and not _is_gaia_band(ours, theirs)
    ]
    stars["gaia_bands"] = not unknown
    if unknown:
        ledger.bands = columns.find(mag) or "magnitude", columns.find(color) or "colour"
        ledger.note(
            f"The bands of {' and '.join(unknown)} are not known, so there are no ages or masses. If they are Gaia's, "
            "say so with --column phot_g_mean_mag=NAME or --column bp_rp=NAME."
        )


def _is_gaia_band(ours: str, theirs: str) -> bool:
    names = [plain(name) for name in spellings(ours) if name not in _ANY_BAND]
    return plain(theirs) in names or plain(theirs).startswith(tuple(f"{name}_" for name in names))


def _note_columns(columns: Columns, ledger: Ledger) -> None:
    found = {ours: columns.find(ours) for ours in STAR_COLUMNS}
    unused = ("l", "b") if found["ra"] and found["dec"] else ("ra", "dec")
    for ours, gaia in _GAIA_NAMES.items():
        theirs = found.pop(gaia)
        found[ours] = theirs if gaia in columns.renamed else found[ours]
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
    columns: Columns, ledger: Ledger, *, where: str | None = None, region: Region | None = None,
    release: str | None = None, file: int = 0,
) -> Stars:  # fmt: skip
    """The table's usable stars, in its own order, by the rules of the `release` or of the one that the table shows."""
    columns.need_position()
    columns.need("pmra")
    columns.need("pmdec")
    stars = np.empty(len(columns), STAR)
    stars["row"] = np.arange(len(stars))
    stars["file"] = file
    stars["ra"], stars["dec"] = columns.position()
    stars["source_id"] = columns.source_ids()
    for name in (*KINEMATICS, "radial_velocity", "radial_velocity_error"):
        stars[name] = columns.numbers(name, valid=_KINEMATIC_VALUES)
    _read_photometry(stars, columns, ledger)
    quoted = {name: columns.numbers(name, valid=(1e-9, np.inf)) for name in ERRORS}
    check_kinematics(columns, {name: stars[name] for name in KINEMATICS} | quoted)

    ledger.rows_read += len(stars)
    kept = ledger.keep(np.ones(len(stars), bool), passes(columns, where), "outside --where")
    kept = ledger.keep(kept, np.isfinite(stars["ra"] + stars["dec"]), "without a position")
    if region:
        kept = ledger.keep(kept, region.contains(stars["ra"], stars["dec"]), "outside --region")
    kept = ledger.keep(kept, np.isfinite(stars["pmra"] + stars["pmdec"]), "without a proper motion")

    rules, how_chosen = release_of(columns, release)
    ledger.note(how_chosen)
    errors = np.column_stack(list(quoted.values()))
    errors[(errors < _USABLE_ERRORS[0]) | (errors > _USABLE_ERRORS[1])] = np.nan
    stars["errors_guessed"] = np.isnan(errors[:, 0])
    errors = _filled(errors, stars["mag"], kept, rules, ledger) * _distrust(columns, ledger)[:, None]
    for name, values in zip(ERRORS + CORRELATIONS, (*errors.T, *_correlations(columns))):
        stars[name] = values
    _correct(stars, columns, rules, ledger)
    _note_columns(columns, ledger)
    return stars if kept.all() else stars.compress(kept)
