"""Abundances from LAMOST's low-resolution spectra by the DD-Payne (Xiang et al. 2019), whose flags are 1 for good."""

from starkin.io.surveys.declaration import Survey
from starkin.io.surveys.flags import Flag, IsZero, Says

SURVEY = Survey(
    title="LAMOST, DD-Payne",
    marks="qflag_chi2 flag_singlestar feh_gradcorr mg_fe_gradcorr",
    spellings={"star_id": "starid", "snr": "snr_g snrg"},
    misleading="designation",
    star_flags=(Flag("qflag_chi2", Says("bad")), Flag("flag_singlestar", Says("NO"))),
    element_flag=IsZero(),
)
