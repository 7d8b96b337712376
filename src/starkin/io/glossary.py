"""The unit and meaning of every column that we write."""

import re

from astropy.table import Column, Table

from starkin.io.elements import ELEMENTS

GLOSSARY = {
    "object_id": ("", "The object's row in the objects table"),
    "group_id": ("", "The group's row in the groups table"),
    "kind": (
        "",
        "An object is compact, a stream, or extended (wider than a cluster); a group is a cluster or a population",
    ),
    "ra": ("deg", "Right ascension, ICRS"),
    "dec": ("deg", "Declination, ICRS"),
    "pmra": ("mas/yr", "Proper motion in right ascension, times cos(dec)"),
    "pmdec": ("mas/yr", "Proper motion in declination"),
    "parallax": ("mas", "Parallax"),
    "radius_deg": ("deg", "Radius that holds half of the members"),
    "n_members": ("", "Stars with a probability of 0.5 or more"),
    "significance": ("", "Chance of any find so strong in the whole run, in standard deviations"),
    "expected_false": ("", "Finds at least this strong that the run would list by chance"),
    "known_name": ("", "Name in the catalogues given; empty if in none"),
    "ra_error": ("deg", "Error of the centre eastwards"),
    "dec_error": ("deg", "Error of the centre northwards"),
    "pmra_error": ("mas/yr", "Error of pmra, with Gaia's systematic floor"),
    "pmdec_error": ("mas/yr", "Error of pmdec, with Gaia's systematic floor"),
    "parallax_error": ("mas", "Error of the parallax, with Gaia's systematic floor"),
    "distance_pc": ("pc", "Distance from the parallax and the isochrone; without one, from a parallax of 5 sigma"),
    "nature": ("", "open cluster, globular, galaxy, moving group, stream or unclear"),
    "bound_probability": ("", "Probability that a Jacobi radius exists, with 40 solar masses or more within it"),
    "log_age": ("", "Decimal logarithm of the age in years"),
    "extinction_v": ("mag", "Extinction A_V of a typical member"),
    "metallicity": ("", "[M/H] in dex from the isochrone, where the data narrow it"),
    "mass_msun": ("solMass", "Mass: an object's with its unseen stars, or a star's if it is a single member"),
    "mass_limit_msun": ("solMass", "Lower limit (95%), if the data show too little of the object"),
    "jacobi_radius_pc": ("pc", "Radius at which the Galaxy's tide equals the object's gravity"),
    "core_radius_pc": ("pc", "Core radius of a King profile"),
    "core_radius_limit_pc": ("pc", "Upper limit (95%), if the core radius is not measured"),
    "tidal_radius_pc": ("pc", "Tidal radius of a King profile"),
    "tidal_radius_limit_pc": ("pc", "Lower limit (95%), if the tidal radius is not measured"),
    "ellipticity": ("", "1 less the ratio of the axes on the sky"),
    "ellipticity_limit": ("", "Upper limit (95%), if the object may be round"),
    "position_angle_deg": ("deg", "Direction of the long axis, from north through east"),
    "dispersion_limit_km_s": ("km/s", "Upper limit (95%), if the dispersion is not measured"),
    "x_pc": ("pc", "Position from the Sun, towards the Galactic centre"),
    "y_pc": ("pc", "Position from the Sun, along the Galaxy's rotation"),
    "z_pc": ("pc", "Position from the Sun, towards the north Galactic pole"),
    "u_km_s": ("km/s", "Velocity relative to the Sun, along x"),
    "v_km_s": ("km/s", "Velocity relative to the Sun, along y"),
    "w_km_s": ("km/s", "Velocity relative to the Sun, along z"),
    "expected_interlopers": ("", "Field stars that are expected among the n_members, or among a shell's n_stars"),
    "target": ("", "The target as it was given"),
    "supported": ("", "The data bear the target out, at 3 sigma for a place named in advance"),
    "photometric_probability": ("", "Probability of membership that also uses colour and magnitude"),
    "initial_mass_msun": ("solMass", "Mass at birth"),
    "density": ("1/deg2", "Stars that move like the object, for each square degree"),
    "model_density": ("1/deg2", "The same from the King profile and its background"),
    "radius_pc": ("pc", "radius_deg at that distance"),
    "dispersion_km_s": ("km/s", "Internal dispersion along one axis, where the data measures it"),
    "radial_velocity": ("km/s", "Mean radial velocity of the members, outliers aside"),
    "radial_velocity_error": ("km/s", "Error of that mean"),
    "n_radial_velocities": ("", "Members with a radial velocity"),
    "n_velocity_outliers": ("", "Members whose radial velocity is over 3 sigma from the rest"),
    "astrometric_evidence": ("", "Log Bayes factor from position, motion and parallax"),
    "photometric_evidence": ("", "Log Bayes factor for a narrow sequence in colour and magnitude"),
    "length_deg": ("deg", "Length of a stream, or of a gap in it"),
    "width_deg": ("deg", "A stream's Gaussian width"),
    "parent_id": ("", "The richer object that this one lies within; for a stream, the cluster whose tails it is"),
    "field_id": ("", "Which of the input's separate fields the object is in"),
    "along_deg": ("deg", "Distance along the track from its first point"),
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
    "probability": ("", "Probability of membership; in comoving, of the object or its tails"),
    "motion_probability": ("", "Probability of membership from motion and parallax alone"),
    "velocity_outlier": ("", "The star's radial velocity is over 3 sigma from the members'"),
    "chunk_id": ("", "The chunk's row in the chunks table"),
    "method": ("", "The test that gave the seed"),
    "n_stars": ("", "Number of stars"),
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
    "offset_deg": ("deg", "Distance to the nearest object; in a profile, from the centre"),
    "motion_offset": ("mas/yr", "Difference in proper motion from the nearest object"),
    "parallax_offset": ("mas", "The nearest object's parallax less the catalogue's"),
    "silhouette": ("", "Silhouette coefficient against the 20 nearest groups"),
    "evidence": (
        "",
        "Log odds for one cluster, discounted if chance makes large groups; for dbscan, log size",
    ),
    "marginal": ("", "The group is near the threshold, so that slightly different data may not list it"),
    "j_r": ("kpc km/s", "Radial action"),
    "l_z": ("kpc km/s", "Angular momentum about the Galaxy's axis, positive with its rotation"),
    "j_z": ("kpc km/s", "Vertical action"),
    "energy": ("km2/s2", "Orbital energy, on the input's own scale"),
    "orbit_spread_km_s": ("km/s", "The members' spread in orbit along one axis; empty if they are fully mixed"),
    "age_gyr": ("Gyr", "Age of the planted cluster"),
    "held_out_scatter": ("", "Scatter in the held-out elements over that of matched field stars"),
    "held_out_chance": ("", "Chance that matched field stars scatter as little; 0.005 at least"),
    "shared": ("", "A telescope, fibre bundle or plate that most members share"),
    "log_likelihood_ratio": ("", "Log likelihood of being born with the given stars, over that of being a stranger"),
    "chance_share": ("", "Share of unrelated stars that score as high"),
    "given": ("", "The star is one of those given; it is scored against the others"),
    "n_given": ("", "Given stars that the survey has"),
    "unity_chi2": ("", "Chi squared of the given stars about their mean, per degree of freedom, from its median"),
    "unity_evidence": ("", "Log likelihood ratio of one birth cluster against unrelated stars"),
    "homogeneity": ("", "Share of the find's members that come from its matched cluster"),
    "completeness": ("", "Share of the matched cluster's stars that the find holds"),
    "members": ("", "Planted stars in the data"),
    "distance_kpc": ("kpc", "Distance at which the object was planted"),
    "chance": ("", "Share of the trials in which the object was found"),
    "chance_low": ("", "Lower end of the 68% interval of that share"),
    "chance_high": ("", "Upper end of that interval"),
    "detected": ("", "A listed group is mostly made of the planted cluster's stars, though it may not recover it"),
    "true_group": ("", "The planted cluster; -1 for the field"),
    **{f"{element}_h": ("", f"[{element.title()}/H] in dex") for element in ELEMENTS},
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


def ucd_of(column: Column) -> str | None:
    """The one that it came with, or else ours for a column of its name."""
    measured = column.name.replace("_error", "")
    ours = _UCDS.get(measured)
    if ours and measured != column.name:
        ours = f"stat.error;{ours.removesuffix(';meta.main')}"
    return column.meta.get("ucd") or ours


def annotated(table: Table) -> Table:
    for column in table.itercols():
        if column.name in GLOSSARY:
            column.unit, column.description = GLOSSARY[column.name][0] or None, GLOSSARY[column.name][1]
    return table
