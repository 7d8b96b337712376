"""Tables of isochrones, as PARSEC and MIST give them, to a grid that can be interpolated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from starkin.core.arrays import Array
from starkin.core.errors import require
from starkin.io.columns import Columns
from starkin.io.read import Source, files_in, is_folder, label, read_table

BUILT_IN = Path(__file__).with_name("parsec.npz")  # which scripts/make_isochrones.py writes
MASS, MAGNITUDE, COLOUR = range(3)  # the initial mass in solar masses, the absolute G, and BP - RP

# PARSEC's names and then MIST's.
_SPELLINGS = {
    "metallicity": ("MH", "[Fe/H]_init"),
    "age": ("logAge", "log10_isochrone_age_yr", "isochrone_age_yr"),
    "mass": ("Mini", "initial_mass"),
    "phase": ("label", "phase"),
    "G": ("Gmag", "GaiaEDR3_Gmag", "Gaia_G_EDR3", "Gaia_G_DR2Rev"),
    "BP": ("G_BPmag", "GaiaEDR3_GBPmag", "Gaia_BP_EDR3", "Gaia_BP_DR2Rev"),
    "RP": ("G_RPmag", "GaiaEDR3_GRPmag", "Gaia_RP_EDR3", "Gaia_RP_DR2Rev"),
}
# Every isochrone gets the same number of points in each stage of life, so that like is interpolated with like. The
# stages are: up to the end of the main sequence; up to the tip of the red giants; and helium burning, up to the thermal
# pulses. What comes later is too brief or too faint to matter.
STAGE_POINTS = (77, 30, 22)
TURN_OFF = STAGE_POINTS[0] - 1
_LAST_PHASES = {"label": (1, 3, 7), "phase": (0, 2, 4)}  # of each stage, in PARSEC's and MIST's codes
_COLOUR_WEIGHT = 3.0  # magnitudes that a step of 1 in colour counts for, when points are spaced evenly
_MOST_MASS = 60.0  # solar masses; heavier stars are rare, and loop about the diagram
_LOG_AGES = (6.0, 10.2)
_MAGNITUDES = (-20.0, 30.0)  # beyond them lie fill values
_FEWEST_AGES = 3
_FEWEST_ROWS = 20  # of one isochrone
_DECIMALS = 3  # to which the rows of one isochrone agree in log age and metallicity


@dataclass(frozen=True, eq=False)
class Isochrones:
    metallicities: Array  # [M/H], ascending
    log_ages: Array  # of years, ascending
    points: Array  # (metallicities, ages, MASS MAGNITUDE COLOUR, points)


@cache
def built_in() -> Isochrones:
    with np.load(BUILT_IN) as arrays:
        return Isochrones(**arrays)


def _rows(source: Source) -> Array:
    """(rows, 6): metallicity, log age, stage, mass, G and colour."""
    spellings = [name for names in _SPELLINGS.values() for name in names]
    columns = Columns.of(read_table(source, spellings), source)
    for meaning, names in _SPELLINGS.items():
        require(
            columns.find(*names),
            f"--isochrones {label(source)} has no column for the {meaning}, such as {' or '.join(names)}. "
            "Give a PARSEC or MIST table in Gaia's bands, with its header.",
        )
    metallicity, age, mass, phase, g, bp, rp = (columns.numbers(*names) for names in _SPELLINGS.values())
    log_age = age if columns.find(*_SPELLINGS["age"][:2]) else np.log10(age)
    stage = np.searchsorted(_LAST_PHASES["label" if columns.find("label") else "phase"], phase)
    rows = np.column_stack([metallicity.round(_DECIMALS), log_age.round(_DECIMALS), stage, mass, g, bp - rp])
    is_lit = (np.min([g, bp, rp], axis=0) > _MAGNITUDES[0]) & (np.max([g, bp, rp], axis=0) < _MAGNITUDES[1])
    in_range = (mass <= _MOST_MASS) & (rows[:, 1] >= _LOG_AGES[0]) & (rows[:, 1] <= _LOG_AGES[1])
    return rows[is_lit & in_range & (stage < len(STAGE_POINTS)) & np.isfinite(metallicity)]


def _resampled(stages: Array, rows: Array) -> Array:
    """One isochrone's rows (mass, G, colour), in order of mass, as points that are evenly spaced within each stage."""
    stages = np.minimum.accumulate(stages[::-1])[::-1]  # a stray label does not end a stage
    parts: list[Array] = []
    for stage, count in enumerate(STAGE_POINTS):
        own = rows[stages == stage]
        if not len(own):  # a stage that no star is in shrinks to the last point before it
            own = parts[-1][:, -1:].T
        steps = np.hypot(np.diff(own[:, MAGNITUDE]), _COLOUR_WEIGHT * np.diff(own[:, COLOUR]))
        along = np.r_[0, np.cumsum(steps)]
        parts.append(np.array([np.interp(np.linspace(0, along[-1], count), along, values) for values in own.T]))
    return np.concatenate(parts, axis=1)


def read_isochrones(sources: Sequence[Source]) -> Isochrones:
    """Files or folders that together hold the same ages at each of one or more metallicities."""
    files = [file for source in sources for file in (files_in(source) if is_folder(source) else [source])]
    rows = np.concatenate([_rows(file) for file in files])
    rows = rows[np.lexsort(rows[:, [2, 3, 1, 0]].T)]
    keys, firsts = np.unique(rows[:, :2], axis=0, return_index=True)
    curves = {
        tuple(key): _resampled(own[:, 2], own[:, 3:])
        for key, own in zip(keys, np.split(rows, firsts[1:]))
        if len(own) >= _FEWEST_ROWS and own[:, 2].min() == 0
    }
    metallicities = np.unique(keys[:, 0])
    log_ages = [age for age in np.unique(keys[:, 1]) if all((one, age) in curves for one in metallicities)]
    require(
        len(log_ages) >= _FEWEST_AGES,
        f"--isochrones needs at least {_FEWEST_AGES} ages from 1 Myr to 16 Gyr, each with a main sequence at every "
        f"metallicity that is given. {label(files[0])} has {len(log_ages)}.",
    )
    points = np.array([[curves[one, age] for age in log_ages] for one in metallicities])
    return Isochrones(metallicities, np.array(log_ages), points.astype(np.float32))
