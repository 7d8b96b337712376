import numpy as np
import pytest
from astropy.table import Table, vstack
from helpers import assert_same, cluster_table, field
from scipy.special import ndtr

import starkin
from starkin.astrometry.model.photometry import _ranks, sequence_evidence
from starkin.astrometry.plan import Plan
from starkin.astrometry.seeds.kmeans import Cells
from starkin.astrometry.sky.chunks import plan_chunks, shifted_chunks
from starkin.astrometry.sky.index import Sky, directions, sort_stars
from starkin.core import sphere
from starkin.experiments.inject_sky import PLANTED, Plant, plant, recover
from starkin.io.columns import Columns
from starkin.io.ledger import Ledger
from starkin.io.stars import read_stars
from starkin.io.write import write_table

COLUMNS = "object_id kind ra dec pmra pmdec parallax radius_deg n_members significance expected_false known_name"


def test_finds_what_was_planted(sky, found):
    finds = starkin.score(found, truth=sky).finds
    assert sorted(finds["cluster"]) == ["0", "1", "2"] and (finds["homogeneity"] > 0.7).all()
    assert found.objects.colnames[:12] == COLUMNS.split() and found.objects["pmra"].unit == "mas/yr"
    assert found.members["probability"].min() >= 0.1 > found.comoving["probability"].max(initial=0)
    assert (sky["source_id"][found.members["row"]] == found.members["source_id"]).all()
    assert found.objects["n_members"].sum() == (found.members["probability"] >= 0.5).sum()


@pytest.mark.parametrize("method", ["likelihood", "kmeans"])
def test_same_tables_in_any_order(sky, method):
    sky = vstack([sky, cluster_table(9, 100, -35, 2, 5, -4, 900)])
    first = starkin.search(sky, method=method, workers=1)
    second = starkin.search(sky[np.random.default_rng(0).permutation(len(sky))], method=method, workers=2)
    assert len(first.objects)
    assert_same(first.objects, second.objects)
    assert_same(first.seeds, second.seeds)
    assert_same(first.members, second.members, ["source_id", "probability"])


