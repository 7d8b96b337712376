"""Tagging on real stars: the unity of open clusters, dispersed clusters with orbits, populations, and seeds."""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, run_sections, timed, verdict
from dispersal import development_table, globular_orbits, open_cluster_orbits, with_orbits
from scipy.spatial import KDTree
from sklearn.cluster import HDBSCAN, KMeans

import starkin
from starkin.api.survey import Survey
from starkin.chemistry.calibration import shipped
from starkin.chemistry.planting import are_detected, plant_in_survey
from starkin.chemistry.tagging import learn, tag_by_mixture
from starkin.io.columns import Columns
from starkin.io.read import read_table

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
from fit_siblings import calibrations

CHEMISTRY = DATA / "chemistry"
RECOVERED = 0.7  # purity and completeness
FIVE = ["fe_h", "mg_h", "si_h", "al_h", "o_h"]  # the elements of the table of development
SAME_DEX = 1e-3  # in all of them together, within which two rows are one star
FIELD_STARS = 10_000
UNSEEN_SEED = 18
GLOBULARS = {
    "M2": 7089, "M3": 5272, "M5": 5904, "M13": 6205, "M15": 7078, "M53": 5024, "M71": 6838, "M92": 6341, "M107": 6171,
    "N5466": 5466,
}  # fmt: skip


def unity():
    """Each cluster is judged with a calibration that left it out, and so is a random set of as many of the others."""
    giants = pd.read_csv(CHEMISTRY / "truth/occam_dr17_giants.csv")
    secure = giants[giants["secure"].astype(bool)]
    sizes = secure["cluster"].value_counts().loc[lambda sizes: sizes >= 10]
    large, rng = secure[secure["cluster"].isin(sizes.index)], np.random.default_rng(0)
    rows = []
    for name, size in sizes.items():
        shipped().update(calibrations(CHEMISTRY, without=name))
        sets = [large[large["cluster"] == name], *(large.sample(size, random_state=rng) for _ in range(5))]
        given = pd.concat([one[["apogee_id"]].assign(cluster=at) for at, one in enumerate(sets)])
        objects = starkin.siblings(giants.drop(columns="cluster"), of=given).objects
        evidence = np.array(objects["unity_evidence"])
        rows.append((name, objects["n_given"][0], objects["unity_chi2"][0], evidence[0], (evidence[1:] > 0).sum()))
    shipped.cache_clear()
    table = pd.DataFrame(rows, columns=["cluster", "stars", "chi2", "evidence", "mixed_as_one"])
    print(table.round(1).to_string())
    united = (table["evidence"] > 0).sum()
    verdict("Clusters that are chemically one", f"{united} of {len(table)}", "15", united >= 15)
    verdict("Random sets that are", f"{table['mixed_as_one'].sum()} of {5 * len(table)}")


def labels_of(result, size):
    members = result.members[result.members["probability"] >= 0.5]
    labels = np.full(size, -1)
    labels[members["row"]] = members["group_id"]
    return labels


def dispersed_matches(stars, **options):
    """Each cluster's size and whether it is recovered; the groups that are mostly not any one cluster's; the run."""
    result = starkin.tag(stars.drop(columns="cluster"), **options)
    counts = pd.crosstab(labels_of(result, len(stars)), stars["cluster"].to_numpy())
    sizes = counts.sum().drop("")
    counts = counts.drop(-1)
    totals, counts = counts.sum(axis=1), counts.drop(columns="")
    are_recovered = (counts.div(totals, axis=0) >= RECOVERED) & (counts / sizes >= RECOVERED)
    clusters = pd.DataFrame({"stars": sizes, "recovered": are_recovered.any()})
    return clusters, (counts.max(axis=1) < totals / 2).to_numpy(), result


def dispersed_score(stars, **options):
    """The number of clusters of ten stars or more that are recovered, that of false groups, and the run."""
    clusters, are_false, result = dispersed_matches(stars, **options)
    return int(clusters.query("stars >= 10")["recovered"].sum()), int(are_false.sum()), result


def blurred(stars, km_s, rng):
    per_km_s = stars["parallax"] / 4.74047
    noise = rng.normal(0, km_s, (3, len(stars)))
    return stars.assign(
        pmra=stars["pmra"] + noise[0] * per_km_s,
        pmdec=stars["pmdec"] + noise[1] * per_km_s,
        radial_velocity=stars["radial_velocity"] + noise[2],
    )


