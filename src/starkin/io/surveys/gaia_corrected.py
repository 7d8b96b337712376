"""DR3 that its users have already corrected, as Vasiliev & Baumgardt (2021) did for their globular clusters."""

from starkin.io.surveys import gaia_dr3
from starkin.io.surveys.declaration import Release

RELEASE = Release(
    key="corrected",
    title="Gaia DR3, already corrected or simulated",
    floors=gaia_dr3.RELEASE.floors,
    errors=gaia_dr3.RELEASE.errors,
    corrections="None.",
    marks="plxe true_group",  # of Vasiliev & Baumgardt's files, and of our mocks
    spellings={"parallax_error": "plxe", "pmra_error": "pmrae", "pmdec_error": "pmdece", "pmra_pmdec_corr": "pmcorr"},
)
