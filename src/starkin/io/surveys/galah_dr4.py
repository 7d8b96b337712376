"""GALAH DR4 (Buder et al. 2025), and VizieR's copy (J/other/PASA/42.51)."""

from starkin.io.surveys.declaration import Survey
from starkin.io.surveys.flags import Flag, NotZero

SURVEY = Survey(
    title="GALAH DR4",
    marks="flag_sp_fit flagSpFit snr_px_ccd3 SNRpxCCD3 sobject_id GALAH flag_sp flagSp",
    spellings={
        "source_id": "gaiadr3_source_id GaiaDR3 gaia_edr3_source_id",
        "snr": "snr_px_ccd3 SNRpxCCD3",
        "radial_velocity": "rv_comp_1",
        "radial_velocity_error": "e_rv_comp_1",
    },
    star_flags=(Flag("flag_sp flagSp flag_sp_fit flagSpFit", NotZero()),),
    unflagged=("fe",),  # the survey says not to use flag_fe_h
    fetch_as="galah",
    file_url="https://cloud.datacentral.org.au/teamdata/GALAH/public/GALAH_DR4/catalogs/galah_dr4_allstar_240705.fits",
)
