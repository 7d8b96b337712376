"""Fit the rate of chance finds on real fields, and check it on the half that was kept aside.

Every find that no catalogue has, and that lies within no other object, is either chance or a real discovery. Chance
falls off exponentially with the evidence. Real objects have a long tail, and may be as many as
they like in each set of data. Real fields with their positions shuffled have none, and fix the rate far from the plane.
"""

from multiprocessing import get_context

import numpy as np
import pandas as pd
from common import BLANK, CATALOGUES, DATA, DUSTY, FIELDS, run_sections, verdict
from scipy.optimize import minimize
from scipy.spatial import KDTree
from scoring import is_held_out

from starkin.astrometry.describe import describe_objects, describe_tracks
from starkin.astrometry.inference.significance import CHANCE, REFERENCE_EVIDENCE, Chance, latitude_deg
from starkin.astrometry.match.family import parents_of
from starkin.astrometry.match.names import identify
from starkin.astrometry.pipeline import InMemory, search_sky
from starkin.astrometry.plan import Plan
from starkin.astrometry.sky.index import Sky, directions, sort_stars
from starkin.core import sphere
from starkin.io.catalogues import read_catalogues
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.stars import read_stars

GAIA = DATA / "gaia"
KNOWN = read_catalogues(CATALOGUES)
WIDE = "ngc_2323.fits ngc_103.csv haffner_14.dat.gz ruprecht_44.dat.gz ngc_7419.dat tombaugh_2.dat berkeley_29.dat"
WIDE += " saurer_1.dat blanco_1.parquet draco.vot.gz carina.vot.gz segue_1.vot.gz grus_2.vot.gz bootes_1.vot.gz"
SHUFFLES = 40  # of each blank cone
SAMPLE = 50  # one star in so many stands for the place and density of the rest
# Real objects above an evidence E number (E + 10) ** -1, as the catalogued ones do. The strongest uncatalogued finds
# fall off with a power of about 2.5, which would put fewer of the weak ones down to chance. So this is cautious.
REAL_OFFSET, REAL_POWER = 10.0, 1.0
LEAST_TAIL = 1.2  # shuffled fields alone give 1, which no real field can be trusted to keep to
BANDS = [0, 5, 15, 90]  # of latitude


def finds_and_stars(job):
    path, shuffle = job
    stars = read_stars(Columns.read(path), Ledger())
    if shuffle:
        order = np.random.default_rng([3, shuffle]).permutation(len(stars))
        stars["ra"], stars["dec"] = stars["ra"][order], stars["dec"][order]
    sky, plan = Sky.of(*sort_stars(stars, Ledger())), Plan(streams=False)
    found = [one for one in search_sky(InMemory.of(sky, plan, 1), plan).candidates if one.evidence > REFERENCE_EVIDENCE]
    names = identify(describe_objects(found), describe_tracks(found), KNOWN, sky)[0]
    found = [one for one, name, parent in zip(found, names, parents_of(found)) if shuffle or (not name and parent < 0)]

    places = np.asarray(directions(sky.stars))
    density = 100 / np.pi / np.degrees(KDTree(places).query(places[::SAMPLE], [101])[0][:, 0]) ** 2
    source = "shuffled" if shuffle else path.parent.name

    def table(centres, **columns):
        whole = centres if source == "sky" else np.tile(places.mean(axis=0), (len(centres), 1))
        held_out = is_held_out(*sphere.ra_dec(whole)) & (source not in ("fields", "shuffled"))
        return pd.DataFrame({"source": source, "latitude": latitude_deg(centres), "held_out": held_out, **columns})

    centres = np.array([one.body.centre for one in found]).reshape(-1, 3)
    finds = table(centres, evidence=[one.evidence for one in found], density=[one.stars_per_deg2 for one in found])
    return finds, table(places[::SAMPLE], density=density)


def searched():
    folders = [path for name in ("plane_dr3", "plane_dr2", "deep", "blank") for path in sorted((GAIA / name).glob("*"))]
    real = [GAIA / "sky/bright_half.parquet", *folders, *BLANK, DUSTY, *(FIELDS / name for name in WIDE.split())]
    shuffled = [(path, 1 + at) for at, path in enumerate([*BLANK, DUSTY] * SHUFFLES)]
    with get_context("fork").Pool() as pool:
        results = pool.map(finds_and_stars, [(path, 0) for path in real] + shuffled, chunksize=1)
    tables = [pd.concat(one for one in parts if len(one)) for parts in zip(*results)]
    return [table.assign(band=np.digitize(table["latitude"], BANDS) - 1) for table in tables]


def fitted(finds, stars):
    """By the Poisson likelihood of the finds, with a number of real objects for each source and band."""
    sets = sorted(set(zip(finds["source"], finds["band"])) - {("shuffled", band) for band in range(len(BANDS))})
    in_set = np.array([(finds["source"] == source) & (finds["band"] == band) for source, band in sets])
    shifted = finds["evidence"].to_numpy() + REAL_OFFSET
    real = in_set * REAL_POWER / shifted * ((REFERENCE_EVIDENCE + REAL_OFFSET) / shifted) ** REAL_POWER
    exposure = np.array([((stars["source"] == source) & (stars["band"] == band)).sum() for source, band in sets])

    def loss(values):
        chance, counts = Chance(*values[:5]), np.exp(values[5:])
        expected = SAMPLE * np.exp(chance.log_rate(REFERENCE_EVIDENCE, stars["latitude"], stars["density"])).sum()
        by_chance = np.exp(chance.log_rate(finds["evidence"], finds["latitude"], finds["density"]))
        rates = by_chance / chance.tail(finds["latitude"]) + counts / (SAMPLE * exposure) @ real
        return expected + counts.sum() - np.log(rates).sum()

    bounds = [(None, None)] * 3 + [(LEAST_TAIL, 5), (0, 5)] + [(-5, 8)] * len(sets)
    return Chance(*minimize(loss, np.r_[CHANCE, np.ones(len(sets))], bounds=bounds).x[:5])


def chance():
    finds, stars = searched()
    best = fitted(finds[~finds["held_out"]], stars[~stars["held_out"]])
    verdict("Fitted on the development half", Chance(*np.round(best, 2).tolist()))
    verdict("In use", CHANCE)
    levels = (4, 6, 8, 12, 20)
    print(f"Uncatalogued finds with evidence above {levels}, each against the number that chance would give:")
    for (held_out, source, band), own in stars.groupby(["held_out", "source", "band"]):
        evidence = finds.query("held_out == @held_out and source == @source and band == @band")["evidence"]
        expected = [SAMPLE * np.exp(CHANCE.log_rate(e, own["latitude"], own["density"])).sum() for e in levels]
        pairs = ", ".join(f"{(evidence > level).sum()} / {count:.2g}" for level, count in zip(levels, expected))
        half = "held out" if held_out else "development"
        latitudes = f"|b| {BANDS[band]:2} to {BANDS[band + 1]:2}"
        verdict(f"  {half:11} {source:9} {latitudes}, {SAMPLE * len(own):7} stars", pairs)


if __name__ == "__main__":
    run_sections(chance=chance)
