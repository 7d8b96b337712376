"""What the archives and surveys call each of our columns."""

import re
from collections.abc import Iterable

# Our name: (unit, other spellings in order of preference). Letter case and punctuation do not matter.
_COLUMNS = {
    "ra": ("deg", "RA_ICRS RAJ2000 RAdeg ra_deg right_ascension"),
    "dec": ("deg", "DE_ICRS DEJ2000 DECJ2000 DEdeg dec_deg declination de"),
    "l": ("deg", "GLON"),
    "b": ("deg", "GLAT"),
    "pmra": ("mas/yr", "pm_ra_cosdec pm_ra pmra_cosdec GAIAEDR3_PMRA GAIA_PMRA"),
    "pmdec": ("mas/yr", "pmDE pm_dec GAIAEDR3_PMDEC GAIA_PMDEC"),
    "parallax": ("mas", "Plx GAIAEDR3_PARALLAX GAIA_PARALLAX"),
    "pmra_error": ("mas/yr", "e_pmRA pmrae pmra_err GAIAEDR3_PMRA_ERROR GAIA_PMRA_ERROR"),
    "pmdec_error": ("mas/yr", "e_pmDE pmdece pmdec_err GAIAEDR3_PMDEC_ERROR GAIA_PMDEC_ERROR"),
    "parallax_error": ("mas", "e_Plx plxe parallax_err plx_err GAIAEDR3_PARALLAX_ERROR GAIA_PARALLAX_ERROR"),
    "pmra_pmdec_corr": ("", "pmRApmDEcor pmcorr"),
    "parallax_pmra_corr": ("", "PlxpmRAcor"),
    "parallax_pmdec_corr": ("", "PlxpmDEcor"),
    "mag": ("", "phot_g_mean_mag Gmag g_mag"),
    "color": ("", "bp_rp BPRP BR colour"),
    "phot_bp_mean_mag": ("", "BPmag"),
    "phot_rp_mean_mag": ("", "RPmag"),
    "radial_velocity": ("km/s", "dr2_radial_velocity RV RVDR2"),
    "radial_velocity_error": ("km/s", "dr2_radial_velocity_error e_RV e_RVDR2"),
    "ruwe": ("", ""),
    "fidelity": ("", "fidelity_v2 fidelity_v1"),
    "visibility_periods_used": ("", "Nper"),
    "ipd_frac_multi_peak": ("", "IPDfmp"),
    "astrometric_params_solved": ("", "Solved"),
    "nu_eff_used_in_astrometry": ("", "nueff"),
    "pseudocolour": ("", "pscol"),
    "source_id": (
        "",
        "Source gaiadr3_source_id gaia_dr3_source_id GAIAEDR3_SOURCE_ID gaia_edr3_source_id dr3_source_id "
        "GAIA_SOURCE_ID designation DR3Name EDR3Name",
    ),
    "star_id": ("", "APOGEE_ID APOGEE tmass_id 2MASS sdss_id Star"),
    "teff": ("K", ""),
    "logg": ("", "log_g"),
    "snr": ("", "snr_px_ccd3 snr_c3_iraf snr_c2_iraf S_N"),
    "telescope": ("", "Tel"),
    "fibre": ("", "fiber MEANFIB fiberid pivot"),
    "plate": ("", "FIELD field_id LOCATION_ID"),
    "true_group": ("", "cluster Clust group_id object_id"),
    "name": ("", "Cluster"),
    "radius_deg": ("deg", "r50"),
    "radius_arcmin": ("arcmin", "r_50 rhalf Rscale"),
    "distance_modulus": ("", ""),
    "distance": ("kpc", ""),
}
# Our order for the elements; cn is (C + N).
ELEMENTS = tuple(re.findall(r"\w+", "li c n cn o na mg al si p s k ca sc ti v cr mn fe co ni cu zn ge rb sr y zr mo ru "
                                    "ba la ce pr nd sm eu yb"))  # fmt: skip
# A(Mg) and log_eps(Mg). A(V) and A(K) are extinctions.
_LOG_EPSILON = re.compile(r"A\((?!V\)|K\))([A-Z][a-z]?)\)|(?i:log[ _]?(?:eps(?:ilon)?|ε)[ _(]*([a-z]{1,2})\)?)")
_UNIT_SUFFIX = re.compile(r"(.*?\w\*?)\s*[\[(]([^()\[\]]{2,}|K)[\])]\s*")


def split_unit(name: str) -> tuple[str, str]:
    """'pmra (mas/yr)' is ('pmra', 'mas/yr'). The brackets of 'e_[Mg/Fe]' are not a unit."""
    match = _UNIT_SUFFIX.fullmatch(name)
    return (match[1], match[2]) if match and not re.search(r"(?i)/(fe|h|m)$", match[2]) else (name, "")


def plain(name: str) -> str:
    """A name without its case, punctuation or unit: '[Mg/Fe]', '__Mg_Fe_' and 'MG_FE' are all 'mg_fe'."""
    if (match := _LOG_EPSILON.fullmatch(name)) and (element := (match[1] or match[2]).lower()) in ELEMENTS:
        return f"logeps_{element}"
    return re.sub(r"[^a-z0-9]+", "_", split_unit(name)[0].lower()).strip("_")


def unit_of(ours: str) -> str:
    return _COLUMNS.get(ours, ("", ""))[0]


def spellings(ours: str) -> list[str]:
    return [ours, *_COLUMNS.get(ours, ("", ""))[1].split()]


def ratio_spellings(element: str) -> list[tuple[str, str]]:
    """An element's possible columns, each with its denominator, best first."""
    # A trailing I is an ionisation stage unless it spells another element: SI is silicon, NI nickel.
    stages = [""] if element + "i" in ELEMENTS else ["", "i", "ii"]
    names = [(f"{element}{stage}_{base}", base) for stage in stages for base in ("h", "fe") if base != element]
    return [*names, *[("feh", "h")] * (element == "fe"), (f"logeps_{element}", "logeps")]


_KNOWN = {plain(name) for ours in _COLUMNS for name in spellings(ours)}
_KNOWN |= {name for element in ELEMENTS for name, _ in ratio_spellings(element)}
_MEASURED = [name for name, (unit, _) in _COLUMNS.items() if unit]
_MEASURED += ["mag", "color", "phot_bp_mean_mag", "phot_rp_mean_mag", "ruwe", "logg", "snr"]
_MEASUREMENTS = {plain(name) for ours in _MEASURED for name in spellings(ours)}
_MEASUREMENTS |= {name for element in ELEMENTS for name, _ in ratio_spellings(element)}


def is_measurement(name: str) -> bool:
    """Is it a column that varies smoothly from star to star, unlike a flag or a count?"""
    return plain(name) in _MEASUREMENTS


def count_known(names: Iterable[str], extra: Iterable[str] = ()) -> int:
    """How many of these are columns that we know, or that the user named."""
    return len({plain(name) for name in names} & (_KNOWN | {plain(name) for name in extra}))
