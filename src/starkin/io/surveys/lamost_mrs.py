"""LAMOST's medium-resolution survey. Its [X/Fe] come from a neural network, so that network's iron goes with them."""

from starkin.io.surveys.declaration import Survey

SURVEY = Survey(
    title="LAMOST, medium resolution",
    marks="feh_cnn teff_cnn feh_lasp mobsid",
    spellings={
        "fe_h": "feh_cnn feh_lasp",
        "teff": "teff_cnn teff_lasp",
        "logg": "logg_cnn logg_lasp",
        "star_id": "uid",
        "fibre": "fiberid",
        "plate": "planid",
    },
    missing=(-9999,),
    misleading="designation",  # LAMOST's own name for the star
)
