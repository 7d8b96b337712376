"""Gaia DR3's abundances from its own spectrometer (Recio-Blanco et al. 2023). Its flags are one chain of digits."""

from typing import TYPE_CHECKING

import numpy as np

from starkin.core.arrays import Array
from starkin.io.surveys.declaration import Survey
from starkin.io.surveys.flags import Flag

if TYPE_CHECKING:
    from starkin.io.columns import Columns

_CHAIN = "flags_gspspec"
_CHAIN_LENGTH = 41
_MEDIUM_QUALITY = (1, 1, 1, 1, 1, 1, 3, 1, 1, 1, 1, 1, 0)  # the most for each of the first 13 digits
# Each of these then has two digits: how near it is to an upper limit, and how uncertain it is.
_SPECIES = ("n", "mg", "si", "s", "ca", "ti", "cr", "fe", "fe2", "ni", "zr", "ce", "nd")
_USABLE_VALUE = (1, 1)


def _digits(columns: Columns, name: str) -> Array:
    """(stars, 41). A reader that took the chain for a number has dropped its leading zeros, or its last digits."""
    if columns.table[name].dtype.kind == "f" and np.isfinite(columns.table[name]).any():
        raise columns.refusal(f"column {name} was saved as a number, and has lost digits. Save it as text.")
    chains = np.strings.zfill(columns.text(name), _CHAIN_LENGTH).astype(f"S{_CHAIN_LENGTH}")
    return chains.view(np.uint8).reshape(-1, _CHAIN_LENGTH) - ord("0")


class _BelowMediumQuality:
    def is_bad(self, columns: Columns, name: str) -> Array:
        return np.any(_digits(columns, name)[:, : len(_MEDIUM_QUALITY)] > _MEDIUM_QUALITY, axis=1)

    def __str__(self) -> str:
        return "is below medium quality"


class _LimitOrUncertain:
    def is_bad_value(self, columns: Columns, element: str, own_flag: str | None) -> Array:
        name = columns.find(_CHAIN)
        if not name or element not in _SPECIES:
            return np.zeros(len(columns), bool)
        first = len(_MEDIUM_QUALITY) + 2 * _SPECIES.index(element)
        return np.any(_digits(columns, name)[:, first : first + 2] > _USABLE_VALUE, axis=1)

    def __str__(self) -> str:
        return "is above 1"


SURVEY = Survey(
    title="Gaia DR3 GSP-Spec",
    marks=f"{_CHAIN} mh_gspspec fem_gspspec teff_gspspec mgfe_gspspec cafe_gspspec",
    spellings={
        "teff": "teff_gspspec",
        "logg": "logg_gspspec",
        "snr": "rv_expected_sig_to_noise",
        "m_h": "mh_gspspec",
        "fe_m": "fem_gspspec",
        **{f"{element}_fe": f"{element}fe_gspspec" for element in _SPECIES if not element.startswith("fe")},
    },
    star_flags=(Flag(_CHAIN, _BelowMediumQuality()),),
    element_flag=_LimitOrUncertain(),
)
