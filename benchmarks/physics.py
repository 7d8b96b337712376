"""Ages, masses and natures against published ones; their errors; weak targets; and the cost beside ASteCA's.

physics.py [catalogues] [half_sky] [distant] [errors] [star_masses] [dwarfs] [nowhere] [speed] [--held-out]
"""

import json
import os
import subprocess
import tempfile
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import planted_ages
import published
import real_sky
from common import BLANK, DUSTY, FIELDS, run_sections, timed, verdict
from published import GAIA, QUANTITIES

import starkin
from starkin.io.glossary import companion
from starkin.io.read import read_table

SEED = 41
TARGETS = {"log_age": 0.13, "extinction_v": 0.12, "modulus": 0.06}
DISTANT = {"berkeley_29.dat": 14, "saurer_1.dat": 13, "tombaugh_2.dat": 9}  # kpc
PLANE = ("ngc_2323.fits", "ngc_103.csv", "haffner_14.dat.gz", "ruprecht_44.dat.gz", "ngc_7419.dat", "tombaugh_2.dat")
TIMED = ("M93", "NGC2420", "NGC2301")


def named_objects(runs):
    """Each named cluster once, from the field in which it has the most members."""
    objects = pd.concat(run.objects for run in runs).query("known_name != ''")
    objects = objects.set_index(objects["known_name"].map(published.key)).sort_values("n_members", ascending=False)
    objects["modulus"] = 5 * np.log10(objects["distance_pc"] / 10)
    objects["modulus_error"] = 5 / np.log(10) * objects["distance_error_pc"] / objects["distance_pc"]
    return objects[~objects.index.duplicated()]


def report_offsets(what, ours, theirs, with_targets=False):
    offsets = (ours[QUANTITIES] - theirs).dropna()
    sizes, wild = offsets.abs().median(), (offsets["log_age"].abs() > 0.5).mean()
    each = ", ".join(f"{name} {sizes[name]:.3f}" for name in QUANTITIES)
    figure = f"{len(offsets)} clusters; {each}; {wild:.1%} off by 0.5 dex"
    is_met = wild < 0.05 and all(sizes[name] <= most for name, most in TARGETS.items())
    verdict(what, figure, "0.13, 0.12, 0.06, 5%" * with_targets, is_met)
    return offsets


def report_ratio(what, ours, theirs):
    logs = np.log10(ours / theirs).dropna()
    verdict(what, f"{len(logs)} clusters; median offset {logs.abs().median():.2f} dex, and bias {logs.median():+.2f}")


def report_verdicts(ours, theirs):
    for kind, is_bound in ("o", True), ("m", False):
        own = ours[theirs["Type"] == kind]
        chances = own["bound_probability"].dropna()
        figure = (
            f"{((chances >= 0.5) == is_bound).sum()} of {len(chances)} matched; {len(own) - len(chances)} have none"
        )
        verdict(f"  Verdicts for their type {kind}", f"{figure}; {own['nature'].value_counts().to_dict()}")


def half_sky():
    """Only the brightest stars are seen here, and most of the unbound groups that we hold are."""
    ours = named_objects([real_sky.search(real_sky.HALF_SKY)])
    theirs = published.hunt_reffert().groupby(level=0).first().reindex(ours.index)
    report_offsets("Against the median of four", ours, published.median_of(list(published.catalogues())))
    report_ratio("  Mass against MassJ", ours["mass_msun"], theirs["MassJ"])
    report_verdicts(ours, theirs)