def shuffled(stars, names, rng):
    stars = stars.copy()
    stars[names] = stars[names].to_numpy()[rng.permutation(len(stars))]
    return stars


def dispersed():
    stars, rng = development_table(), np.random.default_rng(0)
    seconds, (recovered, false, result) = timed(lambda: dispersed_score(stars, kinematics=True))
    print(result, result.groups["orbit_spread_km_s"].round(1).tolist())
    figure = f"{recovered} of 17, with {false} false groups among {len(result.groups)}, in {seconds:.0f} s"
    verdict("Recovered with orbits", figure, "14, and 2 false at most", recovered >= 14 and false <= 2)
    elements = [name for name in stars if name.endswith("_h")]
    cases = {f"orbits blurred by {km_s} km/s": blurred(stars, km_s, rng) for km_s in (5, 10, 20)}
    cases["abundances shuffled"] = shuffled(stars, elements, rng)
    cases["orbits shuffled"] = shuffled(stars, [name for name in stars if name not in ("cluster", *elements)], rng)
    for what, table in cases.items():
        fewer, false, _ = dispersed_score(table, kinematics=True)
        verdict(f"With {what}", f"{fewer}, and {false} false", "fewer", fewer < recovered)
    fewer, false, result = dispersed_score(stars)
    verdict("By chemistry alone", f"{fewer}, and {false} false. {result.summary()}")


def are_in_development(stars):
    """That table has no identifiers, so a star is known by its abundances."""
    distances = KDTree(development_table()[FIVE]).query(stars[FIVE])[0]
    return distances < SAME_DEX


def new_fields(rng):
    """Three sets of DR17's giants, none of which is in the table of development or in any of OCCAM's clusters."""
    pool = pd.read_parquet(CHEMISTRY / "pool/apogee_dr17_giants.parquet").dropna(subset=FIVE)
    candidates = pd.read_csv(CHEMISTRY / "truth/occam_dr17_matched_stars.csv")["APOGEE_ID"]
    pool = pool[~are_in_development(pool) & ~pool["apogee_id"].isin(candidates)].assign(cluster="")
    pool = pool.sample(frac=1, random_state=rng)
    return [pool[at * FIELD_STARS : (at + 1) * FIELD_STARS] for at in range(3)]


def giants_left_out():
    """OCCAM's secure giants of DR17 that the table of development does not hold."""
    giants = pd.read_csv(CHEMISTRY / "truth/occam_dr17_giants.csv").query("secure")
    for name in FIVE[1:]:
        ratios = giants[name.replace("_h", "_fe")]
        giants[name] = giants["fe_h"] + ratios.where(ratios > -9)
    giants = giants.dropna(subset=FIVE)
    return giants[~are_in_development(giants)]


def earlier_release(release, name):
    """A whole pool in all its elements, with OCCAM's secure members named and its doubtful ones left out."""
    pool = pd.read_csv(CHEMISTRY / "pool" / name).rename(columns=str.lower)
    occam = pd.read_csv(CHEMISTRY / "truth/occam_15_elements.csv")
    occam = occam[occam["release"] == release].set_index("apogee_id")
    pool = pool[~pool["apogee_id"].isin(occam.index[~occam["secure"]])]
    return pool.assign(cluster=pool["apogee_id"].map(occam["cluster"]).fillna(""))


def unseen_tables():
    """Each one's description, its stars with new orbits, and the cluster to leave out of the calibration."""
    rng = np.random.default_rng(UNSEEN_SEED)
    known, fields, columns = open_cluster_orbits(), new_fields(rng), ["cluster", *FIVE]
    members = development_table().query("cluster != ''")
    for at, field in enumerate(fields, 1):
        both = pd.concat([members[columns], field[columns]])
        yield f"The same cluster stars in new field {at}", with_orbits(both, known, rng), None
    both = pd.concat([giants_left_out()[columns], fields[0][columns]])
    yield "OCCAM's other giants in new field 1", with_orbits(both, known, rng), None
    for release, name, largest in (
        ("dr12", "apogee_dr12_labels.csv", "NGC 6819"),
        ("dr13", "apogee_dr13_giants.csv", "NGC 2682"),
    ):
        stars = with_orbits(earlier_release(release, name), known, rng)
        yield f"{release.upper()}, with a calibration that left out {largest}", stars, largest
    # In the elements that differ least between a globular's generations.
    giants = read_table(CHEMISTRY / "truth/meszaros2015_globulars_mrt.txt").to_pandas()
    globulars = pd.DataFrame({"cluster": giants["Clust"], "fe_h": giants["[Fe/H]"]})
    for name in "Mg", "Si", "Ca":
        globulars[f"{name.lower()}_h"] = giants["[Fe/H]"] + giants[f"[{name}/Fe]"]
    both = pd.concat([globulars, fields[1][globulars.columns]])
    yield "Mészáros's globulars in new field 2", with_orbits(both, globular_orbits(GLOBULARS), rng), None