@pytest.mark.parametrize("method", ["likelihood", "kmeans"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_binaries_quasars_holes_and_cuts_are_not_objects(method, seed):
    """Chance gives a find in one field of 20 at the usual rate, so each of these three is held to one in 100."""
    stars = field(40_000, (192, 27), seed=seed)
    hole = sphere.separation(directions(stars), sphere.direction(192, 27)) < 0.7
    # Dust hides the far stars everywhere but in a hole; and there is a cut in motion.
    stars = stars[(hole | (stars["parallax"] > 0.5) | (stars["source_id"] % 3 == 0)) & (stars["pmra"] > -8)]
    assert len(starkin.search(stars, method=method, fdr=0.01).objects) == 0


def test_measurements_of_a_nearby_cluster():
    cluster = cluster_table(0, 0.3, 20, 0.14, 20, -45, 500, radial_velocity=30, radius_pc=2.5, km_s=0.6)
    odd = np.flatnonzero(np.isfinite(cluster["radial_velocity"]))[0]
    cluster["radial_velocity"][odd] += 80
    result = starkin.search(vstack([field(20_000, (0.3, 20), radius=6), cluster]))
    (row,) = result.objects
    assert row["distance_pc"] == pytest.approx(140, abs=1) and row["radius_pc"] == pytest.approx(2.5, rel=0.2)
    assert row["dispersion_km_s"] == pytest.approx(0.6, rel=0.2) and row["radial_velocity"] == pytest.approx(
        30, abs=0.5
    )
    assert (
        abs(row["pmdec"] + 45) < 4 * row["pmdec_error"]
        and row["pmra_error"] > 0.026
        and row["photometric_evidence"] > 10
    )
    assert result.members["velocity_outlier"][result.members["source_id"] == cluster["source_id"][odd]].tolist() == [
        True
    ]


@pytest.mark.parametrize("method", ["likelihood", "kmeans"])
def test_a_globular_that_outnumbers_its_field(method):
    stars = vstack([field(4000), cluster_table(0, 100, -35, 7, 1, 3, 20_000, radius_pc=6, km_s=6)])
    (row,) = starkin.search(
        stars[sphere.separation(directions(stars), sphere.direction(100, -35)) < 0.25], method=method
    ).objects
    assert row["kind"] == "compact" and row["n_members"] > 17_000


def test_overlapping_clusters_and_one_on_a_galaxy():
    galaxy = cluster_table(3, 101, -35, 25, -2.7, -1.4, 60_000, radius_pc=2000, km_s=11)
    galaxy = galaxy[sphere.separation(directions(galaxy), sphere.direction(100, -35)) < 0.8]
    parts = [cluster_table(0, 100, -35, 2, 1, 3, 150), cluster_table(1, 100.05, -35, 2.2, 1.8, 3.2, 120)]
    stars = vstack([field(radius=0.8), *parts, cluster_table(2, 99.7, -35.3, 25, -2.7, -1.4, 400, radius_pc=8), galaxy])
    result = starkin.search(stars)
    finds = starkin.score(result, truth=stars).finds
    assert sorted(finds["cluster"][result.objects["kind"][finds["id"]] == "compact"]) == ["0", "1", "2"]
    ids = dict(zip(finds["cluster"], finds["id"]))
    assert result.objects["parent_id"][ids["2"]] == ids["3"] and result.objects["parent_id"].mask.sum() == 3


@pytest.mark.parametrize("seed", range(3))
def test_a_sheet_is_listed_where_its_stars_are(seed):
    centre, galaxy = sphere.direction(100, -35), cluster_table(seed, 100, -35, 25, -2.7, -1.4, 60_000, radius_pc=3000)
    galaxy = galaxy[sphere.separation(directions(galaxy), centre) < 0.8]
    (row,) = objects = starkin.search(vstack([field(radius=0.8, seed=seed), galaxy])).objects
    assert row["kind"] == "extended" and sphere.separation(directions(objects), centre) < 0.15


@pytest.mark.parametrize("seed", range(8))
def test_a_pair_of_clusters_is_two(seed):
    pair = (
        cluster_table(2 * seed, 100, -35, 2, 1, 3, 150),
        cluster_table(2 * seed + 1, 100.05, -35, 2.2, 1.8, 3.2, 120),
    )
    objects = starkin.search(vstack([field(radius=0.8, seed=seed), *pair])).objects
    assert np.sort(objects["pmra"][:2]) == pytest.approx([1, 1.8], abs=0.05)


def test_photometry_leaves_probabilities_alone(sky, found):
    bare = starkin.search(sky[[name for name in sky.colnames if name != "bp_rp"]])
    assert (bare.objects["photometric_evidence"] == 0).all()
    mixed = sky.copy()
    mixed["bp_rp"] = np.random.default_rng(0).permutation(sky["bp_rp"])
    other = starkin.search(mixed)
    assert other.objects["photometric_evidence"].sum() < found.objects["photometric_evidence"].sum() / 4
    np.testing.assert_array_equal(np.sort(other.members["probability"]), np.sort(found.members["probability"]))


def test_reddening_is_no_sequence():
    rng = np.random.default_rng(0)
    mag, color, member = rng.uniform(14, 20, 5000), rng.normal(size=5000), np.arange(5000) < 100
    shifted, narrow = (
        sequence_evidence(mag, np.where(member, own, color), 0.9 * member, np.ones(5000))
        for own in (color - 0.8, color / 4 - 0.8)
    )
    assert shifted < 3 and narrow > 40


def test_names_matches_and_targets(sky, found):
    row = found.objects[0]
    known = Table(
        rows=[
            ("Right 01", row["ra"], row["dec"], row["pmra"], row["pmdec"]),
            ("Wrong", row["ra"], row["dec"], 30.0, 9.0),
            ("Far", 5.0, 5.0, 0.0, 0.0),
        ],
        names=("name", "ra", "dec", "pmra", "pmdec"),
    )
    named = starkin.search(sky, known=known)
    assert named.objects["known_name"].tolist() == ["Right 01", "", ""] and "1 catalogued, 2 new" in named.summary()
    assert named.matches["name", "matched"].as_array().tolist() == [("Right 01", True), ("Wrong", False)]
    assert starkin.search(sky, known=known, target="right_1").objects["n_members"][0] == pytest.approx(
        row["n_members"], rel=0.1
    )
    (nothing,) = starkin.search(sky, target=(100.1, -35.1, 2.5, 2.5)).objects
    assert nothing["expected_false"] > 0.05 and abs(nothing["pmra"] - 2.5) < 0.6
    for target in "Unknown", "5,5":
        with pytest.raises(starkin.InputError, match="target"):
            starkin.search(sky, target=target)


@pytest.mark.parametrize("centre", [(0, 0), (0, 90), (0, 42)])
def test_chunks_cover_each_star_once_and_objects_cross_them(centre):
    stars = vstack([field(200_000, centre), cluster_table(0, *centre, 1.5, 7, -3, 900)])
    sky = Sky.of(*sort_stars(read_stars(Columns.read(stars), Ledger()), Ledger()))
    chunks = plan_chunks(sky)
    assert sorted(np.concatenate([chunk.stars(sky)["row"] for chunk in chunks])) == list(range(len(stars)))
    assert max(map(len, chunks)) < 64_000 and shifted_chunks(sky, chunks)
    for chunk in chunks:
        latitude = np.degrees(np.arcsin(np.abs(directions(chunk.stars(sky)) @ sphere.GALACTIC[2])))
        assert (latitude > 19.9).all() if chunk.halo else (latitude < 20.1).all()
    for method in "kmeans", "likelihood":
        (row,) = starkin.search(stars, method=method).objects
        assert row["n_members"] > 700


def test_gap_test():
    counts = np.random.default_rng(0).integers(20, 300, 250)
    assert not Cells(counts, counts, counts).has_gap()
    assert Cells(counts, counts, np.r_[counts, 600]).has_gap()


def test_inject_gives_a_rising_chance(sky):
    result = starkin.inject(sky, members=[4, 80], distances=[2], radii=[3], trials=5)
    assert result.completeness["chance"][0] == 0 and result.completeness["chance"][1] >= 0.8


def test_planted_members_have_real_errors_and_lie_on_a_sequence(found):
    field, evidence = found._sky.stars, []
    for photometry in True, False:
        stars = plant(found._sky, Plant(60, 1.5, 3, photometry=photometry), np.random.default_rng(0))
        own = stars[stars["file"] == PLANTED]
        assert len(own) == 60 and set(own[["mag", "pmra_error"]].tolist()) <= set(field[["mag", "pmra_error"]].tolist())
        evidence.append(recover(stars, len(stars), Plan())[1].photometric_evidence)
    assert evidence[0] > 10 > 1 > evidence[1]


def test_inject_does_not_hide_clusters_in_one_that_is_there():
    stars = vstack([field(4000, radius=0.4), cluster_table(0, 100, -35, 1, 1, 3, 1500)])
    stars = stars[sphere.separation(directions(stars), sphere.direction(100, -35)) < 0.4]
    assert starkin.inject(stars, members=[40], distances=[1], radii=[3], trials=6).completeness["chance"][0] > 0.8


def test_inject_takes_large_astrometry_for_no_survey(sky, tmp_path, monkeypatch):
    write_table(sky, tmp_path / "sky.parquet", "parquet")
    monkeypatch.setattr("starkin.api.survey.MOST_STARS", 100)
    assert starkin.inject(tmp_path / "sky.parquet", members=[80], distances=[2], radii=[3], trials=1).trials["found"]


def test_a_colours_rank_is_its_weighted_share_of_bluer_field_stars():
    rng = np.random.default_rng(0)
    mag, likeness = rng.uniform(12, 20, 3000).round(1), rng.random(3000) ** 4
    color = (mag / 10 + rng.normal(0, 0.3, 3000)).round(2)
    members, field = np.arange(40), np.arange(40, 3000)
    weights = likeness[field] / (1 + ((mag[members, None] - mag[field]) / 0.3) ** 2) ** 2
    own = np.average(weights, axis=1, weights=weights)
    bluer = np.vecdot(weights, color[field] < color[members, None])
    shares = ndtr(_ranks(mag, color, members, field, likeness))
    assert shares == pytest.approx((bluer + own / 2) / (weights.sum(1) + own))


def test_a_distant_object_with_no_precise_star_is_found_in_a_wide_field(monkeypatch):
    sky = field(60_000, centre=(200, 28))
    globular = cluster_table(0, 200.5, 28, 20, 1.5, -2.5, 70, radius_pc=20, km_s=2)
    faint = globular[globular["pmra_error"] > np.quantile(sky["pmra_error"], 0.35)]

    def members():
        found = starkin.search(vstack([sky, faint]), physics=False, streams=False).members
        return (found["true_group"][found["probability"] > 0.5] == 0).sum()

    assert members() > 0.75 * len(faint)
    monkeypatch.setattr("starkin.astrometry.seeds.anchors._DISTANT_LEVERAGE", np.inf)
    assert members() == 0