def catalogues():
    every = list(published.catalogues())
    for (half, plane), (_, deep) in zip(real_sky.search_folder("plane_dr3"), real_sky.search_folder("deep")):
        ours, median = named_objects(plane + deep), published.median_of(every)
        offsets = report_offsets(f"Against the median of four, {half}", ours, median, with_targets=True)
        verdict("  With no age", int(ours["log_age"][ours.index.isin(median.index)].isna().sum()))
        verdict("  Biases", offsets.median().round(2).to_dict())
        inside = {name: (offsets[name].abs() < ours[f"{name}_error"][offsets.index]).mean() for name in QUANTITIES}
        verdict("  That median within our error", {name: round(float(share), 2) for name, share in inside.items()})
        for name, table in published.catalogues().items():
            others = published.median_of([other for other in every if other != name])
            report_offsets(f"  {name} against the other three", table.loc[offsets.index], others)

        theirs = published.hunt_reffert().groupby(level=0).first().reindex(ours.index)
        king = published.king_radii().groupby(level=0).first().reindex(ours.index)
        report_ratio("  Mass against MassJ [target 0.2]", ours["mass_msun"], theirs["MassJ"])
        report_ratio("  Jacobi radius", ours["jacobi_radius_pc"], theirs["rJpc"])
        report_ratio("  Core radius against Almeida et al. 2025", ours["core_radius_pc"], king["Rc"])
        report_ratio("  Tidal radius against theirs", ours["tidal_radius_pc"], king["Rk"])
        report_verdicts(ours, theirs)
        verdict("  Natures of their globulars", ours["nature"][theirs["Type"] == "g"].tolist())
        far = ours[(ours["distance_pc"] > 3000) & (ours["nature"] == "open cluster")]
        sigma = far["dispersion_km_s"]
        verdict(
            "  Open clusters beyond 3 kpc",
            f"{len(far)}; {sigma.count()} have a dispersion, of up to {sigma.max():.1f} km/s",
        )


def distant():
    for name, kpc in DISTANT.items():
        row = starkin.search(FIELDS / name).objects[0]
        figure = f"{row['distance_pc']:.0f} ± {row['distance_error_pc']:.0f} pc"
        verdict(name, figure, f"{kpc} kpc within 15%", abs(row["distance_pc"] / 1000 / kpc - 1) < 0.15)


def errors():
    with get_context("fork").Pool() as pool:
        rows = pd.DataFrame(filter(None, pool.map(planted_ages.trial, range(300))))
    for name in "log_age", "extinction_v", "distance_pc":
        pulls = ((rows[name] - rows[f"true_{name}"]) / rows[companion(name, "error")]).dropna()
        inside = (pulls.abs() < 1).mean()
        figure = f"{inside:.0%} of {len(pulls)}; {(pulls.abs() > 3).mean():.1%} beyond 3 errors"
        verdict(f"Planted {name} within its error", figure, "60% to 80%", 0.6 <= inside <= 0.8)
    pulls = ((rows["dispersion_km_s"] - 0.5) / rows["dispersion_error_km_s"]).dropna()
    limits = rows["dispersion_limit_km_s"].dropna()
    verdict("Dispersions of 0.5 km/s within their error", f"{(pulls.abs() < 1).mean():.0%} of {len(pulls)}")
    verdict("Limits on them that hold", f"{(limits > 0.5).mean():.0%} of {len(limits)}")
    verdict("Round clusters that are given an ellipticity", f"{rows['ellipticity'].notna().mean():.0%}")


def star_masses():
    lists = pd.read_parquet(GAIA / "members/almeida2023_sixty.parquet").groupby("cluster")
    members = [starkin.search(table).members["mass_msun", "mass"].to_pandas() for _, table in lists if len(table) >= 50]
    stars = pd.concat(members).query("mass > 0")
    logs = np.log10(stars["mass_msun"] / stars["mass"]).dropna()
    verdict("Against Almeida et al. 2023", f"{len(logs):,} stars; median offset {logs.abs().median():.3f} dex")


def dwarfs():
    known = pd.read_csv(GAIA / "catalogues/lvdb_dwarf_mw.csv").set_index("key")
    for name in "grus_2", "segue_1":
        theirs = known.loc[name]
        for shift in 0, 0.02, -0.02:
            (row,) = starkin.search(
                FIELDS / f"{name}.vot.gz", target=(theirs["ra"] + shift, theirs["dec"] + shift)
            ).objects
            axes = "pmra", "pmdec"
            pulls = [
                abs(row[axis] - theirs[axis]) / np.hypot(row[f"{axis}_error"], theirs[f"{axis}_em"]) for axis in axes
            ]
            motion = ", ".join(f"{row[axis]:.2f} ± {row[f'{axis}_error']:.2f}" for axis in axes)
            figure = f"{motion} mas/yr, off by {max(pulls):.1f} sigma; significance {row['significance']:.1f}"
            verdict(f"{name}, pointed {shift}° off", figure, "2 sigma", max(pulls) < 2)


