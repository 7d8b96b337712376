"""The Hypatia catalogue (Hinkel et al. 2014), in which a bare `Mg` is [Mg/H]."""

from starkin.io.surveys.declaration import Survey

SURVEY = Survey(
    title="Hypatia",
    marks="f_preferred_name f_teff f_hip",
    spellings={"star_id": "f_preferred_name", "ra": "f_ra", "dec": "f_dec", "teff": "f_teff", "logg": "f_logg"},
    misleading="f_v f_y",  # a velocity and a position, and no flags of vanadium and yttrium
)
