"""What each part of the model and each special rule is worth: the development data, searched without it."""

import sys
from contextlib import ExitStack
from multiprocessing import get_context
from unittest.mock import patch

import dust
import numpy as np
import pandas as pd
import real_sky
from astropy.table import vstack
from common import FIELDS
from scoring import count_impossible, score_cores

import starkin
from starkin.astrometry.sky.window import OPEN
from starkin.core import sphere
from starkin.mocks import planted
from starkin.mocks.galaxy import velocity_for
from starkin.mocks.sky import as_table, light_up

DUSTY_RUNS = 120
WITHOUT = {
    "Nothing": {},
    "The window in parallax": {"sky.patch.window_of": lambda parallax: OPEN},
    "A field that varies": {"sky.patch._MOST_NODES": 1, "model.field_fit._SHEAR": 1e-6},
    "A field that is cold only in the far disc": {"model.field.COLDEST_MAS_YR": 0.2},
    "Splits": {"inference.moves._GENERATIONS": 0},
    "Seeds from the field's terms": {"seeds.likelihood._MOST_HIDDEN": 0},
    "Refitting the field without a large object": {"inference.absorbed._LARGE_STARS": np.inf},
    "A new term of the field in place of an object": {"inference.absorbed.FEWEST_FOR_A_TERM": np.inf},
    "Clumps in the evidence": {"model.clumps.advantage_without": lambda *_: 0.0},
    "A loose group in the evidence": {"model.clumps.gain_from_loose_group": lambda *_: -np.inf},
    "Close pairs count once": {"inference.evidence._RICH": -1},
    "Warm components are field": {"inference.scene.is_warm": lambda *_: False},
    "The far disc is field": {"candidate._DISC_RISING": 0.0},
    "Five members at least": {"inference.objects.FEWEST_MEMBERS": 0.0},
    "A parallax can rule a star out": {"inference.objects.CONTRADICTION": np.inf},
    "A doubtful piece stays with its cluster": {"inference.objects.HOSTED": np.inf},
    "Tails with no valley stay with their cluster": {"inference.outskirts._SHALLOW": np.inf},
    "A cluster is not its association": {"match.sameness.SIZE_TOLERANCE": np.inf},
    "Parallax counts less in sameness": {"match.sameness.PARALLAX_WEIGHT": 1.0},
    "It does so only along the line of sight": {"match.sameness.IN_LINE": np.inf},
}


def false_in_a_mock(seed):
    """A thinly filled sphere, whose far disc is colder than the real one."""
    sky = starkin.simulate("sky", stars=400_000, radius=180, clusters=0, seed=seed)
    return len(starkin.search(sky, streams=False, workers=1).objects)


def rich_share(seed):
    """The share of its stars that a warm cluster of 1,000 gets, in a field that is fitted first and absorbs some."""
    rng, centre = np.random.default_rng(seed), sphere.direction(100, -35)
    cluster = planted.cluster(centre, 1, velocity_for(centre, 1, 1, 3, 20), 1000, rng, km_s=1.5)
    sky = starkin.simulate("sky", stars=30_000, centre=(100, -35), radius=0.8, clusters=0, seed=seed)
    table = vstack([sky, as_table(light_up(cluster, False, rng), np.zeros(1000, int), len(sky))])
    return starkin.search(table, workers=1).objects["n_members"][0] / 1000


def figures():
    half_cores, places = real_sky.half_sky_cores()
    half_cores = half_cores[~places["held_out"][half_cores["cluster"]].to_numpy()]
    cores = pd.read_csv(real_sky.GAIA / "plane_dr3_cores.csv.gz")
    known = pd.read_csv(real_sky.GAIA / "known.csv").query("main")
    with get_context("fork").Pool() as pool:
        half = pool.apply_async(real_sky.search, [real_sky.HALF_SKY])
        mock = sum(pool.map(false_in_a_mock, range(2)))
        dusty = np.concatenate(pool.map(dust.chance_in, range(DUSTY_RUNS)))
        rich = np.mean(pool.map(rich_share, range(6)))
        half = half.get()
    plane = real_sky.search_folder("plane_dr3")[0][1]
    paths = [FIELDS / name for name in (*known["file"], "m30.txt", "terzan_5.txt")]
    targets = real_sky.search_all(paths)
    others = targets + real_sky.search_folder("deep")[0][1]
    runs = [half, *plane, *others]
    scores = pd.concat(score_cores(cores[cores["field"] == run.name], run.members) for run in plane)
    missed, split = real_sky.globular_faults(others)
    named = [(run, real_sky.named(run, name), path) for run, name, path in zip(targets, known["name"], paths)]
    agreements = [real_sky.agreement(run, ids.iloc[0], path) for run, ids, path in named if len(ids)]
    return {
        "Half-sky": score_cores(half_cores, half.members)["recovered"].sum(),
        "Plane": int(scores["recovered"].sum()),
        "Shredded": int(scores["shredded"].sum()),
        "Targets": len(agreements),
        "Mean F1": f"{np.nanmean(agreements):.3f}",
        "Rich mock": f"{rich:.2f}",
        "Globulars lost": len(missed + split),
        "Impossible": sum(count_impossible(run.objects, run.members) for run in runs),
        "Uncatalogued": sum((run.objects["known_name"] == "").sum() for run in runs),
        "False: dust": (dusty <= 0.05).sum(),
        "False: mock": mock,
    }


if __name__ == "__main__":
    real_sky.catalogues()
    for name in dust.DISC:  # emptied once, by the whole model
        dust.without_objects(name)
    wanted = [name for name in WITHOUT if not sys.argv[1:] or any(word in name for word in sys.argv[1:])]
    for name in wanted:
        with ExitStack() as changes:
            for target, value in WITHOUT[name].items():
                changes.enter_context(patch(f"starkin.astrometry.{target}", value))
            row = figures()
        if name == wanted[0]:
            print("| Without | " + " | ".join(row) + " |\n" + "|---" * (len(row) + 1) + "|")
        print(f"| {name} | " + " | ".join(map(str, row.values())) + " |", flush=True)