def unseen():
    """Dispersed clusters in other tables than the one of development. Do not tune anything to them."""
    for what, stars, without in unseen_tables():
        if without:
            shipped().update(calibrations(CHEMISTRY, without=without))
        clusters, are_false, result = dispersed_matches(stars, kinematics=True)
        shipped.cache_clear()
        large, small = clusters.query("stars >= 10"), clusters.query("5 <= stars < 10")
        kinds = np.array(result.groups["kind"])
        figure = (
            f"{large['recovered'].sum()} of {len(large)} with ten stars or more, "
            f"{small['recovered'].sum()} of {len(small)} with five to nine; "
            f"{len(kinds)} groups, {(kinds == 'population').sum()} of them populations; "
            f"false: {kinds[are_false].tolist()} of {np.array(result.groups['n_members'])[are_false].tolist()} stars"
        )
        verdict(what, figure)
        print("  Missed:", large.query("~recovered")["stars"].to_dict())
        print(" ", *(note for note in result.record.ledger.notes if note.startswith("The scatter")), flush=True)


def sagittarius():
    """DR16's stars of its core among 10,000 of DR17's disc giants, in the elements that both have."""
    core = pd.read_parquet(CHEMISTRY / "surveys/apogee_dr16_sagittarius.parquet").rename(columns=str.lower)
    core = core.sort_values("snr", ascending=False).drop_duplicates("apogee_id").query("fe_h > -9")
    table = core[["apogee_id", "fe_h", "fe_h_err"]].copy()
    for element in "mg o si s ca na al cr ni co".split():
        table[f"{element}_h"] = core["fe_h"] + core[f"{element}_fe"].where(core[f"{element}_fe"] > -9)
        table[f"{element}_h_err"] = core[f"{element}_fe_err"].where(core[f"{element}_fe"] > -9)
    disc = pd.read_parquet(CHEMISTRY / "pool/apogee_dr17_giants.parquet").sample(10_000, random_state=0)
    both = pd.concat([table, disc[table.columns]], ignore_index=True)
    return both, np.where(both.index < len(table), "Sagittarius", "")


def systems():
    """Each table, and the system of each row. For the halo that is the usual cut in aluminium, and no truth."""
    yield "Sagittarius among disc giants", *sagittarius()
    halo = pd.read_parquet(CHEMISTRY / "surveys/apogee_dr17_eccentric_halo.parquet")
    yield "The accreted halo in APOGEE", halo, np.where(halo["al_fe"] < 0, "accreted", "")
    halo = pd.read_parquet(CHEMISTRY / "surveys/galah_dr3_eccentric_halo.parquet")
    yield "The accreted halo in GALAH", halo, np.where(halo["Na_fe"] < -0.05, "accreted", "")
    kirby = pd.read_parquet(CHEMISTRY / "surveys/kirby2018_globulars_dwarfs.parquet")
    yield "Kirby's systems", kirby.drop(columns="System"), kirby["System"].to_numpy()
    meszaros = read_table(CHEMISTRY / "truth/meszaros2015_globulars_mrt.txt").to_pandas()
    yield "Mészáros's globulars", meszaros.drop(columns="Clust"), meszaros["Clust"].to_numpy()
    m5 = meszaros[meszaros["Clust"] == "M5"]
    m5 = pd.DataFrame(
        {f"{name.lower()}_h": m5[f"[{name}/Fe]"] + m5["[Fe/H]"] for name in ("Mg", "Al", "Si", "Ca")}
    ).assign(fe_h=m5["[Fe/H]"])
    both = pd.concat([m5, sagittarius()[0].tail(10_000)[m5.columns]], ignore_index=True)
    yield "M5 among disc giants", both, np.where(both.index < len(m5), "M5", "")


