"""APOGEE DR12, which gives [X/H] where later releases give [X/Fe]."""

from dataclasses import replace

from starkin.io.surveys import apogee_dr17
from starkin.io.surveys.flags import Bits

# Carbon and nitrogen were not calibrated, so every one of their values has this warning (Holtzman et al. 2015).
CALRANGE_WARN = 9

SURVEY = replace(
    apogee_dr17.SURVEY,
    title="APOGEE DR12",
    marks=f"C_H_FLAG N_H_FLAG f_[C/H] f_[N/H] PARAM_M_H {apogee_dr17.SURVEY.marks}",
    element_flag=Bits((CALRANGE_WARN,), others=True),
    fetch_as="",
    file_url="",
)
