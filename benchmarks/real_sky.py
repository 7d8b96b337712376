"""The search on all the real data, with default settings. The held-out half is scored only when it is asked for.

real_sky.py [half_sky] [plane] [deep] [blank] [targets] [lists] [widths] [--held-out] [--kmeans] [--details]
"""

import sys
import time
from dataclasses import dataclass
from functools import cache
from multiprocessing import get_context

import numpy as np
import pandas as pd
from common import BLANK, CATALOGUES, DATA, DUSTY, FIELDS, run_sections, verdict
from scipy.spatial import KDTree
from scoring import MEMBER, count_impossible, f1_score, is_held_out, members_of, score_cores

import starkin
from starkin.core import sphere
from starkin.io.columns import Columns

GAIA = DATA / "gaia"
HALF_SKY = GAIA / "sky/bright_half.parquet"
HALVES = {"development": False, "held out": True} if "--held-out" in sys.argv else {"development": False}
METHOD = "kmeans" if "--kmeans" in sys.argv else "likelihood"
DETAILS = "--details" in sys.argv
PROBABILITIES = ("memberprob", "probs_final", "pmemb", "mem_fixed_complete", "prob")
GLOBULARS = {"NGC288", "NGC362", "NGC4372", "NGC4590", "NGC6362", "m30", "terzan_5", "m54", "m68", "ngc_6522"}
GLOBULARS |= {"ngc_2419", "terzan_7", "terzan_8", "pal_5", "ngc_6397"}


@dataclass
class Run:
    name: str
    held_out: bool
    stars: int
    seconds: float
    objects: pd.DataFrame
    members: pd.DataFrame
    matches: pd.DataFrame

    def new(self, kind):
        return self.objects[(self.objects["known_name"] == "") & (self.objects["kind"] == kind)]


@cache
def catalogues():
    read = [Columns.read(path) for path in CATALOGUES]
    return [(columns.table, sphere.direction(*columns.position())) for columns in read]


def astrometry(columns):
    names = "parallax", "parallax_error", "pmra", "pmra_error", "pmdec", "pmdec_error"
    stars = pd.DataFrame({name: columns.numbers(name) for name in names})
    stars["ra"], stars["dec"] = columns.position()
    if "source_id" in columns.table.colnames:
        stars["source_id"] = np.array(columns.table["source_id"])
    return stars


def search(path, **options):
    """The search's own time leaves out reading and naming."""
    columns = Columns.read(path)
    stars = astrometry(columns)
    places = sphere.direction(*stars[["ra", "dec"]].dropna().to_numpy().T)
    centre = sphere.mean_direction(places)
    reach = sphere.separation(places, centre).max() + 10
    known = [table[sphere.separation(where, centre) < reach] for table, where in catalogues()]
    found = starkin.search(columns.table, method=METHOD, known=[one for one in known if len(one)], workers=1, **options)
    objects = found.objects.to_pandas()
    held_out = bool(is_held_out(*sphere.ra_dec(centre)))
    seconds = found.record.seconds["search"]
    name = path.name.removesuffix(".parquet") if path.suffix == ".parquet" else path.name.split(".")[0]
    return Run(name, held_out, len(stars), seconds, objects, members_of(found, stars), found.matches.to_pandas())


def search_all(paths):
    with get_context("fork").Pool() as pool:
        return pool.map(search, list(paths), chunksize=1)


def search_folder(name):
    """Each half's name and its runs."""
    paths = sorted((GAIA / name).glob("*.parquet"))
    if len(HALVES) == 1:
        places = (sphere.direction(*pd.read_parquet(path, columns=["ra", "dec"]).to_numpy().T) for path in paths)
        paths = [path for path, own in zip(paths, places) if not is_held_out(*sphere.ra_dec(own.mean(axis=0)))]
    runs = search_all(paths)
    return [(half, [run for run in runs if run.held_out == held_out]) for half, held_out in HALVES.items()]


def show(name, objects):
    for row in objects.itertuples() if DETAILS else ():
        print(
            f"    {name:16} #{row.object_id:<3} {row.known_name or 'NEW':14} {row.kind:8} "
            f"{row.ra:7.2f} {row.dec:+6.2f} "
            f"pm {row.pmra:6.2f} {row.pmdec:6.2f} plx {row.parallax:5.2f} r {row.radius_deg:5.3f} n {row.n_members:5} "
            f"evidence {row.astrometric_evidence:.0f} + {row.photometric_evidence:.0f}, parent {row.parent_id}"
        )


