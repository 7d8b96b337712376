"""Write docs/columns.md from the glossary, which also gives the files their units and descriptions."""

import textwrap
from pathlib import Path
from typing import NamedTuple

from starkin.io.glossary import GLOSSARY, companion

PAGE = Path(__file__).parents[1] / "docs/columns.md"
_INTRODUCTION = """# Output columns

<!-- Written by scripts/list_columns.py from src/starkin/io/glossary.py. Edit those, and run the script. -->

These are the columns of every table, with their units and descriptions. A column after ± is the error of the one before
it, in the same unit. [The reference](reference.md#output) says what an empty value means.
"""


class Layout(NamedTuple):
    """A table's columns. One that ends in ± has an error, and one that starts with ? is only in some runs."""

    about: str
    columns: str

    def rows(self, optional: bool = True) -> list[list[str]]:
        """The names in each row of the page: a value, and its error if it has one."""
        entries = [entry.removeprefix("?") for entry in self.columns.split() if optional or entry[0] != "?"]
        return [[entry[:-1], companion(entry[:-1], "error")] if entry[-1] == "±" else [entry] for entry in entries]


_ORBITS = "?j_r± ?l_z± ?j_z± ?energy±"
_MOTION = "pmra pmra_error pmdec pmdec_error parallax parallax_error"

