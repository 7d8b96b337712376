"""What a survey's table says of its stars' orbits: their astrometry, or else their own actions or energy."""

from typing import NamedTuple

import numpy as np

from starkin.core.arrays import Array
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.releases import shows_release
from starkin.io.stars import Stars, read_stars

ACTIONS = ("j_r", "l_z", "j_z")
ORBIT_COLUMNS = (
    *(name for base in (*ACTIONS, "energy", "distance", "radial_velocity") for name in (base, f"{base}_error")),
    "pmra_error", "pmdec_error", "parallax_error",
)  # fmt: skip
_SURE_PARALLAX = 3.0  # times its error, for a distance to be its inverse
_DISTANCE_ERROR = 0.1  # of a distance that has none
_DISTANCES_KPC = (1e-4, 300.0)
_USUAL_KPC = 50.0  # no survey's median distance is more, so one that is must be in pc
# Without units, the typical sizes tell galpy's natural ones from kpc km/s, and from km²/s².
_LEAST_MOMENTUM = 10.0
_LEAST_ENERGY = 100.0


class Astrometry(NamedTuple):
    """Of the rows that have all six coordinates."""

    stars: Stars
    distances: Array  # kpc
    distance_errors: Array


class Integrals(NamedTuple):
    """For every row: J_R, L_z and J_z in kpc km/s, or else the energy alone in km²/s². NaN where missing."""

    values: Array
    errors: Array


def _astrometry(columns: Columns, release: str | None, ledger: Ledger) -> Astrometry:
    """Parallaxes get Gaia's zero point, unless nothing in the table shows that they are Gaia's own."""
    is_gaias = shows_release(columns) or columns.find("source_id", "mag")
    own = Ledger()
    stars = read_stars(columns, own, release=release or (None if is_gaias else "corrected"))
    if columns.find("distance"):
        distances = columns.numbers("distance", valid=(_DISTANCES_KPC[0], np.inf))[stars["row"]]
        if np.nanmedian(distances) > _USUAL_KPC:
            name = columns.find("distance")
            raise columns.refusal(f"column {name} cannot be in kpc. Give its unit, as in '{name} (pc)'.")
        errors = columns.numbers("distance_error", valid=(0, np.inf))[stars["row"]]
        errors = np.where(np.isnan(errors), _DISTANCE_ERROR * distances, errors)
        ledger.note(f"Distances were taken from {columns.find('distance')}.")
    else:
        parallaxes = np.where(stars["parallax"] > _SURE_PARALLAX * stars["parallax_error"], stars["parallax"], np.nan)
        distances = 1 / parallaxes.astype(float)
        errors = stars["parallax_error"] * distances**2
        is_corrected = np.any(stars["parallax_bias"])
        ledger.note(f"Distances came from parallaxes, {'with' if is_corrected else 'without'} Gaia's zero point.")
    kept = np.isfinite(stars["radial_velocity"]) & (distances < _DISTANCES_KPC[1])
    return Astrometry(stars[kept], distances[kept], errors[kept])


def _integrals(columns: Columns, names: tuple[str, ...], least: float, unit: str, ledger: Ledger) -> Integrals:
    values = np.column_stack([columns.numbers(name) for name in names])
    if not np.isfinite(values).all(axis=1).any() or np.nanmedian(np.abs(values).max(axis=1)) < least:
        raise columns.refusal(f"{', '.join(map(columns.need, names))} must be in {unit} for --kinematics.")
    ledger.note(f"Orbits were taken from {', '.join(map(columns.need, names))}, in {unit}.")
    return Integrals(values, np.column_stack([columns.numbers(f"{name}_error", valid=(0, np.inf)) for name in names]))


def read_orbits(columns: Columns, release: str | None, ledger: Ledger) -> Astrometry | Integrals:
    """Astrometry is preferred, since it gives the errors that tie the three actions together."""
    wanted = {
        "ra and dec": (columns.find("ra") and columns.find("dec")) or (columns.find("l") and columns.find("b")),
        "pmra and pmdec": columns.find("pmra") and columns.find("pmdec"),
        "parallax or distance": columns.find("parallax", "distance"),
        "radial_velocity": columns.find("radial_velocity"),
    }
    if all(wanted.values()):
        return _astrometry(columns, release, ledger)
    if all(map(columns.find, ACTIONS)):
        return _integrals(columns, ACTIONS, _LEAST_MOMENTUM, "kpc km/s", ledger)
    if columns.find("energy"):
        return _integrals(columns, ("energy",), _LEAST_ENERGY, "km²/s²", ledger)
    lacking = ", ".join(name for name, has in wanted.items() if not has)
    raise columns.refusal(
        f"--kinematics needs {lacking}; or else j_r, l_z and j_z; or else energy. Name a column with --column."
    )
