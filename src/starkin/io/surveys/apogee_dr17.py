"""APOGEE's allStar tables from DR13 to DR17, and VizieR's copy of the last (III/286)."""

from starkin.io.surveys.declaration import Survey
from starkin.io.surveys.flags import Bits, Flag, Says

STAR_BAD = 23  # the bit of ASPCAPFLAG
DUPLICATE = 4  # the bit of EXTRATARG

SURVEY = Survey(
    title="APOGEE DR13 to DR17",
    marks="APOGEE_ID APOGEE ASPCAPFLAG ASPCAPFLAGS AFlag EXTRATARG EFlag",
    spellings={
        "star_id": "APOGEE_ID APOGEE",
        "source_id": "GAIAEDR3_SOURCE_ID GaiaEDR3 GAIA_SOURCE_ID",
        "pmra": "GAIAEDR3_PMRA GAIA_PMRA",
        "pmdec": "GAIAEDR3_PMDEC GAIA_PMDEC",
        "parallax": "GAIAEDR3_PARALLAX GAIA_PARALLAX",
        "pmra_error": "GAIAEDR3_PMRA_ERROR GAIA_PMRA_ERROR",
        "pmdec_error": "GAIAEDR3_PMDEC_ERROR GAIA_PMDEC_ERROR",
        "parallax_error": "GAIAEDR3_PARALLAX_ERROR GAIA_PARALLAX_ERROR",
        "radial_velocity": "VHELIO_AVG",
        "radial_velocity_error": "VERR",
        "telescope": "Tel",
        "fibre": "MEANFIB",
        "plate": "FIELD LOCATION_ID",
    },
    missing=(-9999, -9999.99, -999.99),
    star_flags=(Flag("ASPCAPFLAG AFlag", Bits((STAR_BAD,))), Flag("ASPCAPFLAGS", Says("STAR_BAD"))),
    repeat_flag=Flag("EXTRATARG EFlag", Bits((DUPLICATE,))),
    fetch_as="apogee",
    file_url="https://data.sdss.org/sas/dr17/apogee/spectro/aspcap/dr17/synspec_rev1/allStarLite-dr17-synspec_rev1.fits",
)