def _random_targets(job):
    """Places of random stars, well away from the field's objects; with the motions of other stars, or none."""
    path, with_motion = job
    found = starkin.search(path, physics=False, workers=1)
    stars, rng = found._sky.stars, np.random.default_rng(SEED)
    places, movers = (stars[rng.integers(len(stars), size=2000)] for _ in range(2))
    targets = pd.DataFrame({name: places[name] for name in ("ra", "dec")})
    if with_motion:
        targets["pmra"], targets["pmdec"] = movers["pmra"], movers["pmdec"]
    for row in found.objects:
        apart = np.hypot((targets["ra"] - row["ra"]) * np.cos(np.radians(row["dec"])), targets["dec"] - row["dec"])
        targets = targets[apart > 0.1 + 2 * row["radius_deg"]]
    if not len(targets):
        return []
    return list(starkin.search(path, target=targets[:20], physics=False, workers=1).objects["expected_false"])


def nowhere():
    for what, paths in ("blank cones", [*BLANK, DUSTY]), ("fields in the plane", [FIELDS / name for name in PLANE]):
        for with_motion in False, True:
            with get_context("fork").Pool() as pool:
                chances = np.concatenate(
                    pool.map(_random_targets, [(path, with_motion) for path in paths], chunksize=1)
                )
            figure = ", ".join(f"{(chances < level).sum()} below {level}" for level in (0.2, 0.05, 0.00135))
            verdict(f"{len(chances)} random {'places and motions' if with_motion else 'places'} in {what}", figure)


def asteca_seconds(found, folder):
    members = found.members[(found.members["object_id"] == 0) & (found.members["probability"] >= 0.5)]
    stars = members["phot_g_mean_mag", "bp_rp"].to_pandas().set_axis(["mag", "color"], axis=1).dropna()
    stars.assign(e_mag=0.003, e_color=0.005 + 0.02 * 10 ** (0.35 * (stars["mag"] - 18))).to_csv(folder / "stars.csv")
    modulus = 10 - 5 * np.log10(found.objects["parallax"][0])
    # pyABC records the commit through GitPython, whose later versions refuse most installed Gits.
    python = "uv run --quiet --isolated --no-project --with asteca==0.7.0,pyabc,gitpython==3.1.44 python".split()
    script = Path(__file__).resolve().with_name("asteca_fit.py")
    command = [*python, script, folder / "isochrones", folder / "stars.csv", str(modulus)]
    printed = subprocess.check_output(command, cwd=folder, env=os.environ | {"ABC_LOG_LEVEL": "ERROR"})
    return json.loads(printed.splitlines()[-1])


def speed():
    tables = [read_table(path) for path in sorted((GAIA / "plane_dr3").glob("*"))[::4]]
    starkin.search(tables[0])
    runs = [starkin.search(table, workers=1, streams=False) for table in tables]
    each = 1e3 * sum(run.record.seconds["physics"] for run in runs) / sum(len(run.objects) for run in runs)
    verdict(
        f"All physics, for each of {sum(len(run.objects) for run in runs)} objects", f"{each:.1f} ms", "20", each <= 20
    )
    with tempfile.TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("isochrones").mkdir()
        names = {"ZINI": "Zini", "LOGAGE": "logAge", "MINI": "Mini", "LABEL": "label", "GMAG": "Gmag"}
        names |= {"GBPMAG": "G_BPmag", "GRPMAG": "G_RPmag"}
        grid = planted_ages.parsec().query("MH > -0.5")[list(names)].rename(columns=names)
        (folder / "isochrones/parsec.dat").write_text("# " + grid.to_csv(sep=" ", index=False))
        for cluster in TIMED:
            table = read_table(GAIA / f"deep/{cluster}.parquet")
            found = timed(lambda table=table: starkin.search(table, workers=1, streams=False), 2)[1]
            ours = found.record.seconds["physics"] / len(found.objects)
            theirs, log_age, extinction, _ = asteca_seconds(found, folder)
            row = found.objects[0]
            figure = f"{1e3 * ours:.0f} ms against {theirs:.0f} s, {theirs / ours:.0f}x"
            verdict(f"{cluster} beside ASteCA", figure, "100x", theirs > 100 * ours)
            verdict("  Log ages", f"{row['log_age']:.2f} and {log_age:.2f}")
            verdict("  A_V", f"{row['extinction_v']:.2f} and {extinction:.2f}")


if __name__ == "__main__":
    starkin.search(FIELDS / "ngc_188.csv.gz")  # so that the workers inherit compiled kernels
    run_sections(
        catalogues=catalogues, half_sky=half_sky, distant=distant, errors=errors, star_masses=star_masses,
        dwarfs=dwarfs, nowhere=nowhere, speed=speed,
    )  # fmt: skip
