"""False objects in real disc fields, emptied of their clusters and then put behind patchy dust."""

from functools import cache
from multiprocessing import get_context

import numpy as np
from astropy.table import Table
from common import FIELDS, run_sections, verdict
from scipy.special import ndtr

import starkin
from starkin.astrometry.sky.index import directions
from starkin.io.stars import ERRORS, KINEMATICS, errors_at

SEED, RUNS = 41, 240
DISC = "ngc_2323.fits ngc_103.csv haffner_14.dat.gz ruprecht_44.dat.gz ngc_7419.dat tombaugh_2.dat".split()


@cache
def without_objects(name):
    found = starkin.search(FIELDS / name, workers=1, fdr=0.001)
    members, stars = found.members, found._sky.stars
    taken = np.random.default_rng(SEED).random(len(members)) < members["probability"]
    return stars[~np.isin(stars["row"], members["row"][taken])]


def behind_dust(stars, rng):
    """Positions are shuffled. A screen at 1 to 4 kpc then dims by 0.5 mag or so, in patches of 0.1° to 0.6°."""
    stars, order = stars.copy(), rng.permutation(len(stars))
    stars["ra"], stars["dec"] = stars["ra"][order], stars["dec"][order]
    waves = rng.standard_normal((3, 30)) / np.radians(rng.uniform(0.1, 0.6) / 2)
    patches = np.cos(directions(stars) @ waves + rng.uniform(0, 2 * np.pi, 30)).sum(axis=1) / 15**0.5
    behind = rng.random(len(stars)) < ndtr((1 / rng.uniform(1, 4) - stars["parallax"]) / stars["parallax_error"])
    dimming, faintest = 0.5 * np.exp(0.7 * patches) * behind, np.nanquantile(stars["mag"], 0.995)
    growth = np.nan_to_num(errors_at(stars["mag"] + dimming)[:, 0] / errors_at(stars["mag"])[:, 0], nan=1).clip(1)
    for name, error in zip(KINEMATICS, ERRORS):
        stars[name] += stars[error] * np.sqrt(growth**2 - 1) * rng.standard_normal(len(stars))
        stars[error] *= growth
    stars["mag"] += dimming
    stars["color"] += 0.53 * dimming
    return Table(stars[stars["mag"] < faintest])["ra", "dec", *KINEMATICS, *ERRORS, "mag", "color"]


def chance_in(index):
    table = behind_dust(without_objects(DISC[index % len(DISC)]), np.random.default_rng([SEED, index]))
    return np.array(starkin.search(table, release="corrected", fdr=1, workers=1).objects["expected_false"])


def dust():
    with get_context("spawn").Pool() as pool:
        false = np.concatenate(pool.map(chance_in, range(RUNS)))
    for level in 1e-4, 0.01, 0.05, 0.2:
        verdict(
            f"False objects with expected_false under {level}", f"{(false <= level).sum()} against {level * RUNS:g}"
        )


if __name__ == "__main__":
    run_sections(dust=dust)
