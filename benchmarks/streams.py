"""Streams: GD-1 in real data, planted streams in a simulated halo, a simulated Sagittarius, and the cost."""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from astropy.table import vstack
from common import BLANK, DATA, FIELDS, run_sections, timed, verdict
from scipy.spatial import KDTree

import starkin
from starkin.astrometry.sky.index import directions
from starkin.core import sphere
from starkin.io.read import read_table
from starkin.mocks import planted
from starkin.mocks.sky import as_table, light_up

SEED = 41
UNSEEN_SEED = 3141  # 41, 42, 1709 and 2718 were used in development
POLE = (192.86, 27.13)
WEAK_MEMBERS = 200


def streams(found):
    return found.objects[found.objects["kind"] == "stream"]


def are_published(table):
    """As members of GD-1, by Price-Whelan & Bonaca (2018)."""
    published = np.load(DATA / "gaia/members/gd1_pricewhelan2018.npy")
    apart = KDTree(sphere.direction(*published[:, :2].T)).query(np.asarray(directions(table)))[0]
    return apart < np.radians(1 / 3600)


def gd1():
    for name, least in ("gd1.csv.gz", 35), ("gd1_strip.csv.gz", 5):
        table = read_table(FIELDS / name)
        table = table[[column for column in table.colnames if "phi" not in column]]
        found = starkin.search(table, known=DATA / "gaia/catalogues/galstreams")
        listed = [f"{row['known_name'] or 'new'} {row['kind']} {row['length_deg']:.0f} deg" for row in found.objects]
        best = streams(found)[:1]
        verdict(
            name,
            ", ".join(listed),
            f"one stream of {least} deg",
            len(streams(found)) == 1 and best["length_deg"][0] >= least,
        )
        if "mag" in table.colnames and len(best):
            true = are_published(table)
            has = np.abs(table["mag"] + table["color"]) < 100
            rows = found.members["row"][
                (found.members["object_id"] == best["object_id"][0]) & has[found.members["row"]]
            ]
            half = np.searchsorted(np.cumsum(true[rows]), (true & has).sum() / 2)
            purity = true[rows][: half + 1].mean() if half < len(rows) else 0
            verdict("GD-1: purity at 50% completeness", f"{purity:.2f}", "0.75", purity >= 0.75)


def spur():
    """GD-1's published members that lie in its spur (Price-Whelan & Bonaca 2018)."""
    table = read_table(FIELDS / "gd1.csv.gz")
    rows = np.flatnonzero(are_published(table) & (np.abs(table["phi1"] + 33) < 4) & (table["phi2"] > 0.75))
    found = starkin.search(table[[column for column in table.colnames if "phi" not in column]])
    members = found.members["row"][found.members["probability"] >= 0.5]
    verdict("Members in GD-1's spur", f"{np.isin(rows, members).sum()} of {len(rows)}")
    near = table["phi1"][
        members[np.argsort(np.abs(found.members["along_deg"][found.members["probability"] >= 0.5]))[:5]]
    ]
    verdict(f"Its gaps, along a track that starts at phi1 = {np.median(near):.0f}", f"\n{found.gaps}")
    verdict("Its distance", f"{found.objects['distance_pc'][0]:.0f} +- {found.objects['distance_error_pc'][0]:.0f} pc")


def gap():
    """GD-1 with 70% of its members taken out of 4 degrees, and with every star taken out of them."""
    table = read_table(FIELDS / "gd1.csv.gz")
    in_stretch = np.abs(table["phi1"] + 47) < 2
    stars = table[[column for column in table.colnames if "phi" not in column]]
    members = starkin.search(stars).members
    probability = np.bincount(members["row"], members["probability"], len(stars))
    is_thinned = in_stretch & (np.random.default_rng(SEED).random(len(stars)) < 0.7 * probability)
    for what, removed in ("members", is_thinned), ("all stars", in_stretch):
        verdict(f"Gaps once {what} are taken out", f"\n{starkin.search(stars[~removed]).gaps}")


def overlay_script():
    """The script that lays real streams' members over a simulated halo is beside the data."""
    sys.path.append(str(DATA.parent))
    import overlay_streams

    return overlay_streams


def globulars():
    table = pd.read_csv(DATA / "gaia/catalogues/lvdb_gc_harris.csv")
    return table.set_index(table["name"].str.replace("Palomar", "Pal"))


def is_stream_found(name, table, what):
    """Prints what comes out, with the track's distance and gaps."""
    found = starkin.search(table, physics=False)
    members = found.members[found.members["probability"] >= 0.5]
    globular = globulars().loc[name]
    results, is_found = [], False
    for row in found.objects:
        own = members["true_group"][members["object_id"] == row["object_id"]]
        completeness = (own == 0).sum() / (table["true_group"] == 0).sum()
        purity = np.mean(own == 0)
        if np.mean(own == 1) >= 0.5:
            continue
        size = f"{row['length_deg']:.0f} by {row['width_deg']:.1f} deg"
        results.append(f"{row['kind']} {size}, {completeness:.2f} at a purity of {purity:.2f}")
        if row["kind"] == "stream" and completeness >= 0.3 and purity >= 0.5:
            is_found = True
            track = found.tracks[found.tracks["object_id"] == row["object_id"]]
            nearest = track[np.argmax(directions(track) @ sphere.direction(globular["ra"], globular["dec"]))]
            kpc = f"{nearest['distance_pc'] / 1000:.1f} +- {nearest['distance_error_pc'] / 1000:.1f}"
            gaps = (found.gaps["object_id"] == row["object_id"]).sum()
            results[-1] += f", at {kpc} kpc (the globular, {globular['distance']:.1f}), with {gaps} gaps"
    print(f"  {name}, {what}: {'; '.join(results) or 'nothing'}", flush=True)
    return is_found


