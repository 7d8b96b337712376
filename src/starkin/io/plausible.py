"""Refuse units that cannot be right. A column whose unit the file gives is converted, and is not doubted."""

from collections.abc import Sequence

import numpy as np

from starkin.core.arrays import Array
from starkin.core.errors import InputError
from starkin.core.sphere import KM_S
from starkin.io.columns import Columns
from starkin.io.spellings import unit_of

_FEWEST = 20  # values; fewer show nothing
_SAMPLE = 5000

# Each limit is on the value that nine in ten lie below, and lies far outside what any sample of Gaia has.
_MOST_VALUES = 0.9
_PARALLAXES = (0.005, 400.0)  # mas; only ten stars are nearer than the upper limit
_MOTIONS = (0.05, 3000.0)  # mas/yr
_ERRORS = (0.002, 15.0)  # mas or mas/yr
_SPEEDS = (0.3, 8000.0)  # km/s across the sky

_HOURS = 24.0
_FOOTPRINT = (0.05, 0.95)  # the quantiles between which it is measured
_SQUEEZED = (1 / 30, 1 / 8)  # a footprint's width over its height; in hours, a round one has 1/15
_MOST_OF_THE_SKY = (18.0, 60.0)  # hours and degrees


def _sample(values: Array) -> Array:
    values = values[:: len(values) // _SAMPLE + 1]
    return values[np.isfinite(values)]


def _size(values: Array) -> float:
    values = _sample(values)
    return float(np.quantile(np.abs(values), _MOST_VALUES)) if len(values) >= _FEWEST else np.nan


def _refusal(columns: Columns, ours: str, cause: str, guess: str) -> InputError:
    name = columns.need(ours)
    return InputError(
        f"{columns.label}: column {name} cannot be in {unit_of(ours)}, since {cause}. Is it in {guess}? "
        f"Convert it, or give its true unit in its name, as in '{name} ({guess})'."
    )


def check_kinematics(columns: Columns, values: dict[str, Array]) -> None:
    """`values` has the motions, the parallax and their errors, under our names."""
    sizes = {name: _size(column) for name, column in values.items()}
    sizes["pmra"] = sizes["pmdec"] = _size(np.hypot(values["pmra"], values["pmdec"]))
    for name, size in sizes.items():
        low, high = _ERRORS if name.endswith("_error") else _PARALLAXES if name == "parallax" else _MOTIONS
        if (size < low or size > high) and not columns.unit(name):
            guess = unit_of(name).replace("mas", "arcsec" if size < low else "uas")
            raise _refusal(columns, name, f"its values are about {size:.2g}", guess)
    speed = KM_S * sizes["pmra"] / (sizes["parallax"] or np.nan)
    if speed < _SPEEDS[0] or speed > _SPEEDS[1]:
        name = "pmra" if speed < _SPEEDS[0] else "parallax"
        if not columns.unit(name):
            guess = unit_of(name).replace("mas", "arcsec")
            raise _refusal(columns, name, f"the stars would move at about {speed:.2g} km/s", guess)


def check_right_ascension(tables: Sequence[Columns]) -> None:
    """Taken for degrees, hours squeeze a footprint fifteenfold. The tables are judged together, as strips may be."""
    if any(not columns.find("ra") or columns.unit("ra") for columns in tables):
        return
    ra = np.concatenate([_sample(columns.numbers("ra")) for columns in tables])
    if len(ra) < _FEWEST or ra.min() < 0 or ra.max() > _HOURS:
        return
    dec = np.concatenate([_sample(columns.numbers("dec")) for columns in tables])
    width = min(np.ptp(np.quantile(own, _FOOTPRINT)) for own in (ra, (ra + _HOURS / 2) % _HOURS))
    height = np.ptp(np.quantile(dec, _FOOTPRINT)) if len(dec) else 0.0
    is_squeezed = _SQUEEZED[0] * height < width * np.cos(np.radians(np.median(np.r_[dec, 0]))) < _SQUEEZED[1] * height
    if is_squeezed or (width > _MOST_OF_THE_SKY[0] and height > _MOST_OF_THE_SKY[1]):
        raise _refusal(tables[0], "ra", "it stays below 24 and the stars lie in a narrow strip", "hours")