def best_f1(labels, truth):
    """For each system of 15 stars or more, with its best group."""
    counts = pd.crosstab(labels, truth)
    scores = 2 * counts / np.add.outer(counts.sum(axis=1).to_numpy(), counts.sum().to_numpy())
    scores = scores.loc[scores.index >= 0, (counts.sum() >= 15) & (scores.columns != "")]
    return scores.max().fillna(0)


def populations():
    for what, table, truth in systems():
        result = starkin.tag(table)
        rows, values = result._stars.row, pd.DataFrame(result._stars.values)
        values = values.fillna(values.median())
        values = ((values - values.mean()) / values.std()).to_numpy()
        truth, ours = truth[rows], labels_of(result, len(table))[rows]
        count = max(len(best_f1(ours, truth)), 2)
        peers = {
            "k-means": [KMeans(k, n_init=5, random_state=0).fit_predict(values) for k in (count, 2 * count, 4 * count)],
            "HDBSCAN": [HDBSCAN(min_cluster_size=size, copy=True).fit_predict(values) for size in (10, 30)],
        }
        figure = f"F1 {best_f1(ours, truth).mean():.2f} from {result.groups['kind'].tolist()}"
        for name, tries in peers.items():
            figure += f"; {name} at its best setting, {max(best_f1(labels, truth).mean() for labels in tries):.2f}"
        verdict(what, figure)


def is_same(first, second):
    return len(first & second) > len(first | second) / 2


def seeds():
    tables = [(what, table, {}) for what, table, _ in systems()]
    names = "surveys/harps_gto_kinematics.parquet surveys/hypatia_2024.parquet truth/occam_dr17_giants.csv"
    tables += [(name, CHEMISTRY / name, {}) for name in (*names.split(), "pool/apogee_dr12_labels.csv")]
    tables.append(("dispersed, with orbits", CHEMISTRY / "truth/dispersed_clusters.parquet", {"kinematics": True}))
    for what, table, options in tables:
        runs = []
        for seed in range(10):
            result = starkin.tag(table, seed=seed, **options)
            members = result.members["group_id", "row", "probability"].to_pandas().query("probability >= 0.5")
            runs.append(list(zip(members.groupby("group_id")["row"].agg(set), result.groups["marginal"])))
        fickle = [
            is_marginal
            for run in runs
            for stars, is_marginal in run
            if not all(any(is_same(stars, other) for other, _ in others) for others in runs)
        ]
        figure = f"{list(map(len, runs))}; {len(fickle)} are not in every run, of which {sum(fickle)} are marginal"
        verdict(f"Groups in {what}", figure, "the same", not fickle)


def limits():
    """The size that a null result rules out, beside the whole method on one planted cluster at a time."""
    for name in "pool/apogee_dr13_giants.csv", "pool/apogee_dr17_giants.parquet":
        seconds, result = timed(lambda name=name: starkin.tag(CHEMISTRY / name))
        rate, size = (result.record.findings.get(key) for key in ("doppelganger_rate", "excluded_size"))
        verdict(name, f"doppelganger rate {rate:.2g}, in {seconds:.0f} s {result.record.seconds}. {result.summary()}")
        if "13" in name:
            learned = Survey.of(Columns.read(CHEMISTRY / name), result.record).learn(result.record, None, None)[0]
            detected = []
            for trial in range(40):
                space, truth = plant_in_survey(learned, np.array([size["stars"]]), np.random.default_rng([1, trial]))
                tagging = tag_by_mixture(learn(space, False, None), trial, None).listed(0.05)
                detected += [are_detected(tagging.groups.labels(len(space)), truth).item()]
            verdict("Lone clusters of that size that are detected", f"{sum(detected)} of {len(detected)}")
            planted = starkin.inject(CHEMISTRY / name, members=[size["stars"]], trials=40).trials
            verdict("By inject, detected and recovered", f"{planted['detected'].sum()} and {planted['found'].sum()}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", pd.errors.PerformanceWarning)
    run_sections(unity=unity, dispersed=dispersed, unseen=unseen, populations=populations, seeds=seeds, limits=limits)
