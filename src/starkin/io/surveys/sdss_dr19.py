"""The Milky Way Mapper's ASPCAP tables in SDSS DR19."""

from starkin.io.surveys.declaration import Survey
from starkin.io.surveys.flags import Flag, NotZero

SURVEY = Survey(
    title="SDSS DR19 (Milky Way Mapper)",
    marks="sdss_id sdss4_apogee_id flag_bad v_astra spectrum_pk",
    spellings={"star_id": "sdss4_apogee_id sdss_id", "source_id": "gaia_dr3_source_id"},
    misleading="source",  # a key of the survey's database
    star_flags=(Flag("flag_bad", NotZero()),),
)