def report_lists(runs):
    """What holds for any set of runs: uncatalogued objects, impossible members, probabilities, and time."""
    listed = sum(len(run.objects) for run in runs)
    new = ", ".join(f"{sum(len(run.new(kind)) for run in runs)} {kind}" for kind in ("compact", "extended", "stream"))
    within = sum(run.new("compact")["parent_id"].notna().sum() for run in runs)
    verdict("  Objects", f"{listed}; uncatalogued {new}; {within} of the compact ones have a parent")
    impossible = sum(count_impossible(run.objects, run.members) for run in runs)
    members = sum((run.members["probability"] >= MEMBER).sum() for run in runs)
    most = max((run.members.groupby("row")["probability"].sum().max() for run in runs if len(run.members)), default=0)
    verdict("  Impossible members", f"{impossible} of {members:,}; a star's probabilities add up to {most:.4f} at most")
    verdict("  Search time", f"{1e6 * sum(run.seconds for run in runs) / sum(run.stars for run in runs):.1f} µs a star")
    for run in runs:
        show(run.name, run.objects[run.objects["known_name"] == ""])


def report_cores(what, scores):
    rich = scores[scores["stars"] >= 20]
    verdict(
        what,
        f"{scores['recovered'].sum()} of {len(scores)} recovered, {rich['recovered'].sum()} of the {len(rich)} with 20 "
        f"stars or more; {scores['shredded'].sum()} of {scores['alone'].sum()} shredded",
    )
    if DETAILS:
        print(scores[~scores["recovered"] | scores["shredded"]].to_string(index=False))


def half_sky_cores():
    cores = pd.read_csv(GAIA / "sky/bright_half_cores.csv")
    places = cores.merge(pd.read_parquet(HALF_SKY)).groupby("cluster")[["ra", "dec", "parallax"]].median()
    places["held_out"] = is_held_out(places["ra"].to_numpy(), places["dec"].to_numpy())
    return cores, places


def half_sky():
    cores, places = half_sky_cores()
    run = search(HALF_SKY)
    scores = score_cores(cores, run.members)
    for half, held_out in HALVES.items():
        report_cores(f"Bright half-sky, {half}", scores[places["held_out"][scores["cluster"]].to_numpy() == held_out])
    report_lists([run])


def plane():
    cores = pd.read_csv(GAIA / "plane_dr3_cores.csv.gz")
    for half, runs in search_folder("plane_dr3"):
        scores = [score_cores(cores[cores["field"] == run.name], run.members).assign(field=run.name) for run in runs]
        report_cores(f"{len(runs)} DR3 cones in the plane, {half}", pd.concat(one for one in scores if len(one)))
        report_lists(runs)


def pieces(run, main):
    """Other uncatalogued objects that lie in the main one and move like it."""
    objects = run.objects
    apart = sphere.separation(
        sphere.direction(objects["ra"].to_numpy(), objects["dec"].to_numpy()), sphere.direction(main.ra, main.dec)
    )
    motion = np.hypot(objects["pmra"] - main.pmra, objects["pmdec"] - main.pmdec)
    alike = (apart < 2 * main.radius_deg) & (motion < 0.5 + 0.2 * np.nan_to_num(abs(main.parallax)))
    return int((alike & (objects["known_name"] == "") & (objects["object_id"] != main.object_id)).sum())


def named(run, name):
    """The identifier of the object that a catalogue's entry matched, if one did."""
    return run.matches["object_id"][run.matches["matched"] & (run.matches["name"] == name)]


def globular_faults(runs):
    """The globulars that are missed, and those that are split."""
    runs = [run for run in runs if run.name in GLOBULARS]
    known = {run.name: run.objects[run.objects["known_name"] != ""] for run in runs}
    missed = [run.name for run in runs if not len(known[run.name])]
    return missed, [run.name for run in runs if run.name not in missed and pieces(run, known[run.name].iloc[0])]


def report_globulars(runs):
    missed, split = globular_faults(runs)
    count = sum(run.name in GLOBULARS for run in runs)
    verdict("  Globulars", f"{count}; missed {missed or 'none'}, split {split or 'none'}")


def published(path):
    """Which rows of a field are published members, and which are bright enough for the list to have had them."""
    field = Columns.read(path)
    lists = list((GAIA / "members").glob(path.name.split(".")[0] + "_*20*"))
    source = Columns.read(lists[0]) if lists else field
    if not source.find(*PROBABILITIES):
        return None
    # A list that holds members alone has already applied its own cut.
    probability = source.numbers(*PROBABILITIES)
    listed = probability >= (MEMBER if np.nanmin(probability) < 0.05 else 0)
    places = np.nan_to_num(sphere.direction(*field.position()))
    apart, at = KDTree(places).query(sphere.direction(*source.position())[listed])
    member = np.isin(np.arange(len(field)), at[np.degrees(apart) < 1 / 3600])
    return member, ~(field.numbers("mag") > np.nanmax(source.numbers("mag")[listed]))


def agreement(run, object_id, path):
    if not (truth := published(path)):
        return np.nan
    member, comparable = truth
    rows = run.members["row"][(run.members["object_id"] == object_id) & (run.members["probability"] >= MEMBER)]
    return f1_score(np.isin(np.arange(len(member)), rows)[comparable], member[comparable])


def deep():
    for folder in "deep", "plane_dr2":
        for half, runs in search_folder(folder):
            missed = [run.name for run in runs if (run.objects["known_name"] == "").all()]
            verdict(f"{len(runs)} cones of {folder}, {half}", f"no catalogued cluster in {missed or 'none'}")
            report_globulars(runs)
            report_lists(runs)


