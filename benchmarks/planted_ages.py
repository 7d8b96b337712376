"""Clusters whose stars follow other isochrones than starkin's, and other rules for dust, binaries and masses.

Each takes one of PARSEC's own isochrones, which is then bent by about as much as PARSEC and MIST differ.
"""

from functools import cache

import numpy as np
import pandas as pd
from astropy.table import vstack
from common import DATA

import starkin
from starkin.core import sphere
from starkin.mocks import galaxy, planted
from starkin.mocks.sky import as_table

SEED = 41
FAINTEST = 18.0
AGE_DEX = 0.07  # the standard deviations of the bends: in the age that an isochrone stands for,
MAGNITUDE = 0.05  # in G,
COLOUR = 0.02  # in colour,
COLOUR_SLOPE = 0.02  # in colour for each unit of colour,
LAW = 0.06  # and in the reddening for each magnitude of extinction, as a share


@cache
def parsec():
    table = pd.read_parquet(DATA / "gaia/isochrones/parsec_edr3.parquet").query("LABEL < 8 and MINI < 60")
    return table.rename(columns=lambda name: name.removeprefix("GAIAEDR3_"))


def photometry(isochrone, extinction, modulus, size, rng):
    """G, BP - RP and the mass with any companion, of stars from Chabrier's (2003) mass function."""
    grid = np.geomspace(0.1, isochrone["MINI"].max(), 4000)
    by_log_mass = np.where(grid < 1, np.exp(-(np.log10(grid / 0.079) ** 2) / (2 * 0.69**2)), 0.279 * grid**-1.3)
    summed = np.cumsum(by_log_mass * grid ** rng.normal(0, 0.2))
    mass = np.interp(rng.random(size), summed / summed[-1], grid)
    companion = mass * rng.random(size) * (rng.random(size) < rng.uniform(0.3, 0.6))

    def band(name):
        own, other = (np.interp(one, isochrone["MINI"], isochrone[name], left=99) for one in (mass, companion))
        return -2.5 * np.log10(10 ** (-0.4 * own) + 10 ** (-0.4 * other))

    magnitude, colour = band("GMAG") + rng.normal(0, MAGNITUDE), band("GBPMAG") - band("GRPMAG")
    colour += rng.normal(0, COLOUR) + rng.normal(0, COLOUR_SLOPE) * (colour - 0.6)
    # The law for DR2's bands (Gaia Collaboration 2018), in short, through dust that is log-normal.
    dust = extinction * rng.lognormal(0, rng.uniform(0.03, 0.15), size)
    magnitude += modulus + dust * (0.976 - 0.155 * colour.clip(max=3) - 0.035 * dust)
    colour += dust * (0.49 - 0.06 * colour.clip(max=2) - 0.01 * dust) * rng.normal(1, LAW)
    return (
        magnitude,
        rng.normal(colour, np.hypot(0.005, 0.02 * 10 ** (0.35 * (magnitude.clip(max=22) - 18)))),
        mass + companion,
    )


def trial(index):
    """The truth, and the row that a search gives; or None if the cluster is not found."""
    rng = np.random.default_rng([SEED, index])
    kpc, extinction = np.exp(rng.uniform(np.log(0.5), np.log(5))), rng.uniform(0.1, 2.5)
    log_age = rng.choice([age for age in parsec()["LOGAGE"].unique() if 6.8 < age < 9.7])
    isochrone = parsec()[(parsec()["LOGAGE"] == log_age) & np.isclose(parsec()["MH"], rng.choice([-0.2, 0.05, 0.05]))]
    modulus = 10 + 5 * np.log10(kpc)
    magnitude, colour, _ = photometry(isochrone, extinction, modulus, 60_000, rng)
    seen = np.flatnonzero(magnitude < FAINTEST)[: int(np.exp(rng.uniform(np.log(40), np.log(600))))]

    centre = sphere.direction(rng.uniform(120, 300), rng.normal(0, 3)) @ sphere.GALACTIC
    velocity = galaxy.draw_velocities((sphere.GALACTIC @ centre * kpc + sphere.SUN)[None], np.array([0]), rng)[0]
    stars = planted.cluster(centre, kpc, velocity, len(seen), rng, radius_pc=2.5)
    stars["mag"], stars["color"] = magnitude[seen], colour[seen]
    stars["parallax"] += rng.normal(0, 0.011)  # DR3's floor
    radius = np.degrees(20e-3 / kpc)
    sky = starkin.simulate("sky", stars=12_000, centre=sphere.ra_dec(centre), radius=radius, clusters=0, seed=index)
    stars = galaxy.observe(stars[sphere.separation(sphere.direction(stars["ra"], stars["dec"]), centre) < radius], rng)
    table = vstack([sky[sky["phot_g_mean_mag"] < FAINTEST], as_table(stars, np.zeros(len(stars), int), len(sky))])
    found = starkin.search(table, release="corrected", streams=False, workers=1).objects
    if not len(found):
        return None
    truth = {"log_age": log_age + rng.normal(0, AGE_DEX), "extinction_v": extinction, "distance_pc": 1000 * kpc}
    return {f"true_{name}": value for name, value in truth.items()} | dict(found[0])
