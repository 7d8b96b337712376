"""GALAH DR3 (Buder et al. 2021), and VizieR's copy (J/MNRAS/506/150)."""

from starkin.io.surveys.declaration import Survey
from starkin.io.surveys.flags import Flag, NotZero

SURVEY = Survey(
    title="GALAH DR3",
    marks="sobject_id GALAH flag_sp flagSp snr_c3_iraf snr_c2_iraf",
    spellings={
        "source_id": "dr3_source_id",
        "snr": "snr_c3_iraf snr_c2_iraf",
        "radial_velocity": "rv_galah",
        "radial_velocity_error": "e_rv_galah",
        "fibre": "pivot",
        "plate": "field_id",
    },
    star_flags=(Flag("flag_sp flagSp", NotZero()),),
)
