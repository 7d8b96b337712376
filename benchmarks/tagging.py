"""The default tagger beside the paper's DBSCAN, HDBSCAN, and the limit with true centres known."""

import tempfile
from pathlib import Path

import numpy as np
from common import DATA, command, run_sections, timed, verdict
from scipy.spatial import KDTree
from scipy.special import softmax
from sklearn.cluster import HDBSCAN

import starkin
from starkin.api.survey import Survey
from starkin.chemistry.scores import recovery_of_labels
from starkin.chemistry.tagging import smoothed_survey
from starkin.io.columns import Columns
from starkin.io.read import read_table
from starkin.mocks.survey import Design, Giants, draw_population, measure, spreads_of
from starkin.runs.record import Record

SEED = 41
POOL = DATA / "chemistry/pool"
RELEASES = {"dr12": "apogee_dr12_labels.csv", "dr13": "apogee_dr13_giants.csv", "dr17": "apogee_dr17_giants.parquet"}


def mock(seed=SEED, **options):
    design, rng = Design(**options), np.random.default_rng(seed)
    population = draw_population(design, Giants.built_in(), rng)
    spreads = spreads_of(population.elements, design.spreads)
    return measure(population, spreads, design.error_scatter, rng), population, spreads


def values(table):
    return np.column_stack([np.asarray(table[name]) for name in table.colnames if name.endswith("_h")])


def recovery(table, **options):
    return starkin.score(starkin.tag(table, **options), truth=table).recovery_fraction


def limit(table, population, spreads):
    """Each star goes to the true centre that most probably made it, given the true sizes."""
    centres, prior, labels = population.centres / spreads, np.log(np.bincount(population.cluster)), []
    for part in np.array_split(values(table) / spreads, 100):
        odds = softmax(part @ centres.T - np.vecdot(centres, centres) / 2 + prior, axis=1)
        labels.append(np.where(odds.max(axis=1) >= 0.5, odds.argmax(axis=1), -1))
    return recovery_of_labels(np.concatenate(labels), population.cluster).mean()


def hdbscan(table):
    return HDBSCAN(min_cluster_size=10, min_samples=3, n_jobs=-1, copy=True).fit(values(table)).labels_


def recoveries():
    cases = [
        ({"spreads": "optimistic"}, 0.95), ({"spreads": "conservative"}, 0.30), ({"spreads": "theoretical"}, 0.99),
        ({"centres": "shared"}, None), ({"sampling": "poisson"}, None),
    ]  # fmt: skip
    for options, target in cases:
        table, population, spreads = mock(**options)
        best, ours = limit(table, population, spreads), recovery(table)
        peers = f"DBSCAN {recovery(table, method='dbscan'):.3f}, HDBSCAN "
        peers += f"{recovery_of_labels(hdbscan(table), population.cluster).mean():.3f}, limit {best:.3f}"
        target = target or 0.9 * best
        verdict(f"Recovery, {options}", f"{ours:.3f} ({peers})", f"{target:.3f}", ours >= target)
    table, rng = mock()[0], np.random.default_rng(SEED)
    halved, gappy = table.copy(), table.copy()
    for name in (name for name in table.colnames if name.endswith("_h")):
        halved[f"{name}_err"] /= 2
        gappy[name][rng.random(len(table)) < 0.1] = np.nan
    bare = table[[name for name in table.colnames if not name.endswith("_err")]]
    for what, damaged in ("no errors", bare), ("errors halved", halved), ("10% missing", gappy):
        verdict(f"Recovery, {what}", f"{(ours := recovery(damaged)):.3f}", "0.85", ours >= 0.85)