# By command, and then by the names of the tables that have each layout.
LAYOUTS = {
    "search": {
        "objects": Layout(
            "A row for each object, the strongest first. `--target` adds `target` and `supported`, and an input with "
            "several separate fields adds `field_id`.",
            "object_id known_name ?target ?supported ?field_id kind nature parent_id ra ra_error dec dec_error "
            f"{_MOTION} n_members expected_interlopers significance expected_false astrometric_evidence "
            "photometric_evidence distance_pc± log_age± extinction_v± metallicity± mass_msun± mass_limit_msun "
            "bound_probability jacobi_radius_pc± radius_deg± radius_pc± core_radius_pc± core_radius_limit_pc "
            "tidal_radius_pc± tidal_radius_limit_pc ellipticity± ellipticity_limit position_angle_deg± "
            "dispersion_km_s± dispersion_limit_km_s radial_velocity± n_radial_velocities n_velocity_outliers "
            "x_pc± y_pc± z_pc± u_km_s± v_km_s± w_km_s± length_deg width_deg pole_ra pole_dec",
        ),
        "members comoving": Layout(
            "`members` has a row for each star with a probability of 0.1 or more in an object. `comoving` has the "
            "other stars with a `motion_probability` of 0.5 or more, or with 0.3 or more of being in a cluster's "
            "tails. `file` is there with several inputs. Only the stars of moving groups, streams and clusters with "
            "tails have `x_pc` to `z_pc`. The input's own columns follow, or for a partitioned input "
            "[the values that were used](whole-sky.md#partitions).",
            "object_id ?file row probability motion_probability photometric_probability mass_msun± velocity_outlier "
            "tail_probability predicted_radial_velocity predicted_radial_velocity_error along_deg across_deg "
            "x_pc y_pc z_pc",
        ),
        "tails": Layout(
            "A row for each shell about a cluster that has tails.",
            "object_id inner_pc outer_pc n_stars expected_interlopers",
        ),
        "tracks": Layout(
            "A row for each degree of a stream.",
            f"object_id along_deg ra dec across_error_deg {_MOTION} distance_pc± width_deg± members_per_deg "
            "members_error_per_deg",
        ),
        "gaps": Layout("A row for each gap in a stream.", "object_id along_deg length_deg depth sigmas"),
        "isochrones": Layout(
            "A row for each point of an object's best isochrone.", "object_id initial_mass_msun mag color"
        ),
        "profiles": Layout("A row for each ring about an object.", "object_id offset_deg density± model_density"),
        "matches": Layout(
            "A row for each catalogued object in the area, with the catalogue's own position and motion. `object_id` "
            "is empty unless `matched` is true.",
            "catalogue name ra dec pmra pmdec parallax radius_deg object_id matched nearest_id offset_deg "
            "motion_offset parallax_offset",
        ),
        "seeds": Layout(
            "A row for each seed, with its stars' mean position and motion. A seed that is a term of the field has a "
            "sample of at most 100 stars. `object_id` is empty if no object holds a tenth of the stars.",
            "chunk_id method ra dec pmra pmdec n_stars object_id",
        ),
        "chunks": Layout("A row for each chunk of the sky.", "chunk_id set region ra dec n_stars n_seed_stars"),
    },
    "tag": {
        "groups": Layout(
            "A row for each group, the strongest first. The members' mean has a column like `fe_h` for each element, "
            "or like `pc1` for each component of spectra. `dbscan` gives no `marginal` and no held-out check. "
            "`--kinematics` adds the spread, with the mean actions or the energy.",
            "group_id n_members kind silhouette significance expected_false known_name evidence ?marginal "
            f"?held_out_scatter ?held_out_chance {_ORBITS} ?orbit_spread_km_s± shared ?fe_h ?pc1",
        ),
        "members": Layout(
            "A row for each star with a probability of 0.1 or more in a group. `--kinematics` adds its actions or "
            "its energy. The input's own columns follow.",
            f"group_id row probability {_ORBITS}",
        ),
        "dropped": Layout("A row for each row of the input that was left out.", "row"),
    },
    "siblings": {
        "objects": Layout("A row for each set of given stars.", "object_id n_given unity_chi2 unity_evidence"),
        "siblings": Layout(
            "A row for each star of the survey, the best first, or for the best 200 of each of several sets. The "
            "survey's own columns follow.",
            "object_id row given log_likelihood_ratio chance_share",
        ),
    },
    "score": {
        "finds": Layout(
            "A row for each object or group that has members.",
            "id n_members cluster n_true homogeneity completeness recovered",
        ),
    },
    "inject": {
        "completeness": Layout(
            "A row for each kind of planted object. Those in a survey have no distance or radius.",
            "members ?distance_kpc ?radius_pc trials chance chance_low chance_high",
        ),
        "trials": Layout(
            "A row for each planted object. `detected` is only for a survey. `expected_false` is only for a sky, and "
            "is infinite if no find holds the object.",
            "members ?distance_kpc ?radius_pc found ?expected_false ?detected",
        ),
    },
    "forecast": {
        "clusters": Layout(
            "A row for each kind of sampling and each method.",
            "sampling method fraction from_10 above_15 present_low present_high recovered recovered_low recovered_high",
        ),
        "gains": Layout("A row for each step that would improve the survey.", "element change gain"),
    },
    "reproduce": {
        "comparison": Layout("A row for each published number.", "quantity published ours scatter default_tagger"),
    },
    "simulate": {
        "sky": Layout(
            "A row for each star.",
            f"source_id ra dec {_MOTION} pmra_pmdec_corr parallax_pmra_corr parallax_pmdec_corr phot_g_mean_mag bp_rp "
            "radial_velocity± true_group",
        ),
        "survey spectra": Layout(
            "A row for each star. A survey has columns like `fe_h` and `fe_h_err` for each element, with the age and "
            "the actions. Spectra have `flux` and `flux_err` in their place.",
            "star_id teff logg radius_kpc true_group ?fe_h ?fe_h_err ?age_gyr ?j_r± ?l_z± ?j_z± ?flux ?flux_err",
        ),
    },
}


def _section(tables: str, layout: Layout) -> str:
    lines = [f"### {' and '.join(f'`{name}`' for name in tables.split())}", ""]
    lines += [textwrap.fill(layout.about, 120, break_on_hyphens=False), ""]
    lines += ["| Column | Unit | Meaning |", "|---|---|---|"]
    for names in layout.rows():
        unit, description = GLOSSARY[names[0]]
        lines.append(f"| {' ± '.join(f'`{name}`' for name in names)} | {unit} | {description} |")
    return "\n".join(lines) + "\n"


def page() -> str:
    parts = [_INTRODUCTION]
    for command, layouts in LAYOUTS.items():
        parts += [f"## `{command}`\n", *(_section(tables, layout) for tables, layout in layouts.items())]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