def overlaid():
    script, counts = overlay_script(), Counter()
    for name in script.STREAMS:
        stars = script.overlay(name)
        counts["with"] += is_stream_found(name, stars, "with its globular")
        counts["without"] += is_stream_found(name, stars[stars["true_group"] != 1], "without it")
    verdict("Found with their globulars", counts["with"], "6", counts["with"] >= 6)
    verdict("Found without them", counts["without"])


def other_streams():
    """The same list's other streams: those as rich and as high as the poorest and lowest of the twelve; and the rest
    that lie over 25 degrees from the plane.
    """
    members = pd.read_parquet(DATA / "gaia/members/starstream_dr3.parquet").query("probability > 0.5")
    sizes = members["stream"].str.replace("_", " ").value_counts()
    table = globulars().join(sizes, how="inner")
    height = np.abs(sphere.direction(table["ra"].to_numpy(), table["dec"].to_numpy()) @ sphere.GALACTIC[2])
    is_used = table.index.isin(overlay_script().STREAMS)
    is_like = (table["count"] >= table["count"][is_used].min()) & (height >= height[is_used].min())
    return table.index[is_like & ~is_used], table.index[~is_like & (height > np.sin(np.radians(25)))]


def count_found(what, names):
    found = [is_stream_found(name, overlay_script().overlay(name), "with its globular") for name in names]
    verdict(what, f"{sum(found)} of {len(found)}")


def others():
    count_found("Other streams like the twelve", other_streams()[0])


def harder():
    count_found("Poorer or lower streams", other_streams()[1])


def halo(stars=10_000_000, seed=UNSEEN_SEED):
    sky = starkin.simulate("sky", stars=stars, centre=POLE, clusters=0, streams=stars // 500_000, seed=seed)
    seconds, found = timed(lambda: starkin.search(sky))
    finds, sizes = starkin.score(found, truth=sky).finds, np.bincount(sky["true_group"] + 1)[1:]
    finds["kind"], finds["length"] = found.objects["kind", "length_deg"][finds["id"]].itercols()
    whole = 0
    for index in np.argsort(sizes):
        own = finds[(finds["cluster"] == str(index)) & (finds["homogeneity"] > 0.3)]
        whole += len(own) == 1 and own["kind"][0] == "stream"
        print(
            f"  {sizes[index]:5} stars:",
            "; ".join(
                f"{r['kind']} {r['length']:.0f} deg, purity {r['homogeneity']:.2f}, "
                f"completeness {r['completeness']:.2f}"
                for r in own
            ),
        )
    others = len(found.objects) - (finds["homogeneity"] > 0.3).sum()
    verdict(
        "Planted streams that come out as one object",
        f"{whole} of {len(sizes)}, and {others} other objects",
        "18",
        whole >= 0.9 * len(sizes),
    )
    members = found.members[found.members["probability"] >= 0.5]
    are_weak = found.objects["n_members"][members["object_id"]] < WEAK_MEMBERS
    for what, own in ("weak", members[are_weak]), ("other", members[~are_weak]):
        figure = f"{own['probability'].mean():.2f} and {np.mean(own['true_group'] >= 0):.2f}, of {len(own)} members"
        verdict(f"Mean probability and true share in the {what} streams", figure)
    ratio = seconds / timed(lambda: starkin.search(sky, streams=False))[0]
    verdict("Time with streams over time without", f"{ratio:.2f} ({seconds:.0f} s)", "2", ratio <= 2)
    blanks = [sky[sky["true_group"] < 0], *BLANK, FIELDS / "tiles_m72"]
    counts = [len(streams(starkin.search(blank))) for blank in blanks]
    verdict("Streams in that sky without them, the blank cones and the tiles", counts, "1 in all", sum(counts) <= 1)


def sagittarius(seed=SEED):
    """The debris of a galaxy with a dispersion of 12 km/s at 25 kpc, in a band of sky along it."""
    rng, centre = np.random.default_rng(seed), sphere.direction(*POLE)
    debris = planted.stream(centre, 25, planted.stream_velocity(centre, 25, rng), 40_000, rng, length_deg=100, km_s=12)
    sky = starkin.simulate("sky", centre=POLE, radius=55, stars=12_000_000, clusters=0, seed=seed)
    debris = light_up(debris[sphere.separation(directions(debris), centre) < 55], True, rng)
    sky = vstack([sky, as_table(debris, np.zeros(len(debris), int), len(sky))])
    found = starkin.search(sky)
    finds = starkin.score(found, truth=sky).finds
    own = finds[finds["homogeneity"] > 0.3]
    members = found.members[(found.members["object_id"] == own["id"][0]) & (found.members["probability"] > 0.5)]
    places = np.asarray(directions(members))[:: len(members) // 2000 + 1]
    span = np.degrees(np.arccos((places @ places.T).min()))
    figure = (
        f"{len(own)} objects; the first {found.objects['kind'][own['id'][0]]}, {span:.0f} "
        f"deg long, with {own['completeness'][0]:.2f} of its stars"
    )
    verdict("A simulated Sagittarius", figure, "one", len(own) == 1)
    return found


if __name__ == "__main__":
    run_sections(
        gd1=gd1, spur=spur, gap=gap, overlaid=overlaid, others=others, harder=harder, halo=halo, sagittarius=sagittarius
    )
