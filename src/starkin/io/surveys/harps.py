"""The HARPS-GTO dwarfs (Delgado Mena et al. 2017), as Anders et al. (2018) give them."""

from starkin.io.surveys.declaration import Survey

SURVEY = Survey(
    title="HARPS-GTO",
    marks="erfeh erTeff RV_Adi logg_hip",
    spellings={"radial_velocity": "RV_Adi"},
)
