"""The search on real fields: main targets, agreement with published members, and what no catalogue has."""

import numpy as np
from common import BLANK, CATALOGUES, DATA, DUSTY, FIELDS, run_sections, verdict
from scipy.spatial import KDTree

import starkin
from starkin.astrometry.sky import directions
from starkin.core import sphere
from starkin.io.columns import Columns
from starkin.io.read import read_table

KNOWN = read_table(DATA / "gaia/known.csv")
PROBABILITIES = ("memberprob", "probs_final", "pmemb", "mem_fixed_complete")


def published(path, field):
    """Which rows of the field are published members, and which are bright enough for the list to have had them."""
    lists = list((DATA / "gaia/members").glob(path.name.split(".")[0] + "_*20*"))
    source = Columns.read(lists[0]) if lists else field
    if not source.find(*PROBABILITIES):
        return None
    # A list that holds members alone has already applied its own cut.
    probability = source.numbers(*PROBABILITIES)
    listed = probability >= (0.5 if np.nanmin(probability) < 0.05 else 0)
    places = np.nan_to_num(sphere.direction(*field.position()))
    apart, at = KDTree(places).query(sphere.direction(*source.position())[listed])
    member = np.isin(np.arange(len(field)), at[np.degrees(apart) < 1 / 3600])
    return member, ~(field.numbers("mag") > np.nanmax(source.numbers("mag")[listed]))


def targets(method="likelihood"):
    hits, split, scores = 0, [], []
    for target in KNOWN[KNOWN["main"]]:
        path = FIELDS / target["file"]
        found = starkin.search(path, method=method, known=CATALOGUES)
        objects, names = found.objects, found.matches
        ids = names["object_id"][names["matched"] & (names["name"] == target["name"])]
        line = f"  {target['name']:13} "
        if len(ids):
            main = objects[ids[0]]
            apart = sphere.separation(directions(objects), sphere.direction(main["ra"], main["dec"]))
            motion = np.hypot(objects["pmra"] - main["pmra"], objects["pmdec"] - main["pmdec"])
            alike = (apart < 2 * main["radius_deg"]) & (motion < 0.5 + 0.2 * np.nan_to_num(abs(main["parallax"])))
            pieces = (alike & (objects["known_name"] == "") & (objects["object_id"] != ids[0])).sum()
            hits, split = hits + 1, split + [target["name"]] * bool(pieces)
            line += f"as {main['known_name']:13} {main['n_members']:6} members, {main['significance']:5.1f} sigma"
            if truth := published(path, field := Columns.read(path)):
                rows = found.members["row"][
                    (found.members["object_id"] == ids[0]) & (found.members["probability"] >= 0.5)
                ]
                ours, theirs = np.isin(np.arange(len(field)), rows)[truth[1]], truth[0][truth[1]]
                scores.append(2 * (ours & theirs).sum() / (ours.sum() + theirs.sum()))
                line += f", F1 {scores[-1]:.2f} ({ours.sum()} against {theirs.sum()})"
        print(line if len(ids) else line + "not found", flush=True)
        for row in objects[~np.isin(objects["object_id"], ids[:1])] if "vela" not in path.name else []:
            print(
                f"      also {row['known_name'] or 'NEW':12} {row['kind']} "
                f"at {row['ra']:.2f} {row['dec']:+.2f}, moving "
                f"{row['pmra']:.2f} {row['pmdec']:+.2f}, parallax "
                f"{row['parallax']:.2f}, radius {row['radius_deg']:.2f}, "
                f"{row['n_members']} members, evidence {row['astrometric_evidence']:.0f} "
                f"+ {row['photometric_evidence']:.0f}"
            )
    goals = method == "likelihood"
    verdict("Main targets found", f"{hits} of {KNOWN['main'].sum()}", "32" * goals, hits >= 32)
    verdict("Split in pieces", ", ".join(split) or "none", "none", not split)
    verdict("Median F1", f"{np.median(scores):.2f} over {len(scores)} lists", "0.8" * goals, np.median(scores) >= 0.8)
    blank = [*BLANK, DUSTY, DATA / "gaia/archive/dr3_cone_ra45_dec0.parquet"]
    counts = [len(starkin.search(path, method=method).objects) for path in blank]
    verdict("Objects in the four blank cones, the dusty one and the DR3 cone", counts, "1 in all", sum(counts) <= 1)


if __name__ == "__main__":
    run_sections(likelihood=targets, kmeans=lambda: targets("kmeans"))
