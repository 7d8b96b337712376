"""Streams: GD-1 in real data, planted streams in a simulated halo, a simulated Sagittarius, and the cost."""

import sys
from collections import Counter

import numpy as np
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
UNSEEN_SEED = 2718  # 41, 42 and 1709 were used in development
POLE = (192.86, 27.13)


def streams(found):
    return found.objects[found.objects["kind"] == "stream"]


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
            published = np.load(DATA / "gaia/members/gd1_pricewhelan2018.npy")
            true = KDTree(sphere.direction(*published[:, :2].T)).query(np.asarray(directions(table)))[0] < np.radians(
                1 / 3600
            )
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
    published = np.load(DATA / "gaia/members/gd1_pricewhelan2018.npy")
    is_published = KDTree(sphere.direction(*published[:, :2].T)).query(np.asarray(directions(table)))[0] < 5e-6
    rows = np.flatnonzero(is_published & (np.abs(table["phi1"] + 33) < 4) & (table["phi2"] > 0.75))
    found = starkin.search(table[[column for column in table.colnames if "phi" not in column]])
    members = found.members["row"][found.members["probability"] >= 0.5]
    verdict("Members in GD-1's spur", f"{np.isin(rows, members).sum()} of {len(rows)}")
    near = table["phi1"][
        members[np.argsort(np.abs(found.members["along_deg"][found.members["probability"] >= 0.5]))[:5]]
    ]
    verdict(f"Its gaps, along a track that starts at phi1 = {np.median(near):.0f}", f"\n{found.gaps}")
    verdict("Its distance", f"{found.objects['distance_pc'][0]:.0f} +- {found.objects['distance_error_pc'][0]:.0f} pc")


def overlaid(names=None):
    """Real streams' members over a simulated halo. The script that lays them there is beside the data."""
    sys.path.append(str(DATA.parent))
    from overlay_streams import STREAMS, overlay

    found_counts = Counter()
    for name in names or STREAMS:
        stars = overlay(name)
        for how, table in ("with", stars), ("without", stars[stars["true_group"] != 1]):
            seconds, found = timed(lambda table=table: starkin.search(table, physics=False))
            members = found.members[found.members["probability"] >= 0.5]
            results = []
            for row in found.objects:
                own = members["true_group"][members["object_id"] == row["object_id"]]
                completeness, purity = (own == 0).sum() / (table["true_group"] == 0).sum(), np.mean(own == 0)
                if np.mean(own == 1) < 0.5:
                    size = f"{row['length_deg']:.0f} by {row['width_deg']:.1f} deg"
                    results.append(f"{row['kind']} {size}, {completeness:.2f} at a purity of {purity:.2f}")
                found_counts[how] += row["kind"] == "stream" and completeness >= 0.3 and purity >= 0.5
            print(f"  {name}, {how} its globular ({seconds:.0f} s): {'; '.join(results) or 'nothing'}", flush=True)
    verdict("Found with their globulars", found_counts["with"], "6", found_counts["with"] >= 6)
    verdict("Found without them", found_counts["without"])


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
    run_sections(gd1=gd1, spur=spur, overlaid=overlaid, halo=halo, sagittarius=sagittarius)