def blank():
    others = search_all([*BLANK, DUSTY, GAIA / "archive/dr3_cone_ra45_dec0.parquet"])
    for half, runs in [*search_folder("blank"), ("with the first fields", others)]:
        chances = [f"{chance:.2g}" for run in runs for chance in run.objects["expected_false"]]
        verdict(f"{len(runs)} blank cones, {half}", f"{len(chances)} objects, with expected_false {chances}")
        for run in runs:
            show(run.name, run.objects)


def targets():
    """These fields were all used in development."""
    known = pd.read_csv(GAIA / "known.csv").query("main")
    paths = [FIELDS / name for name in (*known["file"], "m30.txt", "terzan_5.txt")]
    runs = search_all(paths)
    missed, split, scores = [], [], []
    for name, path, run in zip(known["name"], paths, runs):
        ids = named(run, name)
        if not len(ids):
            missed.append(name)
            continue
        main = run.objects.iloc[ids.iloc[0]]
        split += [name] * bool(pieces(run, main))
        scores.append(agreement(run, main.object_id, path))
        show(f"{name[:10]} {scores[-1]:.2f}", run.objects[run.objects["object_id"] == main.object_id])
    verdict("Main targets", f"{len(known) - len(missed)} of {len(known)}; missed {missed}, split {split or 'none'}")
    verdict("  Median F1", f"{np.nanmedian(scores):.2f} over {np.isfinite(scores).sum()} published lists")
    report_globulars(runs)
    report_lists(runs)


def lists():
    """Published member lists, each searched alone. Both sets were seen in development."""
    almeida = pd.read_parquet(GAIA / "members/almeida2023_sixty.parquet").groupby("cluster")
    dias = [(path.stem, pd.read_parquet(path).query("prob > 0.5")) for path in sorted((GAIA / "plane_dr2").glob("*"))]
    for source, tables in ("Almeida et al. 2023", almeida), ("Dias et al. 2021", dias):
        missed = [name for name, table in tables if not _is_one_object(table)]
        verdict(f"Lists of {source}", f"{len(tables) - len(missed)} of {len(tables)} are one object; not {missed}")


def _is_one_object(table):
    """With 80% of the stars."""
    try:
        counts = starkin.search(table).objects["n_members"]
    except starkin.InputError:  # a short list that was not recognised
        return False
    return len(counts) == 1 and counts[0] >= 0.8 * len(table)


def _members_in_cone(job):
    (ra, dec), radius = job
    stars = pd.read_parquet(HALF_SKY)
    if radius:
        places = sphere.direction(stars["ra"].to_numpy(), stars["dec"].to_numpy())
        stars = stars[sphere.separation(places, sphere.direction(ra, dec)) < radius].reset_index(drop=True)
    found = starkin.search(stars, workers=1)
    members = members_of(found, stars)
    members["significance"] = np.array(found.objects["significance"])[members["object_id"]]
    return members[members["probability"] >= MEMBER]


def widths():
    """Each cluster above 5 sigma in a small cone of the half-sky, in wider cones and in the whole."""
    cores, places = half_sky_cores()
    places = places[places["held_out"].isin(HALVES.values())]
    small = np.maximum(3, np.degrees(25e-3 * places["parallax"])).clip(upper=20)  # 25 pc, and 3° at least
    jobs = [((row.ra, row.dec), times * small[row.Index]) for row in places.itertuples() for times in (1, 2.7, 6)]
    with get_context("fork").Pool() as pool:
        whole, *runs = pool.map(_members_in_cone, [((0, 0), 0), *jobs], chunksize=1)
    rows = []
    for at, name in enumerate(places.index):
        first, *wider = [*runs[3 * at : 3 * at + 3], whole]
        (best,) = score_cores(cores[cores["cluster"] == name], first).itertuples()
        own = first[first["object_id"] == best.object_id]
        if best.recovered and own["significance"].iloc[0] > 5:
            shares = [one["object_id"][one["source_id"].isin(own["source_id"])].value_counts().max() for one in wider]
            rows.append((name, places["held_out"][name], *np.nan_to_num(shares) / len(own)))
    kept = pd.DataFrame(rows, columns=["cluster", "held_out", "2.7 times as wide", "6 times as wide", "the half-sky"])
    for half, held_out in HALVES.items():
        own = kept[kept["held_out"] == held_out]
        for column in kept.columns[2:]:
            lost = own["cluster"][own[column] < 0.5].tolist()
            verdict(
                f"{len(own)} clusters above 5 sigma, {half}, in {column}",
                f"lost {lost or 'none'}; one object has a median {own[column].median():.2f} of the members",
            )


if __name__ == "__main__":
    start = time.perf_counter()
    starkin.search(BLANK[0], method=METHOD)  # so that the workers inherit compiled kernels
    run_sections(half_sky=half_sky, plane=plane, deep=deep, blank=blank, targets=targets, lists=lists, widths=widths)
    print(f"\n{time.perf_counter() - start:.0f} s in all")
