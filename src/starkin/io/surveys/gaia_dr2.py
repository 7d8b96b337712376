"""Gaia DR2 (Lindegren et al. 2018)."""

from typing import TYPE_CHECKING

import numpy as np

from starkin.core.arrays import Array
from starkin.io.surveys.declaration import Floors, Release, ZeroPoint

if TYPE_CHECKING:
    from starkin.io.columns import Columns

QUASAR_PARALLAX = -0.029  # mas


def zero_point(columns: Columns, stars: Array) -> ZeroPoint:
    note = f"Parallaxes were raised by {-QUASAR_PARALLAX} mas for DR2's zero point (Lindegren et al. 2018)."
    return ZeroPoint(np.full(len(stars), QUASAR_PARALLAX), 0.0, note)


RELEASE = Release(
    key="dr2",
    title="Gaia DR2",
    floors=Floors(motion=0.066, parallax=0.043),
    errors=(2.02, 1.75, 1.27),  # DR3's are 0.51 of these in motion, and 0.79 in parallax (Lindegren et al. 2021)
    corrections=f"Parallaxes are raised by {-QUASAR_PARALLAX} mas.",
    zero_point=zero_point,
    epoch=2015.5,
    words=r"gaia[ _]?dr2|I/345\b|(?:Ep=|J)2015\.5",
    marks="DR2Name teff_val a_g_val astrometric_pseudo_colour astrometric_weight_al",
    table="gaiadr2.gaia_source",
)
