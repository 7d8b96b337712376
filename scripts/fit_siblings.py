"""Fit the scatter of real siblings in each survey: python scripts/fit_siblings.py FOLDER_OF_CHEMISTRY

The clusters are OCCAM's (Donor et al. 2018; Myers et al. 2022) in APOGEE. The wide pairs are among the HARPS-GTO
dwarfs (Delgado Mena et al. 2017; Anders et al. 2018).
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from starkin.chemistry.calibration import OVER_QUOTED, fit_calibration
from starkin.io.abundances import read_abundances
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.read import read_table

PAIRS = [("HD20782", "HD20781"), ("HD116858", "HD116920"), ("HD24062", "HD24085"), ("HD58676", "HIP35992")]
LEAST_PROBABILITY = 0.01  # of each of OCCAM's three, for a secure member
UNQUOTED_DEX = 0.04  # expected of an element with no quoted error


def abundances(table):
    return read_abundances(Columns.of(read_table(table.reset_index(drop=True)), "calibrators"), Ledger())


def quoted(stars):
    """What each element's own scatter is expected to be: a little more than its usual error."""
    errors = pd.DataFrame(stars.errors, columns=stars.elements).median().dropna()
    return (OVER_QUOTED * errors).to_dict()


def fit(table, expected):
    stars = abundances(table.drop(columns="cluster"))
    labels = np.unique(table["cluster"].to_numpy()[stars.row], return_inverse=True)[1]
    return fit_calibration(stars, labels, dict.fromkeys(stars.elements, UNQUOTED_DEX) | expected)


def occam(folder):
    """The secure members by survey. DR17's have six elements; a few stars of DR13 and DR17 give the others."""
    every = pd.read_csv(folder / "truth/occam_dr17_matched_stars.csv").rename(columns=str.lower)
    every = every[(every[["rv_prob", "feh_prob", "pm_prob"]] > LEAST_PROBABILITY).all(axis=1)]
    every = every.sort_values("snr", ascending=False).drop_duplicates("apogee_id")
    every = every[(every["logg"] < 3.6) | every["teff"].between(4500, 6500)]
    six = every[["cluster", "teff", "logg", "fe_h"]].assign(
        **{
            f"{name}_h": every["fe_h"] + every[f"{name}_fe"].where(every[f"{name}_fe"] > -9)
            for name in "c o mg al si".split()
        }
    )
    more = pd.read_csv(folder / "truth/occam_15_elements.csv").query("secure")
    dr12 = more.query("release == 'dr12'").dropna(axis=1, how="all")
    later = more.query("release != 'dr12'")
    later = later.assign(cluster=later["cluster"] + " " + later["release"])
    later = later.drop(columns=[name for name in six if name.endswith("_h") and name != "fe_h"])
    unused = ["apogee_id", "release", "secure"]
    return pd.concat([six, later.drop(columns=unused)]), dr12.drop(columns=unused)


def calibrations(folder, without=None):
    """`without` names a cluster to leave out, so that it can be judged fairly."""
    later, dr12 = (table[~table["cluster"].str.fullmatch(f"{without}( dr..)?")] for table in occam(folder))
    expected = quoted(abundances(pd.read_parquet(folder / "pool/apogee_dr17_giants.parquet")))
    harps = pd.read_parquet(folder / "surveys/harps_gto_kinematics.parquet")
    pairs = harps["Star"].str.strip().map({star: pair[0] for pair in PAIRS for star in pair})
    return {
        "APOGEE DR13 to DR17": fit(later, expected),
        "APOGEE DR12": fit(dr12, {name: 2 * value for name, value in expected.items()}),
        "HARPS-GTO": fit(harps.assign(cluster=pairs).dropna(subset="cluster"), quoted(abundances(harps))),
    }


if __name__ == "__main__":
    record = {
        "credit": "Fitted by scripts/fit_siblings.py to OCCAM (Donor et al. 2018; Myers et al. 2022) and HARPS-GTO",
        "surveys": {title: asdict(one) for title, one in calibrations(Path(sys.argv[1])).items()},
    }
    (Path(__file__).parents[1] / "src/starkin/chemistry/calibrations.json").write_text(json.dumps(record) + "\n")
