"""The real sky within 200 pc: moving groups, and the tails of the Hyades."""

import tempfile

import numpy as np
import pandas as pd
from common import DATA, command, run_sections, timed, verdict
from scoring import MEMBER

import starkin
from starkin.core import sphere

SKY = DATA / "gaia/sky"
TARGETS = ("BPMG", "ABDMG", "THA", "TAU", "COL", "OCT")
AGREEING_KM_S = 3.0
# In Myr, as Gagné et al. (2018) compiled them. Taurus is under 2 Myr old, but has older stars around it.
AGES = {"BPMG": 24, "ABDMG": 149, "THA": 45, "COL": 42, "OCT": 35, "UCL": 16, "LCC": 15, "USCO": 10, "CARN": 200}
AGES |= {"PL8": 60, "PLE": 112, "HYA": 750, "CBER": 562, "IC2391": 50}


def nearby():
    return pd.read_parquet(SKY / "nearby.parquet")


def space_velocities(stars):
    """Galactic positions in pc, the stars' axes, and their velocities in km/s."""
    axes = sphere.galactic_axes(stars["ra"].to_numpy(), stars["dec"].to_numpy())
    distances = 1000 / stars["parallax"].to_numpy()[:, None]
    local = np.column_stack([sphere.KM_S_PC * distances * stars[["pmra", "pmdec"]], stars["radial_velocity"]])
    return axes[:, 2] * distances, axes, np.vecmat(local, axes)


def best_f1(groups):
    """For each association, its best F1 with any of these sets of identifiers, and that set's size."""
    truth = pd.read_csv(SKY / "nearby_associations.csv").groupby("cluster")["source_id"].agg(set)
    scores = {
        name: max((2 * len(own & group) / (len(own) + len(group)), len(group), len(own & group)) for group in groups)
        for name, own in truth.items()
    }
    return pd.DataFrame(scores, index=["f1", "members", "shared"]).T.assign(truth=truth.map(len))


def groups_of(found):
    members = found.members["object_id", "source_id", "probability"].to_pandas()
    return members[members["probability"] >= MEMBER].groupby("object_id")["source_id"].agg(set).tolist()


def hdbscan(stars):
    """The peer, at the best of a few settings for the six targets: pc for each km/s, and the least size."""
    import fast_hdbscan

    stars = stars.dropna(subset="radial_velocity")
    positions, _, velocities = space_velocities(stars)
    results = []
    for scale, size in (6, 10), (12, 10), (12, 15), (20, 10):
        points = np.column_stack([positions / scale, velocities])
        labels = fast_hdbscan.HDBSCAN(min_cluster_size=size, cluster_selection_method="leaf").fit_predict(points)
        results.append((best_f1(stars["source_id"].groupby(labels).agg(set).drop(-1))["f1"], labels.max() + 1))
    return max(results, key=lambda result: result[0][list(TARGETS)].mean())


def groups():
    stars = nearby()
    found = starkin.search(stars)
    scores = best_f1(groups_of(found))
    scores["hdbscan"], peer_groups = hdbscan(stars)
    print(scores.round(2).to_string())
    own = scores.loc[list(TARGETS)]
    verdict("Targets at F1 0.5", (own["f1"] >= 0.5).sum(), "5", (own["f1"] >= 0.5).sum() >= 5)
    for what, rows in ("the targets", own), ("the other associations", scores.drop(list(TARGETS))):
        figure = f"{rows['f1'].mean():.2f}; HDBSCAN, {rows['hdbscan'].mean():.2f}"
        verdict(f"Mean F1 of {what}", figure, "ahead", rows["f1"].mean() > rows["hdbscan"].mean())
    verdict("Objects", f"{len(found.objects)}; HDBSCAN, {peer_groups}")


def stability():
    """The same sample, less one star in 500 at random."""
    stars, rows = nearby(), []
    for seed in range(10):
        kept = stars[np.random.default_rng(seed).random(len(stars)) > 0.002]
        rows.append(best_f1(groups_of(starkin.search(kept, physics=False)))["f1"])
    scores = pd.DataFrame(rows)
    targets = scores[list(TARGETS)]
    print(targets.agg(["min", "mean", "max"]).round(2).to_string())
    verdict("Targets at F1 0.5, in each", (targets >= 0.5).sum(axis=1).tolist())
    others = scores.drop(columns=list(TARGETS))
    verdict("Mean F1", f"{targets.mean(axis=None):.2f}; the others, {others.mean(axis=None):.2f}")


