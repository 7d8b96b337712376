"""Real Gaia fields. `benchmarks/real_sky.py` scores them all; each case here stands for a kind of fault."""

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

import starkin
from starkin.astrometry.sky.index import directions
from starkin.core import sphere
from starkin.io.columns import Columns

CATALOGUES = "vasiliev_baumgardt_2021.csv", "lvdb_dwarf_mw.csv", "hunt_reffert_2023.csv.gz", "cantat_gaudin_2020.csv"


@pytest.fixture(scope="module")
def search(data):
    known = [Columns.read(data / "gaia/catalogues" / name).table for name in CATALOGUES]
    return lambda file, **options: starkin.search(data / "gaia/fields" / file, known=known, **options)


@pytest.fixture(scope="module")
def half_sky(data):
    stars = pd.read_parquet(data / "gaia/sky/bright_half.parquet")
    return stars, starkin.search(stars), pd.read_csv(data / "gaia/sky/bright_half_cores.csv")


def members_of(found, object_id):
    return found.members[(found.members["object_id"] == object_id) & (found.members["probability"] >= 0.5)]


def share_in_one_object(found, source_ids):
    members = found.members[(found.members["probability"] >= 0.5) & np.isin(found.members["source_id"], source_ids)]
    return np.bincount(members["object_id"], minlength=1).max() / len(source_ids)


@pytest.mark.parametrize("method", ["likelihood", "kmeans"])
def test_known_objects_are_found_and_blank_fields_are_empty(search, method):
    files = "ngc_6397.csv.gz", "fornax.vot.gz", "sculptor.vot.gz", "ngc_2158.csv.gz", "ngc_7789.csv", "blanco_1.parquet"
    for file, name in zip(files, ("NGC 6397", "Fornax", "Sculptor", "NGC 2158", "NGC 7789", "Blanco 1")):
        objects = search(file, method=method).objects
        new = objects[(objects["known_name"] == "") & (objects["kind"] == "compact")]
        assert objects["known_name"][0] == name
        if name == "Fornax":  # two of its own globulars, which these catalogues leave out
            fornax_2_and_3 = sphere.direction(np.array([39.684, 39.951]), np.array([-34.809, -34.258]))
            apart = sphere.separation(directions(new)[:, None], fornax_2_and_3)
            assert (apart.min(axis=1) < 0.005).all() and (new["parent_id"].filled(-1) == 0).all()
        else:
            assert not len(new)
    for cone in "2422_3488", "13911_-1485", "25707_1241", "29508_4819":
        assert not len(search(f"cone_{cone}.vot.gz", method=method).objects)


def test_the_outer_disc_behind_patchy_dust_is_no_object(search):
    objects = search("ruprecht_44.dat.gz").objects
    assert {"Ruprecht 44", "Ruprecht 43"} <= set(objects["known_name"])
    # The disc behind them has a smaller parallax, and fills the field. Their own association has doubtful clumps.
    assert (objects["parallax"] > 0.16).all() and (objects["kind"] == "compact").all()
    assert (objects["expected_false"][objects["known_name"] == ""] > 1e-4).all()


@pytest.mark.parametrize(("file", "name"), [("m30.txt", "NGC 7099"), ("terzan_5.txt", "Terzan 5")])
def test_a_crowded_globular_is_one_object(search, file, name):
    assert search(file).objects["known_name"].tolist() == [name]


def test_two_clumps_in_motion_are_two_objects(search):
    found = search("ngc_2323.fits")
    objects = found.objects
    assert "A catalogued object may hold 1 of them" in found.summary()
    (child,) = objects[objects["parent_id"].filled(-1) == 0]
    assert objects["known_name"][0] == "NGC 2323"
    assert (objects["pmra"][0], child["pmra"]) == pytest.approx((-0.83, -0.35), abs=0.1)


def test_a_pair_of_clusters_in_an_association_is_two(search):
    catalogued = np.array([[106.6, -37.6], [109.4, -36.9]])
    objects = search("vela_puppis.fits", streams=False, physics=False).objects
    pair = objects[np.isin(objects["known_name"], ["Collinder 135", "Alessi 36"])]
    pair.sort("ra")
    assert len(pair) == 2 and np.c_[pair["ra"], pair["dec"]] == pytest.approx(catalogued, abs=0.3)
    assert (pair["radius_deg"] < 2).all()  # their distance apart


def test_an_association_has_the_motion_of_the_members_at_its_place(data):
    stars = Table.read(data / "gaia/fields/vela_puppis.fits")
    places = sphere.direction(np.array(stars["RA_ICRS"]), np.array(stars["DE_ICRS"]))
    inside = sphere.separation(places, sphere.direction(130, -45)) < 9.5
    stars, places = stars[inside], places[inside]
    result = starkin.search(stars)
    offsets = []
    for row in result.objects[result.objects["n_members"] > 300]:
        rows = result.members["row"][result.members["object_id"] == row["object_id"]]
        own = stars[rows[sphere.separation(places[rows], sphere.direction(row["ra"], row["dec"])) < 2]]
        offset = np.abs([row["pmra"] - np.median(own["pmRA"]), row["pmdec"] - np.median(own["pmDE"])]).max()
        # An association's parts move a little differently, and its own motion is their mean.
        assert offset < max(0.2, np.std(stars["pmRA"][rows]) / 2)
        offsets.append(offset)
    assert len(offsets) >= 3 and np.median(offsets) < 0.2


@pytest.mark.parametrize("file", ["leo_1.vot.gz", "fornax.vot.gz"])
def test_a_galaxy_moves_as_its_members_do_and_has_none_nearby(search, file):
    found = search(file)
    galaxy, members = found.objects[0], members_of(found, 0)
    for name in "pmra", "pmdec":
        mean = np.average(members[name], weights=members[f"{name}_error"] ** -2)
        assert abs(galaxy[name] - mean) < galaxy[f"{name}_error"]
    assert (members["parallax"] < 1 + 6 * members["parallax_error"]).all()


@pytest.mark.parametrize("cluster", ["NGC_2287", "NGC_2422", "NGC_3114"])
def test_more_sky_does_not_lose_a_cluster(half_sky, cluster):
    stars, whole, cores = half_sky
    core = stars[stars["source_id"].isin(cores["source_id"][cores["cluster"] == cluster])]
    apart = sphere.separation(directions(stars), sphere.mean_direction(directions(core)))
    small = starkin.search(stars[apart < 3])
    own = small.members["object_id"][np.isin(small.members["source_id"], core["source_id"])]
    members = members_of(small, np.bincount(own).argmax())["source_id"]
    assert np.isin(core["source_id"], members).mean() > 0.8
    for wider in starkin.search(stars[apart < 8]), whole:
        assert share_in_one_object(wider, members) > 0.7


def test_members_in_the_half_sky_are_possible_and_counted_once(half_sky):
    found = half_sky[1]
    assert np.bincount(found.members["row"], found.members["probability"]).max() <= 1
    members = found.members[found.members["probability"] >= 0.5]
    own = found.objects[members["object_id"]]
    offset = np.hypot(members["pmra"] - own["pmra"], members["pmdec"] - own["pmdec"])
    too_fast = offset > 5 + 5 * own["parallax"] + 10 * members["pmra_error"]
    too_near = members["parallax"] > 2 * own["parallax"] + 1 + 5 * members["parallax_error"]
    assert len(members) > 3000 and not ((too_fast | too_near) & (own["parallax"] < 10) & (own["radius_deg"] < 5)).any()
