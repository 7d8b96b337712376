"""What the archives and surveys call each of our columns."""

import re
from collections.abc import Iterable
from functools import lru_cache

from starkin.io.elements import LOG_EPSILON, Ratio, ratio_in
from starkin.io.surveys import RELEASES, SURVEYS

# Our name: (unit, the spellings that belong to no one survey, the best first). Case and punctuation do not matter.
_COLUMNS = {
    "ra": ("deg", "RA_ICRS RAJ2000 RAdeg ra_deg right_ascension"),
    "dec": ("deg", "DE_ICRS DEJ2000 DECJ2000 DEdeg dec_deg declination de"),
    "l": ("deg", "GLON"),
    "b": ("deg", "GLAT"),
    "pmra": ("mas/yr", "pm_ra_cosdec pm_ra pmra_cosdec"),
    "pmdec": ("mas/yr", "pmDE pm_dec"),
    "parallax": ("mas", "Plx"),
    "pmra_error": ("mas/yr", "e_pmRA pmra_err"),
    "pmdec_error": ("mas/yr", "e_pmDE pmdec_err"),
    "parallax_error": ("mas", "e_Plx parallax_err plx_err"),
    "pmra_pmdec_corr": ("", "pmRApmDEcor"),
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
    "ref_epoch": ("", ""),
    "designation": ("", ""),
    "source_id": ("", "gaia_dr3_source_id gaiadr3_source_id Source designation DR3Name EDR3Name DR2Name"),
    "star_id": ("", "tmass_id 2MASS Star"),
    "teff": ("K", ""),
    "logg": ("", "log_g"),
    "snr": ("", "S_N SN"),
    "telescope": ("", ""),
    "fibre": ("", "fiber"),
    "plate": ("", ""),
    "true_group": ("", "cluster Clust group_id object_id System"),
    "name": ("", "Cluster"),
    "radius_deg": ("deg", "r50"),
    "radius_arcmin": ("arcmin", "r_50 rhalf Rscale"),
    "distance_modulus": ("", ""),
    "distance": ("kpc", ""),
    "distance_error": ("kpc", "distance_err e_distance"),
    "j_r": ("kpc km/s", "JR"),
    "l_z": ("kpc km/s", "LZ j_phi JPhi"),
    "j_z": ("kpc km/s", "JZ"),
    "j_r_error": ("kpc km/s", "e_J_R j_r_err e_JR jr_err"),
    "l_z_error": ("kpc km/s", "e_L_Z l_z_err e_LZ lz_err"),
    "j_z_error": ("kpc km/s", "e_J_Z j_z_err e_JZ jz_err"),
    "energy": ("km2/s2", "E_50"),
    "energy_error": ("km2/s2", "e_Energy energy_err E_err"),
}
_UNIT_SUFFIX = re.compile(r"(.*?\w[*\]]?)\s*[\[(]([^()\[\]]{2,}|K)[\])]\s*")
# The words after a name that make it another quantity, and are no cross-match's suffix.
_NO_SUFFIX = re.compile(r"(^|_)(e|err|errors?|unc|sig|sigma|std|corr?|var|ivar|min|max|lower|upper|off|offset)($|_)")
_REMEMBERED = 10_000  # names of columns


def split_unit(name: str) -> tuple[str, str]:
    """'pmra (mas/yr)' is ('pmra', 'mas/yr'). The brackets of 'e_[Mg/Fe]' are not a unit."""
    match = _UNIT_SUFFIX.fullmatch(name)
    is_unit = match and not re.search(r"(?i)/(fe|h|m)$", match[2]) and (match[2] == "K" or not ratio_in(match[2]))
    return (match[1], match[2]) if match and is_unit else (name, "")


@lru_cache(_REMEMBERED)
def abundance_in(name: str) -> Ratio | None:
    """What a column's name, which may end in a unit, says of an abundance."""
    return ratio_in(name) or ratio_in(split_unit(name)[0])


@lru_cache(_REMEMBERED)
def plain(name: str) -> str:
    """A name without its case, punctuation or unit: '[Mg/Fe]', '__Mg_Fe_' and 'MG_FE' are all 'mg_fe'."""
    if (ratio := ratio_in(name)) and ratio.base == LOG_EPSILON:
        return ratio.ours
    return re.sub(r"[^a-z0-9]+", "_", split_unit(name)[0].lower()).strip("_")


def unit_of(ours: str) -> str:
    return _COLUMNS.get(ours, ("", ""))[0]


_DECLARED = [survey.spellings for survey in SURVEYS] + [release.spellings for release in RELEASES.values()]


@lru_cache(_REMEMBERED)
def spellings(ours: str) -> tuple[str, ...]:
    """Ours, the common ones, and then every survey's."""
    words = [_COLUMNS.get(ours, ("", ""))[1], *(declared.get(ours, "") for declared in _DECLARED)]
    return tuple(dict.fromkeys([ours, *" ".join(words).split()]))


_OURS = [*_COLUMNS, *(ours for declared in _DECLARED for ours in declared)]
_OUR_NAMES = {plain(name): ours for ours in reversed(_OURS) for name in spellings(ours)}
_MARKS = {plain(name) for release in RELEASES.values() for name in release.marks.split()}
_MEASURED = {name for name, (unit, _) in _COLUMNS.items() if unit}
_MEASURED |= {"mag", "color", "phot_bp_mean_mag", "phot_rp_mean_mag", "ruwe", "logg", "snr"}


def our_name(name: str) -> str | None:
    return _OUR_NAMES.get(plain(name))


def is_measurement(name: str) -> bool:
    """Is it a column that varies smoothly from star to star, unlike a flag or a count?"""
    ours = our_name(name) or name
    return ours in _MEASURED or abundance_in(ours) is not None


def match_suffixes(names: Iterable[str]) -> dict[str, int]:
    """The suffixes, such as _gaia or _1, that a cross-match gave to a position or a motion, and their known columns."""
    known: dict[str, set[str | None]] = {}
    for simple in map(plain, names):
        for cut in re.finditer("_", "" if simple in _OUR_NAMES else simple):
            if (ours := _OUR_NAMES.get(simple[: cut.start()])) and not _NO_SUFFIX.search(simple[cut.end() :]):
                known.setdefault(simple[cut.start() :], set()).add(ours)
    pairs = ({"ra", "dec"}, {"pmra", "pmdec"})
    return {suffix: len(own) for suffix, own in known.items() if any(pair <= own for pair in pairs)}


def known_columns(names: Iterable[str], extra: Iterable[str] = ()) -> list[str]:
    """Those of these columns that we know, or that the user named."""
    names = list(names)
    wanted = _OUR_NAMES.keys() | _MARKS | set(map(plain, extra))
    suffixes = ("", *match_suffixes(names))

    def is_known(name: str) -> bool:
        ratio = abundance_in(name)
        is_abundance = ratio is not None and (ratio.is_plain or len(ratio.symbol) > 1)
        return is_abundance or any(plain(name).removesuffix(suffix) in wanted for suffix in suffixes)

    return list(filter(is_known, names))


def count_known(names: Iterable[str], extra: Iterable[str] = ()) -> int:
    return len(set(map(plain, known_columns(names, extra))))
