"""The unit and meaning of every column that we write. `scripts/list_columns.py` makes docs/columns.md from them."""

import re
from functools import cache

from astropy.table import Column, Table
from astropy.units import Unit, UnitBase

from starkin.io.elements import ELEMENTS

GLOSSARY = {
    "object_id": ("", "The object's row in the objects table, from 0; in siblings, the label of the given stars"),
    "group_id": ("", "The group's row in the groups table, from 0"),
    "kind": (
        "",
        "An object is compact, a stream, or extended (wider than a cluster); a group is a cluster or a population",
    ),
    "ra": ("deg", "Right ascension, ICRS"),
    "dec": ("deg", "Declination, ICRS"),
    "pmra": ("mas/yr", "Proper motion in right ascension, times cos(dec)"),
    "pmdec": ("mas/yr", "Proper motion in declination"),
    "parallax": ("mas", "Parallax; an object's is corrected for Gaia's zero point"),
    "radius_deg": ("deg", "Radius that holds half of the members in the data; in matches, the catalogue's"),
    "n_members": ("", "Stars with a probability of 0.5 or more"),
    "significance": ("", "Chance of any find so strong, as one-sided Gaussian standard deviations"),
    "expected_false": ("", "Finds this strong that chance would give in the field or survey, or at a target's place"),
    "known_name": ("", "Name in the catalogues given; empty if in none"),
    "ra_error": ("deg", "Error of the centre eastwards, as an angle on the sky"),
    "dec_error": ("deg", "Error of the centre northwards"),
    "pmra_error": ("mas/yr", "Error of pmra; an object's or a track's includes Gaia's systematic floor"),
    "pmdec_error": ("mas/yr", "Error of pmdec; an object's or a track's includes Gaia's systematic floor"),
    "parallax_error": ("mas", "Error of parallax; an object's or a track's includes Gaia's systematic floor"),
    "distance_pc": ("pc", "Distance from the parallax and the isochrone, or else from a parallax of 5 sigma"),
    "nature": ("", "open cluster, globular, galaxy, moving group, stream or unclear"),
    "bound_probability": ("", "Probability that a Jacobi radius exists, with 40 solar masses or more within it"),
    "log_age": ("", "Decimal logarithm of the age in years"),
    "extinction_v": ("mag", "Extinction A_V of a typical member"),
    "metallicity": ("", "[M/H] in dex from the isochrone, where the data narrow it"),
    "mass_msun": (
        "solMass",
        "An object's mass with its unseen stars, within any Jacobi radius; a star's if it is single",
    ),
    "mass_limit_msun": (
        "solMass",
        "Lower limit (95%) on a mass that is not measured; for a moving group, the mass seen",
    ),
    "jacobi_radius_pc": ("pc", "Radius at which the Galaxy's tide equals the object's gravity"),
    "core_radius_pc": ("pc", "Core radius of a King profile"),
    "core_radius_limit_pc": ("pc", "Upper limit (95%), if the core radius is not measured"),
    "tidal_radius_pc": ("pc", "Tidal radius of a King profile"),
    "tidal_radius_limit_pc": ("pc", "Lower limit (95%), if the tidal radius is not measured"),
    "ellipticity": ("", "1 - b/a, for the axes a and b on the sky"),
    "ellipticity_limit": ("", "Upper limit (95%) on the ellipticity, if the object may be round"),
    "position_angle_deg": ("deg", "Direction of the long axis, from north through east"),
    "dispersion_limit_km_s": ("km/s", "Upper limit (95%), if the dispersion is not measured"),
    "x_pc": ("pc", "Position from the Sun, towards the Galactic centre"),
    "y_pc": ("pc", "Position from the Sun, along the Galaxy's rotation"),
    "z_pc": ("pc", "Position from the Sun, towards the north Galactic pole"),
    "u_km_s": ("km/s", "Velocity relative to the Sun, along x"),
    "v_km_s": ("km/s", "Velocity relative to the Sun, along y"),
    "w_km_s": ("km/s", "Velocity relative to the Sun, along z"),
    "expected_interlopers": ("", "Sum of 1 - probability over the n_members, or over a shell's n_stars"),
    "target": ("", "The target as it was given"),
    "supported": ("", "The data bear the target out, at 3 sigma for a place named in advance"),
    "photometric_probability": ("", "Probability of membership that also uses colour and magnitude"),
    "initial_mass_msun": ("solMass", "Mass at birth"),
    "mag": ("mag", "Apparent G, at the object's distance and extinction"),
    "color": ("mag", "BP - RP, at the object's extinction"),
    "density": ("1/deg2", "Stars that move like the object, for each square degree"),
    "model_density": ("1/deg2", "The same from the King profile and its background"),
    "radius_pc": ("pc", "Radius that holds half of the members on the sky; a planted stream's width"),
    "dispersion_km_s": ("km/s", "Internal velocity dispersion along one axis"),
    "radial_velocity": ("km/s", "Radial velocity; an object's is its members' mean without the outliers"),
    "radial_velocity_error": ("km/s", "Error of radial_velocity"),
    "n_radial_velocities": ("", "Members with a radial velocity"),
    "n_velocity_outliers": ("", "Members whose radial velocity is over 3 sigma from the rest"),
    "astrometric_evidence": ("", "Natural log of the Bayes factor from astrometry, for a prior of one object per star"),
    "photometric_evidence": ("", "Natural log of the Bayes factor from colours and magnitudes"),
    "length_deg": ("deg", "Length of a stream, or of a gap in it"),
    "width_deg": ("deg", "A stream's Gaussian width"),
    "parent_id": ("", "The richer object that this one lies within; for a stream, the cluster whose tails it is"),
    "field_id": ("", "Which of the input's separate fields the object is in"),
    "along_deg": ("deg", "Distance along the track from its first point; for a gap, that of its middle"),
    "across_deg": ("deg", "A star's offset from the track, positive towards the stream's pole"),
    "across_error_deg": ("deg", "Error of the track's position across itself"),
    "pole_ra": ("deg", "Right ascension of the pole of the great circle that fits a stream"),
    "pole_dec": ("deg", "Declination of that pole, about which along_deg grows anticlockwise"),
    "members_per_deg": ("1/deg", "Members for each degree of the track"),
    "members_error_per_deg": ("1/deg", "Error of members_per_deg; neighbouring points share it"),
    "depth": ("", "Share of the flanks' density that a gap lacks"),
    "sigmas": ("", "Standard deviations by which a gap is emptier than the poorer of its flanks"),
    "tail_probability": ("", "Probability that the star is in the cluster's tails or corona"),
    "predicted_radial_velocity": ("km/s", "The star's radial velocity if it belongs to the moving group or the tails"),
    "predicted_radial_velocity_error": ("km/s", "Scatter about that prediction, before the star's own error"),
    "inner_pc": ("pc", "Distance from the cluster at which a shell begins"),
    "outer_pc": ("pc", "Distance from the cluster at which a shell ends"),
    "file": ("", "The input that holds the star"),
    "row": ("", "The star's data row in the input, from 0"),
    "probability": ("", "Probability of membership; in comoving, of being in the object or its tails"),
    "motion_probability": ("", "Probability of membership from motion and parallax alone"),
    "velocity_outlier": ("", "The star's radial velocity is over 3 sigma from that expected of a member"),
    "chunk_id": ("", "The chunk's row in the chunks table"),
    "method": ("", "The test that gave the seed; in a forecast, the method of tagging"),
    "n_stars": ("", "Stars in the shell, seed or chunk"),
    "region": ("", "disc (within 20 degrees of the plane) or halo"),
    "set": (
        "",
        "first, shifted (centred on the first set's corners), nearby (stars of large parallax) or far (for streams)",
    ),
    "n_seed_stars": ("", "Stars in the chunk's seeds"),
    "catalogue": ("", "The catalogue's file"),
    "name": ("", "Name in the catalogue"),
    "matched": ("", "The nearest object agrees in position, motion, parallax and size"),
    "nearest_id": ("", "The object that is most like the catalogued one, whether or not it matches"),
    "offset_deg": ("deg", "Angle from the entry to the nearest object; in a profile, from centre to ring"),
    "motion_offset": ("mas/yr", "Difference in proper motion from the nearest object"),
    "parallax_offset": ("mas", "The nearest object's parallax less the catalogue's"),
    "silhouette": ("", "Separation from the 20 nearest groups against the group's own width, from -1 to 1"),
    "evidence": ("", "Natural log of the odds for one cluster; for dbscan, of the size; empty for a population"),
    "marginal": ("", "The group would not be listed if it were ten times likelier to be chance"),
    "j_r": ("kpc km/s", "Radial action"),
    "l_z": ("kpc km/s", "Angular momentum about the Galaxy's axis, positive with its rotation"),
    "j_z": ("kpc km/s", "Vertical action"),
    "energy": ("km2/s2", "Orbital energy, on the input's own scale"),
    "orbit_spread_km_s": ("km/s", "The members' spread in orbit along one axis; empty if they are fully mixed"),
    "age_gyr": ("Gyr", "Age of the planted cluster"),
    "held_out_scatter": ("", "Scatter in the held-out elements over that of matched field stars"),
    "held_out_chance": ("", "Chance that matched field stars agree as well in those elements; 0.005 at least"),
    "shared": ("", "A telescope, fibre bundle or plate that most members share"),
    "log_likelihood_ratio": (
        "",
        "Natural log of the likelihood as a sibling of the given stars, over that as a stranger",
    ),
    "chance_share": ("", "Share of unrelated stars that score as high"),
    "given": ("", "The star is one of those given; it is scored against the others"),
    "n_given": ("", "Given stars that could be used"),
    "unity_chi2": ("", "Reduced chi squared of the given stars about their mean, from its median; 1 for siblings"),
    "unity_evidence": ("", "Natural log of the given stars' likelihood as one cluster, over that as strangers"),
    "id": ("", "The find's object_id or group_id"),
    "cluster": ("", "The true cluster that gave the find most stars; empty if none gave any"),
    "n_true": ("", "Stars of that cluster that the run kept"),
    "homogeneity": ("", "Share of the find's members that come from its matched cluster"),
    "completeness": ("", "Share of the matched cluster's stars that the find holds"),
    "recovered": ("", "Homogeneity and completeness both reach 0.7; in a forecast, the number of such clusters"),
    "members": ("", "Planted stars in the data"),
    "distance_kpc": ("kpc", "Distance at which the object was planted"),
    "trials": ("", "Objects of this kind that were planted"),
    "found": ("", "The search lists the planted object; in a survey, at a homogeneity and completeness of 0.7"),
    "chance": ("", "Share of the trials in which the object was found"),
    "chance_low": ("", "Lower end of the 68% interval of that share"),
    "chance_high": ("", "Upper end of that interval"),
    "detected": ("", "A listed group is mostly made of the planted cluster's stars, though it may not recover it"),
    "sampling": ("", "floor (sizes rounded down, as by Price-Jones & Bovy) or poisson"),
    "fraction": ("", "Share of the clusters above 15 stars that are recovered"),
    "from_10": ("", "Clusters with 10 stars or more in the survey"),
    "above_15": ("", "Clusters with more than 15 stars in the survey"),
    "present_low": ("", "Lower end of the 68% interval of above_15"),
    "present_high": ("", "Upper end of the 68% interval of above_15"),
    "recovered_low": ("", "Lower end of the 68% interval of recovered"),
    "recovered_high": ("", "Upper end of the 68% interval of recovered"),
    "element": ("", "The element that a step changes, or all"),
    "change": ("", "What the step does to that element"),
    "gain": ("", "Factor by which the step multiplies the compositions that the survey tells apart"),
    "quantity": ("", "What is compared"),
    "published": ("", "The paper's figure, as text"),
    "ours": ("", "Our figure by the paper's method, as a mean over any repeats"),
    "scatter": ("", "Standard deviation of ours over those repeats"),
    "default_tagger": ("", "The same recovery by the default method, mixture"),
    "source_id": ("", "Identifier, in Gaia's form"),
    "pmra_pmdec_corr": ("", "Correlation of the errors of pmra and pmdec"),
    "parallax_pmra_corr": ("", "Correlation of the errors of parallax and pmra"),
    "parallax_pmdec_corr": ("", "Correlation of the errors of parallax and pmdec"),
    "phot_g_mean_mag": ("mag", "Apparent G"),
    "bp_rp": ("mag", "Colour BP - RP"),
    "star_id": ("", "The star's identifier"),
    "teff": ("K", "Effective temperature"),
    "logg": ("", "Decimal logarithm of the surface gravity in cm/s2"),
    "radius_kpc": ("kpc", "The star's distance from the Galaxy's axis"),
    "flux": ("", "The spectrum over its continuum; NaN at a masked pixel"),
    "flux_err": ("", "Error of flux"),
    "true_group": ("", "The planted cluster; -1 for the field, or for a cluster's only star"),
    **{f"{element}_h": ("", f"[{element.title()}/H] in dex") for element in ELEMENTS},
    "cn_h": ("", "[(C+N)/H] in dex"),
    **{f"{element}_h_err": ("", f"Error of {element}_h") for element in ELEMENTS},
    **{f"pc{number}": ("", f"Mean along component {number} of the spectra") for number in range(1, 101)},
}

