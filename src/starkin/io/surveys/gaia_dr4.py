"""Gaia DR4, as its draft data model describes it. No real file has been tried."""

from typing import TYPE_CHECKING

import numpy as np

from starkin.core.arrays import Array
from starkin.io.surveys import gaia_dr3
from starkin.io.surveys.declaration import Release, ZeroPoint

if TYPE_CHECKING:
    from starkin.io.columns import Columns

_BIAS = "tentative_parallax_bias"
_UNKNOWN_BIAS = 0.03  # mas; as large as that of the earlier releases


def zero_point(columns: Columns, stars: Array) -> ZeroPoint:
    bias = columns.numbers(_BIAS)
    if np.isfinite(bias).any():
        return ZeroPoint(np.nan_to_num(bias), 0.0, f"{_BIAS} was subtracted from the parallaxes.")
    note = f"Without {_BIAS}, parallaxes were not corrected, which adds {_UNKNOWN_BIAS} mas to the error of a mean."
    return ZeroPoint(np.zeros(len(stars)), _UNKNOWN_BIAS, note)


RELEASE = Release(
    key="dr4",
    title="Gaia DR4",
    floors=gaia_dr3.RELEASE.floors,  # until its own are published
    errors=(0.43, 0.37, 0.75),  # ESA's forecast
    corrections=f"`{_BIAS}` is subtracted. Untried on real files.",
    zero_point=zero_point,
    epoch=2017.5,
    words=r"gaia[ _]?dr4|(?:Ep=|J)2017\.5",
    marks=f"{_BIAS} astrometric_params DR4Name",
    table="gaiadr4.gaia_source",
    columns=f"ruwe astrometric_params {_BIAS}",
)