def false_alarms():
    """Half of the runs have errors that follow Student's t with 4 degrees, differ by star, and drift with Teff."""
    alarms = np.zeros(2, int)
    for run in range(100):
        rough, rng = run % 2, np.random.default_rng([SEED, run])
        options = {
            "stars": (3000, 10_000, 20_000, 50_000, 5000)[run % 5],
            "spreads": ("optimistic", "conservative")[run % 4 // 2],
        }
        table, population, _ = mock(SEED + run, sampling="alone", error_scatter=0.3 * rough, **options)
        drift = (table["teff"] - table["teff"].mean()) / table["teff"].std()
        for element, true in zip(population.elements, population.abundances.T) if rough else []:
            noise = table[f"{element}_h_err"] * rng.standard_t(4, len(table))
            table[f"{element}_h"] = true + noise + rng.normal(0, 0.03) * drift + rng.normal(0, 0.01) * drift**2
        alarms[rough] += len(starkin.tag(table, seed=run).groups) > 0
    verdict(
        "Runs of lone stars that list a group (plain, rough)", f"{alarms} of 50 each", "10 in all", alarms.sum() <= 10
    )


def smoothing():
    """If smoothing thickened the sheet, its stars would lie further apart and make fewer chance groups."""
    path, record = (
        POOL / RELEASES["dr17"],
        Record(
            "tag",
            {"where": None, "all_stars": False, "elements": None, "seed": 0, "kinematics": False, "release": None},
        ),
    )
    learned = Survey.of(Columns.read(path), record).learn(record, None, None)[0]
    spaces = learned.space, smoothed_survey(learned, np.random.default_rng(0)).space
    real, smooth = (KDTree(s.whitened()).query(s.whitened()[::10], [6], workers=-1)[0] for s in spaces)
    ratios = np.quantile(smooth, [0.05, 0.5]) / np.quantile(real, [0.05, 0.5])
    verdict("DR17: distance to the fifth neighbour, smoothed over real (densest 5%, median)", ratios.round(3))
    groups = starkin.tag(path, fdr=1).groups
    verdict(
        "DR17: groups listed at --fdr 1, and the least expected_false",
        f"{len(groups)}, {groups['expected_false'].min(initial=np.inf):.2g}",
    )
    chances = groups["held_out_chance"][np.isfinite(groups["held_out_chance"])]
    verdict("DR17: of those, confirmed by held-out elements at 5%", f"{(chances <= 0.05).sum()} of {len(chances)}")


def open_clusters():
    occam = read_table(DATA / "chemistry/truth/occam_15_elements.csv")
    for release, name in RELEASES.items():
        truth = occam[(occam["release"] == release) & occam["secure"]]["cluster", "apogee_id"]
        names, sizes = np.unique(truth["cluster"], return_counts=True)
        for calibrators in None, truth:
            score = starkin.score(starkin.tag(POOL / name, calibrators=calibrators), truth=truth, larger_than=2)
            recovered = (
                f"{score.finds['recovered'].sum()} of {score.record.findings['true_clusters']}, "
                f"{len(score.finds)} groups listed"
            )
            verdict(
                f"{release}: OCCAM clusters of 3 or more recovered" + ", as calibrators" * (calibrators is not None),
                recovered,
            )
        truth = truth[np.isin(truth["cluster"], names[sizes >= 3])]
        ranks = []
        for star in truth:
            others = truth[(truth["cluster"] == star["cluster"]) & (truth["apogee_id"] != star["apogee_id"])]
            ranked = starkin.siblings(POOL / name, of=others).siblings
            ids = np.strings.endswith(
                np.array(ranked[Columns(ranked, "").need("star_id")])[~ranked["given"]], star["apogee_id"]
            )
            ranks += list(np.flatnonzero(ids) + 1)
        verdict(
            f"{release}: rank of a left-out member among {len(ranked):,} (quartiles of {len(ranks)})",
            np.quantile(ranks, [0.25, 0.5, 0.75]),
        )


def speed():
    with tempfile.TemporaryDirectory() as folder:
        for stars, most in (5000, None), (50_000, 4), (1_000_000, 180):
            table, path = mock(stars=stars)[0], Path(folder, f"{stars}.parquet")
            table.write(path)
            seconds, gigabytes = command("tag", path, "-o", Path(folder, str(stars)))
            inside = timed(lambda table=table: starkin.tag(table), 2)[0] if stars <= 50_000 else seconds
            peer = (
                f"{timed(lambda table=table: hdbscan(table))[0]:.1f} s"
                if stars <= 50_000
                else "not run: it grows as n squared"
            )
            figure = f"{inside:.1f} s; the command {seconds:.1f} s and {gigabytes:.2f} GB; HDBSCAN {peer}"
            verdict(
                f"{stars:,} stars", figure, f"{most} s, 4 GB" if most else "", seconds <= (most or 0) and gigabytes < 4
            )


if __name__ == "__main__":
    run_sections(recovery=recoveries, false_alarms=false_alarms, smoothing=smoothing, occam=open_clusters, speed=speed)
