"""Gaia DR3, whose astrometry is EDR3's (Lindegren et al. 2021)."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import erfa
import numpy as np

from starkin.core import sphere
from starkin.core.arrays import Array
from starkin.io.surveys.declaration import Floors, Release, ZeroPoint

if TYPE_CHECKING:
    from starkin.io.columns import Columns

_FIVE_PARAMETERS, _SIX_PARAMETERS = 31, 95  # values of astrometric_params_solved
# The ranges that the zero point's recipe covers, less a hair
_MAGNITUDES = (6.001, 20.999)
_WAVENUMBERS = (1.101, 1.899)  # per micron
_PSEUDOCOLOURS = (1.241, 1.719)
_TYPICAL_MAG = 17.0  # of the stars that weigh most in a distant cluster's parallax
_TYPICAL_COLOUR = 1.1
# How far the mean of an estimate may be from the recipe's, in mas: with G and colour, with G alone, and with neither.
_DOUBTS = (0.005, 0.008, 0.015)
_MAS_IN_MICROARCSEC = 1e-3
_J2000 = 2451545.0  # Julian date

# The frame of the bright stars spins against that of the faint ones (Cantat-Gaudin & Brandt 2021, table 1).
# Each row is the faintest G to which it applies, and the spin about the x, y and z axes in µas/yr.
_SPINS = np.array([
    (9.00, 18.4, 33.8, -11.3), (9.50, 14.0, 30.7, -19.4), (10.00, 12.8, 31.4, -11.8), (10.50, 13.6, 35.7, -10.5),
    (11.00, 16.2, 50.0, 2.1), (11.50, 19.4, 59.9, 0.2), (11.75, 21.8, 64.2, 1.0), (12.00, 17.7, 65.6, -1.9),
    (12.25, 21.3, 74.8, 2.1), (12.50, 25.7, 73.6, 1.0), (12.75, 27.3, 76.6, 0.5), (13.00, 34.9, 68.9, -2.9),
])  # fmt: skip


def spin(stars: Array) -> Array:
    """A star in the direction r seems to move by ω × r."""
    bias = np.zeros((2, len(stars)))
    bright = np.flatnonzero(stars["mag"] < _SPINS[-1, 0])
    omega = _SPINS[np.searchsorted(_SPINS[:, 0], stars["mag"][bright], side="right"), 1:] * _MAS_IN_MICROARCSEC
    east, north, outwards = np.moveaxis(sphere.axes(stars["ra"][bright], stars["dec"][bright]), 1, 0)
    motion = np.cross(omega, outwards)
    bias[:, bright] = np.vecdot(motion, east), np.vecdot(motion, north)
    return bias


def _wavenumber_for(colour: Array) -> Array:
    """Per micron, from BP - RP (Lindegren et al. 2021, equation 3):

    ν = 1.76 - 1.61 / π · atan(0.531 colour)
    """
    return 1.76 - 1.61 / np.pi * np.arctan(0.531 * colour)


@cache
def _recipe() -> Callable[..., Array]:
    from zero_point import zpt

    zpt.load_tables()
    return zpt.get_zpt  # type: ignore[no-any-return]


def zero_point(columns: Columns, stars: Array) -> ZeroPoint:
    """By the recipe of Lindegren et al. (2021). What a star lacks for it is estimated, or taken to be typical."""
    wavenumber = columns.numbers("nu_eff_used_in_astrometry")
    pseudocolour = columns.numbers("pseudocolour")
    has_six = np.isnan(wavenumber) & np.isfinite(pseudocolour)
    has_mag = np.isfinite(stars["mag"])
    is_exact = has_mag & (has_six | np.isfinite(wavenumber))
    estimate = _wavenumber_for(np.nan_to_num(stars["color"], nan=_TYPICAL_COLOUR))
    ecliptic_pole = erfa.ecm06(_J2000, 0.0)[2]
    sine_of_latitude = np.nan_to_num(sphere.direction(stars["ra"], stars["dec"]) @ ecliptic_pole)

    bias = _recipe()(
        np.clip(np.nan_to_num(stars["mag"].astype(float), nan=_TYPICAL_MAG), *_MAGNITUDES),
        np.clip(np.where(np.isnan(wavenumber), estimate, wavenumber), *_WAVENUMBERS),
        np.clip(pseudocolour, *_PSEUDOCOLOURS),
        np.degrees(np.arcsin(np.clip(sine_of_latitude, -1, 1))),
        np.where(has_six, _SIX_PARAMETERS, _FIVE_PARAMETERS),
    )
    cases = {
        "": (is_exact, 0.0),
        "from magnitudes and colours": (has_mag & np.isfinite(stars["color"]), _DOUBTS[0]),
        "from magnitudes alone": (has_mag, _DOUBTS[1]),
    }
    usual = ((how, doubt) for how, (are_so, doubt) in cases.items() if are_so.mean() > 0.5)
    how, doubt = next(usual, ("as for a typical star", _DOUBTS[2]))
    note = "Parallaxes were corrected for DR3's zero point (Lindegren et al. 2021)."
    if how:
        note += f" Without its columns it was estimated {how}, which adds {doubt} mas to the error of a mean."
    return ZeroPoint(bias, doubt, note)


RELEASE = Release(
    key="dr3",
    title="Gaia DR3",
    floors=Floors(motion=0.026, parallax=0.011),
    errors=(1.03, 0.89, 1.0),
    corrections="The zero point of Lindegren et al. (2021), and for G < 13 the spin of Cantat-Gaudin & Brandt (2021).",
    zero_point=zero_point,
    spin=spin,
    epoch=2016.0,
    words=r"gaia[ _]?e?dr3|I/35[05]\b|(?:Ep=|J)2016(?:\.0)?\b",
    marks="DR3Name EDR3Name nu_eff_used_in_astrometry nueff GAIAEDR3_PARALLAX",
    spellings={"nu_eff_used_in_astrometry": "nueff", "pseudocolour": "pscol"},
    table="gaiadr3.gaia_source",
    columns="ruwe ipd_frac_multi_peak astrometric_params_solved nu_eff_used_in_astrometry pseudocolour",
    bulk_url="https://cdn.gea.esac.esa.int/Gaia/gdr3/gaia_source",
)