def ages():
    """Of the object that holds most of each association."""
    found = starkin.search(nearby())
    members = found.members["object_id", "source_id", "probability"].to_pandas().query("probability >= @MEMBER")
    held = pd.read_csv(SKY / "nearby_associations.csv").merge(members).groupby("cluster")["object_id"]
    holders = held.agg(lambda ids: ids.mode()[0]).reindex(AGES).dropna().astype(int)
    table = found.objects["nature", "log_age", "log_age_error"].to_pandas().iloc[holders].set_index(holders.index)
    table["offset"] = table["log_age"] - np.log10(pd.Series(AGES) * 1e6)
    print(table.round(2).to_string())
    for nature, rows in table.dropna().groupby("nature"):
        within = (rows["offset"].abs() < 2 * rows["log_age_error"]).sum()
        verdict(f"Log age, {nature}", f"{rows['offset'].median():+.2f}; {within} of {len(rows)} within two errors")


def dealt_out(stars, seed, blur_km_s=4.0):
    """The same stars, each with another's velocity in space."""
    rng = np.random.default_rng(seed)
    positions, axes, velocities = space_velocities(stars)
    known = velocities[np.isfinite(velocities[:, 0])]
    velocities = np.resize(rng.permutation(known), velocities.shape) + rng.normal(0, blur_km_s, velocities.shape)
    east, north, outwards = np.matvec(axes, velocities).T
    per_mas = sphere.KM_S_PC * np.linalg.norm(positions, axis=1)
    radial = np.where(stars["radial_velocity"].notna(), outwards, np.nan)
    return stars.assign(pmra=east / per_mas, pmdec=north / per_mas, radial_velocity=radial)


def chance():
    counts = [len(starkin.search(dealt_out(nearby(), seed), physics=False).objects) for seed in range(10)]
    verdict("Objects once velocities are dealt out again", counts, "1 at most", max(counts) <= 1)


def hyades_list(found, truth):
    members = found.members["object_id", "source_id"].to_pandas()
    hyades = members["object_id"][members["source_id"].isin(truth["source_id"])].mode()[0]
    return [table[table["object_id"] == hyades].to_pandas() for table in (found.members, found.comoving)]


def tails():
    stars, truth = nearby(), pd.read_csv(SKY / "nearby_hyades.csv")
    in_tails = truth["source_id"][truth["part"] != "cluster"]
    for what, table in ("With", stars), ("Without", stars.drop(columns="radial_velocity")):
        found = starkin.search(table)
        listed = pd.concat(hyades_list(found, truth))
        share = in_tails.isin(listed["source_id"]).mean()
        figure = f"{share:.2f} of the Hyades' tails, in a list of {len(listed)}"
        verdict(f"{what} radial velocities", figure, "0.7, in under 300", share >= 0.7 and len(listed) < 300)

    members, comoving = (table.to_pandas() for table in (found.members, found.comoving))
    hyades = listed["object_id"].iloc[0]
    measured = stars.set_index("source_id")["radial_velocity"]
    members, comoving = (
        rows.assign(offset=rows["source_id"].map(measured) - rows["predicted_radial_velocity"]).dropna(subset="offset")
        for rows in (members.query("probability > 0.9"), comoving.query("tail_probability > 0"))
    )
    # Perspective gives a further cluster's own radial velocity poorly, so its members' median offset is taken out.
    common = members.groupby("object_id")["offset"].median()
    common[hyades] = 0
    for rows in members, comoving:
        rows["offset"] = (rows["offset"] - rows["object_id"].map(common)).abs()
    # A star of the tails agrees as often as its cluster's sure members do, and a stranger as often as one lies in as
    # wide a range of velocity beside that.
    if_member = comoving["object_id"].map((members["offset"] < AGREEING_KM_S).groupby(members["object_id"]).mean())
    probability = comoving["probability"]
    beside = comoving["offset"].between(2 * AGREEING_KM_S, 4 * AGREEING_KM_S).mean() / 2
    claimed = probability * if_member + (1 - probability) * beside
    for what, own in (
        ("the Hyades", comoving["object_id"] == hyades),
        ("other clusters", comoving["object_id"] != hyades),
    ):
        for low, high in (0, 0.5), (0.5, 0.8), (0.8, 1):
            rows = own & probability.between(low, high) & claimed.notna()
            agreeing = (comoving["offset"][rows] < AGREEING_KM_S).sum()
            figure = f"{agreeing} of {rows.sum()}; claimed, {claimed[rows].sum():.1f}"
            verdict(f"Withheld velocities that agree in the tails of {what}, at p = {low} to {high}", figure)


def speed():
    starkin.search(nearby())
    seconds, found = timed(lambda: starkin.search(SKY / "nearby.parquet"), 2)
    verdict("The function", f"{seconds:.1f} s; {found.record.seconds}", "10", seconds < 10)
    with tempfile.TemporaryDirectory() as folder:
        seconds, _ = command("search", SKY / "nearby.parquet", "-o", f"{folder}/run")
    verdict("The command, with its report", f"{seconds:.1f} s", "10", seconds < 10)


if __name__ == "__main__":
    run_sections(groups=groups, stability=stability, ages=ages, chance=chance, tails=tails, speed=speed)