_UNIT_ENDING = re.compile(r"^(.*?)(_pc|_deg|_km_s|_msun|)$")
_WITH_ERRORS = (
    "radius_deg distance_pc log_age extinction_v metallicity mass_msun jacobi_radius_pc radius_pc core_radius_pc "
    "tidal_radius_pc ellipticity position_angle_deg dispersion_km_s x_pc y_pc z_pc u_km_s v_km_s w_km_s density "
    "width_deg j_r l_z j_z energy orbit_spread_km_s"
)


def companion(name: str, kind: str) -> str:
    """The column that has another's "error" or "limit". That word goes before a unit, as in distance_error_pc."""
    return _UNIT_ENDING.sub(rf"\1_{kind}\2", name, count=1)


GLOSSARY |= {companion(name, "error"): (GLOSSARY[name][0], f"Error of {name}") for name in _WITH_ERRORS.split()}

# The IVOA's Unified Content Descriptors (UCD1+), by which tools such as TOPCAT recognise a column.
_UCDS = {
    "object_id": "meta.id",
    "group_id": "meta.id",
    "source_id": "meta.id",
    "parent_id": "meta.id.parent",
    "known_name": "meta.id.cross",
    "name": "meta.id",
    "kind": "src.class",
    "ra": "pos.eq.ra;meta.main",
    "dec": "pos.eq.dec;meta.main",
    "pmra": "pos.pm;pos.eq.ra",
    "pmdec": "pos.pm;pos.eq.dec",
    "parallax": "pos.parallax.trig",
    "distance_pc": "pos.distance",
    "radial_velocity": "spect.dopplerVeloc",
    "dispersion_km_s": "phys.veloc.dispersion",
    "nature": "src.class",
    "log_age": "time.age",
    "extinction_v": "phys.absorption",
    "metallicity": "phys.abund.Z",
    "mass_msun": "phys.mass",
    "ellipticity": "src.ellipticity",
    "position_angle_deg": "pos.posAng",
    **dict.fromkeys(["radius_pc", "jacobi_radius_pc", "core_radius_pc", "tidal_radius_pc"], "phys.size.radius"),
    **dict.fromkeys(["bound_probability", "photometric_probability", "tail_probability"], "stat.probability"),
    **{f"{axis}_pc": f"pos.cartesian.{axis};pos.galactic" for axis in "xyz"},
    "offset_deg": "pos.angDistance",
    "significance": "stat.snr",
    "file": "meta.id;meta.file",
    "row": "meta.record",
    **dict.fromkeys(["radius_deg", "length_deg", "width_deg"], "phys.angSize"),
    **dict.fromkeys(["probability", "motion_probability", "chance", "chance_share"], "stat.probability"),
    **dict.fromkeys(["astrometric_evidence", "photometric_evidence", "evidence"], "stat.likelihood"),
    **dict.fromkeys([name for name in GLOSSARY if name.startswith("n_")], "meta.number"),
    **dict.fromkeys([f"{element}_h" for element in ELEMENTS], "phys.abund"),
}


# Text formats do not say which columns are these, least of all when the cells are empty.
TEXTS = ("known_name", "shared", "target", "name", "catalogue", "kind", "nature", "published", "cluster")
BOOLEANS = ("matched", "supported", "marginal", "given", "velocity_outlier", "found", "detected", "recovered")
OPTIONAL_IDS = ("parent_id", "nearest_id", "object_id")


def ucd_of(column: Column) -> str | None:
    """The one that it came with, or else ours for a column of its name."""
    measured = column.name.replace("_error", "")
    ours = _UCDS.get(measured)
    if ours and measured != column.name:
        ours = f"stat.error;{ours.removesuffix(';meta.main')}"
    return column.meta.get("ucd") or ours


@cache
def _parsed(unit: str) -> UnitBase | None:
    return Unit(unit) if unit else None


def annotated(table: Table) -> Table:
    for column in table.itercols():
        if column.name in GLOSSARY:
            unit, column.description = GLOSSARY[column.name]
            column.unit = _parsed(unit)
    return table
